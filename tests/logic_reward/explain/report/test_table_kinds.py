"""Reports and explanations of fitted logs, for each kind of action."""

import re

import numpy as np
import pandas as pd
import pytest
from markupsafe import Markup
from scipy.special import expit

import logic_reward
from logic_reward.explain.report import charts
from logic_reward.explain.report.rule_table import build_rule_table

ROW_COUNT = 900


def read_report(model, directory, data=None, **options):
    """Return the text of each section of a saved and reloaded model's report."""
    model.save(directory / "run")
    logic_reward.load(directory / "run").report(path := directory / "report.html", data, **options)
    html = re.sub(r"(?=<(t[hd]|d[td]|p|div)\b)", " ", path.read_text(encoding="utf-8"))
    assert not re.search("patient|start or continue", html, re.IGNORECASE)
    parts = re.findall(r'<section id="(\w+)">(.*?)</section>', html, re.DOTALL)
    return {name: Markup(text).striptags() for name, text in parts}


@pytest.fixture(scope="module")
def plays():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"yards": rng.integers(1, 21, ROW_COUNT), "windy": rng.random(ROW_COUNT) < 0.5}
    )
    is_pass = rng.random(ROW_COUNT) < expit(0.5 * (table.yards - 10) - 1.5 * table.windy)
    return table.assign(call=np.where(is_pass, "pass", "run"))


@pytest.fixture(scope="module")
def play_model(plays):
    return logic_reward.fit(plays, action="call", max_rules=2)


def test_report_opens_with_most_important_rule_and_compares_boosting(play_model, plays, tmp_path):
    page, scores = read_report(play_model, tmp_path, plays, episodes=[5]), play_model.assessment
    assert page["summary"].index("yards") < page["summary"].index("windy")
    low, high = scores.overall["rules"].interval
    assert f"(95% interval {low:.3f} to {high:.3f})" in page["summary"]
    assert f"reaches {scores.overall['boosting'].log_loss:.3f}." in page["summary"]
    assert "row 5 1 decision. " in page["episodes"]
    assert f"yards {plays.yards[5]} " in page["episodes"]
    assert not re.search("episode|previous action", page["summary"] + page["fit"], re.IGNORECASE)


def test_curve_sums_terms_in_units_of_feature(play_model, tmp_path):
    model = play_model.with_rules(
        "pass, per clip(yards - 4, 0, 6)  weight 0.5  also run -0.25\n"
        "pass, per clip(-yards + 8, 0, 8)  weight -0.125\n"
        "pass, windy, per clip(yards - 4, 0, 6)  weight 1"
    )
    table = build_rule_table(1, model.rules, model.sizes(), model.vocabulary)
    chart, windy_chart = charts.build_term_charts(table)
    expected = {"pass": [-1, -1, -0.5, 2, 3, 3], "run": [0, 0, 0, -1, -1.5, -1.5]}
    for action, amounts in expected.items():
        assert [dot[:2] for dot in chart.curves[action]] == [
            (chart.x.to_coordinate(yards), chart.y.to_coordinate(amount))
            for yards, amount in zip([-2.5, 0, 4, 8, 10, 12.5], amounts, strict=True)
        ]
    assert list(windy_chart.curves) == ["pass"]
    text = read_report(model, tmp_path)["tree"]
    assert "pass is likelier the further yards is above 4 (up to 10), when windy" in text
    assert "pass is less likely the further yards is below 8 (down to 0)" in text
    assert "Weight 0.5 per unit for pass, -0.25 for run." in text


def test_curve_includes_threshold_on_its_feature(play_model, tmp_path):
    model = play_model.with_rules(
        "pass, per clip(yards - 4, 0, 8)  weight 0.5\npass, yards <= 8  weight 3"
    )
    table = build_rule_table(1, model.rules, model.sizes(), model.vocabulary)
    (chart,) = charts.build_term_charts(table)
    assert [dot[:2] for dot in chart.curves["pass"]] == [
        (chart.x.to_coordinate(yards), chart.y.to_coordinate(amount))
        for yards, amount in [(2, 3), (4, 3), (8, 5), (8, 2), (12, 4), (14, 4)]
    ]
    assert "Other rules also depend on yards" in read_report(model, tmp_path)["summary"]


