"""Writing CSV files that contain the user's text, safe from formula injection."""

import re
from collections.abc import Callable
from typing import Any, TextIO

import numpy as np
import pandas as pd

# Some spreadsheets also start a new cell at a semicolon, a tab or a line break.
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t\n]))(?=[\s\"]*[=+\-@＝＋－＠])")
_NUMBER = re.compile(r"\s*[+-]?(\d+([.,:]\d*)*|\.\d+)([eE][+-]?\d+)?\s*")
_ROWS_PER_WRITE = 10_000


def write_csv(
    table: pd.DataFrame, file: TextIO, *, float_format: str = "%r", has_header: bool = True
) -> None:
    """Write `table` without its index. Text that would start a formula gets a leading `'`."""
    escaped = table.copy(deep=False)
    for index, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuM":
            formatter = (lambda value: float_format % value) if dtype.kind == "f" else _escape_text
            escaped.isetitem(index, _format_column(table.iloc[:, index], formatter))
    header = has_header and [_escape_text(name) for name in table.columns]
    # pandas would write each row separately, which is slow on an unbuffered stream.
    for start in range(0, max(len(escaped), 1), _ROWS_PER_WRITE):
        chunk = escaped.iloc[start : start + _ROWS_PER_WRITE]
        file.write(chunk.to_csv(header=not start and header, index=False, lineterminator="\n"))


def _format_column(column: pd.Series, formatter: Callable[[Any], str]) -> pd.Series:
    """Apply `formatter` once for each distinct value, since rules give few probabilities."""
    codes, distinct = pd.factorize(column)
    texts = np.array([*map(formatter, distinct.tolist()), ""], dtype=object)
    return pd.Series(texts[codes], index=column.index, dtype=object)


def _escape_text(value: object) -> str:
    # The csv module does not quote a lone carriage return, which would start a new row.
    text = re.sub(r"\r\n?", "\n", str(value))
    return text if _NUMBER.fullmatch(text) else _FORMULA_START.sub("'", text)
