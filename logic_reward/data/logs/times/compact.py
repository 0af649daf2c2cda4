"""Dates and clock times without separators, such as 31012024 and 2330, which look like numbers.

A layout such as "DDMMYYYY" gives the field of each digit, with h, m and s for the time of day.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logic_reward.data.logs.times.column import SECONDS_PER_DAY, SECONDS_PER_HOUR, TimeColumn, Times
from logic_reward.data.logs.times.dates import DAY_FIRST_HINT, compute_days, expand_year
from logic_reward.data.logs.times.wraparound import (
    Cycle,
    check_clock_wraparound,
    check_number_wraparound,
    check_wraparound,
)

# Layouts that sort as numbers do come first, so that they win ties.
_DATE_LAYOUTS = (
    "MMDD",
    "YYMM",
    *(
        date + time
        for date in ("YYYYMMDD", "YYMMDD", "DDMMYYYY", "MMDDYYYY", "DDMMYY", "MMDDYY")
        for time in ("", "hh", "hhmm", "hhmmss")
    ),
    "DDMM",
    "MMYY",
    "MMYYYY",
)
# By digit count, the factor that converts hhmm, hhmmss or hhmmss with milliseconds to hhmmss.
_HHMMSS_SCALES = {3: 100, 4: 100, 5: 1, 6: 1, 9: 1e-3}
_MIN_YEAR, _MAX_YEAR = 1900, 2299
_LEAP_YEAR = 2000
_SAMPLE_SIZE = 100
# A layout without a full year must shorten the episodes by this factor to be plausible.
_MIN_SPAN_RATIO = 10
# Ordinary numbers end in 00 to 59 with probability 0.6, so this many do so once in 165 columns.
_MIN_DISTINCT_CLOCK_TIMES = 10


@dataclass(frozen=True)
class _Candidate:
    """A layout, and the N times that it gives in units of its smallest field, NaN if invalid."""

    layout: str
    times: np.ndarray

    def to_times(self) -> Times:
        if "Y" not in self.layout or "D" not in self.layout:
            return Times(self.times)
        seconds = self.times * {"h": SECONDS_PER_HOUR, "m": 60, "s": 1}.get(
            self.layout[-1], SECONDS_PER_DAY
        )
        return Times(self.times, "timestamp", seconds, seconds)


def order_numbers(
    column: TimeColumn, values: np.ndarray, ranks: np.ndarray, padded_width: int = 0
) -> Times:
    """Interpret a numeric time column, which may hold compact dates or times.

    Args:
        column: The time column.
        values: [N] The values as floats.
        ranks: [N] Exact sort keys of the values as ordinary numbers.
        padded_width: The digit count of the values that have a leading zero, or 0 if none has.

    Raises:
        ValueError: If two plausible interpretations order an episode differently.
    """
    if values.min() < 0 or (column.sort_by_value and column.day_first is None):
        return Times(ranks, "number", values)
    width = max(padded_width, len(str(int(values.max()))))
    if (values % 1 == 0).all():
        candidates = _list_candidates(values, width)
        if (dates := _select_dates(column, values, candidates, padded_width > 0)) is not None:
            return dates.to_times()
        is_date = any(not np.isnan(item.times).any() for item in candidates)
        if width in (5, 6):
            _check_day_and_clock(column, values, padded_width > 0, is_date)
    check_number_wraparound(column, values)
    _check_compact_clock(column, values, width, padded_width > 0)
    return Times(ranks, "number", values)


def is_compact_date_column(values: np.ndarray) -> bool:
    """Return whether all `values` are valid in one layout that has a day and a four-digit year."""
    if values.min() < 0 or (values % 1 != 0).any():
        return False
    candidates = _list_candidates(values, len(str(int(values.max()))))
    return any(_is_full_date(item.layout) and not np.isnan(item.times).any() for item in candidates)


def _is_full_date(layout: str) -> bool:
    return "YYYY" in layout and "DD" in layout


def _list_candidates(values: np.ndarray, width: int) -> list[_Candidate]:
    """Return the layouts of `width` digits, or one more, that fit most of the first `values`."""
    layouts = [layout for layout in _DATE_LAYOUTS if len(layout) == width + width % 2]
    if not layouts:
        return []
    codes, distinct = pd.factorize(values.astype(np.int64))
    return [
        _Candidate(layout, _parse_layout(distinct, layout)[codes])
        for layout in layouts
        if np.isnan(_parse_layout(distinct[:_SAMPLE_SIZE], layout)).mean() < 0.5
    ]


def _parse_layout(integers: np.ndarray, layout: str) -> np.ndarray:
    """Return `integers` as times in units of the smallest field of `layout`, NaN if invalid."""
    fields = {
        field: integers // 10 ** layout[::-1].index(field) % 10 ** layout.count(field)
        for field in set(layout)
    }
    year = fields.get("Y", np.full_like(integers, _LEAP_YEAR))
    year = year if "YYYY" in layout else expand_year(year)
    days = compute_days(year, fields["M"], fields.get("D", np.ones_like(integers)))
    is_valid = (year >= _MIN_YEAR) & (year <= _MAX_YEAR) & ~np.isnan(days)
    times = days if "D" in fields else 12.0 * year + fields["M"]
    for field, limit in (("h", 24), ("m", 60), ("s", 60)):
        if field in fields:
            is_valid &= fields[field] < limit
            times = limit * times + fields[field]
    return np.where(is_valid, times, np.nan)


def _select_dates(
    column: TimeColumn, values: np.ndarray, candidates: list[_Candidate], is_padded: bool
) -> _Candidate | None:
    """Return `values` as dates, or None if they sort as ordinary numbers."""
    valid = [item for item in candidates if not np.isnan(item.times).any()]
    if column.day_first is not None:
        valid = _apply_day_first(column, values, valid)
    if full_dates := [item for item in valid if _is_full_date(item.layout)]:
        for other in full_dates[1:]:
            if (row := column.find_order_conflict(full_dates[0].times, other.times)) is not None:
                problem = f"where the day or the month may come first. Give {DAY_FIRST_HINT}."
                raise column.build_error(row, problem)
        return full_dates[0]
    _check_invalid_dates(column, values, candidates)
    best = min(valid, key=lambda item: _compute_span(column, item.times), default=None)
    if best is None:
        return None
    if "Y" not in best.layout:
        check_wraparound(column, best.times, Cycle(366, "pass the end of a year"))
    if column.day_first is not None and not best.layout.startswith("Y"):
        return best
    is_shorter = _MIN_SPAN_RATIO * _compute_span(column, best.times) < _compute_span(column, values)
    is_sorted_counter = len(best.layout) == 4 and not is_padded and column.is_monotonic(values)
    row = column.find_order_conflict(values, best.times)
    if row is None or not is_shorter or is_sorted_counter:
        return None
    if "YYYY" in best.layout or best.layout.startswith("Y"):
        return best
    raise column.build_error(
        row,
        f"which may be a number or a date in the layout {best.layout}. Give {DAY_FIRST_HINT} if "
        "it is a date, or time_order='value' if it is a number.",
    )


def _apply_day_first(
    column: TimeColumn, values: np.ndarray, candidates: list[_Candidate]
) -> list[_Candidate]:
    """Return the `candidates` that agree with `day_first`, or else that start with the year."""
    for prefix in ("YYYY", "DD" if column.day_first else "MM", "YY"):
        if allowed := [item for item in candidates if item.layout.startswith(prefix)]:
            return allowed
    for layout in (item.layout for item in candidates if _is_full_date(item.layout)):
        swapped = _parse_layout(values.astype(np.int64), layout[2:4] + layout[:2] + layout[4:])
        problem = f"where the {'day' if column.day_first else 'month'} cannot come first."
        raise column.build_error(int(np.isnan(swapped).argmax()), problem)
    return []


def _check_invalid_dates(
    column: TimeColumn, values: np.ndarray, candidates: list[_Candidate]
) -> None:
    """Raise if a few invalid dates would make a column of dates sort as numbers."""
    for item in sorted(candidates, key=lambda item: np.isnan(item.times).sum()):
        is_invalid = np.isnan(item.times)
        if _is_full_date(item.layout) and 0 < is_invalid.mean() < 0.5:
            keys = (np.where(is_invalid, -np.inf, key) for key in (values, item.times))
            if column.find_order_conflict(*keys) is not None:
                raise column.build_error(
                    int(is_invalid.argmax()),
                    f"which is not a valid date in the layout {item.layout} of the other rows. "
                    "Correct it, or give time_order='value' if the column holds numbers.",
                )


def _compute_span(column: TimeColumn, times: np.ndarray) -> float:
    """Return the total duration of the episodes."""
    groups = pd.Series(times).groupby(column.episodes)
    return float((groups.max() - groups.min()).sum())


def _check_compact_clock(
    column: TimeColumn, values: np.ndarray, width: int, is_padded: bool
) -> None:
    """Raise if `values` are valid as compact clock times, and wrap around."""
    if width not in _HHMMSS_SCALES or values.max() < 100:
        return
    hhmmss = values * _HHMMSS_SCALES[width]
    hour, minute, second = hhmmss // 10_000, hhmmss // 100 % 100, hhmmss % 100
    if hour.max() <= 24 and minute.max() < 60 and second.max() < 60:
        seconds = SECONDS_PER_HOUR * hour + 60 * minute + second
        is_certain = is_padded or _has_clock_minutes(values[hour > 0], minute)
        check_clock_wraparound(column, seconds, is_certain=is_certain)


def _check_day_and_clock(
    column: TimeColumn, values: np.ndarray, is_padded: bool, is_date: bool
) -> None:
    """Raise if `values` are valid as DDhhmm but not as hhmmss, and pass the end of a month."""
    day, hour, minute = values // 10_000, values // 100 % 100, values % 100
    if day.min() >= 1 and 24 < day.max() <= 31 and hour.max() < 24 and minute.max() < 60:
        is_certain = not is_date and (is_padded or _has_clock_minutes(values, minute))
        cycle = Cycle(max(day.max(), 28) * SECONDS_PER_DAY, "pass the end of a month", is_certain)
        seconds = SECONDS_PER_DAY * day + SECONDS_PER_HOUR * hour + 60 * minute
        check_wraparound(column, seconds, cycle)


def _has_clock_minutes(values: np.ndarray, minute: np.ndarray) -> bool:
    """Return whether too many `values` have a valid `minute` for them to be ordinary numbers."""
    irregular_count = len(np.unique(values[values % 50 != 0]))
    return bool(irregular_count >= _MIN_DISTINCT_CLOCK_TIMES and minute.max() >= 45)
