"""The policy and the reward net read every supported observation space, under SB3's wrappers."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from imitation.algorithms.adversarial.airl import AIRL
from imitation.rewards.reward_nets import (
    BasicPotentialMLP,
    NormalizedRewardNet,
    RewardEnsemble,
    ShapedRewardNet,
)
from imitation.rewards.reward_wrapper import RewardVecEnvWrapper
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, VecTransposeImage

import logic_envs
import logic_reward
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet, as_trajectories
from logic_reward.data.spaces import PackedSpace, convert_to_dict, wrap_in_batch
from logic_reward.rules.tree import Node, Tree
from tests.logic_reward.examples import (
    Signals,
    make_bits_env,
    make_bits_vocabulary,
    make_rule,
    run_episodes,
)

IMAGE = spaces.Box(0, 255, (3, 4, 2), np.uint8)
# Each case has a space, and a condition on a batch of its observations.
CASES = {
    "discrete": (spaces.Discrete(4), lambda batch: batch == 2),
    "offset": (spaces.Discrete(3, start=-1), lambda batch: batch == -1),
    "multi_discrete": (spaces.MultiDiscrete([3, 2]), lambda batch: batch[:, 0] == 2),
    "matrix": (spaces.MultiDiscrete([[3, 2], [2, 3]]), lambda batch: batch[:, 1, 1] == 2),
    "double": (spaces.Box(1, 1 + 2e-12, (2,), np.float64), lambda batch: batch[:, 1] > 1 + 1e-12),
    "large": (spaces.Box(2**40, 2**40 + 9, (1,), np.int64), lambda batch: batch[:, 0] % 2 == 1),
    "image": (IMAGE, lambda batch: batch[:, 0, 1, 1] > 127),
    "nested": (
        spaces.Dict({"a": spaces.Dict({"b": spaces.Discrete(3), "c": IMAGE}), "d": IMAGE}),
        lambda batch: (batch["a"]["b"] == 1) | (batch["a"]["c"][:, 2, 0, 1] > 200),
    ),
}
TREE = Tree((Node(make_rule("act", "ready"), 2.0),), (("rest", 1.0), ("act", 0.0)))


def make_vocabulary(condition):
    vocabulary = logic_envs.Vocabulary("signals", actions=["rest", "act"])

    @vocabulary.predicate()
    def ready(facts):
        return condition(facts.observations)

    return vocabulary


def sample_batch(space, count=40):
    space.seed(0)
    return np.concatenate([wrap_in_batch(space, space.sample()) for _ in range(count)])


def make_net(name):
    space, condition = CASES[name]
    net = LogicRewardNet(space, spaces.Discrete(2), make_vocabulary(condition), normalize=False)
    net.rules = TREE
    return net


def make_env(name):
    space, condition = CASES[name]
    return Signals(space, lambda observation: int(condition(wrap_in_batch(space, observation))[0]))


def make_ppo(venv, vocabulary):
    options = {"gamma": 0, "n_steps": 64, "n_epochs": 4, "learning_rate": 3e-3, "seed": 0}
    return PPO(LogicPolicy, venv, policy_kwargs={"vocabulary": vocabulary}, **options)


@pytest.mark.parametrize("name", CASES)
def test_packed_observations_survive_float32_buffer(name):
    batch, space = sample_batch(CASES[name][0]), PackedSpace(CASES[name][0])
    assert np.array_equal(space.unpack_batch(space.pack_batch(batch).astype(np.float32)), batch)


@pytest.mark.parametrize("name", CASES)
def test_policy_with_rules_selects_top_scoring_action(name):
    space, condition = CASES[name]
    vocabulary, batch = make_vocabulary(condition), sample_batch(space)
    policy = LogicPolicy(space, spaces.Discrete(2), lambda _: 0, vocabulary=vocabulary, rules=TREE)
    expected = condition(batch)
    assert 0 < expected.mean() < 1
    for deterministic in (True, False):
        actions, _ = policy.predict(convert_to_dict(batch), deterministic=deterministic)
        assert np.array_equal(actions, expected)
    assert policy.predict(space.sample())[0].shape == ()


@pytest.mark.parametrize("name", CASES)
def test_reward_net_accepts_none_for_unread_arguments(name):
    net, batch = make_net(name), sample_batch(CASES[name][0])
    arguments = convert_to_dict(batch), np.ones(len(batch), dtype=int), None, None
    expected = 2.0 * CASES[name][1](batch)
    for predict in (net.predict, net.predict_processed, net.predict_th):
        assert predict(*arguments).tolist() == expected.tolist()
    assert net(*net.preprocess(*arguments)).tolist() == expected.tolist()


@pytest.mark.parametrize("name", [name for name in CASES if name != "matrix"])
def test_imitation_wrappers_accept_reward_net(name):
    net, (space, condition) = make_net(name), CASES[name]
    batch = sample_batch(space)
    transitions = batch, np.ones(len(batch), dtype=int), batch, np.zeros(len(batch), dtype=bool)
    expected = pytest.approx(2.0 * condition(batch), abs=1e-4)
    # With a discount of 1 and equal states, the potential cancels.
    potential = BasicPotentialMLP(space, (4,), activation=torch.nn.Tanh)
    shaped = ShapedRewardNet(net, potential, discount_factor=1)
    assert shaped.predict(*transitions) == expected
    assert NormalizedRewardNet(shaped, RunningNorm).predict_processed(*transitions) == expected
    assert RewardEnsemble(space, net.action_space, [net, shaped]).predict(*transitions) == expected


@pytest.mark.parametrize("name", ["offset", "matrix", "nested"])
def test_reward_net_decodes_slices_of_preprocessed_batch(name):
    net, batch = make_net(name), sample_batch(CASES[name][0])
    states, actions, _, _ = net.preprocess(convert_to_dict(batch), np.ones(len(batch), dtype=int))
    assert net(states[5:], actions[5:]).tolist() == (2.0 * CASES[name][1](batch[5:])).tolist()


@pytest.mark.parametrize("name", ["matrix", "double", "image", "nested"])
def test_fit_trains_network_on_exact_observations(name):
    env, (space, condition) = make_env(name), CASES[name]

    observations = sample_batch(space, 101)
    demos = [
        logic_envs.Episode(
            convert_to_dict(observations), condition(observations)[:-1] * 1, np.zeros(100), False
        )
    ]
    model = logic_reward.fit(demos, env, predicates=make_vocabulary(condition), timesteps=2048)
    batch, policy = sample_batch(space), model.policy(env)
    policy.rules = None
    assert np.array_equal(
        policy.predict(convert_to_dict(batch), deterministic=True)[0], condition(batch)
    )


def test_default_policy_follows_rules_on_near_tie_and_after_saving(tmp_path):
    env = make_bits_env()
    model = logic_reward.fit(
        run_episodes(env, env.answer, 5), env, predicates=make_bits_vocabulary(), timesteps=2048
    )
    # This tree contradicts the trained network, with a margin of 0.001 or an exact tie.
    tree = Tree((Node(make_rule("act", "not ready"), 0.001),), (("rest", 0.0), ("act", 0.0)))
    replace(model, strategies=((1.0, tree),)).save(tmp_path)
    policy = logic_reward.load(tmp_path, make_bits_vocabulary()).policy(env)
    observations = np.int8([[0, 0, 0], [0, 1, 1], [1, 0, 0], [1, 1, 1]])
    tensors = policy.obs_to_tensor(observations)[0]
    assert policy.predict(observations, deterministic=True)[0].tolist() == [1, 1, 0, 0]
    assert policy(tensors, deterministic=True)[0].tolist() == [1, 1, 0, 0]
    expected = [[0, 1], [0, 1], [0.5, 0.5], [0.5, 0.5]]
    assert policy.get_distribution(tensors).distribution.probs.tolist() == expected
    log_probabilities = policy.evaluate_actions(tensors, torch.ones(4))[1]
    assert log_probabilities.exp().tolist() == pytest.approx([1, 1, 0.5, 0.5])


@pytest.mark.parametrize("is_transposed_by_user", [False, True])
def test_predicates_read_image_layout_passed_to_ppo(is_transposed_by_user, tmp_path):
    venv, condition = DummyVecEnv([lambda: make_env("image")] * 4), CASES["image"][1]
    batch = observations = sample_batch(IMAGE)
    vocabulary = make_vocabulary(condition)
    if is_transposed_by_user:
        venv, observations = VecTransposeImage(venv), batch.transpose(0, 3, 1, 2)
        vocabulary = make_vocabulary(lambda images: images[:, 1, 0, 1] > 127)
    ppo = make_ppo(venv, vocabulary).learn(512)
    ppo.save(tmp_path / "ppo")
    for algorithm in (ppo, PPO.load(tmp_path / "ppo")):
        actions, _ = algorithm.predict(observations, deterministic=True)
        assert np.array_equal(actions, condition(batch))


def test_logic_airl_accepts_transposed_env_of_algorithm():
    env, net = make_env("image"), make_net("image")
    ppo = make_ppo(DummyVecEnv([lambda: make_env("image")] * 4), net.vocabulary)
    demos = run_episodes(env, env.answer, 5)
    LogicAIRL(demonstrations=demos, venv=ppo.get_env(), gen_algo=ppo, reward_net=net).train(512)
    batch = sample_batch(IMAGE)
    assert np.array_equal(ppo.predict(batch, deterministic=True)[0], CASES["image"][1](batch))


def test_ppo_with_matrix_of_categories_is_rejected():
    with pytest.raises(ValueError, match=r"MultiDiscrete space of shape \(2, 2\)"):
        make_ppo(make_env("matrix"), make_net("matrix").vocabulary)


def test_normalized_observations_are_rejected(tmp_path):
    # CartPole's normalised observations are mostly valid raw ones too.
    venv = DummyVecEnv([lambda: gym.make("CartPole-v1")] * 2)
    net, normalized = LogicRewardNet.from_env(venv), VecNormalize(venv)
    demos = as_trajectories(run_episodes(gym.make("CartPole-v1"), lambda _: 0, 3))
    net.save(tmp_path / "net")

    def train_after_set_env():
        ppo = make_ppo(venv, net.vocabulary)
        ppo.set_env(normalized)
        ppo.learn(128)

    def train_stock_airl():
        ppo, logger = PPO("MlpPolicy", normalized, n_steps=32), configure(tmp_path, [])
        components = {
            "demonstrations": demos,
            "venv": normalized,
            "gen_algo": ppo,
            "reward_net": net,
        }
        AIRL(**components, demo_batch_size=8, custom_logger=logger).train(64)

    for operation in (
        lambda: make_ppo(normalized, net.vocabulary),
        train_after_set_env,
        train_stock_airl,
        lambda: LogicRewardNet.load(tmp_path / "net", normalized),
        lambda: RewardVecEnvWrapper(normalized, net.predict).step(np.zeros(2, dtype=int)),
        lambda: LogicAIRL(
            demonstrations=demos, venv=venv, gen_algo=PPO("MlpPolicy", normalized), reward_net=net
        ),
    ):
        with pytest.raises(ValueError, match="VecNormalize"):
            operation()


def test_normalization_that_predicates_do_not_read_is_accepted():
    venv = DummyVecEnv([lambda: gym.make("CartPole-v1")] * 2)
    net = LogicRewardNet.from_env(venv)
    assert make_ppo(VecNormalize(venv, norm_obs=False), net.vocabulary).learn(128).num_timesteps
    outer = VecNormalize(RewardVecEnvWrapper(venv, net.predict), norm_reward=False)
    ppo = PPO("MlpPolicy", outer, n_steps=32, n_epochs=1).learn(64)
    assert np.allclose(ppo.rollout_buffer.rewards, -np.log(2))


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("states", [[0], [0, 1, 0]])
def test_state_without_legal_action_has_finite_reward(states, normalize):
    vocabulary = logic_envs.Vocabulary("gate")

    @vocabulary.action()
    def enter(facts):
        return facts.observations == 1

    net = LogicRewardNet(spaces.Discrete(2), spaces.Discrete(1), vocabulary, normalize=normalize)
    arguments = np.array(states), np.zeros(len(states), dtype=int)
    expected = [0 if state else -5 for state in states]
    assert net.predict(*arguments).tolist() == expected
    rewards = net(*net.preprocess(*arguments))
    rewards.sum().backward()
    assert rewards.tolist() == expected
    assert net.energy.intercepts.grad.isfinite().all()
    policy = LogicPolicy(
        net.observation_space, net.action_space, lambda _: 0, vocabulary=vocabulary
    )
    assert policy.predict_values(torch.tensor(states)).isfinite().all()
    for deterministic in (True, False):
        with pytest.raises(ValueError, match="No action is legal in the observation 0"):
            policy.predict(np.array(states), deterministic=deterministic)


def test_training_replaces_rules_by_network():
    env = make_env("discrete")
    ppo = make_ppo(env, make_vocabulary(lambda batch: batch != 2))
    ppo.policy.rules, states = TREE, np.arange(4)
    ppo.policy.evaluate_actions(torch.arange(4), torch.zeros(4))
    assert ppo.predict(states, deterministic=True)[0].tolist() == [1, 1, 0, 1]
    assert ppo.learn(512).predict(states, deterministic=True)[0].tolist() == [0, 0, 1, 0]
