"""Divide each ICU stay into windows of equal length, which are the rows of the decision table."""

import numpy as np
import pandas as pd

HOUR = pd.Timedelta(hours=1)
# Nothing is charted at admission, and one full window later the first fluids have already run.
FIRST_DECISION_HOUR = 1


def count_windows(stays: pd.DataFrame, hours: int) -> pd.Series:
    """Count each stay's complete windows. A partial window would understate the treatment."""
    duration = (stays["outtime"] - stays["intime"]) / HOUR
    return ((duration - FIRST_DECISION_HOUR) // hours).clip(lower=0).astype(int)


class Windows:
    """Row r is the window of `stay_id[r]` that starts `hour[r]` hours after ICU admission."""

    def __init__(self, stays: pd.DataFrame, hours: int) -> None:
        self.stays = stays
        self.hours = hours
        self._counts = count_windows(stays, hours).to_numpy()
        self._first_rows = self._counts.cumsum() - self._counts
        self.stay_id = stays.index.to_numpy().repeat(self._counts)
        self.hour = FIRST_DECISION_HOUR + hours * _concatenate_ranges(self._counts)

    def __len__(self) -> int:
        return len(self.hour)

    def to_stay_hours(self, events: pd.DataFrame, column: str) -> np.ndarray:
        """Convert the timestamps in `column` to hours since each event's ICU admission."""
        admission_times = self.stays["intime"].to_numpy()[self._get_stay_indices(events["stay_id"])]
        return (events[column].to_numpy() - admission_times) / HOUR.to_timedelta64()

    def find_next_rows(self, stay_id: pd.Series, hour: np.ndarray) -> np.ndarray:
        """Return the first row that starts strictly after each `hour`, or -1 if there is none."""
        stay = self._get_stay_indices(stay_id)
        step = np.maximum(np.floor(self._to_steps(hour)) + 1, 0)
        return np.where(step < self._counts[stay], self._first_rows[stay] + step, -1).astype(int)

    def sum_by_overlap(self, intervals: pd.DataFrame) -> np.ndarray:
        """Return each row's total of `amount`, prorated over the hours from `start` to `end`."""
        stay = self._get_stay_indices(intervals["stay_id"])
        start, end = (self._to_steps(intervals[name].to_numpy(float)) for name in ("start", "end"))
        first_step = np.floor(start).clip(0, self._counts[stay]).astype(int)
        step_counts = np.ceil(end).clip(0, self._counts[stay]).astype(int) - first_step
        index = np.arange(len(intervals)).repeat(step_counts)
        step = first_step[index] + _concatenate_ranges(step_counts)
        overlap = np.minimum(end[index], step + 1) - np.maximum(start[index], step)
        amounts = intervals["amount"].to_numpy(float)[index] * overlap / (end - start)[index]
        return np.bincount(self._first_rows[stay[index]] + step, amounts, minlength=len(self))

    def _get_stay_indices(self, stay_id: pd.Series) -> np.ndarray:
        return self.stays.index.get_indexer(stay_id)

    def _to_steps(self, hour: np.ndarray) -> np.ndarray:
        return (hour - FIRST_DECISION_HOUR) / self.hours


def _concatenate_ranges(counts: np.ndarray) -> np.ndarray:
    """Concatenate `range(count)` for each count: [2, 3] gives [0, 1, 0, 1, 2]."""
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
