"""The control agents reach their published returns, and the tree baselines imitate them."""

import gymnasium as gym
import numpy as np
import pytest

from benchmarks.agents import Agent, compute_mean_return, load_agent, record_trajectories
from benchmarks.baselines.trees import fit_cloned_tree, fit_viper


@pytest.mark.parametrize(
    ("name", "minimum"), [("ppo-Pendulum", -300), ("dqn-Acrobot", -110), ("dqn-MountainCar", -115)]
)
def test_saved_agent_is_near_published_return(public_data, name, minimum):
    agent = load_agent(name, public_data)
    assert compute_mean_return(agent.make_env, agent.predict, count=8) > minimum
    assert len(agent.feature_names) == agent.make_env().observation_space.shape[0]


def test_recorded_trajectories_replay_in_env():
    pytest.importorskip("Box2D")
    agent = load_agent("heuristic-LunarLander")
    _, trajectory = record_trajectories(agent.make_env, agent.predict, 2, seed=0)
    env = agent.make_env()
    env.reset(seed=1)
    steps = [env.step(action) for action in trajectory.acts]
    np.testing.assert_array_equal([step[0] for step in steps], trajectory.obs[1:])
    assert [step[1] for step in steps] == trajectory.rews.tolist()
    assert steps[-1][2] == trajectory.terminal


def test_cloned_regression_tree_recovers_step_function():
    def predict(batch):
        return np.where(batch[:, 2:] > 0, -1.5, 0.5).astype(np.float32)

    trajectories = record_trajectories(lambda: gym.make("Pendulum-v1"), predict, 2, seed=0)
    policy = fit_cloned_tree(trajectories, leaf_count=8, seed=0)
    assert policy.predict(np.array([[1, 0, 3.0], [1, 0, -3.0]])).tolist() == [[-1.5], [0.5]]
    assert policy.parameter_count == 3


def test_viper_outperforms_cloning_on_short_demonstration():
    def score_actions(batch):
        return (batch @ [0.1, 0.3, 4.0, 1.0])[:, None] * [-1, 1]

    def make_env(max_steps=200):
        return gym.make("CartPole-v1", max_episode_steps=max_steps)

    agent = Agent(
        "linear", make_env, lambda batch: score_actions(batch).argmax(1), (), (), score_actions
    )
    trajectories = record_trajectories(lambda: make_env(3), agent.predict, 1, seed=0)
    cloned = fit_cloned_tree(trajectories, 8, seed=0)
    viper = fit_viper(agent, trajectories, 8, seed=0, rounds=8, episodes_per_round=4)
    assert compute_mean_return(make_env, cloned.predict, count=10) < 150
    assert compute_mean_return(make_env, viper.predict, count=10) > 190
    assert viper.parameter_count <= 15
