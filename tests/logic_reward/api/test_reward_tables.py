"""What a reward recovered from a table reads, stores and states."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from logic_reward import PQRRewardNet, fit, recover_reward
from logic_reward.data.tables.layout import LogWarning

KEYS = {"episode": "stay", "time": "hour", "action": "treatment"}
OPTIONS = {"anchor": "none", "gamma": 0.5, "trust_anchor": True}
NURSES = ["Nurse Abara", "Nurse Brandt", "Nurse Costa"]
PATIENTS = [f"Patient {letter * 3}" for letter in "abcdefghijkl"]
LEVELS = [37.1357, 38.2468, 39.3579]

pytestmark = pytest.mark.filterwarnings("ignore::logic_reward.data.tables.layout.LogWarning")


@pytest.fixture(scope="module")
def table():
    """The states are i.i.d., so the reward is the log-odds: 1.5 in the ICU and -1.5 elsewhere."""
    rng, index = np.random.default_rng(0), np.arange(1200)
    unit = rng.choice(["icu", "east", "west"], len(index))
    is_treated = rng.random(len(index)) < expit(np.where(unit == "icu", 1.5, -1.5))
    return pd.DataFrame(
        {
            "stay": index // 20,
            "hour": index % 20,
            "patient_name": np.repeat(PATIENTS, 100),
            "nurse": rng.choice(NURSES, len(index)),
            "temperature": rng.choice(LEVELS, len(index)),
            "unit": unit,
            "treatment": np.where(is_treated, "fluids", "none"),
        }
    )


def save_and_read(net, directory):
    net.save(directory)
    return (directory / "recovered-reward.json").read_text("utf-8"), PQRRewardNet.load(directory)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rules": False},
        {"rules": False, "source": lambda rows: np.outer(rows["unit"] == "icu", [3, 0]) - [1.5, 0]},
    ],
    ids=["rules", "estimate", "source"],
)
def test_saved_reward_holds_no_rows_identifiers_or_unused_categories(table, options, tmp_path):
    with pytest.warns(LogWarning, match="Left out 'patient_name'"):
        net = recover_reward(table, **KEYS, **OPTIONS, **options)
    text, loaded = save_and_read(net, tmp_path)
    secrets = [*PATIENTS, *NURSES, *map(str, LEVELS), "east", "west"]
    assert [secret for secret in secrets if secret in text + str(net)] == []
    assert "Left out 'patient_name'" in str(loaded)
    rows = pd.DataFrame({"unit": ["icu", "west", "new unit"], "temperature": 38.0})
    assert loaded.rewards(rows, ["fluids"] * 3) == pytest.approx([1.5, -1.5, -1.5], abs=0.35)
    assert loaded.rewards(rows, ["fluids"] * 3) == pytest.approx(net.rewards(rows, ["fluids"] * 3))


def test_rejected_rules_are_not_printed_and_the_estimate_stores_no_rows(table, tmp_path):
    rewards = table["unit"].map({"icu": 2.5, "east": 0, "west": -2.5}) + 2 * (
        table["temperature"] > 39
    )
    is_treated = np.random.default_rng(1).random(len(table)) < expit(rewards)
    table = table.assign(treatment=np.where(is_treated, "fluids", "none"))
    text, net = save_and_read(recover_reward(table, **KEYS, **OPTIONS, max_rules=1), tmp_path)
    assert (net.pays, net.rules.rejected, len(net.rules)) == ("estimate", True, 1)
    assert "fluids," not in str(net)
    assert str(net.rules).startswith("Rejected by the data")
    assert "95%" not in str(net.rules)
    assert [secret for secret in [*NURSES, *map(str, LEVELS)] if secret in text] == []
    assert json.loads(text)["estimate"]["kind"] == "network"
    assert np.abs(net.rewards(table, ["fluids"] * len(table)) - rewards).mean() < 0.35


def test_keep_overrides_screening(table):
    table = table.drop(columns=["nurse", "temperature"]).rename(columns={"unit": "unit_id"})
    assert len(recover_reward(table, **KEYS, **OPTIONS).rules) == 0
    net = recover_reward(table, **KEYS, **OPTIONS, keep=["unit_id"])
    assert [atom.name for atom in net.rules.tree.atoms] == ["unit_id = icu"]


def test_group_is_the_resampling_unit_and_is_not_stored(table, tmp_path):
    table = table[["stay", "hour", "patient_name", "treatment"]]
    rates = np.repeat([0.1, 0.9] * 6, 100)
    is_treated = np.random.default_rng(0).random(len(table)) < rates
    table = table.assign(treatment=np.where(is_treated, "fluids", "none"))
    by_episode, by_patient = (
        recover_reward(table, **KEYS, **OPTIONS, group=group) for group in (None, "patient_name")
    )
    # Each patient has 5 nearly identical episodes, so the width grows by about sqrt(5).
    ratio = np.ptp(by_patient.rules.intervals[0]) / np.ptp(by_episode.rules.intervals[0])
    assert 1.6 < ratio < 3
    assert "Patient" not in save_and_read(by_patient, tmp_path)[0]


def test_model_passes_on_its_screening_and_accepts_keep_and_ignore(table):
    table = table.drop(columns="temperature").rename(columns={"unit": "unit_id"})
    model = fit(table, **KEYS, group="patient_name", history=False, progress_bar=False)
    net = model.recover_reward(table, **OPTIONS, keep=["unit_id"])
    assert [atom.name for atom in net.rules.tree.atoms] == ["unit_id = icu"]
    net = model.recover_reward(table.drop(columns="nurse"), **OPTIONS, ignore=["nurse"])
    assert "Left out 'unit_id'" in str(net)
    with pytest.raises(TypeError, match="no option 'episode'"):
        model.recover_reward(table, **OPTIONS, episode="stay")


def test_action_without_successor_needs_the_terminated_column(table, tmp_path):
    table = table[["stay", "hour", "unit", "treatment"]]
    is_discharged = (table["hour"] == 19) & (table["stay"] % 2 == 0)
    table = table.assign(treatment=table["treatment"].mask(is_discharged, "discharge"))
    net = save_and_read(recover_reward(table, **KEYS, **OPTIONS), tmp_path)[1]
    assert "every episode is truncated" in str(net)
    assert "No estimate for 'discharge': it is taken only in the last row" in str(net)
    assert np.isnan(net.rules.weights["discharge"])
    net = recover_reward(table.assign(done=is_discharged), **KEYS, **OPTIONS, terminated="done")
    assert "truncated" not in str(net)
    assert np.isfinite(net.rules.intervals).all()


def test_weight_of_a_separating_rule_has_no_interval(table, tmp_path):
    table = table[["stay", "hour", "unit", "treatment"]].replace({"unit": {"east": "icu"}})
    table = table.assign(treatment=table["treatment"].mask(table["unit"] == "west", "none"))
    rules = save_and_read(recover_reward(table, **KEYS, **OPTIONS), tmp_path)[1].rules
    assert rules.intervals[-1] == (-np.inf, np.inf)
    assert "no interval" in str(rules).splitlines()[-1]


def test_column_that_is_constant_within_episodes_is_flagged(table):
    table = table[["stay", "hour"]].assign(died=table["stay"] % 2)
    is_treated = np.random.default_rng(0).random(len(table)) < 0.3 + 0.4 * table["died"]
    table["treatment"] = np.where(is_treated, "fluids", "none")
    line = str(recover_reward(table, **KEYS, **OPTIONS).rules).splitlines()[-1]
    assert line.startswith("fluids, ")
    assert "may be an outcome" in line


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature_names": ["a"]}, "feature_names applies to an env"),
        ({"keep": ["absent"]}, "absent"),
        ({"group": "absent"}, "absent"),
    ],
)
def test_inapplicable_option_is_refused(table, options, message):
    with pytest.raises(ValueError, match=message):
        recover_reward(table, **KEYS, **OPTIONS, **options)


def test_keep_includes_a_column_that_looks_like_dates(table):
    serials = np.where(table["unit"] == "icu", 45_001, 45_000)
    frame = table[list(KEYS.values())].assign(visit_date=serials)
    net = recover_reward(frame, **KEYS, **OPTIONS, keep=["visit_date"], max_rules=1)
    assert "visit_date" in str(net.rules)


def test_single_step_episodes_have_no_constant_column_note(table):
    frame = table[["hour", "unit", "treatment"]].assign(stay=table.index, done=True)
    text = str(recover_reward(frame, **KEYS, **OPTIONS, terminated="done", max_rules=1))
    assert "unit" in text
    assert "constant" not in text
