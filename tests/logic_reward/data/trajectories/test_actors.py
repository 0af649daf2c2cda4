import gymnasium as gym
import numpy as np
import pytest
from imitation.data.types import Trajectory
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize

from logic_reward import BinnedActions
from logic_reward.data.trajectories.actors import make_expert_actor
from logic_reward.data.trajectories.preparation import prepare_inputs
from tests.logic_reward.examples import Signals, make_bits_env


class ConstantExpert:
    def __init__(self, actions):
        self.actions = np.array(actions)

    def predict(self, observations, deterministic):
        return self.actions, None


def make_cart_pole():
    return DummyVecEnv([lambda: gym.make("CartPole-v1")])


def make_pendulum():
    return BinnedActions(gym.make("Pendulum-v1"), bins=5)


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: gym.make("CartPole-v1"),
        make_cart_pole,
        lambda: VecNormalize(make_cart_pole(), norm_obs=False),
    ],
)
def test_expert_trained_under_vec_normalize_receives_normalized_observations(make_env):
    normalizer = VecNormalize(make_cart_pole(), training=False, clip_obs=99)
    normalizer.obs_rms.mean[:], normalizer.obs_rms.var[:] = 0.1, 0.01
    expert = PPO("MlpPolicy", normalizer, seed=0)
    states = np.random.default_rng(0).normal(0, 0.1, (100, 4)).astype(np.float32)
    expected = expert.predict((states - 0.1) / 0.1, deterministic=True)[0]
    assert (expert.predict(states, deterministic=True)[0] != expected).any()
    assert np.array_equal(make_expert_actor(make_env(), expert, None)(states), expected)


def test_expert_loaded_without_its_vec_normalize_raises(tmp_path):
    normalizer = VecNormalize(make_cart_pole())
    PPO("MlpPolicy", normalizer, n_steps=8, batch_size=8, n_epochs=1).learn(8).save(tmp_path / "a")
    expert = PPO.load(tmp_path / "a")
    with pytest.raises(ValueError, match=r"expert.set_env\(VecNormalize.load"):
        prepare_inputs(make_cart_pole(), expert)
    expert.set_env(normalizer)
    assert make_expert_actor(make_cart_pole(), expert, None)(np.zeros((3, 4))).shape == (3,)


@pytest.mark.parametrize("make_env", [make_pendulum, lambda: DummyVecEnv([make_pendulum])])
@pytest.mark.parametrize("actions", [[[-9.0], [0.4], [1.0]], [-9.0, 0.4, 1.0], [0, 2, 3]])
def test_expert_actions_are_binned_if_continuous(make_env, actions):
    act = make_expert_actor(make_env(), ConstantExpert(actions), None)
    assert act(np.zeros((3, 3))).tolist() == [0, 2, 3]


@pytest.mark.parametrize("actions", [[0.5, 1.0], [0, 2], [[0, 1], [1, 0]]])
def test_invalid_expert_actions_raise(actions):
    with pytest.raises(ValueError, match=r"expert's actions do not fit Discrete\(2\)"):
        make_expert_actor(make_bits_env(), ConstantExpert(actions), None)(np.zeros((2, 3)))


def test_recorded_continuous_actions_are_binned_unless_ambiguous():
    def read_actions(actions):
        trajectory = Trajectory(np.zeros((3, 3)), np.array(actions), None, terminal=False)
        return prepare_inputs(make_pendulum(), [trajectory]).decisions.batches[0].actions.tolist()

    assert read_actions([[-2.0], [2.0]]) == [0, 4]
    assert read_actions([[0], [2]]) == [0, 2]
    with pytest.raises(ValueError, match="either bin indices or continuous"):
        read_actions([[0.0], [2.0]])


def test_expert_trained_under_normalize_observation_receives_normalized_observations():
    wrapper = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
    wrapper.obs_rms.mean[:], wrapper.obs_rms.var[:] = 0.1, 0.01
    expert = PPO("MlpPolicy", wrapper, seed=0)
    states = np.random.default_rng(0).normal(0, 0.1, (100, 4)).astype(np.float32)
    expected = expert.predict((states - 0.1) / 0.1, deterministic=True)[0]
    assert (expert.predict(states, deterministic=True)[0] != expected).any()
    assert np.array_equal(make_expert_actor(make_cart_pole(), expert, None)(states), expected)


def test_loaded_off_policy_expert_raises_only_if_it_was_normalized(tmp_path):
    def make_actor(training_env):
        DQN("MlpPolicy", training_env, buffer_size=64, seed=0).learn(8).save(tmp_path / "expert")
        return make_expert_actor(venv, DQN.load(tmp_path / "expert"), None)

    venv = DummyVecEnv([lambda: gym.make("MountainCar-v0")] * 2)
    assert make_actor(venv)(np.zeros((3, 2))).shape == (3,)
    with pytest.raises(ValueError, match="trained under VecNormalize"):
        make_actor(VecNormalize(venv))


def test_loaded_expert_with_integer_observations_needs_no_vec_normalize(tmp_path):
    env = Signals(gym.spaces.Box(0, 9, (2,), np.int64), sum)
    venv = VecNormalize(DummyVecEnv([lambda: env]), norm_obs=False)
    PPO("MlpPolicy", venv, n_steps=8, batch_size=8, n_epochs=1).learn(8).save(tmp_path / "a")
    assert make_expert_actor(env, PPO.load(tmp_path / "a"), None)(np.zeros((3, 2))).shape == (3,)


def test_expert_env_may_be_closed():
    venv = SubprocVecEnv([lambda: gym.make("CartPole-v1")], start_method="fork")
    expert = PPO("MlpPolicy", venv)
    venv.close()
    assert make_expert_actor(make_cart_pole(), expert, None)(np.zeros((3, 4))).shape == (3,)


def test_expert_floats_that_could_be_bin_indices_raise():
    with pytest.raises(ValueError, match=r"shape \(2, 1\), or bin indices"):
        make_expert_actor(make_pendulum(), ConstantExpert([0.0, 2.0]), None)(np.zeros((2, 3)))
