"""Screening of columns that leak the action, an identifier or an outcome."""

import numpy as np
import pytest

from logic_reward.data.tables.constancy import is_episode_constant
from logic_reward.data.tables.goals import build_goal
from logic_reward.data.tables.screening import find_excluded_columns
from tests.logic_reward.log_examples import read_example_columns

RNG, ROW_COUNT = np.random.default_rng(0), 900
STAY, HOUR = np.divmod(np.arange(ROW_COUNT), 6)
SIGNAL, NOISE, UNIFORM = (
    RNG.normal(size=ROW_COUNT),
    RNG.normal(size=ROW_COUNT),
    RNG.random(ROW_COUNT),
)
ACTION = np.array(["none", "low", "high"])[np.digitize(SIGNAL, [0.3, 1.0])]
NAMES = np.array([f"Ms {letter}" for letter in "ABCDEFGHIJKLMNO"], dtype=object)[STAY % 15]


def get_reason(values, action=ACTION, name="x", **options):
    log = read_example_columns(stay=STAY, hour=HOUR, treatment=action, **{name: values})
    return find_excluded_columns(log, [name], **options).get(name, "")


@pytest.mark.parametrize(
    "values",
    [
        np.where((ACTION == "high") & (UNIFORM < 0.9), NOISE, np.nan),
        np.where((ACTION == "high") & (UNIFORM < 0.3), NOISE, np.nan),
        np.where((ACTION != "none") & (UNIFORM < 0.6), NOISE, np.nan),
        np.where((ACTION == "none") & (UNIFORM < 0.6), NOISE, np.nan),
        np.where((ACTION == "low") & (UNIFORM < 0.8), np.exp(NOISE), 0),
        np.where((ACTION == "low") & (UNIFORM < 0.8), np.where(NOISE > 0, "oral", "iv"), None),
    ],
)
def test_column_filled_for_some_actions_is_excluded(values):
    assert get_reason(values) == "it restates the action"


@pytest.mark.parametrize(
    "values",
    [
        np.where(UNIFORM < 0.03, NOISE, np.nan),
        np.where((ACTION != "none") | (UNIFORM < 0.1), SIGNAL, np.nan),
        (ACTION == "high") & (UNIFORM < 0.5),
    ],
)
def test_sparse_or_decisive_feature_is_retained(values):
    assert get_reason(values) == ""


def test_dose_of_previous_action_is_retained():
    is_treated = HOUR >= 1 + STAY % 7
    previous_dose = np.where(HOUR > 1 + STAY % 7, np.exp(NOISE), np.nan)
    assert get_reason(previous_dose, np.where(is_treated, "drug", "none")) == ""


@pytest.mark.parametrize("label", ["NA", "missing", "Unknown", "order test"])
def test_feature_missing_exactly_for_one_label_is_retained(label):
    is_missing = UNIFORM < 0.2
    assert (
        get_reason(np.where(is_missing, np.nan, SIGNAL), np.where(is_missing, label, ACTION)) == ""
    )


def test_dose_missing_exactly_where_action_is_na_is_excluded():
    is_missing = ACTION == "none"
    reason = get_reason(np.where(is_missing, np.nan, NOISE), np.where(is_missing, "NA", ACTION))
    assert reason == "it restates the action"


@pytest.mark.parametrize("label", ["NA", "order lactate"])
def test_unpredictive_feature_missing_for_unrecorded_or_measuring_action_is_retained(label):
    is_missing = UNIFORM < 0.2
    action = np.where(is_missing, label, ACTION)
    assert get_reason(np.where(is_missing, np.nan, NOISE), action) == ""
    assert get_reason(np.where(is_missing, "n/a", np.where(NOISE > 0, "a", "b")), action) == ""


def test_trigger_of_the_only_measuring_action_is_retained_and_its_result_is_excluded():
    action = np.where(UNIFORM < 0.2, "measure", "none")
    assert get_reason(np.where(action == "measure", np.nan, NOISE), action) == ""
    assert get_reason(np.where(action == "measure", NOISE, np.nan), action) != ""


def test_unpredictive_column_missing_for_one_treatment_is_excluded():
    assert get_reason(np.where(ACTION == "high", np.nan, NOISE)) == "it restates the action"


