"""Tests that times are ordered chronologically, or rejected if their order is ambiguous."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from logic_reward.data.logs import read_log

EPISODE_COUNT = 6
NIGHT = pd.date_range("2024-01-28 20:00", periods=8, freq="h")
IRREGULAR_NIGHT = NIGHT[0] + pd.to_timedelta(np.cumsum(np.arange(5, 45, 2) + 3), unit="min")
WORKDAY = pd.date_range("2024-01-28 09:00", periods=8, freq="h")
MONTH_END = pd.date_range("2024-01-28", periods=8, freq="D")
YEAR_END = pd.date_range("2023-12-28", periods=8, freq="D")
ROW_ORDERS = ("chronological", "reversed", "shuffled")


def read_steps(times, row_order="chronological", **options):
    """Return the original index of each of the chronological `times`, in the reader's order."""
    frame = pd.DataFrame({"time": times, "step": range(len(times)), "action": "a"})
    frame = pd.concat([frame.assign(episode=index) for index in range(EPISODE_COUNT)])
    if row_order != "chronological":
        frame = frame[::-1] if row_order == "reversed" else frame.sample(frac=1, random_state=0)
    log = read_log(frame, episode="episode", time="time", action="action", **options)
    return log.columns["step"][log.order].tolist()


def assert_chronological(times, row_order="chronological", **options):
    assert read_steps(times, row_order, **options) == list(range(len(times))) * EPISODE_COUNT


def to_integers(timestamps, time_format):
    return timestamps.strftime(time_format).astype("int64")


UNAMBIGUOUS_TIMES = {
    "ddmmyyyy": MONTH_END.strftime("%d%m%Y"),
    "ddmmyyyy integer": to_integers(MONTH_END, "%d%m%Y"),
    "ddmmyyyy float": to_integers(MONTH_END, "%d%m%Y").astype(float),
    "mmddyyyy integer": to_integers(YEAR_END, "%m%d%Y"),
    "yyyymmdd integer": to_integers(YEAR_END, "%Y%m%d"),
    "yymmdd integer": to_integers(MONTH_END, "%y%m%d"),
    "yymmdd across a century": ["991230", "991231", "000101", "000102"],
    "mmyyyy integer": [112023, 122023, 12024, 22024],
    "dotted month and year": ["11.2023", "12.2023", "01.2024", "02.2024"],
    "padded decimals": ["00.75", "05.99", "14.07", "30.00"],
    "ddmmyyyyhhmm": (MONTH_END + pd.Timedelta("90min")).strftime("%d%m%Y%H%M"),
    "ddmmyyyyhhmmss integer": to_integers(MONTH_END, "%d%m%Y%H%M%S"),
    "compact date and time": NIGHT.strftime("%d%m%Y %H%M"),
    "compact iso": NIGHT.strftime("%Y%m%dT%H%M%SZ"),
    "date and compact time": ["2024-01-31 830", "2024-01-31 1015", "2024-02-01 0005"],
    "hhmm in one day": WORKDAY.strftime("%H%M"),
    "hhmmss integer in one day": to_integers(WORKDAY, "%H%M%S"),
    "ddhhmm in one month": IRREGULAR_NIGHT.strftime("%d%H%M"),
    "ddmmyy in one month": pd.date_range("2024-01-01", "2024-01-31").strftime("%d%m%y"),
    "meridiem": ["12:05 AM", "1:00 a.m.", "9.30am", "1130 AM", "12 pm", "1:00 P.M.", "2:00p"],
    "date and meridiem": NIGHT.strftime("%m/%d/%Y %I:%M %p"),
    "sas": NIGHT.strftime("%d%b%Y:%H:%M:%S"),
    "gmt offsets": ["2024-10-27 02:30 GMT+2", "2024-10-27 02:10 GMT+1", "2024-10-27 01:20 GMT"],
    "utc offsets": ["2024-11-03 01:30 UTC-04:00", "2024-11-03 01:10 UTC-05:00"],
    "posix offsets": ["2024-11-03 01:30 Etc/GMT+4", "2024-11-03 01:10 Etc/GMT+5"],
    "european names": ["27.10.2024 02:30 CEST", "27.10.2024 02:10 CET"],
    "british names": ["2024-10-27 01:30:00 BST", "2024-10-27 01:10:00 GMT"],
    "american names": ["Nov 3, 2024 1:30 AM CDT", "Nov 3, 2024 1:10 AM CST"],
    "one ambiguous name": ["2024-01-31 9:00 IST", "2024-01-31 10:00 IST"],
    "ctime": ["Sun Oct 27 02:30:00 CEST 2024", "Sun Oct 27 02:10:00 CET 2024"],
    "javascript": [
        "Sun Oct 27 2024 02:30:00 GMT+0200 (Central European Summer Time)",
        "Sun Oct 27 2024 02:10:00 GMT+0100 (Central European Standard Time)",
    ],
    "clock with zone": ["02:30 CEST", "02:10 CET"],
    "nanosecond text": [f"2024-01-31 08:00:00.00000000{digit}" for digit in (1, 2, 9)],
    "compact fractions": ["20240131T080001.25", "20240131T080001.5"],
    "nanosecond timestamps": pd.date_range("2024-01-31", periods=3, freq="ns"),
    "nanosecond clock": ["23:59:59.999999998", "23:59:59.999999999"],
    "nanosecond durations": ["999ns", "1us", "1ms"],
    "arrow timestamps": pd.array(NIGHT, "timestamp[s][pyarrow]"),
    "arrow dates": pd.array(MONTH_END.date, "date32[pyarrow]"),
    "unix decimals": ["1700000000.000000001", "1700000000.00000001", "1700000000.0000001"],
    "decimal objects": [Decimal(10**20) + step for step in range(3)],
    "large integers": [str(10**19 + step) for step in range(3)],
    "large integers with a point": [f"{2**60 + step}.0" for step in range(3)],
    "large grouped integers": [f"{2**60 + step:,}" for step in range(3)],
    "large numbered steps": [f"t{2**60 + step}" for step in range(3)],
    "steps": list(range(300)),
    "padded steps": [f"{step:04}" for step in range(130)],
    "hours of a day": list(range(24)),
    "irregular hours": [0, 1, 2, 4, 8, 23],
    "hundreds": list(range(0, 2400, 100)),
    "composite steps": [100 * period + play for period in (1, 2, 13) for play in range(1, 13)],
    "counter": list(range(100_190, 100_210)),
    "counter ending like a year": list(range(1_012_000, 1_012_400, 7)),
    "unix seconds": [1_706_400_000 + 3_600 * step for step in range(30)],
    "decimals": ["0.05", "0.10", "0.5", "1.25"],
}

