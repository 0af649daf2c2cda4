"""Using a model of a log, from Python and from the command line."""

import io
import json
import math
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from logic_reward import fit, load
from logic_reward.cli import main
from tests.logic_reward.log_examples import KEYS, make_ward_log

LOG = make_ward_log()
EDITED = """
fluids, pressure <= 60, lactate >= 3 or not measured   weight 2
fluids, previous treatment = fluids, unit = north      weight 1
intercepts: fluids -1, none 0
"""
ROWS = pd.DataFrame(
    {
        "stay": ["007", "NA", "007", "007"],
        "hour": [10, 0, 9, 11],
        "pressure": [60, np.nan, 50, 70],
        "lactate": [np.nan, 9, 2.9, 3],
        "unit": ["North", "north", "north", "south"],
        "treatment": ["fluids", None, "fluids", None],
    },
    index=list("wxyz"),
)


@pytest.fixture(scope="module")
def model():
    names = [f"Person-{index // 120}" for index in range(len(LOG))]
    return fit(LOG.assign(who=names, record=np.arange(len(LOG)) // 100 + 7701), **KEYS)


@pytest.fixture(scope="module")
def edited_directory(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("edited")
    model.with_rules(EDITED).save(directory)
    return directory


def compute_expected_probabilities(model):
    noise = model.rules.noise
    return [(1 - noise) / (1 + math.exp(-score)) + noise / 2 for score in (2, -1, -1, -1)]


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([str(argument) for argument in arguments])
    return capsys.readouterr().out


def test_support_matches_table_counts(model):
    (node,) = model.rules
    assert str(node.rule) == "fluids, lactate > 2.2, pressure < 66"
    active_rows = LOG.query("lactate > 2.2 and pressure < 66")
    taken = active_rows.query("treatment == 'fluids'")
    counts = node.support.decisions, node.support.followed, node.support.episodes
    assert counts == (len(active_rows), len(taken), taken["stay"].nunique())
    assert str(model.rules).startswith("fluids\n")


def test_probabilities_match_printed_rules_in_row_order(model, edited_directory):
    actual = load(edited_directory).predict_proba(ROWS)
    assert list(actual.index) == list("wxyz")
    assert actual["fluids"].tolist() == pytest.approx(compute_expected_probabilities(model))
    assert actual.sum(axis=1).tolist() == pytest.approx([1] * 4)
    assert load(edited_directory).predict(ROWS).tolist() == ["fluids", "none", "none", "none"]


def test_prediction_ignores_later_rows_and_own_action(edited_directory):
    edited, other = load(edited_directory), make_ward_log(seed=1)
    changed = LOG.mask(LOG["hour"] > 5, other)
    changed["treatment"] = changed["treatment"].mask(LOG["hour"] == 5, other["treatment"])
    before, after = edited.predict_proba(LOG), edited.predict_proba(changed)
    assert before[LOG["hour"] <= 5].equals(after[LOG["hour"] <= 5])
    assert not before.equals(after)


def test_assess_matches_scikit_learn(model):
    other = make_ward_log(seed=2)
    actual, probabilities = model.assess(other), model.predict_proba(other)
    previous = other.groupby("stay")["treatment"].shift()
    changes = previous.notna() & (previous != other["treatment"])
    rates = LOG["treatment"].value_counts(normalize=True).sort_index().to_numpy()
    assert actual.overall["rules"].log_loss == pytest.approx(
        log_loss(other["treatment"], probabilities)
    )
    assert actual.overall["base rates"].log_loss == pytest.approx(
        log_loss(other["treatment"], [rates] * len(other)), abs=1e-3
    )
    assert actual.changes == changes.sum()
    assert (
        actual.on_changes["rules"].right
        == (model.predict(other) == other["treatment"])[changes].mean()
    )
    assert sum(bucket.count for bucket in actual.calibration) == 2 * len(other)


def test_saved_model_round_trips_without_identifiers(model, tmp_path):
    model.save(tmp_path)
    loaded, saved = load(tmp_path), (tmp_path / "model.json").read_text()
    assert (str(loaded), loaded.size_tables) == (str(model), model.size_tables)
    assert loaded.predict_proba(LOG).equals(model.predict_proba(LOG))
    assert not [text for text in ("Person", "s00", " > 770") if text in saved]


def test_explain_returns_subtree_and_marks_missing_values(edited_directory):
    rows = ROWS.assign(treatment=["fluids", "fluids", "none", "none"])
    explanation = load(edited_directory).explain(rows, "007")
    assert [str(rule) for rule in explanation.subtree.rules] == [
        "fluids, pressure ≤ 60, lactate >= 3 or not measured"
    ]
    assert [step.time for step in explanation.steps] == ["hour 9", "hour 10", "hour 11"]
    (step,) = load(edited_directory).explain(rows, "NA").steps
    assert "pressure ≤ 60" in map(str, step.chosen.unmeasured)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS.drop(columns="pressure"), "no column 'pressure'"),
        (ROWS.assign(treatment="blood"), "'blood'.* has not seen"),
        (ROWS.assign(treatment=None), "Only an episode's last row may lack it"),
    ],
)
def test_invalid_log_is_rejected(edited_directory, rows, message):
    with pytest.raises(ValueError, match=message):
        load(edited_directory).predict_proba(rows)


