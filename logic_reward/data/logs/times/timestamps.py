"""Parsing dates and clock times that are written as text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.times.column import (
    ROW_ORDER_HINT,
    SECONDS_PER_DAY,
    SECONDS_PER_HOUR,
    TimeColumn,
    Times,
    compute_ranks,
)
from logic_reward.data.logs.times.dates import DATE_PATTERN, MONTH_PATTERN, parse_dates
from logic_reward.data.logs.times.wraparound import check_clock_wraparound, check_local_timestamps
from logic_reward.data.logs.times.zones import parse_zone_offsets

_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_SEPARATOR = "(?:,? at |[t ,_:]+| ?- ?)"
_MERIDIEM = r"[ap](?:\.? ?m)?\b\.?"
_ZONE = r"[a-z+\[(-].*"
_CLOCK_FIELDS = (
    r"(?P<hour>\d+)(?:[:.h](?P<minute>\d\d)(?:[:.](?P<second>\d\d))?)?(?:[.,:](?P<fraction>\d+))?"
    rf" ?(?P<meridiem>{_MERIDIEM})? ?(?P<zone>{_ZONE})?"
)
_TIME_OF_DAY = rf"\d{{1,6}}(?:[:.,h]\d+)* ?(?:{_ZONE})?"
# As `date`, Java and Python's `ctime` write it: Sun Oct 27 02:30:00 CEST 2024.
_CTIME = rf"{_WEEKDAY}([a-z]{{3}} \d\d?) (\d\d?:\d\d.*) (\d{{4}})"

TIMESTAMP_PATTERN = (
    rf"{_WEEKDAY}(?:{DATE_PATTERN})(?:{_SEPARATOR}{_TIME_OF_DAY})?|{MONTH_PATTERN}|{_CTIME}"
    rf"|\d{{7,8}}[t _]{_TIME_OF_DAY}"
)
CLOCK_PATTERN = (
    rf"\d+:[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)? ?(?:{_MERIDIEM})? ?(?:[a-z]{{1,5}})?(?:[+-][\d:]+)?"
    r"|\d{1,6}(?:\.[0-5]\d){0,2} ?[ap]\.? ?m\.?|\d\d?h[0-5]\d"
)


def parse_timestamps(column: TimeColumn, cells: Cells) -> Times:
    """Parse `cells`, whose values match `TIMESTAMP_PATTERN`."""
    texts = pc.replace_substring_regex(pc.utf8_lower(cells.texts), f"^{_CTIME}$", r"\1 \3 \2")
    # In 080001.25 the point starts a fraction, but in 8.25 it starts the minutes.
    texts = pc.replace_substring_regex(texts, r"([t _]\d{6})\.", r"\1,")
    date = rf"(?P<date>{DATE_PATTERN}|{MONTH_PATTERN}|\d{{7,8}})"
    fields = _extract_fields(cells, texts, f"{_WEEKDAY}{date}(?:{_SEPARATOR}{_CLOCK_FIELDS})?")
    days = parse_dates(cells, _to_numpy(fields["date"]), column.day_first)
    time_of_day, fraction = _parse_time_of_day(cells, fields)
    cells.reject_values(time_of_day > SECONDS_PER_DAY, "which is not a valid time.")
    seconds = (SECONDS_PER_DAY * days + time_of_day)[cells.codes]
    offsets = parse_zone_offsets(column, _to_numpy(fields["zone"])[cells.codes])
    ranks = compute_ranks(seconds - offsets, fraction[cells.codes])
    has_meridiem = _check_meridiems(column, cells, fields, time_of_day, ranks)
    if not _is_filled(fields["zone"]).any():
        check_local_timestamps(column, seconds, has_meridiem)
    return Times(ranks, "timestamp", seconds - offsets + fraction[cells.codes], seconds)


def parse_clock_times(column: TimeColumn, cells: Cells) -> Times:
    """Parse `cells`, whose values match `CLOCK_PATTERN`."""
    fields = _extract_fields(cells, pc.utf8_lower(cells.texts), _CLOCK_FIELDS)
    time_of_day, fraction = _parse_time_of_day(cells, fields)
    offsets = parse_zone_offsets(column, _to_numpy(fields["zone"])[cells.codes])
    seconds = time_of_day[cells.codes]
    ranks = compute_ranks(seconds - offsets, fraction[cells.codes])
    has_meridiem = _check_meridiems(column, cells, fields, time_of_day, ranks)
    check_clock_wraparound(column, seconds, is_certain=True, has_meridiem=has_meridiem)
    return Times(ranks, "clock", seconds - offsets + fraction[cells.codes], seconds)


def _extract_fields(cells: Cells, texts: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return the named groups of `pattern` in `texts`. A group that is absent is empty."""
    matches = pc.extract_regex(texts, f"^{pattern}$")
    cells.reject_values(_to_numpy(matches.is_null()), "which is not a valid time.")
    return {field.name: matches.field(field.name) for field in matches.type}


def _parse_time_of_day(cells: Cells, fields: dict[str, pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """Return the integer seconds since midnight and, apart to stay exact, their fraction."""
    hour, minute, second = (
        _parse_digits(fields[name], "0").astype(np.int64) for name in ("hour", "minute", "second")
    )
    digit_count = _to_numpy(pc.utf8_length(fields["hour"]))
    is_compact = (digit_count > 2) & ~_is_filled(fields["minute"])
    hhmmss = np.where(digit_count > 4, hour, 100 * hour)
    hour, minute, second = np.where(
        is_compact, (hhmmss // 10_000, hhmmss // 100 % 100, hhmmss % 100), (hour, minute, second)
    )
    has_meridiem = _is_filled(fields["meridiem"])
    is_pm = _to_numpy(pc.starts_with(fields["meridiem"], "p"))
    has_seconds = _is_filled(fields["second"]) | (is_compact & (digit_count > 4))
    cells.reject_values(
        (minute > 59)
        | (second > 60)
        | (has_meridiem & ~is_pm & (hour > 12))
        | (_is_filled(fields["fraction"]) & ~has_seconds),
        "which is not a valid time.",
    )
    hour = np.where(has_meridiem & (hour <= 12), hour % 12 + 12 * is_pm, hour)
    return SECONDS_PER_HOUR * hour + 60 * minute + second, _parse_digits(fields["fraction"], "0.")


def _check_meridiems(
    column: TimeColumn,
    cells: Cells,
    fields: dict[str, pa.Array],
    time_of_day: np.ndarray,
    ranks: np.ndarray,
) -> bool:
    """Return whether AM or PM occurs. Raise if it is omitted and the row order disagrees."""
    has_meridiem = _is_filled(fields["meridiem"])
    if has_meridiem.any() and not column.sort_by_value and not column.is_monotonic(ranks):
        hour = time_of_day // SECONDS_PER_HOUR
        cells.reject_values(
            ~has_meridiem & (hour >= 1) & (hour <= 12),
            f"without AM or PM, unlike {cells.describe_first(has_meridiem)}. Add it, or give "
            f"{ROW_ORDER_HINT}, or time_order='value' if such times are on a 24-hour clock.",
        )
    return bool(has_meridiem.any())


def _parse_digits(digits: pa.Array, prefix: str) -> np.ndarray:
    return _to_numpy(pc.utf8_replace_slice(digits, 0, 0, prefix).cast(pa.float64()))


def _is_filled(texts: pa.Array) -> np.ndarray:
    return _to_numpy(pc.not_equal(texts, ""))


def _to_numpy(values: pa.Array) -> np.ndarray:
    return values.to_numpy(zero_copy_only=False)
