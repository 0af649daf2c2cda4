"""Reading DataFrames and Parquet files, whose columns already have names and types."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.layout import Keys, RowLocator
from logic_reward.data.logs.names import fold_name, normalize_text
from logic_reward.data.logs.parquet import ParquetRows
from logic_reward.data.logs.table import Table, check_column_names, format_unnamed_column


@dataclass(frozen=True)
class _IndexLocator:
    """Describes a row by its index label, and also by its position if labels repeat."""

    index: pd.Index
    positions: np.ndarray

    def __call__(self, row: int) -> str:
        position = self.positions[row]
        label = self.index[position : position + 1].tolist()[0]
        detail = "" if self.index.is_unique else f" (position {position})"
        return f"row {label!r}{detail} of the table"


def read_dataframe(frame: pd.DataFrame, keys: Keys) -> Table:
    """Read the columns of `frame`, and any key columns that are levels of its index."""
    columns, positions = _extract_columns(frame, keys, "the table")
    hint = " pandas reads NA and None as missing unless keep_default_na=False."
    return Table(
        columns, frame.index[positions], _IndexLocator(frame.index, positions), blank_hint=hint
    )


def read_parquet(rows: ParquetRows, keys: Keys) -> Table:
    columns, positions = _extract_columns(rows.frame, keys, rows.name)
    index = rows.frame.index[positions]
    return Table(columns, index, RowLocator("row", rows.name, index + 1))


def _extract_columns(
    frame: pd.DataFrame, keys: Keys, source: str
) -> tuple[dict[str, pd.Series], np.ndarray]:
    """Return the columns of `frame` without its empty rows, and the positions of the other rows."""
    names = [
        normalize_text(str(name)) or format_unnamed_column(index)
        for index, name in enumerate(frame.columns)
    ]
    check_column_names(names, source)
    columns = {name: frame.iloc[:, index] for index, name in enumerate(names)}
    missing_keys = set(keys.names) - set(map(fold_name, names))
    for level in frame.index.names:
        if level is not None and fold_name(str(level)) in missing_keys:
            values = frame.index.get_level_values(level)
            columns[normalize_text(str(level))] = pd.Series(values, index=frame.index)

    positions = np.arange(len(frame))
    # An empty row is padding only if it lacks a key. A row to predict may have no values at all.
    if key_indices := keys.find_indices(list(columns)):
        positions = _find_nonempty_rows(columns, list(columns)[key_indices[0]])
    if len(positions) < len(frame):
        columns = {name: column.iloc[positions] for name, column in columns.items()}
    return columns, positions


def _find_nonempty_rows(columns: dict[str, pd.Series], key: str) -> np.ndarray:
    empty_rows = rows = np.arange(len(columns[key]))
    # The key column is checked first, since it usually leaves no candidates.
    for name in (key, *columns):
        if len(empty_rows):
            cells = Cells.from_series(name, columns[name].iloc[empty_rows], str)
            empty_rows = empty_rows[cells.is_blank[cells.codes]]
    return np.delete(rows, empty_rows)
