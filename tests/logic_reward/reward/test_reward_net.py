"""The inputs that `PQRRewardNet` accepts or refuses, and actions without an estimate."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from imitation.rewards.reward_nets import BasicPotentialMLP, ShapedRewardNet
from imitation.rewards.reward_wrapper import RewardVecEnvWrapper
from imitation.rewards.serialize import load_reward
from scipy.special import expit
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

from logic_reward import PQRRewardNet, recover_reward
from logic_reward.reward.linear import compute_intervals

# The states are i.i.d., so the reward of action 1 is its log-odds. Action 2 is never taken.
REWARDS = np.array([-1.0, 1.0, 1.0])
LEVELS, ONES = np.arange(3), np.ones(3, dtype=int)
ENCODINGS = {
    "discrete": (spaces.Discrete(3), lambda levels: levels),
    "float32": (spaces.Box(0, 1, (1,)), lambda levels: np.float32([[0.1], [0.2], [1 / 3]])[levels]),
    "float64": (
        spaces.Box(0, 1, (1,), np.float64),
        lambda levels: np.array([[0.1], [0.2], [1 / 3]])[levels],
    ),
    "nested": (
        spaces.Dict({"machine": spaces.Dict({"wear": spaces.Discrete(3)})}),
        lambda levels: {"machine": {"wear": levels}},
    ),
}


class SampledEnv(gym.Env):
    action_space = spaces.Discrete(3)

    def __init__(self, observation_space):
        self.observation_space = observation_space

    def reset(self, *, seed=None, options=None):
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, False, False, {}


def recover_net(encoding, **options):
    (space, encode), rng = ENCODINGS[encoding], np.random.default_rng(0)
    levels = rng.integers(3, size=1501)
    transitions = {
        "obs": encode(levels[:-1]),
        "acts": (rng.random(1500) < expit(REWARDS[levels[:-1]])).astype(int),
        "next_obs": encode(levels[1:]),
        "dones": np.zeros(1500, dtype=bool),
    }
    env = SampledEnv(space)
    return recover_reward(transitions, env, anchor=0, gamma=0.5, trust_anchor=True, **options)


@pytest.fixture(scope="module")
def net():
    return recover_net("discrete")


def test_unread_arguments_may_be_none(net):
    results = [
        net.predict(LEVELS, ONES, None, None),
        net.predict_processed(LEVELS, ONES, None, None),
        net.predict_th(LEVELS, ONES, None, None),
        net(torch.tensor(LEVELS), torch.tensor(ONES), None, None),
        net(*net.preprocess(LEVELS, ONES, None, None)),
    ]
    for result in results:
        assert result.tolist() == pytest.approx(REWARDS, abs=0.25)
    with pytest.raises(ValueError, match="state and action are required"):
        net.predict(LEVELS, None, None, None)


def test_potential_shaping_reads_discrete_observations(net):
    shaped = ShapedRewardNet(net, BasicPotentialMLP(net.observation_space, (4,)), 1.0)
    rewards = shaped.predict(LEVELS, ONES, LEVELS, np.zeros(3, dtype=bool))
    assert rewards == pytest.approx(REWARDS, abs=0.25)


@pytest.mark.parametrize("encoding", ["float32", "float64"])
@pytest.mark.parametrize("rules", [True, False])
def test_loaded_net_reads_both_float_widths(encoding, rules, tmp_path):
    (net := recover_net(encoding, rules=rules)).save(tmp_path)
    loaded, states = PQRRewardNet.load(tmp_path), ENCODINGS[encoding][1](LEVELS)
    expected = net.rewards(states, ONES)
    assert np.sign(expected).tolist() == [-1, 1, 1]
    for dtype in (np.float32, np.float64):
        assert loaded.rewards(states.astype(dtype), ONES) == pytest.approx(expected)
    with pytest.raises(ValueError, match="outside the observation space's bounds"):
        loaded.rewards(states - 0.2, ONES)


def test_nested_dict_is_validated_after_loading(tmp_path):
    (net := recover_net("nested", rules=False)).save(tmp_path)
    loaded, encode = PQRRewardNet.load(tmp_path), ENCODINGS["nested"][1]
    features = loaded.preprocess(encode(np.float32(LEVELS)), ONES, None, None)
    assert loaded(*features).tolist() == pytest.approx(net.rewards(encode(LEVELS), ONES))
    with pytest.raises(ValueError, match=r"int64 values in machine\.wear; got 0\.5"):
        loaded.rewards(encode(LEVELS + 0.5), ONES)
    with pytest.raises(ValueError, match="with the keys"):
        loaded.rewards({"wear": LEVELS}, ONES)


def test_normalized_observations_are_refused(tmp_path):
    net = recover_net("float32")
    net.save(tmp_path)
    venv = VecNormalize(DummyVecEnv([lambda: SampledEnv(net.observation_space)]))
    with pytest.raises(ValueError, match="norm_obs=False"):
        load_reward("PQRRewardNet", tmp_path, venv)
    with pytest.raises(ValueError, match="norm_obs=False"):
        RewardVecEnvWrapper(venv, net.predict).step(ONES[:1])


def test_action_that_is_never_taken_has_no_estimate(net, tmp_path):
    net.save(tmp_path)
    rules = PQRRewardNet.load(tmp_path).rules
    assert np.isnan(rules.weights["action_2"])
    assert rules.intervals[2] == (-np.inf, np.inf)
    assert str(rules).splitlines()[3].split() == ["action_2", "no", "estimate"]
    assert (net.rewards(LEVELS, 2 * ONES) < REWARDS.min() - 3).all()


@pytest.mark.parametrize("rules", [True, False])
def test_action_that_is_never_taken_is_worst_in_continuous_states(rules):
    rng = np.random.default_rng(0)
    states = rng.random((601, 1), dtype=np.float32)
    actions = (rng.random(600) < expit(-2)).astype(int)
    data = {"obs": states[:-1], "acts": actions, "next_obs": states[1:], "dones": np.zeros(600)}
    net = recover_reward(data, SampledEnv(spaces.Box(0, 1, (1,))), anchor=0, gamma=0.5, rules=rules)
    rewards = net.rewards(states[:3], [0, 1, 2])
    assert rewards[:2] == pytest.approx([0, -2], abs=0.5)
    assert rewards[2] < -5
    assert "No estimate for 'action_2': it is never taken" in str(net)


def test_interval_contains_the_estimate_under_bootstrap_bias():
    resampled = np.linspace(10, 12, 201)[:, None]
    assert compute_intervals(np.array([5.0]), resampled)[0] == pytest.approx([4.05, 5.95])


@pytest.mark.parametrize(
    "options", [{"group": "patient"}, {"keep": ["id"]}, {"terminated": "done"}, {"sheet": "log"}]
)
def test_table_option_is_refused_with_an_env(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} applies to a table"):
        recover_net("discrete", **options)


def test_predicate_invention_is_refused():
    with pytest.raises(ValueError, match="does not invent predicates"):
        recover_net("discrete", predicates="invent")


def test_continuous_actions_are_refused():
    with pytest.raises(ValueError, match="needs a Discrete action space"):
        recover_reward([], gym.make("Pendulum-v1"), anchor=0, gamma=0.9)
