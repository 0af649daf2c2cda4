import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.blocks_world import pddl
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.pipelines.mixture import split_by_strategy
from logic_reward.search.config import Constraints
from tests.logic_reward.examples import Signals, run_episodes

BLOCKS, SORTING = "LogicBlocksWorld-v0", "LogicSorting-v0"


def cluster_episodes(env, demos, count=None):
    """Return the episode indices of each strategy."""
    parts = split_by_strategy(prepare_inputs(env, demos).decisions, Constraints(), count)
    clusters = [np.unique(part.episode) for _, part in parts]
    assert [prior for prior, _ in parts] == [len(cluster) / len(demos) for cluster in clusters]
    assert sorted(np.concatenate(clusters)) == list(range(len(demos)))
    return clusters


def record_demos(env, *settings):
    return [
        episode
        for seed, options in enumerate(settings)
        for episode in logic_envs.demonstrate(env, 80, seed=seed, **options)
    ]


def test_strategy_is_separated_from_its_specialization():
    env = gym.make(SORTING)
    parts = cluster_episodes(
        env, record_demos(env, {"noise": 0.1}, {"expert": "selection", "noise": 0.1})
    )
    low, high = sorted(np.mean(cluster < 80) for cluster in parts)
    assert low < 0.15
    assert high > 0.85


def test_three_strategies_are_sorted_by_prior():
    env = Signals(gym.spaces.MultiBinary(3), lambda _: 0)
    demos = [
        episode
        for bit, count in enumerate((20, 50, 30))
        for episode in run_episodes(env, lambda bits, bit=bit: bits[bit], count, seed=100 * bit)
    ]
    expected = [range(20, 70), range(70, 100), range(20)]
    assert [cluster.tolist() for cluster in cluster_episodes(env, demos)] == list(
        map(list, expected)
    )


@pytest.mark.parametrize(
    "settings",
    [({"expert": "optimal"},) * 2, ({"noise": 0.2},) * 2, ({}, {"noise": 0.3}), ({"noise": 1},)],
    ids=["optimal", "noisy", "two noise levels", "random"],
)
def test_single_expert_yields_one_strategy(settings):
    env = gym.make(BLOCKS, size=(4, 12))
    assert len(cluster_episodes(env, record_demos(env, *settings))) == 1


def test_linear_expert_yields_one_strategy():
    env = gym.make("CartPole-v1", max_episode_steps=50)
    assert (
        len(
            cluster_episodes(env, run_episodes(env, lambda state: state @ [0.1, 0.3, 4, 1] > 0, 20))
        )
        == 1
    )


def test_ipc_plans_yield_one_strategy(public_data):
    assert (
        len(cluster_episodes(gym.make(BLOCKS), pddl.read_demonstrations(public_data / "ipc2023")))
        == 1
    )


def test_forced_count_is_limited_by_episode_count():
    env = gym.make(SORTING, size=5)
    demos = logic_envs.demonstrate(env, 4)
    assert len(cluster_episodes(env, demos)) == 1
    assert len(cluster_episodes(env, demos, count=4)) == 4
    with pytest.raises(ValueError, match="5 strategies need as many episodes; there are 4"):
        cluster_episodes(env, demos, count=5)
