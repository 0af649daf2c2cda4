"""`fit` and the nets work in every action space, and with `Tuple` observations."""

import copy
from dataclasses import replace
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from imitation.algorithms.adversarial.airl import AIRL
from imitation.rewards.reward_nets import NormalizedRewardNet
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from scipy import stats
from scipy.special import log_expit
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv

import logic_envs
import logic_reward
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet, as_trajectories
from logic_reward.api.rule_policy import RulePolicy
from logic_reward.data.choice_sets import build_choice_sets
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.predicates.columns import Column
from logic_reward.rules.predicates.linear import LinearForm, LinearTerm
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree
from tests.logic_reward.examples import make_bits_vocabulary

SIGNED = spaces.Box(-1, 1, (2,))
BITS = spaces.MultiBinary(2)
NESTED = spaces.Dict(
    hand=spaces.Tuple([spaces.Discrete(3), spaces.MultiBinary(2)]), turn=spaces.Discrete(2)
)
# The observation space, the action space and the expert.
CASES = {
    "Box": (SIGNED, spaces.Box(-1, 1, (1, 2)), lambda x: [[np.clip(2 * x[0], -1, 1), -x[1] / 2]]),
    "unbounded": (BITS, spaces.Box(-np.inf, np.inf, (), np.float64), lambda x: 50.0 - 80 * x[1]),
    "MultiDiscrete": (
        BITS,
        spaces.MultiDiscrete([[3], [2]], start=[[-1], [0]]),
        lambda x: [[2 * x[0] - 1], [1 - x[1]]],
    ),
    "MultiBinary": (BITS, spaces.MultiBinary((1, 2)), lambda x: [[x[0] & x[1], 1 - x[0]]]),
    "nested": (NESTED, spaces.Discrete(2, start=5), lambda x: 5 + x["hand"][1][0] * x["turn"]),
}


