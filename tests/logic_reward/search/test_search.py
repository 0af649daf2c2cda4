import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

from logic_envs.blocks_world.experts import mask_gn1_moves
from logic_reward.data.choice_sets import build_choice_sets
from logic_reward.data.logs import read_log
from logic_reward.data.tables.transitions import build_transitions
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.objectives.regression import Regression
from logic_reward.rules.evaluate import compute_activations, score_actions
from logic_reward.rules.rule import list_atoms
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules
from tests.logic_reward.examples import BUILD, Signals, make_dataset, make_rule, run_episodes


@pytest.fixture(scope="module")
def noisy_dataset():
    return make_dataset(noise=0.1)


def fit_rules(dataset, objective=None, **constraints):
    evaluator = CandidateEvaluator(
        dataset, objective or ChoiceLikelihood(), Constraints(**constraints)
    )
    return evaluator.arrange_tree(evaluator.to_tree(search_rules(evaluator)))


def make_frame(rows=1500):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "stay": np.arange(rows) // 10,
            "hour": np.arange(rows) % 10,
            "temperature": rng.integers(35, 42, rows),
            "ward": rng.choice(["north", "south", "east"], rows),
            "weight": rng.normal(70, 10, rows),
            "action": rng.choice(["treat", "watch"], rows),
        }
    )


def to_dataset(frame):
    return build_transitions(read_log(frame, episode="stay", time="hour", action="action"))


def test_search_recovers_rule_from_dataframe():
    frame = make_frame()
    is_treated = (frame.temperature > 38) & (frame.ward == "south")
    frame["action"] = np.where(is_treated ^ (np.arange(len(frame)) % 37 == 0), "treat", "watch")
    tree = fit_rules(to_dataset(frame))
    assert [str(rule) for rule in tree.rules] == ["treat, temperature > 38, ward = south"]
    assert tree.nodes[0].share == pytest.approx(is_treated.mean(), abs=0.01)


def test_regression_recovers_signed_per_unit_rule():
    frame = make_frame()
    cost = -0.25 * frame.weight * (frame.action == "treat") * (frame.ward == "north")
    values = 3 + cost.to_numpy() + np.random.default_rng(1).normal(0, 0.1, len(frame))
    (node,) = fit_rules(to_dataset(frame), Regression(values))
    assert str(node.rule) == "treat, ward = north, per weight"
    assert node.weight == pytest.approx(-0.25, abs=0.002)


def test_random_actions_yield_no_rule():
    assert len(fit_rules(make_dataset(noise=1.0, episodes=60))) == 0
    assert len(fit_rules(to_dataset(make_frame()))) == 0


def test_action_noise_is_estimated_without_extra_rules(noisy_dataset):
    result = fit_rules(noisy_dataset)
    assert len(result) == 2
    assert BUILD in result.rules
    assert result.noise == pytest.approx(0.1, abs=0.03)


def test_result_has_no_redundant_rule_or_literal(noisy_dataset):
    tree = fit_rules(noisy_dataset)
    patterns = build_choice_sets(noisy_dataset, list_atoms(noisy_dataset.vocabulary)).patterns
    assert len(tree) > 0
    for node in tree:
        assert node.weight > 1
        for literal in node.rule.literals:
            activations = compute_activations(
                [node.rule, node.rule.remove_literal(literal)], patterns
            )
            assert not np.array_equal(*activations.T)


def test_top_scored_actions_equal_expert_action_set(noisy_dataset):
    facts = make_dataset(size=20, episodes=10).batches[0].facts
    scores = score_actions(fit_rules(noisy_dataset), facts)
    assert np.array_equal(
        scores == scores.max(1, keepdims=True), mask_gn1_moves(facts).reshape(scores.shape)
    )


def test_search_respects_constraints(noisy_dataset):
    pinned = make_rule("move(X,Y)", "highest(X)", "goal_top(Y)")
    result = fit_rules(
        noisy_dataset, max_rules=2, max_literals=2, pins=(pinned,), bans=frozenset({"placed"})
    )
    assert len(result) == 2
    assert pinned in result.rules
    assert all(len(rule.literals) <= 2 for rule in result.rules)
    assert "placed" not in {atom.name for atom in result.atoms}


def test_shared_weight_gives_equal_weights(noisy_dataset):
    tree = fit_rules(noisy_dataset, shared_weight=True)
    assert len(tree) > 1
    assert len({node.weight for node in tree}) == 1


def test_only_hinge_energy_represents_two_conjunctions():
    env = Signals(gym.spaces.MultiBinary(4), lambda bits: int(bits[:2].all() or bits[2:].all()))
    dataset = prepare_inputs(env, run_episodes(env, env.answer, 30)).decisions
    (batch,), accuracies = dataset.batches, []
    for hinge in (True, False):
        evaluator = CandidateEvaluator(dataset, ChoiceLikelihood(), Constraints(hinge=hinge))
        scores = score_actions(evaluator.to_tree(search_rules(evaluator)), batch.facts)
        accuracies.append((scores.argmax(axis=1) == batch.actions).mean())
    # No linear threshold function is right on all 16 inputs.
    assert accuracies[0] == 1
    assert accuracies[1] < 0.97


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        ({"max_rules": 0}, "max_rules must be an integer from 1"),
        ({"bans": frozenset({"plased"})}, "Cannot ban 'plased'"),
        ({"pins": (make_rule("wait", "placed(X)"),)}, "Cannot pin `wait, placed"),
    ],
)
def test_invalid_constraints_raise(noisy_dataset, constraints, message):
    with pytest.raises(ValueError, match=message):
        fit_rules(noisy_dataset, **constraints)
