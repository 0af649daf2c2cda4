"""Reading a log's episodes, groups and times, and ordering its rows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.labels import read_ids
from logic_reward.data.logs.numbers import DecimalMarks
from logic_reward.data.logs.numeric_dates import convert_to_seconds
from logic_reward.data.logs.roles import FILE_COLUMN, ColumnRoles
from logic_reward.data.logs.table import Table
from logic_reward.data.logs.times.column import (
    ROW_ORDER_HINT,
    TimeColumn,
    Times,
    compute_ranks,
    find_adjacent_rows,
)
from logic_reward.data.logs.times.parser import order_typed_times, parse_times

_BLANK_KEY_HINT = "Fill it in, or delete the row if it holds units, totals or a note."


def read_required_cells(table: Table, name: str) -> Cells:
    """Return the cells of the column `name`, none of which may be empty."""
    cells = table.encode_column(name)
    table.reject_blank_rows(name, cells.is_blank[cells.codes], _BLANK_KEY_HINT)
    return cells


def read_episodes(table: Table, roles: ColumnRoles) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the [N] episode and group indices, and whether episode ids recur across groups.

    Ids that recur are numbered within the group. Without episode columns each row is an episode.
    """
    ids = [read_ids(read_required_cells(table, name)) for name in roles.episode]
    episodes = compute_ranks(*ids) if ids else np.arange(table.row_count)
    if roles.group is None:
        return episodes, episodes, False
    groups = read_ids(read_required_cells(table, roles.group))
    nested = compute_ranks(groups, episodes)
    is_nested = bool(nested.max() > episodes.max())
    return nested if is_nested else episodes, groups, is_nested


def read_times(
    table: Table, name: str, episodes: np.ndarray, marks: DecimalMarks, day_first: bool | None
) -> Times:
    """Parse the time column `name`, whose values are compared only within an episode."""
    values = table.columns[name]
    is_ordered = table.time_order is not None
    column = TimeColumn(name, values, episodes, table.describe_row, day_first, is_ordered)

    def parse_column() -> Times:
        if values.dtype.kind in "iumM" or getattr(values.dtype, "ordered", False):
            table.reject_blank_rows(name, values.isna().to_numpy(), _BLANK_KEY_HINT)
            times = order_typed_times(column)
        else:
            times = parse_times(column, read_required_cells(table, name).to_ascii(), marks)
        if times.kind != "number" or times.values is None:
            return times
        seconds = convert_to_seconds(name, times.values)
        return times if seconds is None else Times(times.keys, "timestamp", seconds, seconds)

    if table.time_order != "row":
        return parse_column()
    # Consecutive rows with one value are simultaneous.
    rows = np.argsort(episodes, kind="stable")
    codes = read_required_cells(table, name).codes[rows]
    keys = np.cumsum(np.diff(codes, prepend=-1) != 0)[np.argsort(rows)]
    with suppress(ValueError):
        return replace(parse_column(), keys=keys)
    return Times(keys)


def order_rows(
    table: Table, roles: ColumnRoles, episodes: np.ndarray, times: Times | None, notes: list[str]
) -> tuple[np.ndarray, str]:
    """Return the row indices by episode and time, and a sentence if the file's order matters."""
    previous, current = find_adjacent_rows(episodes)
    files, rows = table.file_indices, np.arange(len(episodes))
    file_hint = f"If each file numbers its own episodes, add {FILE_COLUMN!r} to episode"
    if times is None:
        if files is not None and (is_joined := files[previous] != files[current]).any():
            location = table.describe_row(current[is_joined][0])
            notes.append(f"The episode of {location} continues from another file. {file_hint}.")
        note = "There is no time column, so each episode's rows are taken in file order."
        return np.lexsort((rows, episodes)), note if len(current) and not roles.alternative else ""

    keys = times.keys
    # In a file with the latest row first, tied rows are reversed too.
    is_reversed = (keys[current] <= keys[previous]).all() and (keys[current] < keys[previous]).any()
    order = np.lexsort((-rows if is_reversed else rows, keys, episodes))
    previous, current = order[:-1], order[1:]
    is_tied = (episodes[previous] == episodes[current]) & (keys[previous] == keys[current])
    if table.time_order == "row" or not is_tied.any():
        return order, ""
    if files is not None and (is_joined := is_tied & (files[previous] != files[current])).any():
        first, second = (table.describe_row(side[is_joined][0]) for side in (previous, current))
        raise ValueError(
            f"An episode has the same {roles.time!r} in {first} and {second}. {file_hint}. "
            f"Otherwise remove the overlap, or give {ROW_ORDER_HINT}."
        )
    if roles.alternative:
        return order, ""
    note = (
        f"{is_tied.sum():,} of {len(rows):,} rows tie with another {roles.time!r} of their "
        f"episode, and are taken in {'reverse ' * bool(is_reversed)}file order."
    )
    notes.append(f"{note} The first is {table.describe_row(current[is_tied].min())}.")
    return order, note