class RandomStates(gym.Env):
    """Shows independent observations for 20 steps, and accepts only members of its action space."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = observation_space, action_space

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.observation_space.seed(seed)
        self.step_count = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(np.asarray(action)), action
        self.step_count += 1
        return self.observation_space.sample(), 0.0, False, self.step_count == 20, {}


def record_episodes(space, expert, count=12):
    space.seed(0)
    episodes = [[space.sample() for _ in range(21)] for _ in range(count)]
    return [
        logic_envs.Episode(states, np.array([*map(expert, states[:-1])]), np.zeros(20), False)
        for states in episodes
    ]


@pytest.mark.parametrize("kind", CASES)
def test_saved_policies_reproduce_expert(kind, tmp_path):
    observation_space, action_space, expert = CASES[kind]
    env, demos = RandomStates(*CASES[kind][:2]), record_episodes(observation_space, expert)
    logic_reward.fit(demos, env, timesteps=2048, strategies=1, max_rules=3).save(tmp_path)
    model = logic_reward.load(tmp_path)
    assert model.assessment.overall["rules"].right > 0.999
    policies = model.policy(env), model.policy(env, kind="rules")
    for observation in (observation_space.sample() for _ in range(20)):
        action, rule_action = (policy.predict(observation)[0] for policy in policies)
        assert action_space.contains(action)
        assert action_space.contains(rule_action)
        assert np.array_equal(action, rule_action)
        np.testing.assert_allclose(action, expert(observation), atol=0.02)
    assert model.strategy_of(demos).tolist() == [0] * len(demos)


def make_trainer(trainer_class, env, demos, net, policy, log_directory):
    venv = DummyVecEnv([lambda: copy.deepcopy(env)] * 8)
    policy_kwargs = (
        {"vocabulary": getattr(net, "base", net).vocabulary} if policy is LogicPolicy else None
    )
    ppo = PPO(policy, venv, 1e-2, 16, 128, 4, gamma=0, policy_kwargs=policy_kwargs, seed=0)
    return trainer_class(
        demonstrations=as_trajectories(demos),
        venv=venv,
        gen_algo=ppo,
        reward_net=net,
        demo_batch_size=64,
        custom_logger=configure(log_directory, []),
        allow_variable_horizon=True,
    )


FLAT_CASES = {
    "Box": (spaces.Box(-2, 2, (2,)), lambda x: [2.0 * x[0], -2.0 * x[1]]),
    "MultiDiscrete": (spaces.MultiDiscrete([3, 2]), lambda x: [2 * x[0], 1 - x[1]]),
}


@pytest.mark.parametrize(
    ("kind", "trainer_class", "policy"),
    [
        ("Box", AIRL, LogicPolicy),
        ("Box", LogicAIRL, "MlpPolicy"),
        ("MultiDiscrete", AIRL, LogicPolicy),
    ],
)
def test_adversarial_training_imitates_expert(kind, trainer_class, policy, tmp_path):
    action_space, expert = FLAT_CASES[kind]
    env, demos = RandomStates(BITS, action_space), record_episodes(BITS, expert)
    # Otherwise the rounds must find the rules, by gradient steps or by search.
    needs_start = kind == "Box" and trainer_class is AIRL
    net = LogicRewardNet.from_env(env, demos, warm_start=needs_start)
    reward_net = NormalizedRewardNet(net, RunningNorm) if needs_start else net
    trainer = make_trainer(trainer_class, env, demos, reward_net, policy, tmp_path)
    trainer.train(16 * 128)
    states = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=np.int8)
    rules = RulePolicy(net.rules, net.vocabulary, BITS, action_space)
    for actor in (rules, trainer.policy):
        actions = actor.predict(states, deterministic=True)[0]
        np.testing.assert_allclose(actions, [*map(expert, states)], atol=0.7)


def test_gradient_training_without_rules_warns_in_box():
    net = LogicRewardNet.from_env(RandomStates(BITS, SIGNED))
    with pytest.warns(UserWarning, match="Pass demonstrations"):
        net(*net.preprocess(np.ones((3, 2)), np.zeros((3, 2))))


def test_reward_is_censored_normal_log_probability():
    env = RandomStates(BITS, spaces.Box(-4, 4, (2,)))
    net = LogicRewardNet.from_env(env, action_names=["push", "turn"])
    distribution = replace(net.rules.distribution, std=(2.0, 0.5))
    node = Node(Rule(Atom("push"), [Literal(Atom("obs[0]"))]), -3.0)
    net.rules = Tree((node,), (("push", 1.0), ("turn", 0.0)), distribution=distribution)
    states, actions = np.array([[1, 0], [0, 0]]), np.array([[-1, 0.5], [4, 0]])
    expected = stats.norm.logpdf([0.5, 0], 0, 0.5)
    expected += [stats.norm.logpdf(-1, -2, 2), stats.norm.logsf(4, 1, 2)]
    assert net.predict(states, actions) == pytest.approx(expected)
    assert net(*net.preprocess(states, actions)).tolist() == pytest.approx(expected)


@pytest.mark.parametrize("trainer_class", [AIRL, LogicAIRL])
def test_training_keeps_per_unit_tree_with_large_scores(trainer_class, tmp_path):
    env = RandomStates(SIGNED, spaces.Discrete(2))
    demos = record_episodes(SIGNED, lambda x: int(x[0] > x[1]))
    prepared = prepare_inputs(env, demos)
    form = LinearForm(((Column("x", index=0), 1.0), (Column("y", index=1), -1.0)))
    prepared.vocabulary.add_predicate(term := LinearTerm(form).to_predicate())
    literals = [Literal(Atom(term.name, numeric=True))]
    nodes = (
        Node(Rule(Atom("action_0"), literals), -900),
        Node(Rule(Atom("action_1"), literals), 900),
    )
    net = LogicRewardNet(SIGNED, env.action_space, prepared.vocabulary)
    net.rules = tree = replace(net.rules, nodes=nodes)
    make_trainer(trainer_class, env, demos, net, LogicPolicy, tmp_path).train(256)
    assert net.rules == tree
    states = prepared.decisions.batches[0].facts.observations
    margins = 1800 * (states[:, 0].astype(float) - states[:, 1])
    rewards = net.predict(states, np.ones(len(states)))
    np.testing.assert_allclose(rewards, log_expit(margins), rtol=1e-5, atol=1e-4)
    choice_sets = build_choice_sets(prepared.decisions, tree.atoms)
    losses = ChoiceLikelihood().compute_tree_losses(tree, choice_sets)
    np.testing.assert_allclose(losses, -log_expit(np.abs(margins)), atol=1e-6)


def test_tuple_observations_are_read_in_every_layout():
    env = gym.make("Blackjack-v1")
    rows, actions = [(12, 3, 0), (19, 3, 1), (19, 4, 1)], np.array([1, 0])
    columns = tuple(map(np.array, zip(*rows, strict=True)))
    minari = SimpleNamespace(observations=columns, actions=actions, terminations=[False, True])
    layouts = (rows, tuple(rows), np.array(rows))
    for demo in (minari, *(logic_envs.Episode(obs, actions, np.zeros(2), True) for obs in layouts)):
        assert (
            prepare_inputs(env, [demo]).decisions.batches[0].facts.observations.tolist() == rows[:2]
        )


def test_agent_is_rolled_out_in_continuous_env(monkeypatch):
    monkeypatch.setattr("logic_reward.data.trajectories.preparation._EXPERT_STEP_COUNT", 64)
    env = gym.make("Pendulum-v1")
    agent = PPO("MlpPolicy", env, seed=0)
    (batch,) = prepare_inputs(env, agent).decisions.batches
    expected = agent.predict(batch.facts.observations, deterministic=True)[0]
    np.testing.assert_allclose(batch.actions, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("space", "action", "options", "message"),
    [
        (spaces.Box(-1, 1, (2,)), [0.0], {}, "expected 2 numbers per step"),
        (spaces.Box(-1, 1, (2,)), [0, np.nan], {}, "step 0: .* is not finite"),
        (spaces.MultiDiscrete([2, 3]), [2, 0], {}, "outside the action space"),
        (spaces.MultiBinary(2), [0, 0.5], {}, "is not an integer"),
        (spaces.Discrete(2, start=5), 1, {}, "action 1, is not one of 5 to 6"),
        (spaces.MultiBinary(2), [0, 1], {"action_names": ["a"]}, "must be 2 different names"),
        (
            spaces.MultiBinary(3),
            [0, 1, 0],
            {"predicates": make_bits_vocabulary()},
            "list 3 actions",
        ),
        (spaces.Tuple([BITS]), 0, {}, "action space must be Discrete, MultiDiscrete"),
    ],
)
def test_invalid_actions_raise(space, action, options, message):
    with pytest.raises(ValueError, match=message):
        logic_reward.fit(
            record_episodes(BITS, lambda _: action, 1), RandomStates(BITS, space), **options
        )