WRAPPING_TIMES = {
    "hhmm": NIGHT.strftime("%H%M"),
    "hhmm integer": to_integers(NIGHT, "%H%M"),
    "irregular hhmm integer": to_integers(IRREGULAR_NIGHT, "%H%M"),
    "dotted clock": IRREGULAR_NIGHT.strftime("%H.%M"),
    "hhmmss": NIGHT.strftime("%H%M%S"),
    "hhmmss integer": to_integers(NIGHT, "%H%M%S"),
    "hhmm with a unit": NIGHT.strftime("%H%M hrs"),
    "clock": IRREGULAR_NIGHT.strftime("%H:%M"),
    "clock with 24:00": ["22:00", "23:00", "24:00", "01:00"],
    "clock with meridiem": NIGHT.strftime("%I:%M %p"),
    "time objects": NIGHT.time,
    "durations since midnight": NIGHT - NIGHT.normalize(),
    "placeholder date": pd.to_datetime(NIGHT.strftime("%H:%M"), format="%H:%M"),
    "fraction of a day": NIGHT.hour / 24,
    "hour of the day": NIGHT.hour,
    "12-hour clock": WORKDAY.strftime("%I:%M"),
    "12-hour hhmm": WORKDAY.strftime("%I%M"),
    "12-hour clock with a date": WORKDAY.strftime("%Y-%m-%d %I:%M"),
    "day of the month": MONTH_END.day,
    "week of the year": ["week 51", "week 52", "week 1", "week 2"],
    "clock every 4 hours": pd.date_range(NIGHT[0], periods=6, freq="4h").strftime("%H:%M"),
    "hhmm every 8 hours": pd.date_range(NIGHT[0], periods=3, freq="8h").strftime("%H%M"),
    "ddhhmm": (NIGHT + pd.Timedelta("3D")).strftime("%d%H%M"),
    "ddhhmm integer": to_integers(NIGHT + pd.Timedelta("3D"), "%d%H%M"),
    "irregular ddhhmm integer": to_integers(IRREGULAR_NIGHT + pd.Timedelta("3D"), "%d%H%M"),
    "daily ddhhmm with a zone": MONTH_END.strftime("%d0800Z"),
    "mmdd": YEAR_END.strftime("%m%d"),
}


