"""The columns of a table, before their values are interpreted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from logic_reward.data.logs.cells import Cells

MAX_COLUMNS = 2_000

ColumnSelector = Callable[[list[str]], Iterable[str]]
"""Returns the required names of a header. It may reject the header before any row is read."""


@dataclass(frozen=True)
class Table:
    """The common representation of every source.

    Attributes:
        columns: The columns by normalised name. Those of a text file are text, and those of other
            sources keep their types.
        index: The row labels: those of a DataFrame, and otherwise the positions.
        describe_row: Returns the location of a row for error messages.
        separator: The field separator of a text file, or None for another source.
        notes: Messages about the rows that were dropped.
        blank_hint: A sentence on why a cell of this source may be unexpectedly empty.
        column_errors: The error message for each unreadable column, raised if it is used.
        unselected_count: The number of columns that were not read.
        file_indices: [N] The index of each row's source, if there are several.
        time_order: The `time_order` option.
    """

    columns: dict[str, pd.Series]
    index: pd.Index
    describe_row: Callable[[int], str]
    separator: str | None = None
    notes: tuple[str, ...] = ()
    blank_hint: str = ""
    column_errors: dict[str, str] = field(default_factory=dict)
    unselected_count: int = 0
    file_indices: np.ndarray | None = None
    time_order: str | None = None

    @property
    def row_count(self) -> int:
        return len(self.index)

    def encode_column(self, name: str) -> Cells:
        """Return the column `name` as dictionary-encoded text."""
        if name in self.column_errors:
            raise ValueError(self.column_errors[name])
        return Cells.from_series(name, self.columns[name], self.describe_row)

    def reject_blank_rows(self, name: str, is_blank: np.ndarray, hint: str) -> None:
        """Raise a ValueError that ends in `hint` if the [N] mask `is_blank` selects any row."""
        if is_blank.any():
            location = self.describe_row(int(is_blank.argmax()))
            raise ValueError(f"Column {name!r} is empty in {location}. {hint}{self.blank_hint}")


def format_unnamed_column(index: int) -> str:
    """Return the name that pandas gives the column at `index` if its header is empty."""
    return f"Unnamed: {index}"


def check_column_count(count: int, source: str) -> None:
    """Raise a ValueError if `count` exceeds `MAX_COLUMNS`."""
    if count > MAX_COLUMNS:
        raise ValueError(f"There are {count:,} columns in {source}. The limit is {MAX_COLUMNS:,}.")


def check_column_names(names: list[str], source: str) -> None:
    """Raise a ValueError if `names` is too long or has a duplicate."""
    check_column_count(len(names), source)
    first_numbers: dict[str, int] = {}
    for number, name in enumerate(names, start=1):
        if name and first_numbers.setdefault(name, number) != number:
            raise ValueError(
                f"Columns {first_numbers[name]} and {number} of {source} are both named {name!r}. "
                "Rename or delete one."
            )
