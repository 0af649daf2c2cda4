"""Parsing numbers that are written with a decimal point or a decimal comma."""

import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logic_reward.data.logs.cells import Cells

INFINITE_VALUE_PROBLEM = "which is infinite. Correct it, or leave the cell empty."
_OTHER_MARK = {".": ",", ",": "."}
_INFINITY = "[+-]?(inf|infinity|∞)"
_PLAIN_DECIMAL = r"^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d\d?)?$"
_UNROUNDED_DECIMAL = r"^-?\d+\.\d{4,}$"
_SAMPLE_SIZE = 1_000


@dataclass(frozen=True)
class Numbers:
    """The distinct values of a column, parsed with each decimal mark.

    Attributes:
        cells: The column.
        by_mark: [D] values for each mark, with NaN for a text that is not a number with that mark.
    """

    cells: Cells
    by_mark: dict[str, np.ndarray]

    @classmethod
    def from_cells(cls, cells: Cells) -> Self:
        """Parse `cells`. A value that the source stores as a number is the same for both marks."""
        point, comma = _parse_cells(cells, "."), _parse_cells(cells, ",")
        return cls(cells, {".": point, ",": np.where(cells.is_numeric, point, comma)})

    @property
    def is_valid(self) -> np.ndarray:
        """The [D] mask of the values that are numbers with either mark."""
        return ~np.isnan(self.by_mark["."]) | ~np.isnan(self.by_mark[","])

    @property
    def is_ambiguous(self) -> np.ndarray:
        """The [D] mask of the values that are different numbers with the two marks."""
        point, comma = self.by_mark["."], self.by_mark[","]
        return (point < comma) | (point > comma)

    def find_requiring(self, mark: str) -> np.ndarray:
        """Return the [D] mask of the values that are numbers only with `mark`."""
        return self.is_valid & np.isnan(self.by_mark[_OTHER_MARK[mark]])

    def to_array(self, mark: str) -> np.ndarray:
        """Return the [N] values of the rows, with `mark` as the decimal mark."""
        values = self.by_mark[mark]
        self.cells.reject_values(
            self.find_requiring(_OTHER_MARK[mark]),
            f"which is not a number if the decimal mark is {mark!r}.",
        )
        self.cells.reject_values(np.isinf(values), INFINITE_VALUE_PROBLEM)
        return values[self.cells.codes]


@dataclass
class DecimalMarks:
    """Infers the decimal mark of each column, from its own values or else from other columns.

    Attributes:
        option: The `decimal` option.
        separator: The field separator of a text file, or None for another source.
        observed: The marks that the columns so far require.
    """

    option: str | None
    separator: str | None
    observed: set[str] = field(default_factory=set)

    def infer_from_column(self, numbers: Numbers) -> str | None:
        """Return the mark of `numbers`, or None if it depends on the other columns."""
        if self.option:
            return self.option
        marks = [mark for mark in _OTHER_MARK if numbers.find_requiring(mark).any()]
        if len(marks) > 1:
            example = numbers.cells.describe_first(numbers.find_requiring("."))
            problem = f"but {example}. Write all its numbers with the same decimal mark."
            numbers.cells.reject_values(numbers.find_requiring(","), problem)
        self.observed.update(marks)
        if marks:
            return marks[0]
        return None if numbers.is_ambiguous.any() else "."

    def infer_from_table(self, numbers: Numbers) -> str:
        """Return the mark of values such as 1.234, after `infer_from_column` saw every column."""
        has_comma = (numbers.is_ambiguous & numbers.cells.match_pattern(".*,.*")).any()
        if self.observed == {"," if has_comma else "."}:
            return "," if has_comma else "."
        # A wrong guess is a thousandfold error, so only the usual English formats are assumed.
        is_english = self.separator in (",", None) and "," not in self.observed
        if not is_english or (has_comma and not self.observed):
            numbers.cells.reject_values(
                numbers.is_ambiguous,
                "where the mark may separate decimals or thousands. Give decimal='.' or "
                "decimal=','.",
            )
        return "."


def parse_plain_decimals(texts: pa.ChunkedArray) -> tuple[np.ndarray, pa.ChunkedArray] | None:
    """Parse unrounded numbers directly, since dictionary encoding would save no work on them.

    Returns:
        The values, with NaN for each text that is not a plain decimal, and those texts. None if the
        first rows have no number such as 37.2519, which also establishes the decimal mark.
    """
    if not pc.any(pc.match_substring_regex(texts[:_SAMPLE_SIZE], _UNROUNDED_DECIMAL)).as_py():
        return None
    is_plain = pc.match_substring_regex(texts, _PLAIN_DECIMAL)
    values = pc.cast(pc.if_else(is_plain, texts, "nan"), pa.float64())
    return values.to_numpy().copy(), texts.filter(pc.invert(is_plain))


def normalize_numbers(texts: pa.Array, mark: str) -> pa.Array:
    """Return `texts` without digit grouping, and with a point for the decimal mark `mark`."""
    normalized = pc.replace_substring_regex(texts, f"[{_OTHER_MARK[mark]} '’]", "")
    for old, new in ((mark, "."), ("∞", "inf")):
        if old != new:
            normalized = pc.replace_substring(normalized, old, new)
    return normalized


def _parse_cells(cells: Cells, mark: str) -> np.ndarray:
    is_valid = cells.match_pattern(_build_number_pattern(mark))
    values = np.full(len(is_valid), np.nan)
    texts = normalize_numbers(cells.texts.filter(is_valid), mark)
    values[is_valid] = pc.cast(texts, pa.float64()).to_numpy()
    return values


def _build_number_pattern(mark: str) -> str:
    point, comma = re.escape(mark), f"[{_OTHER_MARK[mark]} '’]"
    # Groups have three digits, or two before the last group, as in India.
    grouped = rf"[1-9]\d{{0,2}}({comma}\d{{3}})+|[1-9]\d?({comma}\d\d)+{comma}\d{{3}}"
    return rf"[+-]?((\d+|{grouped})({point}\d*)?|{point}\d+)(e[+-]?\d+)?|{_INFINITY}"
