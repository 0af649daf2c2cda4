"""Locating the header, body and footer among the rows of a text file or a worksheet."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from logic_reward.data.logs.names import fold_name, normalize_text, quote_text
from logic_reward.data.logs.table import MAX_COLUMNS, check_column_names, format_unnamed_column

MAX_HEADER_ROW = 100
_MIN_FOOTER_WIDTH = 3
_INDEX_COLUMN = format_unnamed_column(0)
_TOTAL_LABELS = {f"{word}{end}" for word in ("total", "totals", "grand total") for end in ("", ":")}

Row = Sequence[Any]
NumberedRow = tuple[int, Row]


class Keys:
    """The names of the key columns, as the user gave them. They identify the header row."""

    def __init__(self, *names: str) -> None:
        self.names = [fold_name(str(name)) for name in names]

    def find_indices(self, header: Row) -> list[int]:
        """Return the indices of the first two keys that `header` has."""
        names = [fold_name(str(name)) for name in header]
        return [names.index(key) for key in self.names if key in names][:2]

    def find_head(self, rows: Iterable[NumberedRow]) -> list[NumberedRow]:
        """Return `rows` up to and including the one with the highest header score."""
        candidates: list[NumberedRow] = list(rows) or [(0, [])]
        scores = [self.score_header(row) for _, row in candidates]
        return candidates[: scores.index(max(scores)) + 1]

    def score_header(self, row: Row) -> tuple[int, int]:
        """Return the number of keys in `row` and, if that is below 2, its number of text cells."""
        values = [cell for cell in row if cell != ""]
        if len(values) > MAX_COLUMNS:
            # Such a header is rejected whatever it holds, so its names are not normalised.
            return 0, MAX_COLUMNS
        names = {fold_name(str(value)) for value in values} - {""}
        key_count = sum(key in names for key in self.names)
        return key_count, 0 if key_count > 1 else sum(not name[0].isdigit() for name in names)


@dataclass(frozen=True)
class RowLocator:
    """Maps a row index to a location such as "line 14 of log.csv".

    Attributes:
        unit: What the source calls a row, such as "line".
        source: The name of the file or sheet.
        row_numbers: The number in the source of each row.
    """

    unit: str
    source: str
    row_numbers: Sequence[int]

    def __call__(self, row: int) -> str:
        return self.describe_number(self.row_numbers[row])

    def describe_number(self, row_number: int) -> str:
        """Return the location of the source's row `row_number`."""
        return f"{self.unit} {row_number} of {self.source}"


