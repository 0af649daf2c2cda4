import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from imitation.algorithms.adversarial.airl import AIRL
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicRewardNet, BasicShapedRewardNet, ShapedRewardNet
from imitation.rewards.reward_wrapper import RewardVecEnvWrapper
from imitation.rewards.serialize import load_reward
from imitation.util import logger
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import logic_envs
import logic_reward
from benchmarks.known_rewards import PLANTED, RandomMdp, simulate_machine_log
from logic_envs import soft_expert
from logic_reward import NotIdentifiedError, PQRRewardNet, recover_reward
from logic_reward.data.envs import vectorize_env
from logic_reward.reward.sources import make_source_policy

BLOCKS = "LogicBlocksWorld-v0"
MACHINE = {"episode": "machine", "time": "month", "action": "decision", "anchor": "fix"}


def flatten_steps(episodes):
    states = np.concatenate([item.obs[:-1] for item in episodes])
    return states, np.concatenate([item.acts for item in episodes])


def compute_nmse(estimates, expected):
    return ((estimates - expected) ** 2).mean() / expected.var()


def list_pairs(mdp):
    return np.indices(mdp.rewards.shape).reshape(2, -1)


def save_and_load(net, directory, env=None):
    net.save(directory)
    assert {item.suffix for item in directory.iterdir()} == {".json", ".safetensors"}
    return PQRRewardNet.load(directory, env)


@pytest.fixture(scope="module")
def small_env():
    return gym.make(BLOCKS, size=4)


@pytest.fixture(scope="module")
def soft_demos(small_env):
    return logic_envs.demonstrate(small_env, expert="soft", episodes=1000, seed=0)


@pytest.fixture(scope="module")
def reward(small_env, soft_demos):
    model = logic_reward.fit(soft_demos[:50], small_env, timesteps=2048)
    return model.recover_reward(soft_demos, anchor=0, gamma=0.9)


def test_planted_rules_are_recovered(small_env, soft_demos, reward):
    states, actions = flatten_steps(soft_demos)
    assert PLANTED["build the goal"].is_equivalent_to(
        reward.rules.tree, reward.vocabulary.facts(states)
    )
    assert (
        compute_nmse(
            reward.rewards(states, actions), soft_expert(small_env).reward(states, actions)
        )
        < 0.005
    )
    term = list(reward.rules.weights).index("move(X,Y), goal_on(X,Y), placed(Y)")
    low, high = reward.rules.intervals[term]
    assert 5.5 < low < 6 < high < 6.5


def test_reward_transfers_to_larger_env(reward, tmp_path):
    large_env = gym.make(BLOCKS, size=7)
    reward.save(tmp_path)
    venv = vectorize_env(large_env, 64)
    wrapped_venv = RewardVecEnvWrapper(venv, load_reward("PQRRewardNet", tmp_path, venv))
    venv.seed(0)
    states = wrapped_venv.reset()
    actions = np.array([np.flatnonzero(row)[-1] for row in reward.vocabulary.facts(states).legal])
    expected = PLANTED["build the goal"](reward.vocabulary.facts(states))[np.arange(64), actions]
    assert wrapped_venv.step(actions)[1] == pytest.approx(expected, abs=0.3)
    with pytest.raises(ValueError, match="learned in a BlocksWorld env"):
        PQRRewardNet.load(tmp_path, gym.make("LogicSorting-v0"))


def test_reward_survives_reward_test(small_env, soft_demos, reward, tmp_path):
    venv = vectorize_env(small_env, 2)
    trainer = AIRL(
        demonstrations=logic_reward.as_trajectories(soft_demos[:3]),
        demo_batch_size=4,
        venv=venv,
        gen_algo=PPO("MlpPolicy", venv, device="cpu"),
        reward_net=reward,
        log_dir=tmp_path / "log",
        custom_logger=logger.configure(tmp_path / "log", format_strs=[]),
    )
    states, actions = flatten_steps(soft_demos[:3])
    rewards = trainer.reward_test.predict(
        states, actions, states, np.zeros(len(states), dtype=bool)
    )
    assert rewards == pytest.approx(
        save_and_load(reward, tmp_path / "net", venv).rewards(states, actions)
    )
    assert rewards[actions == 0].tolist() == [0] * (actions == 0).sum()


