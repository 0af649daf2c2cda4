import ast
import math
import random
import runpy
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from logic_reward.api.model import Model
from logic_reward.cli.export import export_rules
from logic_reward.data.signature import compute_signature
from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.columns import Column, ColumnTest
from tests.logic_reward.explain.report.models import make_blocks_model, make_ward_model
from tests.logic_reward.linear_rules import (
    make_empty_tree,
    make_numeric_vocabulary,
    sample_linear_tree,
    sample_observations,
)
from tests.logic_reward.odd_names import ODD_NAMES

CODE_NAMES = ['"""\nraise SystemExit', "'); import os; ('", "{{ 7*7 }}", "if", "float", "scores"]
DISTRIBUTIONS = [
    Categorical(),
    Categorical((), (-1,)),
    Categorical((2, 2), (0, 3)),
    Gaussian((-1, -math.inf, 0, -math.inf), (1, 2, math.inf, math.inf), (1, 1, 1, 1)),
    Bernoulli(4),
]


def export_module(model, directory):
    model.export(path := directory / "policy.py", overwrite=True)
    nodes = ast.walk(ast.parse(path.read_bytes()))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert imports == ["import math"]
    return runpy.run_path(str(path))


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_export_selects_same_actions_whatever_the_names(distribution, tmp_path):
    rng, observations = random.Random(0), sample_observations(40, 3, complete=False)
    for _ in range(12):
        names = rng.sample([*ODD_NAMES, *CODE_NAMES], 7)
        base, columns = make_numeric_vocabulary(names[:3], names[3:], complete=False)
        tree, vocabulary = sample_linear_tree(base, columns, rng, complete=False)
        tree = replace(tree, distribution=distribution)
        module = export_module(Model(vocabulary, ((1.0, tree),), ""), tmp_path)
        scores = score_actions(tree, vocabulary.facts(observations))
        exported_scores = [module["compute_scores"](row) for row in observations]
        np.testing.assert_allclose(exported_scores, scores, atol=1e-5)
        actions = [module["select_action"](row.tolist()) for row in observations]
        expected = distribution.decode_actions(distribution.mode(scores))
        np.testing.assert_allclose(actions, expected, atol=1e-5)


def test_export_acts_like_rule_policy_in_env(tmp_path):
    env = gym.make("Pendulum-v1")
    vocabulary, _ = make_numeric_vocabulary(["cos", "sin", "spin"], ["torque"])
    tree = make_empty_tree(["torque"], Gaussian((-2,), (2,), (1,)))
    model = Model(vocabulary, ((1.0, tree),), compute_signature(env, vocabulary)).with_rules(
        "torque, cos > 0.8, per (sin + 0.2 * spin) weight -10\n"
        "torque, cos <= 0.8, per spin weight 0.5"
    )
    select_action = export_module(model, tmp_path)["select_action"]
    policy, (observation, _) = model.policy(env, "rules"), env.reset(seed=0)
    for _ in range(100):
        action = select_action(observation)
        np.testing.assert_allclose(action, policy.predict(observation)[0], atol=1e-5)
        observation, *_ = env.step(action)


def test_export_reads_nested_observations_in_their_own_precision(tmp_path):
    vocabulary, _ = make_numeric_vocabulary([], ["stay", "go"])
    for test in (
        ColumnTest(Column("height", ("arm", "f1"), 3), "amount"),
        ColumnTest(Column("room", ("room",)), "equals", 2),
    ):
        vocabulary.add_predicate(test.predicate())
    model = Model(vocabulary, ((1.0, make_empty_tree(["stay", "go"])),), "")
    model.with_rules("go, height > 0.6, room = 2 weight 1").save(tmp_path / "model")
    export_rules(tmp_path / "model", out=tmp_path / "policy.py")
    select_action = runpy.run_path(str(tmp_path / "policy.py"))["select_action"]
    # As a double, the float32 value 0.6 exceeds 0.6.
    for height, room, expected in [(0.6, 2, 0), (0.7, 2, 1), (0.7, 1, 0)]:
        arm = (0, np.array([[0, 0], [0, height]], np.float32))
        assert select_action({"arm": arm, "room": np.int64(room)}) == expected


@pytest.mark.parametrize("mark", ["", "'\"\\"])
def test_table_export_matches_predictions(mark, tmp_path):
    model, log = make_ward_model(mark)
    if not mark:
        model = model.with_rules(
            f"{model.rules}\n"
            "none, given has been treat, temperature not measured weight 5\n"
            "none, first decision, not 2 * temperature > 76, per max(temperature, 37) weight 0.1"
        )
    module, rows = export_module(model, tmp_path), log.to_dict("records")
    histories = [rows[:0], rows[:1], rows[:2], rows[3:3], rows[3:4]]
    odds = np.exp(list(map(module["compute_scores"], rows, histories)))
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(probabilities, model.predict_proba(log), atol=1e-6)
    assert list(map(module["select_action"], rows, histories)) == model.predict(log).tolist()


def test_unsupported_exports_are_refused(tmp_path):
    with pytest.raises(ValueError, match="depends on the code of a vocabulary"):
        make_blocks_model().export(tmp_path / "policy.py")
    vocabulary, _ = make_numeric_vocabulary(["x", "y"], ["a", "b"])
    model = Model(vocabulary, ((1.0, make_empty_tree(["a", "b"])),), "")
    with pytest.raises(ValueError, match="clingo has no real numbers"):
        model.with_rules("a, per (x - y) weight 1").export(tmp_path / "tree.lp")
    bits = replace(model, strategies=((1.0, make_empty_tree(["a", "b"], Bernoulli(2))),))
    with pytest.raises(ValueError, match="selects one discrete action"):
        bits.export(tmp_path / "tree.lp")
    assert not list(tmp_path.iterdir())
    model.with_rules("a, not x > y weight 1").export(tmp_path / "tree.lp")
    assert 'not holds(S,"x - y > 0")' in (tmp_path / "tree.lp").read_text()
