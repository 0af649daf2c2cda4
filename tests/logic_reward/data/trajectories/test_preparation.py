import threading

import gymnasium as gym
import pytest

from logic_reward import LogicRewardNet, check_vocabulary
from logic_reward.data.trajectories.preparation import prepare_inputs
from tests.logic_reward.examples import make_bits_env, make_bits_vocabulary, run_episodes

ENV = make_bits_env()
DEMOS = run_episodes(ENV, ENV.answer, 8)


def make_env_without_step():
    env = gym.Env()
    env.observation_space, env.action_space = ENV.observation_space, ENV.action_space
    return env


def make_uncopyable_env():
    env = make_bits_env()
    env.lock = threading.Lock()
    return env


@pytest.mark.parametrize("make_env", [make_env_without_step, make_uncopyable_env])
def test_custom_vocabulary_needs_no_simulator_given_demonstrations(make_env, tmp_path):
    env, vocabulary = make_env(), make_bits_vocabulary()
    net = LogicRewardNet.from_env(env, DEMOS, vocabulary)
    net.save(tmp_path / "net")
    assert net.probes is None
    assert LogicRewardNet.load(tmp_path / "net", env, vocabulary).rules == net.rules
    with pytest.raises((TypeError, NotImplementedError), match=r"cannot be (copied|rolled out)"):
        check_vocabulary(vocabulary, env)


def test_custom_vocabulary_is_checked_on_demonstrations_without_simulator():
    vocabulary = make_bits_vocabulary()

    @vocabulary.predicate()
    def above_mean(facts):
        return facts.observations[:, 0] > facts.observations[:, 0].mean()

    with pytest.raises(ValueError, match="above_mean returns other values"):
        prepare_inputs(make_env_without_step(), DEMOS, vocabulary)


def test_integer_dict_keys_raise():
    env = make_bits_env()
    env.observation_space = gym.spaces.Dict({0: env.observation_space})
    with pytest.raises(ValueError, match="must be strings"):
        prepare_inputs(env)