def test_shaped_reward_net_wraps_reward(small_env, soft_demos, reward):
    states, actions = flatten_steps(soft_demos[:3])
    potential = torch.nn.Linear(states.shape[1], 1)
    shaped = ShapedRewardNet(reward, potential, discount_factor=1)
    rewards = shaped.predict(states, actions, states, np.zeros(len(states), dtype=bool))
    assert rewards == pytest.approx(reward.rewards(states, actions), abs=1e-5)


def test_source_policy_is_normalized_and_not_modified():
    env = gym.make("CartPole-v1")
    venv = VecNormalize(vectorize_env(env, 1))
    venv.obs_rms.mean[:] = 3
    extractor = {"features_extractor_class": NormalizeFeaturesExtractor}
    ppo = PPO("MlpPolicy", venv, policy_kwargs=extractor, seed=0, device="cpu")
    ppo.policy.action_net.weight.data *= 100
    states = np.random.default_rng(0).normal(size=(50, 4)).astype(np.float32)
    facts = logic_envs.Vocabulary("cart", ["left", "right"]).facts(states)
    log_policy = make_source_policy(ppo, None).compute_log_policy(facts)
    assert ppo.policy.training
    assert ppo.policy.features_extractor.normalize.count == 0
    ppo.policy.eval()
    scaled = torch.tensor(states - 3)
    expected = ppo.policy.evaluate_actions(scaled, torch.ones(50))[1]
    assert log_policy[:, 1] == pytest.approx(expected.tolist(), abs=1e-4)


def test_estimate_replaces_rejected_rules(tmp_path):
    env = gym.make(BLOCKS, size=10, slip=0.2)
    demos = logic_envs.demonstrate(env, 150, expert="soft")
    states, actions = flatten_steps(logic_envs.demonstrate(env, 50, expert="soft", seed=1))
    expected = soft_expert(env).reward(states, actions)
    with_rules, plain = (
        save_and_load(recover_reward(demos, env, anchor="wait", gamma=0.9, rules=rules), directory)
        for rules, directory in ((True, tmp_path / "ours"), (False, tmp_path / "plain"))
    )
    assert "pays PQR's estimate" in str(with_rules)
    assert compute_nmse(with_rules.rewards(states, actions), expected) < 0.02
    assert 0.04 < compute_nmse(plain.rewards(states, actions), expected) < 0.8


@pytest.mark.parametrize("rules", [True, False])
def test_exact_policy_gives_the_exact_reward(rules, tmp_path):
    mdp = RandomMdp(seed=0, states=12, actions=3)
    source = mdp.compute_log_policy(0.99).__getitem__
    net = recover_reward(
        mdp.list_transitions(), mdp, anchor=0, gamma=0.99, source=source, rules=rules, max_rules=2
    )
    estimates = save_and_load(net, tmp_path).rewards(*list_pairs(mdp))
    assert estimates == pytest.approx(mdp.rewards.ravel(), abs=1e-9)


def test_truncation_is_not_termination():
    mdp = RandomMdp(seed=1, states=12, actions=3)
    log = mdp.list_transitions()
    is_truncated = ~log["dones"] & (np.arange(len(log["dones"])) % 3 == 0)
    log |= {
        "dones": log["dones"] | is_truncated,
        "infos": [{"TimeLimit.truncated": item} for item in is_truncated],
    }
    source = mdp.compute_log_policy(0.9).__getitem__
    net = recover_reward(log, mdp, anchor=0, gamma=0.9, source=source, rules=False)
    assert net.rewards(*list_pairs(mdp)) == pytest.approx(mdp.rewards.ravel(), abs=1e-9)


class TabularNet(BasicRewardNet):
    def forward(self, state, action, next_state, done):
        return ((state @ self.table) * action).sum(dim=1)