def test_report_of_numeric_action_shows_means_and_absolute_error(plays, tmp_path):
    table = plays[["windy"]].assign(
        game=np.arange(ROW_COUNT) // 30, minute=np.arange(ROW_COUNT) % 30
    )
    table["length"] = 20 + 8 * table.windy + np.random.default_rng(1).normal(size=ROW_COUNT)
    options = {"episode": "game", "time": "minute", "action_type": "continuous", "max_rules": 1}
    model = logic_reward.fit(table, action="length", history=False, boosting=False, **options)
    page, (node,) = read_report(model, tmp_path, table, episodes=[2]), model.rules
    means = table.length.groupby(table.windy == (node.weight > 0)).mean()
    assert (node.support.rate, node.support.matched.control_rate) == pytest.approx(
        means[::-1].tolist()
    )
    errors = (model.predict(table) - table.length).abs()
    assert model.assess(table).overall["rules"].loss == pytest.approx(errors.mean())
    assert (
        f"Their mean absolute error is {model.assessment.overall['rules'].loss:.3f}"
        in page["summary"]
    )
    assert re.search(r"length is (8|7\.9)\S* (higher when|lower when not) windy", page["summary"])
    assert f"minute 3: length = {table.length[63]:.4g}" in page["episodes"]
    amounts = model.explain(table, 2).to_frame().groupby("step").amount.sum()
    assert amounts.tolist() == pytest.approx(model.predict(table)[60:90].tolist())


def test_report_of_ordered_action_names_direction(plays, tmp_path):
    noise = np.random.default_rng(2).logistic(size=ROW_COUNT)
    table = plays[["windy"]].assign(risk=np.digitize(noise - 2 * plays.windy, [-2, 0]))
    options = {"action_type": "ordered", "max_rules": 1, "boosting": False}
    page = read_report(logic_reward.fit(table, action="risk", **options), tmp_path)
    assert re.search(
        "A (lower risk is likelier when|higher risk is likelier when not) windy", page["tree"]
    )


@pytest.mark.parametrize("is_long", [True, False])
def test_report_and_explanation_name_alternatives(is_long, tmp_path):
    rng, names = np.random.default_rng(3), np.array(["bus", "car", "rail"])
    fares, is_open = rng.integers(1, 9, (300, 3)), rng.random((300, 3)) < [1, 0.7, 1]
    is_open[0, 1] = False
    chosen = (np.where(is_open, -fares, -np.inf) + rng.gumbel(size=(300, 3))).argmax(axis=1)
    if is_long:
        columns = {"trip": np.arange(300).repeat(3), "mode": np.tile(names, 300)}
        columns |= {"fare": fares.ravel(), "open": is_open.ravel()}
        table = pd.DataFrame(columns).assign(taken=(np.arange(3) == chosen[:, None]).ravel())
        options = {"episode": "trip", "alternative": "mode"}
    else:
        table = pd.DataFrame(
            np.hstack([fares, is_open]),
            columns=[f"{name}_{suffix}" for suffix in ("fare", "open") for name in names],
        ).assign(taken=names[chosen])
        options = {"alternatives": list(names)}
    pins = ["choose(X), fare(X) > 4"]
    model = logic_reward.fit(
        table, action="taken", available="open", pins=pins, max_rules=1, boosting=False, **options
    )
    page = read_report(model, tmp_path, table, episodes=[0])
    is_active = is_open & (fares > 4)
    rate = is_active[np.arange(300), chosen].sum() / is_active.sum()
    assert "Alternative X is less likely when fare(X) > 4" in page["summary"]
    assert f"Chosen in {rate:.0%} of {is_active.sum()} alternatives" in page["summary"]
    order = [0, 2] if "bus rail" in page["episodes"] else [2, 0]
    assert "{} {} fare(X) {} {} ".format(*names[order], *fares[0, order]) in page["episodes"]
    (step,) = model.explain(table, 0).steps
    assert (step.chosen.name, step.why_not("car")) == (names[chosen[0]], "car is not available")
