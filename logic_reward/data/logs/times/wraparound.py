"""Detecting cyclic times, such as clock times, that wrap around within an episode.

Sorting would put 01:00 before 23:00. The values alone cannot prove which came first, so evidence of
a wraparound raises an error, which the `time_order` option resolves.
"""

from dataclasses import dataclass

import numpy as np

from logic_reward.data.logs.times.column import (
    ROW_ORDER_HINT,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    TimeColumn,
    find_adjacent_rows,
)

# Months or a 12-hour clock, days of a month, weeks and days of a year.
_ONE_BASED_PERIODS = (12, 28, 29, 30, 31, 52, 53, 365, 366)
# Fractions of a day, hours, and minutes or seconds.
_ZERO_BASED_PERIODS = (1, 24, 60)
# Fewer rows than this are in cyclic order, or evenly spaced, too often by chance.
_MIN_ORDERED_STEPS, _MIN_SPACED_ROWS = 6, 4
_RELATIVE_TOLERANCE = 1e-6
_DAYLIGHT_SAVING_END_MONTHS = (4, 10, 11)


@dataclass(frozen=True)
class Cycle:
    """A period at which times may wrap around.

    Attributes:
        period: The length of the cycle, in the unit of the times.
        event: What a wraparound means, for the error message.
        is_certain: Whether the times are known to be cyclic. Values that may be ordinary numbers
            need stronger evidence.
    """

    period: float
    event: str
    is_certain: bool = False


def check_number_wraparound(column: TimeColumn, values: np.ndarray) -> None:
    """Raise if `values` wraps around like an hour, a month or another calendar field."""
    low, high = values.min(), values.max()
    periods = [period for period in _ONE_BASED_PERIODS if low >= 1 and high < period + 1]
    periods += [period for period in _ZERO_BASED_PERIODS if low >= 0 and high <= period]
    if period := min((period for period in periods if high - low < period), default=None):
        check_wraparound(column, values, Cycle(period, f"wrap around at {period}"))


def check_clock_wraparound(
    column: TimeColumn, seconds: np.ndarray, *, is_certain: bool, has_meridiem: bool = False
) -> None:
    """Raise if the times of day in `seconds` pass midnight, or noon on a 12-hour clock."""
    for cycle in _list_clock_cycles(seconds, is_certain, has_meridiem):
        check_wraparound(column, seconds, cycle)


def check_local_timestamps(column: TimeColumn, seconds: np.ndarray, has_meridiem: bool) -> None:
    """Raise if timestamps without a zone, in `seconds` since 1970, go back within one date."""
    days, time_of_day = np.divmod(seconds, SECONDS_PER_DAY)
    if np.ptp(days) == 0:
        # Parsers give clock times a constant date, such as 1900-01-01.
        check_clock_wraparound(column, time_of_day, is_certain=False, has_meridiem=has_meridiem)
    if column.sort_by_value or column.is_monotonic(seconds):
        return
    _check_daylight_saving_end(column, seconds)
    if column.is_monotonic(days):
        groups = column.episodes * (int(np.ptp(days)) + 1) + (days - days.min()).astype(np.int64)
        for cycle in _list_clock_cycles(time_of_day, False, has_meridiem):
            _raise_at_wraparound(column, _find_in_row_order(time_of_day, groups, cycle), cycle)


def check_wraparound(column: TimeColumn, times: np.ndarray, cycle: Cycle) -> None:
    """Raise if the row order or the spacing of `times` indicates a wraparound of `cycle`."""
    if not column.sort_by_value:
        _raise_at_wraparound(column, _find_in_row_order(times, column.episodes, cycle), cycle)
        _raise_at_wraparound(column, _find_in_spacing(column, times, cycle), cycle)


def _list_clock_cycles(seconds: np.ndarray, is_certain: bool, has_meridiem: bool) -> list[Cycle]:
    low, high = seconds.min() / SECONDS_PER_HOUR, seconds.max() / SECONDS_PER_HOUR
    if low >= 1 and high < 13 and not has_meridiem:
        event = "pass 12 on a 12-hour clock without AM or PM"
        return [Cycle(SECONDS_PER_DAY / 2, event, is_certain)]
    # 24:00 is midnight, but a column that also has 00:00, or has 25:00, holds durations.
    if low >= 0 and (high < 24 or (high == 24 and low > 0)):
        return [Cycle(SECONDS_PER_DAY, "pass midnight", is_certain)]
    return []


def _raise_at_wraparound(column: TimeColumn, rows: np.ndarray, cycle: Cycle) -> None:
    if len(rows):
        raise column.build_error(
            int(rows[0]),
            f"where the times seem to {cycle.event}. Write full dates and 24-hour times, or give "
            f"{ROW_ORDER_HINT}, or time_order='value' if the smallest time always comes first.",
        )


