"""Fit, save and apply models of logs with outcomes, alternatives, amounts and weights."""

import io

import numpy as np
import pandas as pd
import pytest

from benchmarks import planted_logs
from logic_reward import LogWarning, fit, load
from logic_reward.cli import main
from logic_reward.data.example import example_log
from tests.logic_reward.data.tables.test_alternatives import (
    LONG,
    compute_expected,
    convert_to_wide,
    make_trips,
)

FAST = {"boosting": False, "max_rules": 3}


def run_command(capsys, *arguments):
    with pytest.raises(SystemExit, match=r"^0$"):
        main([str(argument) for argument in arguments])
    return capsys.readouterr().out


def make_bandit_log(blocks=80, trials=8):
    """Return the choices of an agent that mostly stays after a win and shifts after a loss."""
    rng, rows = np.random.default_rng(0), []
    for block in range(blocks):
        arm = rng.integers(2)
        for _ in range(trials):
            rows.append((block // 4, block % 4, "ab"[arm], win := rng.integers(2)))
            arm = arm if win != (rng.random() < 0.05) else 1 - arm
    return pd.DataFrame(rows, columns=["person", "block", "arm", "win"])


def test_outcome_explains_next_decision_and_not_its_own(tmp_path):
    log = make_bandit_log()
    options = {"group": "person", "episode": "block", "action": "arm", "outcomes": "win"}
    fit(log, **options, boosting=False).save(tmp_path)
    model, is_later = load(tmp_path), log.index % 8 > 0
    assert "taken in file order" in str(model)
    assert (model.predict(log) == log["arm"])[is_later].mean() > 0.9
    flipped = log.assign(win=log["win"] ^ (log.index % 8 == 7))
    assert model.predict_proba(flipped).equals(model.predict_proba(log))
    assert len(model.explain(log, (3, 2)).steps) == len(model.explain(log, "3/2").steps) == 8


def test_undeclared_outcome_and_excluded_columns_get_one_warning_each():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"call": rng.integers(2, size=300), "x": rng.normal(size=300)})
    log["payoff"] = log["call"] + rng.normal(size=300)
    log = log.join(pd.DataFrame(np.nan, log.index, [f"empty{index}" for index in range(40)]))
    with pytest.warns(LogWarning) as record:
        model = fit(log, action="call", **FAST)
    excluded, suspect = (str(warning.message) for warning in record)
    assert excluded.endswith("'empty4' and 35 more: each has no values.")
    assert suspect.startswith("Column 'payoff' fits suspiciously well")
    assert f"{excluded}\n{suspect}" in str(model)


def sample_choices(count, seed):
    frame = make_trips(count, seed)
    draws = np.random.default_rng(seed).gumbel(size=len(frame))
    with np.errstate(divide="ignore"):
        utility = np.log(compute_expected(frame)) + draws
    return frame.assign(chosen=(utility == utility.groupby(frame["trip"]).transform("max")) * 1)


def test_fit_to_long_table_approaches_true_probabilities():
    model = fit(sample_choices(800, 0), **LONG, available="offered", boosting=False, max_rules=4)
    frame = sample_choices(300, 1)
    errors = model.predict_proba(frame)["probability"] - compute_expected(frame)
    assert errors.abs().mean() < 0.07
    with pytest.raises(ValueError, match="long table"):
        fit(frame, episode="trip", action="chosen")


def test_command_fits_wide_files_with_unknown_choices(capsys, tmp_path):
    wide, paths = convert_to_wide(sample_choices(300, 0)), [tmp_path / "a.csv", tmp_path / "b.csv"]
    wide.loc[:4, "choice"] = 0
    wide[:100].to_csv(paths[0], index=False)
    wide[100:].to_csv(paths[1], index=False)
    options = "--action choice --alternatives 1=bus 2=car 3=train --available offered --no-boosting"
    arguments = ["fit", *paths, *options.split(), "--out", tmp_path / "run"]
    with pytest.raises(SystemExit, match=r"'0' in line 2 of a\.csv.* unknown"):
        main(list(map(str, arguments)))
    printed = run_command(capsys, *arguments, "--unknown", 0, "--monotone", "price=-1")
    assert "295 decisions" in printed
    actual = pd.read_csv(io.StringIO(run_command(capsys, "predict", tmp_path / "run", *paths)))
    assert list(actual) == ["p_1", "p_2", "p_3"]
    assert ((actual["p_2"] > 0) == (wide["CAR_offered"] == 1)).all()


