from dataclasses import replace

import numpy as np
import pytest

import logic_reward
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.definitions import add_definitions
from logic_reward.rules.predicates.expressions import Expression, build_expression
from logic_reward.search.pins import parse_bans
from tests.logic_reward.examples import BUILD, make_rule
from tests.logic_reward.odd_names import make_flat_vocabulary


def test_with_size_accepts_every_saved_size(blocks_model, blocks_directory, blocks_env):
    model = logic_reward.load(blocks_directory)
    assert model.sizes() == blocks_model.sizes()
    assert model.sizes()[model.sizes().chosen].tree == model.rules
    for row in model.sizes():
        selected = model.with_size(len(row.tree))
        assert selected.policy(blocks_env, "rules").tree == row.tree
        assert selected.sizes().chosen == len(row.tree)
        assert bool(selected.policy_weights) == (row.tree == model.rules)
    with pytest.raises(ValueError, match=r"No tree of 40 rules .* \[0, 1, 2"):
        model.with_size(40)


def test_edit_discards_ppo_policy(blocks_model, blocks_env, tmp_path):
    assert blocks_model.with_rules(str(blocks_model.rules)) is blocks_model
    blocks_model.with_rules("wait weight 9").save(tmp_path)
    edited = logic_reward.load(tmp_path)
    assert edited.sizes().chosen is None
    with pytest.raises(ValueError, match="no trained policy"):
        edited.policy(blocks_env)
    rules, _ = logic_reward.evaluate(edited, blocks_env, episodes=3)
    assert (rules.policy, rules.solved) == ("rules", 0)


def test_fit_honours_pins_and_bans(blocks_env, blocks_demos):
    pins = ["move(X,Y), goal_on(X,Y), placed(Y)", "move(X, Y), highest(X)"]
    model = logic_reward.fit(
        blocks_demos[:30], blocks_env, pins=pins, bans="placed", max_rules=4, timesteps=2048
    )
    pinned = {BUILD, make_rule("move(X,Y)", "highest(X)")}
    assert pinned < set(model.rules.rules)
    for row in model.sizes():
        assert pinned <= set(row.tree.rules)
        assert not any("placed" in str(rule) for rule in set(row.tree.rules) - pinned)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"pins": "move(X,Y), plaiced(Y)"}, "Cannot pin .* line 1, column 12"),
        ({"pins": [""]}, "contains no rule"),
        ({"pins": ["wait", "move(X,Y)"], "max_rules": 1}, "max_rules must be"),
        ({"bans": ["abov"]}, "Cannot ban 'abov'.*Did you mean 'above'"),
    ],
)
def test_unsatisfiable_constraints_are_rejected(blocks_env, blocks_demos, constraints, message):
    with pytest.raises(ValueError, match=message):
        logic_reward.fit(blocks_demos[:2], blocks_env, **constraints)


def test_feature_ban_covers_all_thresholds():
    vocabulary = make_flat_vocabulary(["angle", "spin"], ["left"])
    banned = parse_bans(["angle", "spin <= 0.01"], vocabulary)
    assert banned == {"angle", "angle > 0.01", "angle = 1", "spin > 0.01"}


def test_renamed_predicate_preserves_semantics(blocks_model, blocks_demos, tmp_path):
    vocabulary = add_definitions(
        blocks_model.vocabulary, [build_expression("closure", Expression("on", 2))]
    )
    model = replace(blocks_model, vocabulary=vocabulary).with_rules("move(X,Y), p1(X,Y) weight 2")
    model.renamed({"p1": "over"}).save(tmp_path)
    renamed = logic_reward.load(tmp_path)
    assert "where over(X,Y) := " in str(renamed)
    assert "p1" not in str(renamed)
    before, after = (
        score_actions(candidate.rules, candidate.vocabulary.facts(blocks_demos[0].obs))
        for candidate in (model, renamed)
    )
    np.testing.assert_array_equal(before, after)
    assert before.max() == 2 + dict(model.rules.intercepts)["move"]
