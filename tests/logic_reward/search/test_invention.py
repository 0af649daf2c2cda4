from functools import partial

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
import logic_reward
from logic_envs.core.demonstrations import roll_out
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.definitions import add_definitions
from logic_reward.rules.predicates.expressions import Expression, build_expression
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.invention.config import InventionConfig
from logic_reward.selection.fallbacks import add_fallback_rules
from logic_reward.selection.rollout import is_no_worse_in_rollouts
from logic_reward.selection.rollout_evaluator import RolloutEvaluator
from tests.logic_reward.examples import BUILD, UNSTACK, make_bits_env, make_rule, run_episodes


def fit_with_invention(env, demos, predicates="primitive", **settings):
    net = logic_reward.LogicRewardNet.from_env(env, demos, predicates, **settings)
    return net.rules, net.vocabulary


def compute_mean_length(tree, vocabulary, env, episodes=40):
    trajectories = roll_out(
        env, lambda obs: score_actions(tree, vocabulary.facts(obs)).argmax(1), episodes, 7
    )
    assert all(episode.terminal for episode in trajectories)
    return np.mean([len(episode) for episode in trajectories])


def compute_expert_length(env, expert=None, episodes=40):
    return np.mean(
        [len(episode) for episode in logic_envs.demonstrate(env, episodes, expert=expert, seed=7)]
    )


@pytest.mark.parametrize(
    ("env_id", "expected_name"),
    [
        ("LogicBlocksWorld-v0", "placed"),
        ("LogicSorting-v0", "same_rank"),
        ("LogicShortestPath-v0", "closer"),
    ],
)
def test_invented_predicate_matches_reference_at_larger_size(env_id, expected_name):
    env, large_env = gym.make(env_id, size=(4, 12)), gym.make(env_id, size=40)
    tree, vocabulary = fit_with_invention(env, logic_envs.demonstrate(env, noise=0.1))
    assert expected_name not in [predicate.name for predicate in vocabulary.offered]
    facts = vocabulary.facts(
        np.concatenate([episode.obs for episode in logic_envs.demonstrate(large_env, 5)])
    )
    invented_values = [
        facts[name] for name in tree.predicates if name.startswith("p") and name[1:].isdigit()
    ]
    invented_values += [values.transpose(0, 2, 1) for values in invented_values if values.ndim == 3]
    assert any(np.array_equal(values, facts[expected_name]) for values in invented_values)
    assert compute_mean_length(tree, vocabulary, large_env) <= 1.02 * compute_expert_length(
        large_env
    )


def test_second_stage_finds_predicate_that_subsample_misses(monkeypatch):
    env = gym.make("LogicShortestPath-v0", size=(4, 12))
    large_env = gym.make("LogicShortestPath-v0", size=40)
    demos = logic_envs.demonstrate(env)
    target = "logic_reward.search.invention.rounds.InventionConfig"
    monkeypatch.setattr(target, partial(InventionConfig, steps_by_stage=(4,)))
    assert "p1" not in fit_with_invention(env, demos)[1].predicates
    monkeypatch.setattr(target, partial(InventionConfig, steps_by_stage=(4, 300)))
    assert compute_mean_length(*fit_with_invention(env, demos), large_env) == compute_expert_length(
        large_env
    )


@pytest.mark.slow
def test_optimal_plans_yield_deadlock_predicate():
    env, large_env = (gym.make("LogicBlocksWorld-v0", size=size) for size in ((10, 20), 40))
    tree, vocabulary = fit_with_invention(
        env, logic_envs.demonstrate(env, 150, expert="optimal"), "invent"
    )
    assert (
        compute_mean_length(tree, vocabulary, large_env)
        <= 1.05 * compute_expert_length(large_env, "optimal")
        < compute_expert_length(large_env)
    )


def test_random_expert_yields_no_predicate():
    env = gym.make("LogicBlocksWorld-v0")
    tree, vocabulary = fit_with_invention(env, logic_envs.demonstrate(env, 40, noise=1.0))
    assert (len(tree), len(vocabulary.offered)) == (0, 3)


@pytest.mark.parametrize(("wait_intercept", "weights"), [(0.0, [3, 3, 12]), (4.5, [0.6, 5.4, 12])])
def test_overspecialized_rule_gets_sufficient_fallback(wait_intercept, weights):
    env = gym.make("LogicBlocksWorld-v0", size=8)
    self_deadlock = build_expression("both", Expression("above", 2), Expression("goal_above", 2))
    vocabulary = add_definitions(logic_envs.vocabulary(env), [self_deadlock])
    dataset = prepare_inputs(env, logic_envs.demonstrate(env), vocabulary).decisions
    evaluators = CandidateEvaluator(dataset, ChoiceLikelihood()), RolloutEvaluator(env, dataset, 0)
    specialized = UNSTACK.add_literal(make_rule("move(X,Y)", "p1(X)").literals[0])
    tree = Tree(
        (Node(BUILD, 12.0), Node(specialized, 6.0)),
        (("wait", wait_intercept), ("move", 0.5)),
        "solved",
    )
    with_fallback = add_fallback_rules(tree, *evaluators)
    assert sorted(node.weight for node in with_fallback) == weights
    assert add_fallback_rules(with_fallback, *evaluators) is with_fallback
    assert not is_no_worse_in_rollouts(tree, with_fallback, *evaluators)
    assert compute_mean_length(with_fallback, vocabulary, env) < 1.05 * compute_expert_length(
        env, "optimal"
    )


def test_invention_from_user_vocabulary_survives_save_load(tmp_path):
    env = gym.make("LogicShortestPath-v0", size=9)
    maze = logic_reward.Vocabulary("maze", actions=["stay", "walk"])

    @maze.predicate(arity=2)
    def door(facts):
        return facts.observations[:, 3:].reshape(-1, 9, 9) == 1

    @maze.predicate(arity=1)
    def here(facts):
        return facts.observations[:, [1]] == np.arange(9)

    @maze.predicate(arity=1)
    def exit_room(facts):
        return facts.observations[:, [2]] == np.arange(9)

    @maze.action(arity=1)
    def walk(facts):
        return facts["door"][facts["here"]]

    demos = logic_envs.demonstrate(env)
    logic_reward.fit(demos, env, predicates=maze, invent=True).save(tmp_path)
    model = logic_reward.load(tmp_path, predicates=maze)
    assert str(model.rules).endswith("nearer to Z than W is, with exit_room(Z) and here(W)")
    assert [score.as_short for score in logic_reward.evaluate(model, env)] == [1, 1, 1]


def test_invention_requires_objects_and_demonstrations():
    env = make_bits_env()
    with pytest.raises(ValueError, match="no action of observations takes an object"):
        logic_reward.fit(run_episodes(env, env.answer, 3), env, invent=True)
    with pytest.raises(ValueError, match="invented from demonstrations"):
        logic_reward.LogicRewardNet.from_env(gym.make("LogicSorting-v0"), predicates="primitive")
