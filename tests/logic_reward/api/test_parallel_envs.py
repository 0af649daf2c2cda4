"""Fits and evaluations in an env give the same results in worker processes."""

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_reward import evaluate, fit

pytestmark = pytest.mark.slow


class Slider(gym.Env, gym.utils.EzPickle):
    """A point on a line. Every step pays `bonus`, which is not an argument of the constructor."""

    observation_space = gym.spaces.Box(-9, 9, (2,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        gym.utils.EzPickle.__init__(self)
        self.bonus = 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.step_count = self.np_random.uniform(-1, 1, 2).astype(np.float32), 0
        return self.state.copy(), {}

    def step(self, action):
        self.state += np.float32([0.1 * self.state[1], 0.2 * action - 0.1])
        self.step_count += 1
        return self.state.copy(), self.bonus, False, self.step_count == 10, {}


def steer_slider(observation):
    return int(observation[0] + 2 * observation[1] < 0)


def test_relational_fit_does_not_depend_on_n_jobs():
    env = gym.make("LogicBlocksWorld-v0", size=5)
    demos = logic_envs.demonstrate(env, 30, noise=0.3, seed=0)
    serial, parallel = (fit(demos, env, n_jobs=n_jobs, strategies=1) for n_jobs in (None, 2))
    assert len(serial.rules) >= 2
    assert (serial.rules, str(serial.sizes())) == (parallel.rules, str(parallel.sizes()))
    assert evaluate(serial, env, episodes=5) == evaluate(serial, env, episodes=5, n_jobs=2)


def test_linear_fit_of_function_does_not_depend_on_n_jobs():
    env = Slider()
    serial, parallel = (
        fit(steer_slider, env, n_jobs=n_jobs, max_rules=2, memory=False) for n_jobs in (None, 2)
    )
    assert any(rule.per_unit for rule in serial.rules.rules)
    assert str(serial.rules) == str(parallel.rules)
    env.bonus = 3
    assert {score.mean_return for score in evaluate(serial, env, episodes=2, n_jobs=2)} == {30}


def test_invalid_n_jobs_raises():
    with pytest.raises(ValueError, match="n_jobs must be"):
        fit(steer_slider, Slider(), n_jobs=0)
