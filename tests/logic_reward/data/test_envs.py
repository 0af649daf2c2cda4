import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor

from logic_reward import LogicVecEnv
from logic_reward.data.envs import vectorize_env
from logic_reward.data.trajectories.rollouts import collect_rollouts


class Counter(gym.Env):
    """Counts to 3, and returns the same info dict at every step."""

    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(1)

    def __init__(self, render_mode=None):
        self.info, self.render_mode = {}, render_mode

    def reset(self, *, seed=None, options=None):
        self.count = 0
        return 0, self.info

    def step(self, action):
        self.count += 1
        return self.count, 0.0, self.count == 3, False, self.info


def select_first_action(observations):
    return np.zeros(len(observations), dtype=int)


def test_reused_info_does_not_repeat_terminal_observation():
    first, unfinished, *_ = collect_rollouts(Counter(), select_first_action, 5 * 16, seed=0)
    assert first.observations.tolist() == [0, 1, 2, 3]
    assert unfinished.observations.tolist() == [0, 1, 2]


def test_time_limit_wrapper_is_kept():
    env = gym.make("LogicSorting-v0", max_episode_steps=3)
    assert {
        len(episode.actions)
        for episode in collect_rollouts(env, select_first_action, 6 * 16, seed=0)
    } == {3}


def test_passive_wrappers_keep_batched_simulator(tmp_path):
    with Monitor(gym.make("LogicSorting-v0"), str(tmp_path)) as env:
        assert isinstance(vectorize_env(env, 2), LogicVecEnv)


def test_copies_disable_human_rendering():
    env = Counter("human")
    assert vectorize_env(env, 2).get_attr("render_mode") == [None, None]
    assert env.render_mode == "human"
