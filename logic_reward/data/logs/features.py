"""Parsing the feature columns as numbers or categories."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.labels import read_categories
from logic_reward.data.logs.names import format_name_list
from logic_reward.data.logs.numbers import (
    INFINITE_VALUE_PROBLEM,
    DecimalMarks,
    Numbers,
    parse_plain_decimals,
)
from logic_reward.data.logs.table import Table
from logic_reward.data.logs.times.parser import TIME_PATTERN

MAX_CATEGORIES = 1_000
# A column with more distinct numbers than this holds measurements, not category levels.
_MAX_NUMERIC_LEVELS = 20
# Leading zeros in a smaller fraction of the rows are typing errors, not codes.
_MIN_PADDED_FRACTION = 0.02
_MISSING = r"|#?n/?a|n\.a\.?|<na>|-?nan|nat|null|\(null\)|\\n|none|missing|not measured|-+|\.|\?"
_TRUE, _FALSE = "true|yes|t|y", "false|no|f|n"
_LEADING_ZERO = r"0\d[\d.]*"
# Quantities such as <0.1, 95%, 120/80 and 5 mg.
_QUANTITY = r"[<>≤≥~$€£]=? ?-?[\d.,]+|-?[\d.,]+( ?[%°$€£].*|/[\d.,]+| \pL.*|\pL[\pL/]+)"
_UNNAMED_COLUMN = re.compile(r"Unnamed: \d+")
_TIME_REASON = "it holds dates or times"


@dataclass
class FeatureReader:
    """Reads the feature columns of `table` one at a time.

    Attributes:
        table: The source table.
        marks: The decimal marks observed so far.
        notes: The list to which messages for the user are appended.
        skipped: The reason for each column that is neither numeric nor categorical.
    """

    table: Table
    marks: DecimalMarks
    notes: list[str]
    skipped: dict[str, str] = field(default_factory=dict)
    _columns: dict[str, np.ndarray | pd.Categorical | Numbers] = field(default_factory=dict)
    _missing_markers: dict[str, list[str]] = field(default_factory=dict)

    def add_inferred(self, name: str) -> None:
        """Read the column `name`, inferring its type from its values."""
        dtype = self.table.columns[name].dtype
        if _UNNAMED_COLUMN.fullmatch(name):
            if not self.table.encode_column(name).is_blank.all():
                self.skipped[name] = "it has no name, like a saved row index"
        elif dtype.kind in "mM":
            self.skipped[name] = _TIME_REASON
        elif isinstance(dtype, pd.CategoricalDtype) and _has_numeric_categories(dtype):
            self.add_categories(name, name)
        elif not self._try_add_plain_numbers(name, name):
            self._add_inferred_text(self.table.encode_column(name))
        if _is_all_missing(self._columns.get(name)):
            del self._columns[name]
            self.skipped[name] = "it has no values"

    def add_numbers(self, name: str, key: str) -> None:
        """Read the column `name`, which must hold numbers, and store it under `key`."""
        problem = "but the model expects a number. Correct it, or leave it empty."
        self._add_required_numbers(name, key, problem)
        if _is_all_missing(self._columns[key]):
            self.notes.append(f"Column {name!r} has no values.")

    def read_numbers(self, name: str, problem: str) -> np.ndarray:
        """Return a column of numbers that is not a feature. An error ends in `problem`."""
        reader = FeatureReader(self.table, self.marks, [])
        reader._add_required_numbers(name, name, problem)
        return np.asarray(reader.build_columns()[name])

    def add_categories(self, name: str, key: str, known: Sequence[str] | None = None) -> None:
        """Read the column `name` as categories, whatever it holds, and store it under `key`."""
        self._columns[key] = read_categories(self.table.encode_column(name), known, self.notes)

    def build_columns(self) -> dict[str, np.ndarray | pd.Categorical]:
        """Return the columns, resolving the decimal marks that depend on other columns."""
        if names := list(self._missing_markers):
            markers = sorted({text for texts in self._missing_markers.values() for text in texts})
            self.notes.append(
                f"Column{'s' * (len(names) > 1)} {format_name_list(names)}: read "
                f"{format_name_list(markers)} as missing."
            )
        return {
            key: column.to_array(self.marks.infer_from_table(column))
            if isinstance(column, Numbers)
            else column
            for key, column in self._columns.items()
        }

    def _add_required_numbers(self, name: str, key: str, problem: str) -> None:
        if not self._try_add_plain_numbers(name, key):
            numbers = _parse_amounts(self.table.encode_column(name))
            numbers = _parse_booleans(numbers) or numbers
            numbers.cells.reject_values(_find_non_numeric(numbers), problem)
            self._store_numbers(key, numbers)

    def _try_add_plain_numbers(self, name: str, key: str) -> bool:
        """Read the column `name` and return True if it has a numeric dtype or plain decimals."""
        column = self.table.columns[name]
        if column.dtype.kind in "biuf":
            self._columns[key] = _convert_to_floats(self.table, name)
            return True
        if not isinstance(column.dtype, pd.ArrowDtype) or self.table.separator is None:
            return False
        if self.marks.option == ",":
            return False
        if (parsed := parse_plain_decimals(pa.chunked_array(pa.array(column)))) is None:
            return False
        values, unparsed_texts = parsed
        unparsed = Cells.from_series(
            name, unparsed_texts.unique().to_pandas(), self.table.describe_row
        )
        if not unparsed.match_pattern(_MISSING).all():
            return False
        self._report_missing(name, unparsed.list_texts(~unparsed.is_blank))
        self.marks.observed.add(".")
        self._columns[key] = values
        return True

    def _report_missing(self, name: str, texts: list[str]) -> None:
        if texts:
            self._missing_markers[name] = texts

    def _add_inferred_text(self, cells: Cells) -> None:
        numbers = _parse_amounts(cells)
        is_non_numeric = _find_non_numeric(numbers)
        if _has_padded_codes(numbers):
            self._store_categories(cells)
        elif not is_non_numeric.any():
            self._store_numbers(cells.name, numbers)
        elif (booleans := _parse_booleans(numbers)) and not _is_letter_code(cells, is_non_numeric):
            self._store_numbers(cells.name, booleans)
        else:
            is_time = cells.match_pattern(TIME_PATTERN)
            _check_not_measurement(numbers, is_non_numeric, is_time)
            if 2 * (cells.counts @ is_time) > cells.counts @ is_non_numeric:
                self.skipped[cells.name] = _TIME_REASON
            else:
                self._store_categories(cells)
                is_quantity = cells.match_pattern(_QUANTITY)
                if is_quantity.any() and (is_quantity | ~is_non_numeric).all():
                    self.notes.append(
                        f"Column {cells.name!r}: read values such as "
                        f"{cells.describe_first(is_quantity)} as categories. For amounts, remove "
                        "the units."
                    )

    def _store_numbers(self, key: str, numbers: Numbers) -> None:
        cells = numbers.cells
        self._report_missing(cells.name, cells.list_texts(~numbers.is_valid & ~cells.is_blank))
        mark = self.marks.infer_from_column(numbers)
        self._columns[key] = numbers.to_array(mark) if mark else numbers

    def _store_categories(self, cells: Cells) -> None:
        count = len(cells.texts.filter(~cells.is_blank).unique())
        if count > MAX_CATEGORIES:
            self.skipped[cells.name] = f"it holds {count:,} different texts, like ids or notes"
        else:
            self._columns[cells.name] = read_categories(cells, None, self.notes)


def _parse_amounts(cells: Cells) -> Numbers:
    """Parse numbers, which may have one currency symbol in common, as in $8.25 or 8,25 €."""
    cells = cells.to_ascii()
    for symbol in ("[$]", "€", "£", "¥"):
        if (has_symbol := cells.match_pattern(f"-?{symbol}.+|.+{symbol}")).any():
            texts = pc.replace_substring_regex(cells.texts, f" ?{symbol} ?", "", max_replacements=1)
            numbers = Numbers.from_cells(replace(cells, texts=texts))
            if numbers.is_valid[has_symbol].all() and not _find_non_numeric(numbers).any():
                return numbers
    return Numbers.from_cells(cells)


def _has_numeric_categories(dtype: pd.CategoricalDtype) -> bool:
    categories = dtype.categories
    return categories.dtype.kind in "iuf" or categories.astype(str).str.fullmatch(r"-?\d+").all()


def _is_all_missing(values: object) -> bool:
    return isinstance(values, np.ndarray | pd.Categorical) and bool(pd.isna(values).all())


def _convert_to_floats(table: Table, name: str) -> np.ndarray:
    column = table.columns[name]
    values = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if (is_infinite := np.isinf(values)).any():
        row = int(is_infinite.argmax())
        location = table.describe_row(row)
        raise ValueError(
            f"Column {name!r} has '{values[row]}' in {location}, {INFINITE_VALUE_PROBLEM}"
        )
    if column.dtype.kind == "f" and (item_size := getattr(column.dtype, "itemsize", 8)) < 8:
        # A 32-bit 38.2 widens to 38.20000076, which is above a threshold of 38.2.
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        return distinct.astype(f"f{item_size}").astype(str).astype(float)[codes]
    return values


def _find_non_numeric(numbers: Numbers) -> np.ndarray:
    """Return the [D] mask of the values that are neither numbers nor missing-value markers."""
    return ~numbers.is_valid & ~numbers.cells.match_pattern(_MISSING)


def _parse_booleans(numbers: Numbers) -> Numbers | None:
    """Return `numbers` with booleans as 1 and 0, or None if the column has other values."""
    cells, point_values = numbers.cells, numbers.by_mark["."]
    values = np.select(
        [cells.match_pattern(_TRUE), cells.match_pattern(_FALSE)], [1.0, 0.0], point_values
    )
    if not (np.isin(values, (0, 1)) | cells.match_pattern(_MISSING)).all():
        return None
    return Numbers(cells, dict.fromkeys(numbers.by_mark, values))


def _is_letter_code(cells: Cells, mask: np.ndarray) -> bool:
    """Return whether `mask` selects single letters that are not a pair: F alone may be a sex."""
    texts = {text.lower() for text in cells.list_texts(mask)}
    return all(len(text) == 1 for text in texts) and texts not in ({"y", "n"}, {"t", "f"})


def _has_padded_codes(numbers: Numbers) -> bool:
    """Return whether values have leading zeros. Raise if only a few of many measurements do."""
    cells = numbers.cells
    is_padded = numbers.is_valid & cells.match_pattern(_LEADING_ZERO)
    if not is_padded.any():
        return False
    lengths = {len(text) for text in cells.list_texts(numbers.is_valid)}
    is_rare = cells.counts @ is_padded < _MIN_PADDED_FRACTION * (cells.counts @ numbers.is_valid)
    if is_rare and len(lengths) > 1 and numbers.is_valid.sum() > _MAX_NUMERIC_LEVELS:
        cells.reject_values(
            is_padded,
            "which looks like a code among numbers. Remove the leading zero, or list the column "
            "as categorical.",
        )
    return True


def _check_not_measurement(
    numbers: Numbers, is_non_numeric: np.ndarray, is_time: np.ndarray
) -> None:
    """Raise if a few non-numeric values, or units, would make a numeric column categorical."""
    cells, counts = numbers.cells, numbers.cells.counts
    is_quantity = numbers.is_valid | (cells.match_pattern(_QUANTITY) & ~is_time)
    is_mostly_numeric = counts @ numbers.is_valid >= counts @ is_non_numeric
    if is_mostly_numeric or is_quantity.sum() > max(_MAX_NUMERIC_LEVELS, len(is_quantity) / 2):
        cells.reject_values(
            is_non_numeric,
            "which is not a plain number. Correct it or leave the cell empty, or else ignore the "
            "column or list it as categorical.",
        )
