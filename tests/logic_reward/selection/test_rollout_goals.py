"""Rollouts choose among rule sets that the likelihood cannot separate."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.core.demonstrations import roll_out
from logic_reward import LogicRewardNet, LogicVecEnv
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.evaluate import score_actions
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules
from logic_reward.selection.rollout import is_no_worse_in_rollouts
from logic_reward.selection.rollout_evaluator import RolloutEvaluator

BLOCKS, PATHS = "LogicBlocksWorld-v0", "LogicShortestPath-v0"


def compute_success_rate(net, env):
    def select_actions(observations):
        return score_actions(net.rules, net.vocabulary.facts(observations)).argmax(axis=1)

    return np.mean([episode.terminal for episode in roll_out(env, select_actions, 50, 777)])


@pytest.mark.parametrize(
    ("env_id", "size", "episode_count", "predicates", "seed"),
    [
        (BLOCKS, 4, 100, "full", 0),
        (BLOCKS, 4, 100, "full", 1),
        (BLOCKS, (4, 12), 2, "full", 1),
        (PATHS, (4, 12), 1, "full", 1),
        (PATHS, (4, 12), 5, "primitive", 1),
    ],
)
def test_rules_from_scarce_evidence_solve_larger_instances(
    env_id, size, episode_count, predicates, seed
):
    env = gym.make(env_id, size=size)
    demos = logic_envs.demonstrate(env, episode_count, seed=seed)
    net = LogicRewardNet.from_env(env, demos, predicates)
    assert compute_success_rate(net, gym.make(env_id, size=30)) == 1


def test_random_expert_gets_no_rule():
    env = gym.make(PATHS, size=(4, 12))
    demos = logic_envs.demonstrate(env, 20, noise=1.0, seed=0)
    dataset = prepare_inputs(env, demos).decisions
    assert 0 < dataset.success_rate == np.mean([episode.terminal for episode in demos]) < 0.9
    assert len(LogicRewardNet.from_env(env, demos).rules) == 0


@pytest.mark.parametrize("env_count", [None, 3, 256])
def test_failing_tree_never_replaces_successful_tree(env_count):
    env = gym.make(BLOCKS, size=8)
    dataset = prepare_inputs(env, logic_envs.demonstrate(env, 100, seed=0)).decisions
    evaluator = CandidateEvaluator(dataset, ChoiceLikelihood())
    rollouts = RolloutEvaluator(LogicVecEnv(env, env_count) if env_count else env, dataset, 0)
    complete = evaluator.arrange_tree(evaluator.to_tree(search_rules(evaluator, proposers=())))
    incomplete = replace(complete, nodes=complete.nodes[:1])
    assert is_no_worse_in_rollouts(complete, incomplete, evaluator, rollouts)
    assert not is_no_worse_in_rollouts(incomplete, complete, evaluator, rollouts)
