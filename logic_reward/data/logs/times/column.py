"""The context that the time parsers share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

SECONDS_PER_HOUR = 3_600
SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR
ROW_ORDER_HINT = "time_order='row' if each episode's rows are in chronological order"


@dataclass(frozen=True)
class Times:
    """A parsed time column of N rows.

    Attributes:
        keys: [N] Exact keys that sort each episode's rows.
        kind: What the column holds, or None if its values only have an order.
        values: [N] The numbers or, for any other kind, the seconds since a fixed instant.
        local_values: [N] For clock times and timestamps, the seconds in local time.
    """

    keys: np.ndarray
    kind: Literal["number", "duration", "clock", "timestamp"] | None = None
    values: np.ndarray | None = None
    local_values: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Times":
        arrays = (self.values, self.local_values)
        return Times(self.keys[rows], self.kind, *(x if x is None else x[rows] for x in arrays))


@dataclass(frozen=True)
class TimeColumn:
    """A time column of N rows, with the options that control how it is ordered.

    Attributes:
        name: The column name.
        values: [N] The source values.
        episodes: [N] The episode index of each row. Times are only compared within an episode.
        describe_row: Returns the location of a row for error messages.
        day_first: The `day_first` option.
        sort_by_value: Whether `time_order` is `"value"`, which disables the ambiguity checks.
    """

    name: str
    values: pd.Series
    episodes: np.ndarray
    describe_row: Callable[[int], str]
    day_first: bool | None
    sort_by_value: bool

    @cached_property
    def adjacent_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices of each pair of consecutive rows of one episode, in source order."""
        return find_adjacent_rows(self.episodes)

    def compute_steps(self, times: np.ndarray) -> np.ndarray:
        """Return the change of `times` over each pair in `adjacent_rows`."""
        previous, current = self.adjacent_rows
        return times[current] - times[previous]

    def is_monotonic(self, times: np.ndarray) -> bool:
        """Return whether `times` ascends in every episode or descends in every episode."""
        steps = self.compute_steps(times)
        return bool((steps >= 0).all() or (steps <= 0).all())

    def find_order_conflict(self, first: np.ndarray, second: np.ndarray) -> int | None:
        """Return a row that the sort keys `first` and `second` order differently, or None."""
        first_order, second_order = (np.lexsort((key, self.episodes)) for key in (first, second))
        conflicts = first_order[first_order != second_order]
        return int(conflicts[0]) if len(conflicts) else None

    def build_error(self, row: int, problem: str) -> ValueError:
        """Return an error that names the column, the value at index `row` and `problem`."""
        return ValueError(
            f"Column {self.name!r} has {str(self.values.iloc[row])!r} in "
            f"{self.describe_row(row)}, {problem}"
        )


def find_adjacent_rows(groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of each pair of consecutive rows of one group, in source order."""
    rows = np.argsort(groups, kind="stable")
    is_same_group = np.diff(groups[rows]) == 0
    return rows[:-1][is_same_group], rows[1:][is_same_group]


def compute_ranks(*keys: np.ndarray) -> np.ndarray:
    """Return dense ranks by `keys`, of which the first is the most significant."""
    order = np.lexsort(keys[::-1])
    is_new = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    ranks = np.zeros(len(order), dtype=np.int64)
    ranks[order[1:]] = np.cumsum(is_new)
    return ranks
