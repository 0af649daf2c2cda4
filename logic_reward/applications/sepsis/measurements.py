"""Compute the latest value of each sign that was known before each decision."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from logic_reward.applications.mimic import MimicDirectory, MimicTable
from logic_reward.applications.sepsis.signs import (
    LABS,
    MAX_LAB_AGE_HOURS,
    MAX_VITAL_AGE_HOURS,
    SIGNS,
    VITALS,
    Sign,
)
from logic_reward.applications.sepsis.windows import Windows

_HOURLY_TABLE = "hourly_vitals_labs"
_SECOND = 1 / 3600
_NAMES = [sign.name for sign in SIGNS]
_MINIMA, _MAXIMA = np.array([(sign.minimum, sign.maximum) for sign in SIGNS]).T
_MAX_AGE_HOURS = [MAX_LAB_AGE_HOURS if sign in LABS else MAX_VITAL_AGE_HOURS for sign in SIGNS]
_TURNAROUND_HOURS = np.array([sign.turnaround_hours for sign in SIGNS])
_TEMPERATURE_INDEX = _NAMES.index("temperature")


def open_measurement_tables(directory: MimicDirectory) -> list[tuple[MimicTable, tuple[Sign, ...]]]:
    """Open each table, paired with its signs. A demo's extract replaces a missing table."""

    def open_source(
        names: list[str], key: str, optional_column: str, signs: tuple[Sign, ...]
    ) -> MimicTable:
        name = next(filter(directory.has_table, [*names, _HOURLY_TABLE]), names[0])
        if name == _HOURLY_TABLE:
            return directory.open_table(
                name, ["stay_id", "hour", *(sign.hourly_column for sign in signs)]
            )
        return directory.open_table(
            name, [key, "charttime", "itemid", "valuenum"], [optional_column]
        )

    return [
        (open_source(["labevents"], "subject_id", "storetime", LABS), LABS),
        (open_source(["chartevents", "chartevents_vitals"], "stay_id", "error", VITALS), VITALS),
    ]


class Measurements:
    """Accumulates one cell per window and sign, so memory is independent of the table size."""

    def __init__(self, windows: Windows) -> None:
        self.implausible_count = 0
        self._windows = windows
        shape = len(windows), len(SIGNS)
        self._sample_hour = np.full(shape, -np.inf)
        self._sum = np.zeros(shape)
        self._count = np.zeros(shape)

    def add_table(self, table: MimicTable, signs: tuple[Sign, ...]) -> None:
        iter_readings = (
            _iter_hourly_readings if table.name == _HOURLY_TABLE else _iter_event_readings
        )
        for block in iter_readings(table, signs, self._windows):
            self._add_readings(block)

    def to_frame(self) -> pd.DataFrame:
        """Return one row per window, with values carried forward up to their maximum age."""
        stay, hour = self._windows.stay_id, self._windows.hour[:, None]
        sample_hour = pd.DataFrame(self._sample_hour, columns=_NAMES)
        latest = sample_hour.groupby(stay).cummax()
        means = pd.DataFrame(self._sum, columns=_NAMES) / self._count
        # A delayed result must not replace that of a later sample.
        filled = means.where(sample_hour == latest).groupby(stay).ffill()
        return filled.where(hour - latest.to_numpy() <= _MAX_AGE_HOURS).round(2)

    def _add_readings(self, readings: pd.DataFrame) -> None:
        """Add rows of `stay_id`, `sign` (an index), `value`, `sample_hour` and `result_hour`."""
        readings = readings.dropna()
        sign, sample_hour = readings["sign"].to_numpy(int), readings["sample_hour"].to_numpy()
        value = readings["value"].to_numpy()
        # Either scale is charted under either item, and their plausible ranges do not overlap.
        is_fahrenheit = (sign == _TEMPERATURE_INDEX) & (value > _MAXIMA[_TEMPERATURE_INDEX])
        value = np.where(is_fahrenheit, (value - 32) / 1.8, value)
        is_plausible = (_MINIMA[sign] <= value) & (value <= _MAXIMA[sign])
        row = self._windows.find_next_rows(readings["stay_id"], readings["result_hour"].to_numpy())
        is_relevant = (row >= 0) & (sample_hour >= -MAX_LAB_AGE_HOURS)
        self.implausible_count += int((is_relevant & ~is_plausible).sum())
        is_used = is_relevant & is_plausible
        self._update_latest(row[is_used], sign[is_used], sample_hour[is_used], value[is_used])

    def _update_latest(
        self, row: np.ndarray, sign: np.ndarray, sample_hour: np.ndarray, value: np.ndarray
    ) -> None:
        """Keep each cell's latest sample. Simultaneous values are averaged, in any row order."""
        previous_hour = self._sample_hour[row, sign]
        np.maximum.at(self._sample_hour, (row, sign), sample_hour)
        is_outdated = self._sample_hour[row, sign] > previous_hour
        outdated_cells = row[is_outdated], sign[is_outdated]
        self._sum[outdated_cells] = self._count[outdated_cells] = 0
        is_latest = self._sample_hour[row, sign] == sample_hour
        latest_cells = row[is_latest], sign[is_latest]
        np.add.at(self._sum, latest_cells, value[is_latest])
        np.add.at(self._count, latest_cells, 1)


def _iter_event_readings(
    table: MimicTable, signs: tuple[Sign, ...], windows: Windows
) -> Iterator[pd.DataFrame]:
    sign_indices = {item: SIGNS.index(sign) for sign in signs for item in sign.items}
    # Labs name no stay, and those from the emergency department name no admission either.
    key = "stay_id" if "stay_id" in table.headers else "subject_id"
    stays = windows.stays[["subject_id"]].reset_index()
    for block in table.iter_matching_blocks("itemid", list(sign_indices)):
        events = block.merge(stays, on=key)
        if "error" in events:
            events = events[events["error"] != 1]
        sign = events["itemid"].map(sign_indices).to_numpy(int)
        sample_hour = windows.to_stay_hours(events, "charttime")
        result_hour = sample_hour + _TURNAROUND_HOURS[sign]
        if "storetime" in events:
            # A lab's charttime is the sample time, and its storetime is the result time.
            stored = windows.to_stay_hours(events, "storetime")
            result_hour = np.where(np.isnan(stored), result_hour, np.maximum(sample_hour, stored))
        yield events[["stay_id"]].assign(
            sign=sign, value=events["valuenum"], sample_hour=sample_hour, result_hour=result_hour
        )


def _iter_hourly_readings(
    table: MimicTable, signs: tuple[Sign, ...], windows: Windows
) -> Iterator[pd.DataFrame]:
    for block in table.iter_matching_blocks("stay_id", windows.stays.index):
        # A row aggregates its hour, so it is known only when the hour ends.
        end = block["hour"] + 1 - _SECOND
        for sign in signs:
            yield block[["stay_id"]].assign(
                sign=SIGNS.index(sign),
                value=block[sign.hourly_column],
                sample_hour=end,
                result_hour=end + sign.turnaround_hours,
            )