@pytest.mark.parametrize("row_order", ROW_ORDERS)
@pytest.mark.parametrize("name", UNAMBIGUOUS_TIMES)
def test_unambiguous_times_are_ordered(name, row_order):
    assert_chronological(UNAMBIGUOUS_TIMES[name], row_order)


@pytest.mark.parametrize("row_order", ROW_ORDERS)
@pytest.mark.parametrize("name", WRAPPING_TIMES)
def test_wraparound_is_rejected(name, row_order):
    with pytest.raises(ValueError, match=r"'time' has .* in row .* seem to .* time_order='row'"):
        read_steps(WRAPPING_TIMES[name], row_order)


def test_regular_steps_over_several_days_are_rejected():
    with pytest.raises(ValueError, match="pass midnight"):
        read_steps([100 * (hour % 24) for hour in range(0, 60, 5)])


def test_full_day_of_clock_times_requires_row_order():
    times = [f"{hour:02}:00" for hour in range(24)]
    assert_chronological(times)
    with pytest.raises(ValueError, match="pass midnight"):
        read_steps(times, "shuffled")


def test_sorted_night_shift_is_rejected():
    with pytest.raises(ValueError, match="pass midnight"):
        read_steps(NIGHT.strftime("%H%M").sort_values())


@pytest.mark.parametrize("times", [NIGHT.strftime("%H%M"), ["Mon", "Mon", "Tue", "Mon"]])
def test_time_order_row_keeps_row_order(times):
    assert_chronological(times, time_order="row")


@pytest.mark.parametrize("time_format", ["%H%M", "%H:%M"])
def test_time_order_value_sorts_within_one_day(time_format):
    assert read_steps(NIGHT.strftime(time_format), time_order="value")[:8] == [
        4,
        5,
        6,
        7,
        0,
        1,
        2,
        3,
    ]


@pytest.mark.parametrize(
    ("times", "day_first"),
    [
        (["02012024", "01022024"], True),
        ([1022024, 2012024], False),
        (MONTH_END.strftime("%d%m%y"), True),
        (to_integers(MONTH_END, "%d%m%y"), True),
        (to_integers(YEAR_END, "%m%d%y"), False),
        (to_integers(MONTH_END, "%d%m"), True),
    ],
)
def test_ambiguous_compact_date_requires_day_first(times, day_first):
    with pytest.raises(ValueError, match="day_first=True"):
        read_steps(times)
    assert_chronological(times, "shuffled", day_first=day_first)


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (["30012024", "31012024", "01022024", "31022024"], {}, "'31022024' .* not a valid date"),
        (["01022024", "31012024"], {"day_first": False}, "'31012024' .* month cannot come first"),
        (["2024-12-01", "2024-13-01"], {}, "'2024-13-01' .* not a valid date"),
        (["2024-10-27 01:30 IST", "2024-10-27 01:10 GMT"], {}, "IST' .* ambiguous"),
        (["11:00 AM", "1:00 PM", "2:00", "3:00"], {}, "'2:00' .* without AM or PM"),
        ([400, 2000, 0], {}, "pass midnight"),
        (["2024.9", "2024.10", "2024.11"], {}, "'2024.10' .* year.month"),
        ([0], {"time_order": "rows"}, "time_order must be 'value' or 'row'"),
        (
            ["2024-10-27 01:50", "2024-10-27 02:40", "2024-10-27 02:10", "2024-10-27 03:00"],
            {},
            "02:10' .* daylight saving time",
        ),
        (
            ["2024-01-30 09:00", *WORKDAY.strftime("2024-01-31 %I:%M")],
            {},
            "01:00' .* 12-hour clock",
        ),
    ],
)
def test_ambiguous_time_error_names_cause(times, options, message):
    with pytest.raises(ValueError, match=message):
        read_steps(times, **options)


@pytest.mark.parametrize("limit", [12, 24, 31, 60, 366, 2_400, 240_000])
def test_random_integer_steps_are_never_rejected(limit):
    rng = np.random.default_rng(limit)
    for step_count in (2, 3, 5, 10):
        times = np.concatenate([rng.choice(limit, step_count, replace=False) for _ in range(20)])
        episodes = np.arange(len(times)) // step_count
        frame = pd.DataFrame({"episode": episodes, "time": times, "action": "a"})
        log = read_log(frame, episode="episode", time="time", action="action")
        np.testing.assert_array_equal(log.order, np.lexsort((times, episodes)))