@pytest.mark.parametrize("kind", ["net", "shaped net", "policy"])
def test_stock_nets_and_policies_are_sources(kind):
    mdp = RandomMdp(seed=2, states=6, actions=3)
    log_policy = torch.tensor(mdp.compute_log_policy(0.9), dtype=torch.float32)
    net = TabularNet(mdp.observation_space, mdp.action_space)
    net.table, source, tolerance = log_policy, net, 1e-5
    if kind == "shaped net":
        source, tolerance = BasicShapedRewardNet(mdp.observation_space, mdp.action_space), 0.1
        source._base = net
        for parameter in source.potential.parameters():
            parameter.data *= 0.05
    if kind == "policy":
        source = PPO("MlpPolicy", mdp, policy_kwargs={"net_arch": []}, device="cpu")
        source.policy.action_net.weight.data = log_policy.T
    recovered = recover_reward(
        mdp.list_transitions(), mdp, anchor=0, gamma=0.9, source=source, rules=False
    )
    assert recovered.rewards(*list_pairs(mdp)) == pytest.approx(mdp.rewards.ravel(), abs=tolerance)


@pytest.mark.parametrize("levels", [41, 400], ids=["counted", "continuous"])
def test_linear_cost_yields_per_unit_rule(levels, tmp_path):
    frame = simulate_machine_log(seed=0, levels=levels, episodes=15)
    net = save_and_load(recover_reward(frame, gamma=0.9, max_rules=3, **MACHINE), tmp_path)
    assert net.rules.weights == pytest.approx({"fix": 0, "run": 4, "run, per wear": -0.5}, rel=0.4)
    rows = pd.DataFrame({"wear": [2.0, 2.0]})
    assert net.rewards(rows, ["run", "fix"]) == pytest.approx([3, 0], abs=0.5)


def test_rare_anchor_widens_the_intervals():
    def measure_width(gain):
        frame = simulate_machine_log(seed=0, levels=41, gain=gain, idle=12, episodes=40)
        low, high = recover_reward(frame, gamma=0.9, max_rules=1, **MACHINE).rules.intervals[1]
        assert low < gain < high
        return high - low

    assert measure_width(gain=10) > 3 * measure_width(gain=4)


def test_bus_engines_agree_with_rust(public_data):
    frame = pd.read_csv(public_data / "bus-engines" / "group4.csv")
    net = recover_reward(
        frame, episode="bus", time="month", action="decision", anchor="replace", gamma=0.9999
    )
    assert net.rules.weights == {
        "keep": pytest.approx(10.075, abs=1.582),
        "replace": 0,
        "keep, per mileage_bin": pytest.approx(-0.002293, abs=0.000639),
    }


@pytest.mark.parametrize(
    ("env_id", "noise", "message"),
    [
        (BLOCKS, 0.0, "never takes the anchor 'wait'"),
        (BLOCKS, 0.2, "no differently than uniform noise"),
        ("LogicSorting-v0", 0.3, "no differently than uniform noise"),
    ],
)
def test_unidentified_reward_is_refused(env_id, noise, message):
    env = gym.make(env_id, size=4)
    demos = logic_envs.demonstrate(env, 1000, noise=noise)
    with pytest.raises(NotIdentifiedError, match=f"{message}.*expert='soft'"):
        recover_reward(demos, env, anchor=0, gamma=0.9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.0}, "gamma must be in"),
        ({"anchor": "stop"}, r"not 'stop'. There are: 'fix' \(0\), 'run' \(1\)"),
        ({"time": None}, "needs the names of its episode, time and action"),
        ({"terminated": "wear"}, "terminated must name a column of true and false"),
        ({"max_rules": 0}, "max_rules must be"),
        ({"source": lambda rows: np.zeros(3)}, "a logit per state and action"),
    ],
)
def test_invalid_option_raises_value_error(options, message):
    frame = simulate_machine_log(seed=0, levels=11, episodes=2)
    with pytest.raises(ValueError, match=message):
        recover_reward(frame, **{"gamma": 0.9, **MACHINE, **options})
