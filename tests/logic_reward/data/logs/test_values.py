"""Tests of type inference and parsing in the feature columns."""

import numpy as np
import pandas as pd
import pytest

from logic_reward.data.logs import Log

MEASUREMENTS = [str(value) for value in range(60, 160)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1e3", "+2", ".5", "−3", "１２"], [1000, 2, 0.5, -3, 12]),
        (["1", "NA", "n/a", "NULL", "-", "", "#N/A", "nan"], [1] + [None] * 7),
        (["0.12345", "NA", "", "-2e-05"], [0.12345, None, None, -2e-5]),
        (["0.12345", "1,200"], [0.12345, 1200]),
        (["1,234.5", "1,200", "12,34,567"], [1234.5, 1200, 1234567]),
        (["1.234,5", "1.200", "7"], [1234.5, 1200, 7]),
        (["1\u00a0234,5", "0,125"], [1234.5, 0.125]),
        (["1'234.5"], [1234.5]),
        (["7.350", "7.412"], [7.35, 7.412]),
        (["yes", "No", "TRUE", "false", "1", "n/a"], [1, 0, 1, 0, 1, None]),
        (["Y", "n"], [1, 0]),
        (["F", "F"], ["F", "F"]),
        (["007", "7", "NA", ""], ["007", "7", "NA", None]),
        (["038.9", "250.0", "250.00"], ["038.9", "250.0", "250.00"]),
        (["none", "None", "none ", "low"], ["none", "none", "none", "low"]),
        (["ICU", "ER", "4"], ["ICU", "ER", "4"]),
    ],
)
def test_column_type_is_inferred_from_text(read_columns, to_lists, texts, expected):
    assert to_lists(read_columns({"x": texts}))["x"] == expected


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1", "<0.1", "3"], "'<0.1' in line 3 of log.csv, which is not a plain number"),
        (["0.12345", "error"], "'error' in line 3"),
        (["error"] * 200 + MEASUREMENTS, "'error' in line 2"),
        ([f"{value}%" for value in MEASUREMENTS], "'60%' in line 2"),
        ([f"{value}/80" for value in MEASUREMENTS], "'60/80' in line 2"),
        ([*MEASUREMENTS, "072"], "'072' in line 102 .* leading zero"),
        (["1", "10²"], "'10²' in line 3"),
        (["1", "-inf"], "line 3 of log.csv, which is infinite"),
        (["0.12345", "1e999"], "line 3 of log.csv, which is infinite"),
        (["1.5", "2,5"], "'2,5' in line 3 of log.csv, but '1.5' in line 2"),
        (["7", "1,234"], "'1,234' in line 3 .* decimal='.'"),
    ],
)
def test_invalid_or_ambiguous_value_is_rejected(read_columns, texts, message):
    with pytest.raises(ValueError, match=message):
        read_columns({"x": texts})


@pytest.mark.parametrize(
    ("text", "other", "separator", "decimal", "expected"),
    [
        ("1,234", "37.5", ",", None, 1234),
        ("1,234", "37.51234", ",", None, 1234),
        ("1,234", "37,5", ";", None, 1.234),
        ("1.234", "37.5", ";", None, 1.234),
        ("1.234", "37", ";", ",", 1234),
        ("1.234", "37", ";", ".", 1.234),
        ("1.234", "37", ";", None, None),
        ("1.234", "37,5", ",", None, None),
        ("1,234", "37.5", ";", None, None),
    ],
)
def test_decimal_mark_is_inferred_or_required(
    read_columns, text, other, separator, decimal, expected
):
    columns = {"x": [text], "other": [other]}
    if expected is None:
        with pytest.raises(ValueError, match="decimals or thousands"):
            read_columns(columns, separator)
    else:
        assert read_columns(columns, separator, decimal=decimal).columns["x"] == [expected]


def test_unusable_columns_are_skipped_with_reason(read_columns, read):
    log: Log = read_columns(
        {
            "seen": ["01/02/2024 08:00"] * 1_001,
            "clock": "08:30",
            "note": [f"note {number}" for number in range(1_001)],
            "empty": "",
            "Temp": 37,
        }
    )
    assert log.skipped == {
        "seen": "it holds dates or times",
        "clock": "it holds dates or times",
        "note": "it holds 1,001 different texts, like ids or notes",
        "empty": "it has no values",
    }
    assert list(log.columns) == [log.find_column(" temp")] == ["Temp"]
    with pytest.raises(ValueError, match="'seen' cannot be used: it holds dates"):
        log.find_column("seen")
    frame = pd.DataFrame({"stay": [1], "hour": 0, "drug": "a", "seen": pd.Timestamp(0)})
    assert list(read(frame).skipped) == ["seen"]


def test_ignore_and_categorical_bypass_number_parsing(read_columns):
    columns = {"bad": ["1", "inf"], "bed": ["1", "4a"], "level": ["1.0", "2.0"]}
    log = read_columns(columns, ignore=["BAD"], categorical=["bed", "level"])
    assert {name: list(value) for name, value in log.columns.items()} == {
        "bed": ["1", "4a"],
        "level": ["1", "2"],
    }


def test_merged_and_missing_values_are_reported(read_columns):
    assert read_columns({"x": ["1", "n/a", "2"], "y": ["low", "LOW", "low"]}).notes == (
        "Column 'y': read 'LOW' as 'low'.",
        "Column 'x': read 'n/a' as missing.",
    )


def test_typed_numbers_are_validated_and_keep_decimal_value(read):
    frame = pd.DataFrame({"stay": 1, "hour": [0, 1], "drug": "a"})
    assert read(frame.assign(x=np.float32(38.2))).columns["x"][0] == 38.2
    with pytest.raises(ValueError, match="'inf' in row 1 of the table"):
        read(frame.assign(x=[0, np.inf]))
    with pytest.raises(ValueError, match="'x' holds lists"):
        read(frame.assign(x=[[1], [2]]))


def test_known_columns_use_model_spellings(read_columns, to_lists):
    columns = {"WARD": ["East", "north"], "code": ["1.0", "2"], "dose": ["07", "NA"], "x": "inf"}
    known = {"ward": ["east", "west"], "code": ["1", "2", "2a"], "dose": None}
    log = read_columns(columns, known=known)
    assert list(to_lists(log).items())[3:] == [
        ("ward", ["east", "north"]),
        ("code", ["1", "2"]),
        ("dose", [7, None]),
    ]
    assert list(log.columns["ward"].categories) == ["east", "north", "west"]
    with pytest.raises(ValueError, match=r"'East' in line 2 .* expects a number"):
        read_columns(columns, known={"ward": None})
    with pytest.raises(ValueError, match="no column 'doses'"):
        read_columns(columns, known={"doses": None})