class TableBody:
    """Filters the rows below a header, dropping empty rows, repeated headers and the footer.

    Attributes:
        names: The normalised header, up to its last non-empty name.
        locator: Describes the location of each data row accepted so far.
    """

    def __init__(self, head: Sequence[NumberedRow], keys: Keys, *, unit: str, source: str) -> None:
        *title_rows, (_, header) = head
        self.names = [normalize_text(str(cell)) for cell in header]
        while self.names and not self.names[-1]:
            self.names.pop()
        if not self.names:
            raise ValueError(f"There is no table in {source}: it is empty.")
        check_column_names(self.names, source)
        key_indices = keys.find_indices(self.names)
        self._key_indices = key_indices or [0]
        self.names[0] = self.names[0] or _INDEX_COLUMN
        self._unnamed_indices = [index for index, name in enumerate(self.names) if not name]
        # Every row that is not data has one of these values in a key column. Few data rows do.
        self._marker_values = {"", self.names[self._key_indices[-1]].lower(), *_TOTAL_LABELS}
        self._row_numbers = array("q")
        self._field_count: int | None = None
        # These rows are the footer unless a data row follows them.
        self._footer_rows: list[NumberedRow] = []
        self.locator = RowLocator(unit, source, self._row_numbers)
        if key_indices:
            self._check_title_rows(title_rows)

    def accept_columns(self, columns: Sequence[pa.Array], row_numbers: np.ndarray) -> bool:
        """Accept all rows of `columns` as data, or return False if they need `filter_rows`."""
        key_values = _iterate_distinct(columns, self._key_indices)
        if (
            self._footer_rows
            or len(columns) != (self._field_count or len(self.names))
            or any(_iterate_distinct(columns, self._list_unnamed_indices(len(columns))))
            or any(text.strip().lower() in self._marker_values for text in key_values)
            or self._can_be_footer([text for column in columns for text in column[-1:].to_pylist()])
        ):
            return False
        self._field_count = len(columns)
        self._row_numbers.frombytes(row_numbers.astype(np.int64).tobytes())
        return True

    def filter_rows(self, rows: Iterable[NumberedRow]) -> Iterator[Row]:
        """Yield the data rows among `rows`, each with one value for each of `names`."""
        width = len(self.names)
        for row_number, row in self._drop_non_data_rows(rows):
            # All rows may end in a separator, but a single longer row has a shifted value.
            self._field_count = self._field_count or max(len(row), width)
            if len(row) != self._field_count:
                raise self._build_field_count_error(row_number, row)
            if len(row) > width or self._unnamed_indices:
                self._check_unnamed_columns(row_number, row)
                row = row[:width]
            self._row_numbers.append(row_number)
            yield row

    def describe_footer(self) -> tuple[str, ...]:
        """Return a note for each row that was dropped after the last data row."""
        return tuple(
            f"Skipped {self.locator.describe_number(row_number)} as a footer: "
            f"{quote_text(normalize_text(' '.join(map(str, row))))}."
            for row_number, row in self._footer_rows
        )

    def _check_title_rows(self, title_rows: list[NumberedRow]) -> None:
        """Raise if a data row precedes the header, as it can after a file is sorted."""
        for row_number, row in title_rows:
            texts = [normalize_text(str(cell)) for cell in row] + [""] * len(self.names)
            is_full = sum(map(bool, texts)) > max(2, len(self.names) / 2)
            keys = [texts[index] for index in self._key_indices]
            if is_full and all(keys) and any(key[0].isdigit() for key in keys):
                raise ValueError(
                    "There seems to be a data row above the header, in "
                    f"{self.locator.describe_number(row_number)}. Move the header to the top."
                )

    def _drop_non_data_rows(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        first_index, second_index = self._key_indices[0], self._key_indices[-1]
        last_key_index = max(self._key_indices)
        for row_number, row in rows:
            if (
                len(row) <= last_key_index
                or str(row[first_index]).strip().lower() in self._marker_values
                or str(row[second_index]).strip().lower() in self._marker_values
                or self._can_be_footer(row)
            ):
                texts = [text for cell in row if (text := normalize_text(str(cell)))]
                if not texts or self._is_repeated_header(row_number, texts):
                    continue
                if _is_footer(texts):
                    self._footer_rows.append((row_number, row))
                    continue
            if self._footer_rows:
                yield from self._footer_rows
                self._footer_rows.clear()
            yield row_number, row

    def _can_be_footer(self, row: Row) -> bool:
        """Return whether `row` is like totals or a remark, which may fill a table's only key."""
        if len(self._key_indices) > 1 or len(row) < _MIN_FOOTER_WIDTH:
            return False
        return str(row[0]).strip().lower() in _TOTAL_LABELS or all(cell == "" for cell in row[1:])

    def _is_repeated_header(self, row_number: int, texts: list[str]) -> bool:
        actual = [fold_name(text) for text in texts if text != _INDEX_COLUMN]
        expected = [fold_name(name) for name in self.names if name not in ("", _INDEX_COLUMN)]
        key_name = fold_name(self.names[self._key_indices[-1]])
        if actual != expected and {key_name} < set(actual) & set(expected):
            raise ValueError(
                "A second header with different columns starts in "
                f"{self.locator.describe_number(row_number)}. Give all rows the same columns, in "
                "the same order."
            )
        return actual == expected

    def _build_field_count_error(self, row_number: int, row: Row) -> ValueError:
        reference = "the header" if self._field_count == len(self.names) else self.locator(0)
        return ValueError(
            f"The number of fields is {len(row)} in {self.locator.describe_number(row_number)}, "
            f"but {self._field_count} in {reference}. Give each row every field, quote values that "
            "contain the separator, and delete notes between the rows."
        )

    def _list_unnamed_indices(self, field_count: int) -> list[int]:
        return [*self._unnamed_indices, *range(len(self.names), field_count)]

    def _check_unnamed_columns(self, row_number: int, row: Row) -> None:
        for index in self._list_unnamed_indices(len(row)):
            if row[index] != "" and (text := normalize_text(str(row[index]))):
                raise ValueError(
                    f"Column {index + 1} has {quote_text(text)} in "
                    f"{self.locator.describe_number(row_number)}, but no name in the header. Name "
                    "the column, or quote values that contain the separator."
                )


def _iterate_distinct(columns: Sequence[pa.Array], indices: Iterable[int]) -> Iterator[str]:
    for index in indices:
        yield from columns[index].unique().to_pylist()


def _is_footer(texts: list[str]) -> bool:
    """Return whether the non-empty cells `texts` are totals or a single remark."""
    # A single id or number may be a truncated data row.
    if len(texts) == 1 and not re.fullmatch(r"[\w.-]*\d[\w.-]*", texts[0]):
        return True
    return any(text.lower() in _TOTAL_LABELS for text in texts)
