"""Reading Excel workbooks."""

import re
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import iterparse
from zipfile import BadZipFile

import pandas as pd
from openpyxl.cell.text import Text
from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS

from logic_reward.data.logs.layout import MAX_HEADER_ROW, Keys, NumberedRow, TableBody
from logic_reward.data.logs.names import fold_name, format_name_list
from logic_reward.data.logs.table import ColumnSelector, Table

_NAMESPACE = f"{{{SHEET_MAIN_NS}}}"
_ESCAPE = re.compile("_x([0-9A-Fa-f]{4})_")
_ZERO_PADDED_FORMAT = re.compile("0{3,}")
_UNCALCULATED = "(formula without a result)"


class _WorkbookReader(ExcelReader):
    """A reader that keeps shared strings escaped. openpyxl unescapes only `_x005F_` in them."""

    def read_strings(self) -> None:
        if (part := self.package.find(SHARED_STRINGS)) is not None:
            with self.archive.open(part.PartName[1:]) as source:
                for _, element in iterparse(source):
                    if element.tag == f"{_NAMESPACE}si":
                        self.shared_strings.append(Text.from_tree(element).content)
                        element.clear()


def read_excel(path: Path, keys: Keys, sheet: str | None, select_columns: ColumnSelector) -> Table:
    """Read the sheet named `sheet` or, if that is None, the sheet that has the key columns."""
    with warnings.catch_warnings():
        # openpyxl warns of the styles and extensions that it would lose on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        try:
            reader = _WorkbookReader(path, read_only=True, data_only=True)
            with closing(reader.archive):
                reader.read()
                worksheet = _select_sheet(reader.wb.worksheets, keys, sheet, path.name)
                return _read_sheet(worksheet, keys, select_columns)
        except (BadZipFile, KeyError, SyntaxError, zlib.error) as error:
            raise ValueError(
                f"{path.name} is not an Excel workbook, or it is empty, corrupt or encrypted."
            ) from error


def _select_sheet(sheets: list[Any], keys: Keys, title: str | None, source: str) -> Any:
    if title is not None:
        for sheet in sheets:
            if fold_name(sheet.title) == fold_name(str(title)):
                return sheet
        titles = format_name_list([sheet.title for sheet in sheets])
        raise ValueError(f"{source} has no sheet {title!r}. It has: {titles}.")
    scores = {sheet: keys.score_header(_read_head(sheet, keys)[-1][1]) for sheet in sheets}
    key_count, _ = max(scores.values())
    best = [sheet for sheet in sheets if scores[sheet][0] == key_count]
    if len(best) > 1 and key_count >= min(2, len(keys.names)):
        titles = format_name_list([sheet.title for sheet in best])
        raise ValueError(
            f"Several sheets of {source} have the key columns: {titles}. Give the sheet option."
        )
    return max(best, key=scores.__getitem__)


def _read_sheet(sheet: Any, keys: Keys, select_columns: ColumnSelector) -> Table:
    header_number = len(_read_head(sheet, keys))
    rows = list(_iterate_rows(sheet)) or [[]]
    merged_ranges, uncalculated_cells = _scan_sheet_xml(sheet)
    # A sheet does not store the empty cells at the end of a row.
    width = max([*map(len, rows), *(column for _, column in uncalculated_cells)])
    for row in rows:
        row += [""] * (width - len(row))
    for row_number, column_number in uncalculated_cells:
        if row_number > header_number:
            rows[row_number - 1][column_number - 1] = _UNCALCULATED
    header_number = _fill_merged_cells(rows, merged_ranges, header_number, keys)
    numbered_rows = list(enumerate(rows, start=1))
    body = TableBody(
        numbered_rows[:header_number], keys, unit="row", source=f"sheet {sheet.title!r}"
    )
    selected = select_columns([*filter(None, body.names)])
    records = list(body.filter_rows(numbered_rows[header_number:]))
    frame = pd.DataFrame(records, columns=body.names, dtype=object)
    columns = {name: frame[name] for name in selected}
    errors = {
        name: f"Column {name!r} has a formula without a saved result in "
        f"{body.locator(int(is_uncalculated.argmax()))}. Recalculate and save the workbook in a "
        "spreadsheet program, or ignore the column."
        for name, column in columns.items()
        if (is_uncalculated := (column == _UNCALCULATED).to_numpy()).any()
    }
    return Table(
        columns,
        frame.index,
        body.locator,
        notes=body.describe_footer(),
        column_errors=errors,
        unselected_count=sum(map(bool, body.names)) - len(columns),
    )


def _read_head(sheet: Any, keys: Keys) -> list[NumberedRow]:
    return keys.find_head(enumerate(islice(_iterate_rows(sheet), MAX_HEADER_ROW), start=1))


def _iterate_rows(sheet: Any) -> Iterator[list[Any]]:
    # Some programs record wrong dimensions, which would truncate the table.
    sheet.reset_dimensions()
    for cells in sheet.iter_rows():
        row = [_get_cell_value(cell) for cell in cells]
        while row and row[-1] == "":
            row.pop()
        yield row


def _get_cell_value(cell: Any) -> Any:
    """Return the value of `cell`, with OOXML escapes decoded and displayed leading zeros kept."""
    value = cell.value
    if isinstance(value, str) and "_x" in value:
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), value)
        # The escapes are UTF-16 code units, so two of them may form one character.
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    if type(value) is int and value >= 0 and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return "" if value is None else value


def _scan_sheet_xml(sheet: Any) -> tuple[list[CellRange], list[tuple[int, int]]]:
    """Return the merged ranges, and the (row, column) of each formula without a saved result.

    openpyxl exposes neither in read-only mode, and its other mode loads every sheet into memory.
    """
    merged_ranges, uncalculated_cells = [], []
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == f"{_NAMESPACE}mergeCell":
                merged_ranges.append(CellRange(element.get("ref")))
            elif element.tag == f"{_NAMESPACE}row":
                uncalculated_cells += [
                    coordinate_to_tuple(cell.attrib["r"])
                    for cell in element.iterfind(f"{_NAMESPACE}c[@r][{_NAMESPACE}f]")
                    # The type "str" marks a text result, which may be empty.
                    if not cell.findtext(f"{_NAMESPACE}v") and cell.get("t") != "str"
                ]
                element.clear()
    return merged_ranges, uncalculated_cells


def _fill_merged_cells(
    rows: list[list[Any]], merged_ranges: list[CellRange], header_number: int, keys: Keys
) -> int:
    """Copy the value of each merged range to its cells, and return the header's last row number."""
    width = len(rows[0])
    ranges = [area for area in merged_ranges if area.min_row <= len(rows) and area.min_col <= width]
    header_ranges = [area for area in ranges if area.min_row <= header_number <= area.max_row]
    header_number = min(max([header_number, *(area.max_row for area in header_ranges)]), len(rows))
    header = rows[header_number - 1]
    for area in header_ranges:
        index = area.min_col - 1
        if header[index] == "":
            header[index] = rows[area.min_row - 1][index]
    key_indices = set(keys.find_indices(header))
    for area in (area for area in ranges if area.min_row > header_number):
        first, *others = range(area.min_col - 1, min(area.max_col, width))
        # A range across a key column is a note or a total, which must stay a single value.
        if key_indices & {first, *others}:
            others = []
        indices = [first, *(index for index in others if header[index] != "")]
        value = rows[area.min_row - 1][first]
        for row in rows[area.min_row - 1 : area.max_row]:
            if any(cell != "" for cell in row):
                for index in indices:
                    row[index] = value
    return header_number