def make_dose_log():
    rng = np.random.default_rng(0)
    glucose = rng.uniform(60, 300, 400).round()
    dose = (2 + (glucose - 150).clip(0) / 25 + rng.normal(0, 0.3, 400)).round(1)
    return pd.DataFrame({"glucose": glucose, "dose": dose})


def test_continuous_action_is_predicted_as_amount(tmp_path):
    log = make_dose_log()
    fit(log, action="dose", action_type="continuous", **FAST).save(tmp_path)
    predicted = load(tmp_path).predict(pd.DataFrame({"glucose": [100, 200, 275]}))
    assert predicted.tolist() == pytest.approx([2, 4, 7], abs=0.3)
    with pytest.raises(ValueError, match="no probabilities"):
        load(tmp_path).predict_proba(log)


def test_ordered_action_keeps_order_of_levels():
    log, levels = make_dose_log(), ["low", "mid", "high"]
    log["dose"] = pd.cut(log["dose"], [0, 3, 6, 99], labels=levels).astype(str)
    model = fit(log, action="dose", levels=levels, keep="glucose", **FAST)
    assert list(model.predict_proba(log)) == levels
    assert model.predict(pd.DataFrame({"glucose": [100, 210, 290]})).tolist() == levels


def test_sample_weights_and_monotone_change_probabilities():
    log = pd.DataFrame({"x": [0, 0, 1, 1] * 25, "act": ["go", "none"] * 50})
    log["count"] = [9, 1, 2, 8] * 25
    rows = pd.DataFrame({"x": [0, 1]})

    def predict_go(**options):
        model = fit(log, action="act", features="x", **FAST | options)
        return model.predict_proba(rows)["go"].tolist()

    assert predict_go(sample_weight="count") == pytest.approx([0.9, 0.2], abs=0.04)
    assert predict_go(sample_weight=log["count"], monotone={"x": -1}) == pytest.approx(
        [0.9, 0.2], abs=0.04
    )
    assert predict_go(sample_weight="count", monotone={"x": 1}) == pytest.approx(
        [0.55] * 2, abs=0.04
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action_type": "numeric"}, "action_type must be one of"),
        ({"action_type": "continuous"}, "'bus' in row 0 .* must be a number"),
        ({"action_type": "ordered"}, "needs levels"),
        ({"levels": ["bus", "car"]}, "lacks 'train'"),
        ({"available": "offered"}, "available needs alternative"),
        ({"alternative": "price"}, "needs episode"),
        ({"alternatives": ["bus", "car"]}, "'train' in row 2 .* not one of the alternatives"),
        ({"monotone": {"price": 2}}, "1 or -1"),
        ({"monotone": {"price": 1}}, "3 unordered actions"),
        ({"sample_weight": [1, 2]}, "180 numbers"),
        ({"sample_weight": [-1] * 180}, "not negative"),
        ({"features": "price", "ignore": "price"}, "both ignored and a feature"),
        ({"strategies": 2}, "strategies needs episode"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        fit(make_trips(), action="mode", **options)


def test_transform_has_trends_and_earlier_actions():
    log = example_log().iloc[:600].sample(frac=1, random_state=0)
    keys = {"episode": "stay", "time": "hour", "action": "treatment"}
    model = fit(log, **keys, max_rules=1, boosting=False, progress_bar=False)
    features, ordered = model.transform(log), log.sort_values(["stay", "hour"])
    is_given = ordered["treatment"] == "vasopressor"
    was_given = is_given.groupby(ordered["stay"]).cumsum() - is_given > 0
    assert features["treatment has been vasopressor"].equals(was_given[log.index])
    last = ordered.groupby("stay")["lactate"].transform(lambda values: values.ffill().shift())
    assert features["lactate rising"].equals((ordered["lactate"] > last)[log.index])


def test_rule_reads_measurement_and_not_its_carried_forward_copy():
    rng = np.random.default_rng(101)
    rules = planted_logs.sample_rules(rng)
    log = planted_logs.simulate_log(rules, 3000, rng, expert_knows=False)
    model = fit(log, **planted_logs.KEYS, boosting=False, progress_bar=False)
    assert planted_logs.compute_threshold_error(model, rules) < 0.02
