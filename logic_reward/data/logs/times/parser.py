"""Choosing the parser for a time column, and parsing numbers, durations and numbered steps."""

from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.numbers import DecimalMarks, Numbers, normalize_numbers
from logic_reward.data.logs.times.column import ROW_ORDER_HINT, TimeColumn, Times, compute_ranks
from logic_reward.data.logs.times.compact import order_numbers
from logic_reward.data.logs.times.timestamps import (
    CLOCK_PATTERN,
    TIMESTAMP_PATTERN,
    parse_clock_times,
    parse_timestamps,
)
from logic_reward.data.logs.times.wraparound import check_clock_wraparound, check_local_timestamps

# As pandas and Python write a duration.
_TIMEDELTA = r"-?\d+ days?,? \+?\d+:\d\d:\d\d(\.\d+)?"
_UNIT = "(w|d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?|ms|us|ns)"
_DURATION = rf"{_TIMEDELTA}|-?(\d+(\.\d+)? ?{_UNIT} ?)+|-?\d+:[0-5]\d:[0-5]\d(\.\d+)?"
# In T-1 the dash may or may not be a minus sign, so that form is rejected.
_STEP = r"\pL+([ _]-?)?\d+"
# 2300h may be a duration or a clock time, like the number 2300.
_HOURS = r"\d+ ?(h|hrs?|hours?|z)"
# With a leading zero, 01.30 and 09.2024 may be compact times. The dot does not affect their order.
_DOTTED_FIELDS = (r"\d\d\.\d\d", r"\d\d\.\d{4}")

TIME_PATTERN = f"{TIMESTAMP_PATTERN}|{CLOCK_PATTERN}|{_TIMEDELTA}"
"""Matches the texts that are dates or times in any column."""


def order_typed_times(column: TimeColumn) -> Times:
    """Interpret integers, timestamps, durations or ordered categories."""
    values = column.values
    ranks = pd.factorize(values, sort=True)[0]
    if values.dtype.kind in "iu":
        return order_numbers(column, values.to_numpy(float), ranks)
    if values.dtype.kind == "m":
        return _convert_durations(column, pd.TimedeltaIndex(values).to_numpy())
    if values.dtype.kind != "M":
        return Times(ranks)
    timestamps = pd.DatetimeIndex(values)
    seconds = timestamps.tz_localize(None).to_numpy("datetime64[s]").astype(np.int64)
    if timestamps.tz is None:
        check_local_timestamps(column, seconds, has_meridiem=False)
    instants = timestamps if timestamps.tz is None else timestamps.tz_convert(None)
    microseconds = instants.to_numpy("datetime64[us]").astype(np.int64)
    return Times(ranks, "timestamp", microseconds / 1e6, seconds)


def parse_times(column: TimeColumn, cells: Cells, marks: DecimalMarks) -> Times:
    """Parse `cells`, whose values must all be one kind of time."""
    numbers = Numbers.from_cells(cells)
    if numbers.is_valid.all():
        mark = marks.infer_from_column(numbers) or marks.infer_from_table(numbers)
        return _parse_numbers(column, numbers, mark)
    masks = [numbers.is_valid]
    for pattern, parse in (
        (TIMESTAMP_PATTERN, parse_timestamps),
        (CLOCK_PATTERN, parse_clock_times),
        (_HOURS, _parse_embedded_integers),
        (_DURATION, _parse_durations),
        (_STEP, _parse_steps),
    ):
        masks.append(cells.match_pattern(pattern))
        if masks[-1].all():
            return parse(column, cells)
    majority = max(masks, key=lambda mask: cells.counts @ mask)
    example = f" like {cells.describe_first(majority)}" if majority.any() else ""
    raise ValueError(
        f"Column {cells.name!r} has {cells.describe_first(~majority)}, which is not a "
        f"time{example}. Write all times as numbers, as dates such as 2024-01-31 08:00, as clock "
        f"times or as durations, or give {ROW_ORDER_HINT}."
    )


