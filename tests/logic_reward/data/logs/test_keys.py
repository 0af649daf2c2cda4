"""Tests of the episode, group, time and action columns."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest

# Each list is in chronological order.
TIMES = [
    ["-2", "9", "10"],
    ["9,5", "10,25"],
    ["999999999999999999", "1700000000000000001", "1700000000000000002"],
    ["2024-01-31 9:00", "2024-01-31T10:00:00.5", "2024-02-01"],
    ["2024-11-03T01:40-04:00", "2024-11-03T01:30-05:00"],
    ["31/01/2024", "01/02/2024", "02.02.2024 08:00"],
    ["12/31/2023", "1/2/2024 12:10 AM", "1/2/2024 11:00 AM", "1/2/2024 1:00 PM"],
    ["28-Feb-24", "1 Mar 2024", "April 3rd, 2024"],
    ["9:00", "10:00:30", "1 pm"],
    ["9:00", "23:00", "25:00"],
    ["30 mins", "4h", "1 day, 2:00:00", "2d"],
    ["day -1", "Day 2", "day 10"],
]


@pytest.mark.parametrize("times", TIMES, ids=lambda times: times[0])
def test_times_are_ordered_by_value(read_columns, times):
    assert read_columns({"hour": times[::-1]}).order.tolist() == list(range(len(times)))[::-1]


@pytest.mark.parametrize(
    "times",
    [
        pd.to_datetime(["2024-02-01", "2024-01-31"]).tz_localize("Asia/Tokyo"),
        pd.to_timedelta(["10h", "9h"]),
        [datetime.time(10), datetime.time(9)],
        [datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 1, 5)],
        pd.Categorical(["after", "before"], ["before", "after"], ordered=True),
    ],
)
def test_typed_times_are_ordered_by_value(read, times):
    assert read(pd.DataFrame({"stay": 1, "hour": times, "drug": "a"})).order.tolist() == [1, 0]


def test_day_first_resolves_ambiguous_date(read_columns):
    dates = {"hour": ["01/02/2024", "02/01/2024"]}
    assert read_columns(dates, day_first=True).order.tolist() == [1, 0]
    assert read_columns(dates, day_first=False).order.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/01/2024", "01/02/2024"], "'01/02/2024' in line 3 .* day_first"),
        (["24/03/01"], "or the year may come first"),
        (["13/01/2024", "01/14/2024"], "'01/14/2024' in line 3 .* day cannot come first"),
        (["2024-02-30"], "not a valid date"),
        (["2024-01-01 08:00Z", "2024-01-01 09:00"], "line 3 .* time zone is missing.* line 2"),
        (["20:00", "23:00", "01:00"], "line 4 .* pass midnight"),
        (["08:00", "16:00", "00:00", "07:00"], "line 4 .* pass midnight"),
        (["23:00", "22:00", "01:00"], "line 4 .* pass midnight"),
        (["1", "2", "noon"], "'noon' in line 4 of log.csv, which is not a time like '1'"),
        (["day 1", "week 1"], "'week 1' in line 3"),
        (["1", ""], "'hour' is empty in line 3"),
    ],
)
def test_invalid_or_ambiguous_time_is_rejected(read_columns, times, message):
    with pytest.raises(ValueError, match=message):
        read_columns({"hour": times})


def test_ids_are_text_with_numbers_sorted_by_value(read_columns):
    ids = ["10", "9", "09", "None", "a", "A", " 9", str(2**62 + 1), str(2**62)]
    assert read_columns({"stay": ids}).episode.tolist() == [1, 0, 4, 6, 7, 5, 0, 3, 2]
    with pytest.raises(ValueError, match=r"line 2 .* rounded"):
        read_columns({"stay": ["1.23457E+11"]})


def test_ids_normalize_digits_and_reject_spreadsheet_errors(read_columns):
    assert read_columns({"stay": ["12", "３", "１２", "3"]}).episode.tolist() == [1, 0, 1, 0]
    with pytest.raises(ValueError, match=r"'#N/A' in line 3 .* spreadsheet error"):
        read_columns({"stay": ["12", "#N/A", "#N/A"]})


def test_log_is_independent_of_row_order(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "stay": np.arange(60) // 5,
            "who": np.arange(60) // 20,
            "hour": np.arange(60) % 5,
            "drug": ["Fluids", "fluids", "NONE", "None"] * 15,
            "ward": rng.choice(["a", "A", "b", ""], 60),
            "x": rng.normal(size=60),
        }
    )

    def read_sorted(frame):
        log = read(frame.to_csv(index=False), group="who")
        columns = {"stay": log.episode, "who": log.group, "drug": log.action} | log.columns
        return pd.DataFrame(columns).iloc[log.order].reset_index(drop=True)

    first = read_sorted(frame)
    assert list(first["drug"].cat.categories) == ["None", "fluids"]
    assert first[["stay", "who", "x"]].equals(frame[["stay", "who", "x"]])
    for seed in range(3):
        pd.testing.assert_frame_equal(read_sorted(frame.sample(frac=1, random_state=seed)), first)


def test_episode_may_have_several_columns_or_be_numbered_within_group(read_columns):
    columns = {"who": ["q", "p", "q", "p"], "stay": [1, 1, 1, 2]}
    for options in ({"group": "who"}, {"episode": ["who", "stay"]}):
        log = read_columns(columns, **options)
        assert (log.episode.tolist(), log.roles.episode) == ([2, 0, 2, 1], ("who", "stay"))


@pytest.mark.parametrize(
    ("times", "expected", "note"),
    [
        (["400", "500", "400.0"], [0, 2, 1], "1 of 3 rows tie .* in file order"),
        (["2024-01-01 09:00+01:00", "2024-01-01 08:00Z"], [0, 1], "in file order"),
        (["9", "7", "7", "1"], [3, 2, 1, 0], "in reverse file order"),
    ],
)
def test_tied_times_follow_file_order(read_columns, times, expected, note):
    log = read_columns({"hour": times})
    assert log.order.tolist() == expected
    assert re.search(note, log.order_note)
    assert log.notes[0].startswith(log.order_note)


def test_time_and_episode_are_optional(read):
    text = "Exported today\n\nstay;drug;x\nb;a;1\na;b;2\nb;a;3\n"
    log = read(text, time=None)
    assert (log.order.tolist(), "file order" in log.order_note) == ([1, 0, 2], True)
    log = read(text, time=None, episode=None)
    assert (log.episode.tolist(), log.order_note) == ([0, 1, 2], "")
    assert list(log.columns) == ["stay", "x"]


@pytest.mark.parametrize("footer", ["Total,9,4", "Source: ward 4,,"])
@pytest.mark.parametrize("action", ["x", "y"])
def test_footer_is_skipped_without_episode_and_time(read, footer, action):
    log = read(f"x,y,z\n1,2,3\n4,5,6\n{footer}\n", episode=None, time=None, action=action)
    assert (len(log.order), "as a footer" in log.notes[0]) == (2, True)


@pytest.mark.parametrize("times", [[45352.25, 45353.5], [1709272800, 1709380800]])
def test_serial_and_unix_times_are_timestamps(read_columns, times):
    expected = pd.to_datetime(["2024-03-01 06:00", "2024-03-02 12:00"]).as_unit("s").astype(int)
    log = read_columns({"timestamp": times}, time="timestamp")
    assert (log.times.kind, log.times.values.tolist()) == ("timestamp", expected.tolist())


def test_several_files_equal_their_concatenation(read, to_lists, tmp_path):
    frame = pd.DataFrame({"stay": [1, 1, 2], "hour": [0, 1, 0], "drug": list("aba"), "x": 0.5})
    paths = [tmp_path / name for name in ("a.csv", "b.csv", "c.parquet")]
    frame[:1].to_csv(paths[0], index=False)
    frame[1:2].rename(columns=str.upper).iloc[:, ::-1].to_csv(paths[1], index=False, sep=";")
    frame[2:].assign(note="extra").to_parquet(paths[2])
    assert to_lists(read(paths, ignore="note")) == to_lists(read(frame))
    assert read(paths, ignore="note").describe_row(1) == "line 2 of b.csv"
    with pytest.raises(ValueError, match=r"b\.csv has no column 'note'"):
        read(paths)


def test_files_that_number_their_own_episodes_need_file_key(read):
    frame = pd.DataFrame({"stay": 1, "hour": [0, 1], "drug": "a"})
    with pytest.raises(ValueError, match=r"row 0 of table 1 and row 0 of table 2.* add 'file'"):
        read([frame, frame])
    assert read([frame, frame], episode=["file", "stay"]).episode.tolist() == [0, 0, 1, 1]
    assert read([frame, frame], group="file").episode.tolist() == [0, 0, 1, 1]


def test_features_skip_invalid_columns(read_columns):
    columns = {"x": [1, 2, 3], "y": ["1", "2", "<0.1"], "z": 0}
    log = read_columns(columns, features=["X", "stay"])
    assert (list(log.columns), log.unlisted_count) == (["stay", "x"], 2)


@pytest.mark.parametrize(
    "options", [{"time": "STAY"}, {"ignore": ["drug"]}, {"group": "x", "ignore": ["x"]}]
)
def test_column_with_two_roles_is_rejected(read_columns, options):
    with pytest.raises(ValueError, match="cannot be both"):
        read_columns({"x": [1]}, **options)


@pytest.mark.parametrize("actions", [None, ["0.5", "1"]])
@pytest.mark.parametrize("values", [[1, 0.5], ["1.0", "0.50"], ["1", "0,5"]])
def test_numeric_action_spellings_are_merged(read, values, actions):
    frame = pd.DataFrame({"stay": 1, "hour": [0, 1], "drug": values})
    for source in (frame, frame.to_csv(index=False)):
        assert list(read(source, actions=actions).action) == ["1", "0.5"]


def test_unknown_action_is_rejected(read_columns):
    action = read_columns({"drug": ["FLUIDS"]}, actions=["NA", "fluids"]).action
    assert (list(action), list(action.categories)) == (["fluids"], ["NA", "fluids"])
    with pytest.raises(ValueError, match=r"'fluid' in line 3 .* not seen. Did you mean 'fluids'"):
        read_columns({"drug": ["NA", "fluid"]}, actions=["NA", "fluids"])


def test_too_many_actions_are_rejected(read_columns):
    with pytest.raises(ValueError, match="1,001 different actions"):
        read_columns({"drug": range(1_001)})


def test_missing_action_is_accepted_only_where_allowed(read, read_columns):
    last = {"hour": [5, 0], "drug": ["", "a"]}
    assert read_columns(last, blank_last_action=True).action.codes.tolist() == [-1, 0]
    with pytest.raises(ValueError, match="'drug' is empty in line 2"):
        read_columns(last)
    first = {"drug": ["", "a"]}
    with pytest.raises(ValueError, match=r"line 2 .* Only an episode's last row"):
        read_columns(first, blank_last_action=True)
    assert read_columns(first, need_action=False).action.codes.tolist() == [-1, 0]
    absent = read("stay,hour\n1,0\n", need_action=False, actions=["a"]).action
    assert (absent.codes.tolist(), list(absent.categories)) == ([-1], ["a"])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (pd.array([0, 1, 0], "Int8"), {"0": 0, "1": 1}),
        ([0.5, 2.0, None], {"0.5": 0.5, "2": 2.0}),
        ([True, False, True], {"False": False, "True": True}),
        (pd.Categorical([3, 4, 3]), {"3": 3, "4": 4}),
        (["go ", "Go", "go "], {"go": "go "}),
        (["stop", 1, 1], {"1": 1, "stop": "stop"}),
    ],
)
def test_action_values_keep_source_type(read, values, expected):
    frame = pd.DataFrame({"stay": 1, "hour": [0, 1, 2], "drug": values})
    actual = read(frame, blank_last_action=True).action_values
    assert actual == expected
    assert all(type(actual[label]) is type(value) for label, value in expected.items())
