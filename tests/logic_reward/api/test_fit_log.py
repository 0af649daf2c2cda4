"""Tests of `fit` on a log."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.planted_logs import compute_threshold_error, sample_rules, simulate_log
from logic_reward import LogWarning, fit
from tests.logic_reward.log_examples import KEYS, make_ward_log


def format_rules(model):
    return [str(rule) for rule in model.rules.rules]


@pytest.mark.parametrize("expert_knows", [False, True])
def test_fit_recovers_planted_rules_with_noise_and_missing_values(expert_knows):
    rng = np.random.default_rng(3)
    rules = sample_rules(rng)
    model = fit(simulate_log(rules, 4000, rng, expert_knows=expert_knows), **KEYS)
    assert compute_threshold_error(model, rules) < 0.05


@pytest.mark.parametrize("seed", [200, 221])
def test_no_rule_corrects_another_rules_threshold(seed):
    rng, rows = np.random.default_rng(seed), np.arange(3000)
    log = pd.DataFrame(rng.normal(size=(len(rows), 2)).round(2), columns=["x", "y"])
    thresholds, actions = rng.uniform(0, 1, 2), ["first", "second", "none"]
    intended = np.select([log.x > thresholds[0], log.y > thresholds[1]], actions[:2], "none")
    treatment = np.where(rng.random(len(rows)) < 0.1, rng.choice(actions, len(rows)), intended)
    log = log.assign(stay=rows // 10, hour=rows, treatment=treatment)
    rules = sorted(text.split(" > ") for text in format_rules(fit(log, **KEYS, history=False)))
    assert [prefix for prefix, *_ in rules] == ["first, x", "second, y"]
    assert [float(value) for _, value in rules] == pytest.approx(thresholds, abs=0.02)


def test_expired_time_limit_stops_each_search_after_one_step():
    rng = np.random.default_rng(3)
    log = simulate_log(sample_rules(rng), 1000, rng)
    assert len(fit(log, **KEYS, history=False, time_limit=1e-9).rules) in (1, 2)


def test_shuffled_actions_give_no_rule():
    log = make_ward_log()
    log["treatment"] = np.random.default_rng(0).permutation(log["treatment"].to_numpy())
    model = fit(log, **KEYS, history=False)
    assert len(model.rules) == 0
    assert "no rule helps" in str(model)


def test_spurious_episode_level_correlation_gives_no_rule():
    rng, log = np.random.default_rng(1), make_ward_log(stays=200)
    stay = np.arange(len(log)) // 50
    log = log.assign(
        stay=stay,
        hour=np.arange(len(log)),
        pressure=rng.normal(size=40)[stay],
        treatment=rng.choice(["fluids", "none"], 40)[stay],
    )
    assert len(fit(log, **KEYS, history=False).rules) == 0


def test_fit_is_invariant_to_row_and_column_order():
    log = make_ward_log(stays=40)
    shuffled = log.sample(frac=1, random_state=0)[log.columns[::-1]]
    assert str(fit(shuffled, **KEYS)) == str(fit(log, **KEYS))


def test_copy_of_action_is_excluded_unless_kept():
    log = make_ward_log(stays=40)
    log["volume"] = np.where(log["treatment"] == "fluids", 500, 0)
    with pytest.warns(LogWarning, match="Left out 'volume': it restates the action"):
        model = fit(log, **KEYS, history=False)
    assert "Left out 'volume'" in str(model)
    assert "volume" not in str(model.rules)
    assert format_rules(fit(log, **KEYS, history=False, keep="volume")) == ["fluids, volume > 0"]


def make_repeat_patient_log(people):
    """Each person has ten stays, and one of them always gets fluids."""
    log = make_ward_log(stays=10 * people).iloc[lambda log: log.index % 10 < 3]
    who = np.array([f"Ms {chr(65 + index)}" for index in log.index // 100])
    fluids = (who == "Ms B") ^ (np.random.default_rng(0).random(len(log)) < 0.05)
    return log.assign(who=who, treatment=np.where(fluids, "fluids", "none"))


def test_patient_name_is_absent_from_model_and_report(tmp_path):
    with pytest.warns(LogWarning, match="Left out 'who': .* may name people"):
        model = fit(make_repeat_patient_log(11), **KEYS, history=False)
    model.save(tmp_path)
    model.report(tmp_path / "report.html", make_repeat_patient_log(11))
    assert not [path for path in tmp_path.iterdir() if b"Ms " in path.read_bytes()]


def test_rule_on_constant_category_warns():
    with pytest.warns(LogWarning, match="The rules quote 'who'"):
        assert "Ms B" in str(fit(make_repeat_patient_log(4), **KEYS, history=False).rules)


def test_validation_does_not_split_groups():
    log = make_ward_log()
    log["patient"] = np.arange(len(log)) // 100
    rng = np.random.default_rng(0)
    # Each patient's treatment is a coin toss that their own temperature identifies.
    log["temperature"] = rng.normal(37, 1, 12).round(2)[log["patient"]]
    log["treatment"] = rng.choice(["fluids", "none"], 12)[log["patient"]]
    by_stay, by_patient = (
        fit(log, **KEYS, history=False, **options).assessment
        for options in ({"ignore": "patient"}, {"group": "patient"})
    )
    assert by_stay.overall["rules"].right > 0.9
    assert by_patient.overall["rules"].right < by_patient.overall["base rates"].right + 0.05
    assert (by_patient.episodes, by_patient.decisions) == (120, 1200)


def test_pins_accept_any_threshold_and_bans_cover_column():
    pin = "fluids, pressure < 61.23"
    model = fit(
        make_ward_log(stays=40), **KEYS, history=False, pins=pin, bans=["lactate", "pressure"]
    )
    assert format_rules(model) == [pin]


def make_goal_log(helps):
    log, rng = make_ward_log(stays=150, noise=0.6), np.random.default_rng(5)
    cured = (log["treatment"].shift() == "fluids") & helps
    return log.assign(thirst=np.where(cured, 1, rng.integers(2, 10, len(log))))


PREDICATES = {
    "low": "pressure < 66",
    "acid": "lactate > 2.2",
    "dry": "thirst > 3",
    "well": "not dry",
}


@pytest.mark.parametrize("helps", [True, False])
def test_head_requires_significant_association(helps):
    log = make_goal_log(helps)
    model = fit(log, **KEYS, history=False, predicates=PREDICATES, goal="well")
    (node,) = model.rules
    is_active = (log["pressure"] < 66) & (log["lactate"] > 2.2) & (log["hour"] < 9)
    rates = (log["thirst"].shift(-1) <= 3)[is_active].groupby(log["treatment"]).mean()
    assert (node.support.goal.follows, node.support.goal.base_rate) == pytest.approx(tuple(rates))
    assert (node.effect is not None) == helps
    text = str(model.rules)
    assert text.startswith("well\n└─ fluids\n   └─ ")
    assert f"association: well follows {rates['fluids']:.0%} of these, and" in text
    assert "where low := pressure < 66" in text
    assert model.with_rules(text).rules == model.rules


def test_goal_column_is_not_input():
    log = make_ward_log(stays=60, noise=0)
    log["survived"] = np.arange(len(log)) // 10 % 2 == 0
    log.loc[~log["survived"] & (log["hour"] % 2 == 0), "treatment"] = "fluids"
    assert "survived" in str(fit(log, **KEYS, history=False).rules)
    model = fit(log, **KEYS, history=False, goal="survived")
    assert model.rules.goal == "survived"
    assert not [text for text in format_rules(model) if "survived" in text]
    assert len(model.predict_proba(log.drop(columns="survived"))) == len(log)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": None}, "Missing: action"),
        ({"episode": "stays"}, "no column 'stays'. Did you mean 'stay'"),
        ({"time": "unit"}, "unit"),
        ({"goal": "pressure"}, "must hold true and false"),
        ({"goal": "presure"}, "Did you mean 'pressure'"),
        ({"idle": "rest"}, "idle must be one of the actions"),
        ({"max_rules": 0}, "max_rules"),
        ({"pins": "fluids, pulse > 3"}, "Cannot pin"),
        ({"ignore": ["pressure", "lactate", "unit"], "history": False}, "No column is left"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises(ValueError, match=message):
        fit(make_ward_log(stays=3), **KEYS | options)


def test_single_action_log_is_rejected():
    with pytest.raises(ValueError, match="always 'none', so there is no choice"):
        fit(make_ward_log(stays=3).assign(treatment="none"), **KEYS)


def test_small_log_reports_in_sample_fit():
    assert "Fit on the rows that the rules were fitted on" in str(
        fit(make_ward_log(stays=2), **KEYS)
    )


def test_names_resembling_syntax_round_trip():
    log = make_ward_log(stays=30).rename(
        columns={"pressure": 'p, "x" <= 3 #', "lactate": "previous treatment"}
    )
    log["treatment"] = log["treatment"].map({"none": "stop", "fluids": "<b>a, b"})
    model = fit(log, **KEYS)
    assert model.with_rules(str(model.rules)).rules == model.rules
    assert (model.predict(log) == log["treatment"]).mean() > 0.9
