import numpy as np
import pandas as pd
import pytest

from logic_reward.data.logs import read_log
from logic_reward.data.tables.screening import find_excluded_columns
from tests.logic_reward.log_examples import KEYS, read_example_columns

RNG, ROWS = np.random.default_rng(0), 600
SIGNAL = RNG.normal(size=ROWS)
CODE = np.digitize(SIGNAL, [0.3, 1.0])
ACTION = np.array(["none", "low", "high"])[CODE]
STAY, HOUR = np.divmod(np.arange(ROWS), 6)


def get_reason(name, values, treatment=ACTION):
    log = read_example_columns(stay=STAY, hour=HOUR, treatment=treatment, **{name: values})
    return find_excluded_columns(log, [name]).get(name, "")


@pytest.mark.parametrize(
    "copy",
    [
        CODE,
        CODE == 2,
        CODE * 10 + RNG.normal(size=ROWS),
        np.where(CODE > 0, RNG.exponential(size=ROWS), 0),
        np.where(CODE > 0, RNG.exponential(size=ROWS), np.nan),
        np.where(RNG.random(ROWS) < 0.3, np.nan, CODE),
        np.where(CODE > 0, RNG.choice(["saline", "ringer"], ROWS), None),
        np.char.add("order: ", ACTION),
    ],
)
def test_screening_excludes_copies_of_action(copy):
    assert get_reason("x", copy) == "it restates the action"


@pytest.mark.parametrize(
    "sign", [SIGNAL, (SIGNAL * 10).round(), (CODE > 0) ^ (RNG.random(ROWS) < 0.05), STAY % 70]
)
def test_screening_retains_decisive_feature(sign):
    assert get_reason("x", sign) == ""


def test_screening_retains_previous_action():
    treatment = np.where((STAY % 2 == 0) ^ (np.arange(ROWS) == 5), "a", "b")
    previous = np.where(HOUR == 0, None, np.roll(treatment, 1))
    assert get_reason("x", previous, treatment) == ""


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("subject_id", STAY, "id"),
        ("patientId", STAY, "id"),
        ("who", [f"person {index}" for index in STAY], "id"),
        ("Patient No.", STAY // 20, "id"),
        ("surname", np.array(["Ash", "Birch", "Cedar"])[STAY % 3], "id"),
        ("who", [f"P{index:03}" for index in STAY // 20], "id"),
        ("who", 77001 + STAY // 20, "id"),
        ("who", [f"initials {chr(65 + index)}" for index in STAY // 9], "may name people"),
        ("died", (HOUR == 5) & (STAY % 3 == 0), "outcome"),
    ],
)
def test_screening_excludes_identifiers_and_outcomes(name, values, expected):
    assert expected in get_reason(name, values)


def test_screening_retains_word_ending_in_id():
    assert get_reason("uric acid", RNG.normal(size=ROWS)) == ""


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ward", [f"Ward {index}" for index in STAY % 10]),
        ("member", STAY % 2),
        ("patient age", 20 + STAY // 2),
        ("grams", 2501 + 7 * STAY),
        ("income", 15_001 + 997 * STAY),
        ("rhythm", [f"kind {index}" for index in np.arange(ROWS) % 23]),
    ],
)
def test_screening_retains_shared_attributes(name, values):
    assert get_reason(name, values) == ""


def test_screening_retains_constant_categories_if_group_is_declared():
    columns = {"who": STAY // 2, "ward": [f"Ward {index}" for index in STAY % 12]}
    frame = pd.DataFrame({"stay": STAY, "hour": HOUR, "treatment": ACTION, **columns})
    assert list(find_excluded_columns(read_log(frame, **KEYS), ["ward"])) == ["ward"]
    assert not find_excluded_columns(read_log(frame, **KEYS, group="who"), ["ward"])
