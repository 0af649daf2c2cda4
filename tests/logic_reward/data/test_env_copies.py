import threading

import gymnasium as gym
import numpy as np
import pytest

from logic_reward.data.envs import vectorize_env
from logic_reward.data.trajectories.rollouts import collect_rollouts


class NativeEnv(gym.Env, gym.utils.EzPickle):
    observation_space, action_space = gym.spaces.Discrete(9), gym.spaces.Discrete(1)

    def __init__(self, level=1):
        gym.utils.EzPickle.__init__(self, level)
        self.settings, self.handle = {"level": level}, threading.Lock()

    def reset(self, *, seed=None, options=None):
        return self.settings["level"], {}


def test_ez_pickle_copies_keep_changed_attributes():
    env = NativeEnv()
    env.settings["level"], env.listener = 7, [env]
    venv = vectorize_env(gym.wrappers.TimeLimit(env, 5), 2)
    assert venv.reset().tolist() == [7, 7]
    for duplicate in venv.get_attr("unwrapped"):
        assert duplicate.settings is not env.settings
        assert duplicate.handle is not env.handle
        assert duplicate.listener == [duplicate]


@pytest.mark.parametrize("is_started", [True, False])
def test_box2d_copy_steps_like_modified_original(is_started):
    pytest.importorskip("Box2D")
    env_id = max(name for name in gym.registry if name.startswith("LunarLander-"))
    env = gym.make(env_id)
    env.unwrapped.label = "modified"
    if is_started:
        env.reset(seed=5)
        env.step(0)
    venv = vectorize_env(env, 2)
    assert venv.get_attr("unwrapped")[1].label == "modified"
    venv.seed(0)
    venv.reset()
    env.reset(seed=1)
    for _ in range(20):
        np.testing.assert_allclose(venv.step(np.array([0, 2]))[0][1], env.step(2)[0], atol=1e-5)


def test_uncopyable_env_raises_with_alternative():
    env = gym.make("CartPole-v1")
    env.unwrapped.handle = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot be copied .*Pass a VecEnv"):
        vectorize_env(env, 2)


def test_nested_dict_rollout_keeps_values_and_final_observation():
    class NestedEnv(gym.Env):
        action_space = gym.spaces.Discrete(1)
        observation_space = gym.spaces.Dict(
            clock=gym.spaces.Dict(step=gym.spaces.Discrete(3), half=gym.spaces.Box(0, 1, (2,)))
        )

        def reset(self, *, seed=None, options=None):
            self.step_count = -1
            return self.step(0)[0], {}

        def step(self, action):
            self.step_count += 1
            clock = {"step": self.step_count, "half": np.float32([self.step_count / 2, 1])}
            return {"clock": clock}, 0.0, self.step_count == 2, False, {}

    def act(observations):
        return np.zeros_like(observations["clock"]["step"])

    episode = collect_rollouts(NestedEnv(), act, 64, seed=0)[0]
    assert episode.observations["clock"]["step"].tolist() == [0, 1, 2]
    assert episode.observations["clock"]["half"].tolist() == [[0, 1], [0.5, 1], [1, 1]]
    assert episode.terminated