def _find_in_row_order(times: np.ndarray, groups: np.ndarray, cycle: Cycle) -> np.ndarray:
    """Return the rows at which a source in chronological or reverse order wraps around."""
    previous, current = find_adjacent_rows(groups)
    group_index = np.cumsum(np.append(0, previous[1:] != current[:-1]))[: len(current)]
    for direction in (1, -1):
        steps = direction * (times[current] - times[previous])
        is_wrap, advances = steps < 0, steps[steps > 0]
        if not is_wrap.any() or (direction == -1 and not len(advances)):
            continue
        elapsed = steps % cycle.period
        are_wraps_short = elapsed[is_wrap].max() <= cycle.period / 2
        is_single_cycle = np.bincount(group_index, elapsed).max() < cycle.period
        if cycle.is_certain:
            is_ordered = len(advances) >= max(_MIN_ORDERED_STEPS, 2 * is_wrap.sum())
            is_match = are_wraps_short or (is_single_cycle and is_ordered)
        else:
            # The wraparound must look like any other step of a group that has other steps.
            has_advance = np.bincount(group_index, steps > 0)[group_index] > 0
            is_typical = is_wrap & has_advance & (elapsed <= 1.5 * advances.max(initial=0))
            is_regular = np.ptp(elapsed[steps != 0]) <= _RELATIVE_TOLERANCE * cycle.period
            is_match = are_wraps_short and is_typical.any() and (is_single_cycle or is_regular)
        if is_match:
            return (current if direction == 1 else previous)[is_wrap]
    return current[:0]


def _find_in_spacing(column: TimeColumn, times: np.ndarray, cycle: Cycle) -> np.ndarray:
    """Return the first rows of the episodes that are shorter if they cross the cycle's end."""
    order = np.lexsort((times, column.episodes))
    is_first = np.append(True, np.diff(column.episodes[order]) != 0)
    is_distinct = is_first | np.append(True, np.diff(times[order]) != 0)
    rows, starts = order[is_distinct], np.flatnonzero(is_first[is_distinct])
    sizes = np.diff(starts, append=len(rows))
    ends = starts + sizes - 1
    gaps = np.diff(times[rows], append=0.0)
    gaps[ends] = times[rows[starts]] + cycle.period - times[rows[ends]]
    tolerance = _RELATIVE_TOLERANCE * cycle.period
    max_gaps = np.maximum.reduceat(gaps, starts)
    is_suspect = max_gaps > gaps[ends] + tolerance
    is_max_gap = gaps > np.repeat(max_gaps, sizes) - tolerance
    # With several longest gaps, as in 24 hourly rows, the episode could start after any of them.
    is_ambiguous = is_suspect | (np.add.reduceat(is_max_gap, starts, dtype=np.int64) > 1)
    if cycle.is_certain and is_ambiguous.any() and not _has_idle_end(times, cycle):
        if not column.is_monotonic(times):
            return rows[starts[is_ambiguous]]
        is_mostly_gap = is_suspect & (max_gaps > cycle.period / 2)
        if is_mostly_gap.any() and (column.compute_steps(times) < 0).any():
            # A reverse order is weak evidence, since short episodes have it by chance.
            return rows[starts[is_mostly_gap]]
    if not is_suspect.any():
        return rows[:0]
    # Otherwise every episode must be one dense run, with a single long gap around the cycle.
    steps = gaps[~is_max_gap]
    is_dense = (
        is_max_gap.sum() == len(starts)
        and max_gaps.min() >= max(cycle.period / 4, 3 * steps.max())
        and (cycle.is_certain or np.ptp(steps) <= tolerance)
    )
    # Shuffled rows say nothing against a wraparound, so two equal steps suffice.
    is_supported = (sizes >= _MIN_SPACED_ROWS) | (len(steps) > 1 and not column.is_monotonic(times))
    return rows[starts[is_suspect & is_dense & is_supported]]


def _has_idle_end(times: np.ndarray, cycle: Cycle) -> bool:
    """Return whether the column's longest gap spans the cycle's end, as in a daytime log."""
    distinct = np.unique(times)
    end_gap = cycle.period - np.ptp(distinct)
    is_longest = end_gap > np.diff(distinct).max() + _RELATIVE_TOLERANCE * cycle.period
    return bool(is_longest and end_gap >= cycle.period / 8)


def _check_daylight_saving_end(column: TimeColumn, seconds: np.ndarray) -> None:
    """Raise if the rows are chronological except in the hour that repeats each autumn."""
    steps = column.compute_steps(seconds)
    rows = column.adjacent_rows[1][steps < 0]
    days, time_of_day = np.divmod(seconds[rows], SECONDS_PER_DAY)
    dates = days.astype(np.int64).astype("datetime64[D]")
    months = dates.astype("datetime64[M]").astype(np.int64) % 12 + 1
    is_repeated_hour = (
        (steps[steps < 0] > -SECONDS_PER_HOUR)
        & np.is_busday(dates, weekmask="Sun")
        & np.isin(months, _DAYLIGHT_SAVING_END_MONTHS)
        & np.isin(time_of_day // SECONDS_PER_HOUR, (1, 2, 3))
    )
    if is_repeated_hour.all():
        event = "go back as daylight saving time ends, and have no UTC offset"
        _raise_at_wraparound(column, rows, Cycle(SECONDS_PER_HOUR, event))