def test_recover_reward_uses_model_columns():
    log = make_ward_log(stays=60)
    probability = 1 / (1 + np.exp(-np.where(log["unit"] == "north", 1.5, -1.5)))
    log["treatment"] = np.where(
        np.random.default_rng(0).random(600) < probability, "fluids", "none"
    )
    fitted = fit(log, **KEYS, history=False, ignore=["pressure", "lactate"])
    reward = fitted.recover_reward(log, anchor="None", gamma=0.5)
    rewards = reward.rewards(pd.DataFrame({"unit": ["north", "south"]}), ["fluids"] * 2)
    assert rewards == pytest.approx([1.5, -1.5], abs=0.4)


def test_predict_prints_csv_without_importing_torch(model, edited_directory, tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv", index=False, sep=";")
    command = [
        "-X",
        "importtime",
        "-m",
        "logic_reward.cli",
        "predict",
        edited_directory,
        "rows.csv",
    ]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, cwd=tmp_path)
    printed = pd.read_csv(io.StringIO(done.stdout), keep_default_na=False)
    assert list(printed) == ["stay", "hour", "p_fluids", "p_none"]
    assert printed["stay"].tolist() == ["007", "NA", "007", "007"]
    assert printed["p_fluids"].tolist() == pytest.approx(compute_expected_probabilities(model))
    assert " torch\n" not in done.stderr


def test_subcommands_accept_log(capsys, tmp_path):
    log, directory = tmp_path / "log.csv.gz", tmp_path / "run"
    LOG.assign(a=1, b=2).to_csv(log, index=False)
    keys = [word for role, name in KEYS.items() for word in (f"--{role}", name)]
    printed = run_command(
        capsys, "fit", log, *keys, "--ignore", "a", "b", "--no-history", "--out", directory
    )
    assert printed == run_command(capsys, "show", directory) == f"{load(directory)}\n"
    assert printed.startswith("fluids\n└─ fluids, lactate > 2.2, pressure < 66")
    assert (
        json.loads(run_command(capsys, "evaluate", directory, log, "--json"))["decisions"] == 1200
    )
    assert "hour 9: " in run_command(capsys, "explain", directory, log, "--episode", "s007")
    for arguments, message in [
        (["fit", log, "--out", tmp_path], "give --action"),
        (["fit", log, *keys, "--noise", "0.1", "--out", tmp_path], "--noise applies to an env"),
        (["evaluate", directory], "fitted on a log, so it needs one"),
        (["explain", directory, log], "has 120 episodes. Name one"),
    ]:
        with pytest.raises(SystemExit, match=message):
            main([str(argument) for argument in arguments])