def _parse_numbers(column: TimeColumn, numbers: Numbers, mark: str) -> Times:
    cells, values = numbers.cells, numbers.to_array(mark)
    is_dotted = any(cells.match_pattern(pattern).all() for pattern in _DOTTED_FIELDS)
    if is_dotted and cells.match_pattern(r"0.*").any():
        compact = replace(cells, texts=pc.replace_substring(cells.texts, ".", ""))
        return _parse_numbers(column, Numbers.from_cells(compact), ".")
    distinct = numbers.by_mark[mark]
    # Floats merge values such as nanoseconds since 1970, so exact decimals break their ties.
    is_tied = pd.Series(distinct).duplicated(keep=False).to_numpy()
    texts = pc.if_else(cells.is_numeric, cells.texts, normalize_numbers(cells.texts, mark))
    decimals = np.array([Decimal(text) for text in texts.filter(is_tied).to_pylist()], dtype=object)
    tie_breakers = np.zeros(len(distinct), dtype=np.int64)
    tie_breakers[is_tied] = pd.factorize(decimals, sort=True)[0]
    ranks = compute_ranks(distinct, tie_breakers)[cells.codes]
    _check_dotted_pairs(column, cells, ranks)
    padded_width = pc.max(pc.utf8_length(cells.texts.filter(cells.match_pattern(r"0\d+")))).as_py()
    return order_numbers(column, values, ranks, padded_width or 0)


def _check_dotted_pairs(column: TimeColumn, cells: Cells, ranks: np.ndarray) -> None:
    """Raise if values such as 2024.9 and 2024.10 may be a year and a month, not decimals."""
    has_tenth = cells.match_pattern(r"\d+\.10")
    if (
        column.sort_by_value
        or not has_tenth.any()
        or not cells.match_pattern(r"\d+\.[1-9]\d?").all()
    ):
        return
    pairs = pd.Series(cells.texts.to_pylist()).str.split(".", expand=True).to_numpy(float)
    if column.find_order_conflict(ranks, compute_ranks(*pairs.T)[cells.codes]) is not None:
        cells.reject_values(
            has_tenth,
            "which may be a decimal or a pair such as year.month. Write pairs with two digits, as "
            "in 2024.09, or give time_order='value' for decimals.",
        )


def _parse_embedded_integers(column: TimeColumn, cells: Cells) -> Times:
    texts = pc.extract_regex(cells.texts, r"(?P<integer>-?\d+)").field("integer")
    return _parse_numbers(column, Numbers.from_cells(replace(cells, texts=texts)), ".")


def _parse_steps(column: TimeColumn, cells: Cells) -> Times:
    """Parse values such as "day 2" and "day 10", which share one prefix."""
    prefixes = pc.replace_substring_regex(pc.utf8_lower(cells.texts), r"[ _]?-?\d+$", "")
    differs = pc.not_equal(prefixes, prefixes[0]).to_numpy(zero_copy_only=False)
    cells.reject_values(
        differs, f"which cannot be ordered against {cells.describe_first(~differs)}. Use numbers."
    )
    return _parse_embedded_integers(column, cells)


def _parse_durations(column: TimeColumn, cells: Cells) -> Times:
    texts = pd.Series(pc.utf8_lower(cells.texts).to_pylist(), dtype=object)
    texts = texts.str.replace(r"(hr|min|sec)s", r"\1", regex=True)
    texts = texts.str.replace(r"(?<![a-z])[dw]\b", lambda unit: unit[0].upper(), regex=True)
    durations = pd.to_timedelta(texts, errors="coerce").to_numpy()
    cells.reject_values(np.isnat(durations), "which is not a valid duration. Write it as 1h 30min.")
    return _convert_durations(column, durations[cells.codes])


def _convert_durations(column: TimeColumn, durations: np.ndarray) -> Times:
    seconds = durations / np.timedelta64(1, "s")
    # Database drivers return a time of day as the duration since midnight.
    check_clock_wraparound(column, seconds, is_certain=False)
    return Times(durations, "duration", seconds)
