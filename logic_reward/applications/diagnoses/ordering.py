"""Determine the order in time of each patient's visits. An arbitrary id never determines it."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.episodes import read_times
from logic_reward.data.logs.names import find_column, fold_name, format_name_list
from logic_reward.data.logs.numbers import DecimalMarks
from logic_reward.data.logs.sources import FormatOptions
from logic_reward.data.logs.table import Table
from logic_reward.data.logs.times.compact import is_compact_date_column
from logic_reward.data.logs.times.timestamps import CLOCK_PATTERN, TIMESTAMP_PATTERN

DEFAULT_TIME_COLUMN = "time"
_NUMBER_WITH_PREFIX = r"^(?:[^\W\d_]+[ _-]?)?(-?\d+(?:[.,]\d+)?)$"
_COMPACT_CLOCK = r"([01]\d|2[0-3])[0-5]\d([0-5]\d)?"
_YEAR_OR_MONTH = r"(19|20)\d\d(0[1-9]|1[0-2])?"
_MAX_VISIT_NUMBER = 100


@dataclass(frozen=True, eq=False)
class VisitOrdering:
    """Orders the visits of a table with N rows.

    Attributes:
        table: The table of diagnoses.
        visit_column: The name of the column that identifies a patient's visits.
        patients: [N] The index of each row's patient.
        visit_ids: [N] The rank of each row's value in `visit_column`.
        options: The format options of the table.
        is_numbered: Whether `visit_column` is known to have ordered an earlier table, so that it
            may hold only each patient's later visit numbers.
    """

    table: Table
    visit_column: str
    patients: np.ndarray
    visit_ids: np.ndarray
    options: FormatOptions
    is_numbered: bool = False

    def infer_times(self, other_columns: list[str]) -> tuple[str, np.ndarray]:
        """Return the name and the `[N]` sortable values of the column that orders the visits.

        It is the column named `time`, unless that is absent or cannot order them. Otherwise
        it is the visit column, if its values or a date in `other_columns` establish its order.

        Raises:
            ValueError: If the order is not established, or a date column contradicts it.
        """
        if self.options.get("time_order") == "row":
            return self.visit_column, self.read_times(self.visit_column)
        if any(fold_name(name) == DEFAULT_TIME_COLUMN for name in other_columns):
            name = find_column(DEFAULT_TIME_COLUMN, other_columns)
            if self._can_order_visits(name):
                times = self.read_times(name)
                if not self._has_dates(name):
                    self._check_order(name, times, self._read_visit_dates(other_columns))
                return name, times
        if self._has_dates(self.visit_column):
            return self.visit_column, self.read_times(self.visit_column)
        earlier, later = self._pair_visits(self.visit_ids)
        if not len(earlier):
            # No patient has two visits, so any order is correct.
            return self.visit_column, self.visit_ids

        visit_times, dates = self._read_visit_times(), self._read_visit_dates(other_columns)
        self._check_order(
            self.visit_column, self.visit_ids if visit_times is None else visit_times, dates
        )
        if visit_times is not None:
            return self.visit_column, visit_times
        for name, times in dates.items():
            if (times[earlier] < times[later]).all():
                return name, times
        cells = self.table.encode_column(self.visit_column)
        raise ValueError(
            f"The order of the visits is unknown: no column {DEFAULT_TIME_COLUMN!r} gives it, and "
            f"column {self.visit_column!r} holds ids such as "
            f"{cells.describe_first(~cells.is_blank)}, not dates or visit numbers. "
            f"{self._describe_fix(list(dates))}"
        )

    def read_times(self, name: str) -> np.ndarray:
        """Return `[N]` values that sort as the times in column `name` do."""
        marks = DecimalMarks(self.options.get("decimal"), self.table.separator)
        return read_times(
            self.table, name, self.patients, marks, self.options.get("day_first")
        ).keys

    def read_tie_breakers(self, times: np.ndarray) -> np.ndarray:
        """Return `[N]` values that order the visits with equal `times`, or zeros if none can."""
        earlier, later = self._pair_visits(times)
        has_ties = (times[earlier] == times[later]).any()
        visit_times = self._read_visit_times() if has_ties else None
        return np.zeros(len(times)) if visit_times is None else visit_times

    def find_time_conflict(self, times: np.ndarray) -> tuple[int, int] | None:
        """Return two rows of one visit that have different `times`, if there are any."""
        rows = pd.Series(np.arange(len(times)))
        first_rows = rows.groupby([self.patients, self.visit_ids]).transform("first").to_numpy()
        conflicts = np.flatnonzero(times != times[first_rows])
        return (int(first_rows[conflicts[0]]), int(conflicts[0])) if len(conflicts) else None

    def _can_order_visits(self, name: str) -> bool:
        """Return False if column `name` is empty, or is the time of day of each visit."""
        cells = self.table.encode_column(name)
        is_compact = cells.match_pattern(_COMPACT_CLOCK).all() and cells.match_pattern("0.*").any()
        if is_compact or (cells.match_pattern(CLOCK_PATTERN) | cells.is_blank).all():
            return False
        return self._has_dates(name) or not self._has_dates(self.visit_column)

    def _check_order(self, name: str, times: np.ndarray, dates: dict[str, np.ndarray]) -> None:
        """Raise a ValueError if a column in `dates` reverses two visits that `times` orders."""
        earlier, later = self._pair_visits(times)
        for date_name, values in dates.items():
            is_reversed = (times[earlier] < times[later]) & (values[earlier] > values[later])
            if is_reversed.any():
                row = int(later[is_reversed.argmax()])
                raise ValueError(
                    f"Columns {name!r} and {date_name!r} order the visits differently at "
                    f"{self.table.describe_row(row)}. {self._describe_fix(list(dates))}"
                )

    def _read_visit_times(self) -> np.ndarray | None:
        """Return the visit column as `[N]` sortable values, or None if it holds arbitrary ids."""
        if not self._has_dates(self.visit_column):
            numbers = _extract_numbers(self.table.encode_column(self.visit_column))
            if not np.isnan(numbers).all():
                return numbers if self._is_visit_numbering(numbers) else None
        with suppress(ValueError):
            return self.read_times(self.visit_column)
        return None

    def _is_visit_numbering(self, numbers: np.ndarray) -> bool:
        """Return whether `numbers` are periods or restart for most patients, which ids do not."""
        if np.isnan(numbers).any():
            return False
        by_patient = pd.Series(numbers).groupby(self.patients)
        starts, distinct_count = by_patient.min(), len(np.unique(numbers))
        if self.table.encode_column(self.visit_column).match_pattern(_YEAR_OR_MONTH).all():
            return self.is_numbered or bool(distinct_count < by_patient.nunique().sum())
        if self.is_numbered and numbers.max() <= _MAX_VISIT_NUMBER:
            return True
        if len(starts) == 1:
            # A single patient shows no restart, so the numbers must count up from 0 or 1.
            return bool(numbers.min() in (0, 1) and np.ptp(numbers) < distinct_count)
        return bool(starts.value_counts(normalize=True).max() > 0.5)

    def _has_dates(self, name: str) -> bool:
        column = self.table.columns[name]
        if column.dtype.kind in "mM" or (name == self.visit_column and _is_ordered(column)):
            return True
        cells = self.table.encode_column(name).to_ascii()
        if cells.match_pattern(r"\d{7,14}").all():
            return is_compact_date_column(np.array(cells.texts.to_pylist(), dtype=float))
        return bool(cells.match_pattern(TIMESTAMP_PATTERN).all())

    def _read_visit_dates(self, names: list[str]) -> dict[str, np.ndarray]:
        """Return the `[N]` sortable values of each column in `names` with one date per visit."""
        dates = {}
        for name in names:
            # The user did not name these columns, so one that cannot be parsed is not an error.
            with suppress(ValueError):
                if self._has_dates(name):
                    times = self.read_times(name)
                    if self.find_time_conflict(times) is None:
                        dates[name] = times
        return dates

    def _pair_visits(self, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of each two visits of one patient that are adjacent in `keys` order."""
        visits = pd.DataFrame({"patient": self.patients, "id": self.visit_ids})
        rows = np.flatnonzero(~visits.duplicated())
        rows = rows[np.lexsort((keys[rows], self.patients[rows]))]
        is_same_patient = np.diff(self.patients[rows]) == 0
        return rows[:-1][is_same_patient], rows[1:][is_same_patient]

    def _describe_fix(self, date_columns: list[str]) -> str:
        candidates = f" ({format_name_list(date_columns)})" if date_columns else ""
        return (
            f"Set time= (--time) to the column of visit dates{candidates}, or to "
            f"{self.visit_column!r} if its values increase with time."
        )


def _is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def _extract_numbers(cells: Cells) -> np.ndarray:
    """Return the `[N]` numbers in values such as "2" and "visit 2", with NaN for other values."""
    texts = pd.Series(cells.to_ascii().texts.to_pylist(), dtype=object)
    numbers = texts.str.extract(_NUMBER_WITH_PREFIX)[0].str.replace(",", ".").astype(float)
    return numbers.to_numpy()[cells.codes]
