"""DataFrames and notebook HTML of models, trees and explanations."""

import math
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from tests.logic_reward.examples import GN1
from tests.logic_reward.explain.report.models import make_blocks_model, make_ward_model

MARKUP = "</td><img src=x onerror=alert(1)>&amp;$"


def parse_html(value):
    """Return the tag names and the text of the notebook HTML of `value`."""
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag = lambda tag, _: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(value._repr_html_())
    return tags, " ".join(texts)


def test_frame_has_one_row_per_rule():
    model, _ = make_ward_model()
    frame = model.to_frame()
    assert frame.weight.tolist() == pytest.approx(np.log([3, 9, 3]))
    assert frame.conditions[0] == ("previous given = treat", "unit = icu")
    assert frame.loc[1, ["rule", "decisions", "rate"]].tolist() == ["treat, fever", 1200, 0.75]
    assert frame.decisions.isna().tolist() == [True, False, True]
    assert list(replace(model.rules, nodes=()).to_frame()) == list(model.rules.to_frame())


def test_frame_lists_every_strategy():
    frame = make_blocks_model(((0.7, GN1), (0.3, replace(GN1, nodes=GN1.nodes[:1])))).to_frame()
    assert frame.strategy.tolist() == [0, 0, 1]
    assert set(frame.action) == {"move(X,Y)"}


def test_explanation_amounts_sum_to_scores_of_rule_with_several_actions():
    model, log = make_ward_model()
    model = model.with_rules("treat, fever  weight 2  also none -0.5\ntreat, unit = icu  weight 1")
    log["given"] = "none"
    explanation = model.explain(log, "patient-007")
    frame = explanation.to_frame()
    assert frame.rule.tolist() == ["intercept", "intercept", "treat, fever", "intercept"]
    assert frame.groupby("time").amount.sum().tolist() == pytest.approx(
        math.log(3) + np.array([0, -0.5, 0])
    )
    assert [str(rule) for rule in explanation.subtree.rules] == ["treat, fever"]
    assert f"is better by {3.5 - math.log(3):.4g}" in explanation.steps[1].why_not("treat")


def test_html_escapes_names_and_values():
    model, log = make_ward_model(MARKUP)
    model = replace(model, assessment=model.assess(log))
    for value in (model, model.rules, model.explain(log, f"patient-007{MARKUP}")):
        tags, text = parse_html(value)
        assert "table" in tags
        assert "img" not in tags
        assert f"fever{MARKUP} := temperature{MARKUP} > 38" in text
    assert f"hour{MARKUP} 8" in text
    assert "base rates" in parse_html(model)[1]
