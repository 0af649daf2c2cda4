"""Recognising feature columns whose numbers are dates, such as 45352, 20240301 and 1709251200."""

import re

import numpy as np
import pandas as pd

from logic_reward.data.logs.names import split_words
from logic_reward.data.logs.times.column import SECONDS_PER_DAY
from logic_reward.data.logs.times.compact import is_compact_date_column

_DATE_NAME = re.compile(r"(?<!up)(?<!candi)(?<!man)(?<!vali)(?<!to )date(time)?\b|dttm|datum|fecha")
_BIRTH_DATE_NAME = re.compile(r"\bdob$|birth ?da|date of birth")
# These also name durations and rates, such as reaction_time and steps_per_day.
_TIME_NAME = re.compile(
    r"(time|stamp)$|\b(dt|ts|dod|day|when|at|on|admitted|admission|discharged|created|updated)$"
)
# Spreadsheet serial numbers count days from 1900: these are 1970 to 2099, and 2000 to 2039.
_SERIAL_RANGE, _RECENT_SERIAL_RANGE = (25_569, 73_050), (36_526, 51_135)
# Unix time in seconds, from 1990 to 2099.
_UNIX_RANGE, _UNIX_SCALES = (631_152_000, 4_102_444_800), (1, 1e3, 1e6, 1e9)
_MIN_DISTINCT_COUNT = 5


def has_numeric_dates(name: str, values: np.ndarray | pd.Categorical) -> bool:
    """Return whether the column `name` holds dates that are encoded as numbers.

    A serial number or a Unix time could be any amount, so it counts only under a date-like name.
    `values` may be categories, which compact dates with a leading zero are read as.
    """
    words = split_words(name)
    is_birth_date, is_date = _BIRTH_DATE_NAME.search(words), _DATE_NAME.search(words)
    is_named = bool(is_birth_date or is_date or _TIME_NAME.search(words))
    if isinstance(values, pd.Categorical):
        is_numeric = values.categories.str.fullmatch(r"[0-9]{8,14}").all()
        return is_numeric and _has_compact_dates(values.categories.to_numpy(float), is_named)
    low, high = np.nanmin(values), np.nanmax(values)
    if is_birth_date and low >= 0 and 10_000 < high <= _SERIAL_RANGE[1]:
        return True
    if low < _SERIAL_RANGE[0]:
        return False
    ranges: list[tuple[float, float]] = [_SERIAL_RANGE if is_date else _RECENT_SERIAL_RANGE]
    ranges += [(_UNIX_RANGE[0] * scale, _UNIX_RANGE[1] * scale) for scale in _UNIX_SCALES]
    if is_named and any(start <= low and high <= end for start, end in ranges):
        return True
    return _has_compact_dates(pd.unique(values[~np.isnan(values)]), is_named)


def convert_to_seconds(name: str, values: np.ndarray) -> np.ndarray | None:
    """Return spreadsheet serial numbers or Unix times as seconds since 1970, and else None."""
    if not has_numeric_dates(name, values) or is_compact_date_column(values):
        return None
    if values.max() <= _SERIAL_RANGE[1]:
        return ((values - _SERIAL_RANGE[0]) * SECONDS_PER_DAY).round()
    return values / next(scale for scale in _UNIX_SCALES if values.max() <= _UNIX_RANGE[1] * scale)


def _has_compact_dates(distinct: np.ndarray, is_named: bool) -> bool:
    min_count = 1 if is_named else _MIN_DISTINCT_COUNT
    return len(distinct) >= min_count and is_compact_date_column(distinct)