def test_predictive_dose_missing_exactly_where_action_is_na_is_excluded():
    dose = np.where(ACTION == "none", np.nan, 9 + NOISE + (ACTION == "high"))
    action = np.where(ACTION == "none", "NA", ACTION)
    assert get_reason(dose, action, name="dose") == "it restates the action"


@pytest.mark.parametrize(
    ("name", "details", "placeholder"),
    [
        ("x", np.exp(NOISE), -999),
        ("x", np.where(NOISE > 0, "oral", "iv"), "NA"),
        ("route", np.where(NOISE > 0, "oral", "iv"), "none"),
        ("bolus_ml", np.where(NOISE > 0, 250, 500), 0),
    ],
)
def test_action_detail_with_placeholder_is_excluded(name, details, placeholder):
    values = np.where((ACTION == "low") & (UNIFORM < 0.8), details, placeholder)
    assert get_reason(values, name=name) == "it restates the action"


def test_state_that_forces_the_idle_action_is_retained():
    assert get_reason(np.where((ACTION == "none") & (UNIFORM < 0.5), 1 + STAY % 60, 0)) == ""


def test_declared_categorical_column_is_screened_for_copies_but_not_identifiers():
    assert get_reason(np.char.add("order ", ACTION), categorical=["x"]) == "it restates the action"
    assert get_reason(STAY % 4, name="item_id", categorical=["item_id"]) == ""


@pytest.mark.parametrize(
    "values",
    [
        np.where(UNIFORM < 0.3, None, NAMES),
        np.where(HOUR == 0, NAMES, None),
        np.where(np.arange(ROW_COUNT) == 2, "Ms Z", NAMES),
        np.where(UNIFORM < 0.05, "unknown", NAMES),
    ],
)
def test_names_are_excluded_despite_blanks_and_typing_errors(values):
    assert "may name people" in get_reason(values)


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("patientunitstayid", 7 + 3 * STAY, True),
        ("HADMID", 7 + 3 * STAY, True),
        ("nurse_name", NAMES[::-1][HOUR * 6], True),
        ("x", np.where(UNIFORM < 0.1, np.nan, 99_000 + 53 * STAY), True),
        ("x", 1 + STAY, True),
        ("x", np.arange(ROW_COUNT), True),
        ("id_patient", 7 + 3 * STAY, True),
        ("patient_nbr", 7 + 3 * STAY, True),
        ("encounter", 9_000 + 7_919 * STAY, True),
        ("x", 18 + STAY, False),
        ("year", 1901 + STAY, False),
        ("num_kids", STAY % 5, False),
        ("email", HOUR, False),
        ("salary", 30_001 + 397 * STAY, False),
        ("icd10", np.array(["A419", "I509", "J449"])[STAY % 3], False),
        ("amount_paid", 7 + 3 * STAY, False),
        ("opioid", STAY % 5, False),
        ("iv fluid", 250 * (HOUR % 4), False),
    ],
)
def test_identifier_is_detected_by_name_or_values(name, values, expected):
    assert ("an id" in get_reason(values, name=name)) == expected


@pytest.mark.parametrize(
    "values",
    [
        np.where(UNIFORM < 0.1, np.nan, (HOUR == 5) & (STAY % 3 == 0)),
        np.where(HOUR == 5, STAY % 3, np.nan),
    ],
)
def test_outcome_in_last_row_is_excluded_despite_blanks(values):
    assert "as an outcome does" in get_reason(values)


def test_sparse_event_is_not_episode_constant():
    log = read_example_columns(stay=STAY, hour=HOUR, event=np.where(HOUR == STAY % 6, NAMES, None))
    assert not is_episode_constant(log, "event")


def test_blank_goal_is_unknown_and_not_false():
    survived = [1, np.nan, 1, 1, 1, np.nan, np.nan, np.nan, np.nan, 0, 0, 0]
    log = read_example_columns(stay=np.arange(12) // 3, survived=survived)
    (outcome,) = build_goal("survived", log, []).outcomes
    assert outcome.counts.tolist() == [True] * 6 + [False] * 3 + [True] * 3
    assert outcome.followed[outcome.counts].tolist() == [True] * 6 + [False] * 3
