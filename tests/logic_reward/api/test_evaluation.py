import json
import threading
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import logic_envs
import logic_reward
from logic_reward.api.fit_returns import add_return_summary
from logic_reward.data.signature import compute_signature
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.data.trajectories.reader import read_trajectories
from logic_reward.rules.returns import ReturnEstimate, ReturnSummary
from logic_reward.rules.tree import Node, Tree
from tests.logic_reward.examples import (
    GN1,
    Signals,
    make_bits_env,
    make_bits_vocabulary,
    make_rule,
    run_episodes,
)


def make_model(env, *literals):
    """Return a model that acts where `literals` hold, by default the correct ones, with no fit."""
    rule = make_rule("act", *(literals or ("ready", "not blocked")))
    tree, vocabulary = (
        Tree((Node(rule, 2.0),), (("rest", 1.0), ("act", 0.0))),
        make_bits_vocabulary(),
    )
    return logic_reward.Model(vocabulary, ((1.0, tree),), compute_signature(env, vocabulary))


def summarize(model, env, demonstrations):
    if not hasattr(demonstrations, "predict"):
        demonstrations = read_trajectories(demonstrations)
    return add_return_summary(model, env, demonstrations, 0, False)


class Endless(gym.Wrapper):
    def step(self, action):
        return *self.env.step(action)[:2], False, False, {}


class Uncopyable(gym.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.lock = threading.Lock()


class Parity(gym.Env):
    """Rewards the action that equals the parity of the step index, which is not observed."""

    observation_space, action_space = MultiBinary(3), Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.index, self.length = 0, self.np_random.integers(3, 9)
        return np.zeros(3, np.int8), {}

    def step(self, action):
        reward, self.index = float(action == self.index % 2) / self.length, self.index + 1
        return np.zeros(3, np.int8), reward, self.index == self.length, False, {}


@pytest.mark.parametrize(
    "wrap",
    [
        lambda make: make(),
        lambda make: Uncopyable(make()),
        lambda make: DummyVecEnv([make] * 3),
        lambda make: VecNormalize(DummyVecEnv([make] * 3), norm_obs=False),
    ],
    ids=["env", "uncopyable", "vec_env", "normalized_rewards"],
)
def test_returns_match_sequential_episodes(wrap):
    def make_env():
        return make_bits_env(sudden_death=True)

    episodes = run_episodes(make_env(), lambda bits: bits[0], 7, seed=11)
    returns = [episode.rews.sum() for episode in episodes]
    rules, expert, random = logic_reward.evaluate(
        make_model(make_env(), "ready"),
        wrap(make_env),
        episodes=7,
        seed=11,
        expert=make_env().answer,
    )
    assert rules.mean_return == pytest.approx(np.mean(returns))
    assert rules.standard_error == pytest.approx(np.std(returns, ddof=1) / 7**0.5)
    assert (expert.policy, expert.mean_return, expert.scaled_score) == ("expert", 20, 1)
    assert (random.policy, random.scaled_score, rules.solved) == ("random", 0, None)
    expected = (rules.mean_return - random.mean_return) / (20 - random.mean_return)
    assert rules.scaled_score == pytest.approx(expected)


def test_function_expert_receives_one_dict_observation():
    env = Signals(Dict(mode=Discrete(3)), lambda state: int(state["mode"] == 1))
    vocabulary = prepare_inputs(env, run_episodes(env, env.answer, 2)).vocabulary
    tree = Tree((), tuple((schema.name, 0.0) for schema in vocabulary.schemas))
    model = logic_reward.Model(vocabulary, ((1.0, tree),), compute_signature(env, vocabulary))
    assert logic_reward.evaluate(model, env, episodes=3, expert=env.answer)[1].mean_return == 20


@pytest.mark.parametrize("make_env", [Parity, lambda: DummyVecEnv([Parity] * 4)])
def test_recurrent_expert_keeps_state_per_episode(make_env):
    def alternate(observations, state, episode_start):
        index = np.where(episode_start, 0, 0 if state is None else state + 1)
        return index % 2, index

    scores = logic_reward.evaluate(make_model(Parity()), make_env(), episodes=60, expert=alternate)
    assert scores[1].mean_return == pytest.approx(1)
    assert scores[0].mean_return < 0.7


def test_lstm_agent_matches_sequential_episodes():
    env = make_bits_env(sudden_death=True)
    agent = RecurrentPPO("MlpLstmPolicy", env, seed=0, policy_kwargs={"lstm_hidden_size": 8})
    returns = []
    for seed in range(10):
        observation, state, done = env.reset(seed=seed)[0], None, False
        returns.append(0)
        while not done:
            action, state = agent.predict(observation, state, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            returns[-1], done = returns[-1] + reward, terminated or truncated
    scores = logic_reward.evaluate(make_model(env), env, episodes=10, seed=0, expert=agent)
    assert scores[1].mean_return == pytest.approx(np.mean(returns))


def test_env_without_time_limit_stops_at_max_steps():
    env = Endless(make_bits_env())
    for options, expected in (({}, 1000), ({"max_steps": 30}, 30)):
        (score,) = logic_reward.evaluate(make_model(env), env, episodes=1, random=False, **options)
        assert (score.mean_return, score.standard_error, score.unfinished) == (expected, None, 1)


@pytest.fixture
def gn1_model(blocks_env):
    vocabulary = logic_envs.vocabulary(blocks_env)
    return logic_reward.Model(vocabulary, ((1.0, GN1),), compute_signature(blocks_env, vocabulary))


@pytest.mark.parametrize("fixed_horizon", [False, True])
def test_suite_expert_matches_its_demonstrations(gn1_model, fixed_horizon):
    env = gym.make("LogicBlocksWorld-v0", size=(4, 7), fixed_horizon=fixed_horizon)
    episodes = logic_envs.demonstrate(env, 20, seed=3)
    _, expert = logic_reward.evaluate(gn1_model, env, episodes=20, seed=3)
    assert expert.mean_return == pytest.approx(np.mean([item.rews.sum() for item in episodes]))
    assert expert.moves == np.mean([item.rews.argmax() + 1 for item in episodes])


def test_suite_env_applies_reward_wrapper(gn1_model):
    env = gym.wrappers.TransformReward(gym.make("LogicBlocksWorld-v0"), lambda _: -1.0)
    rules, _, random = logic_reward.evaluate(gn1_model, env, episodes=5, random=True)
    assert (rules.solved, rules.mean_return, random.solved) == (1, -rules.moves, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"expert": "gn1"}, "names an expert of the logic_envs suite"),
        ({"expert": 3}, "expert must be an agent"),
        ({"expert": lambda _: 5}, "expert's actions do not fit"),
        ({"max_steps": 0}, "max_steps must be"),
    ],
)
def test_invalid_option_raises(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        logic_reward.evaluate(make_model(make_bits_env()), make_bits_env(), episodes=2, **options)


def test_fit_stores_and_prints_returns(tmp_path, capsys):
    env = make_bits_env()
    episodes = iter(run_episodes(env, env.answer, 10))
    model = logic_reward.fit(episodes, env, strategies=1, timesteps=2048)
    returns, output = model.about["returns"], capsys.readouterr()
    assert returns["rules"]["mean"] == returns["expert"]["mean"] == 20
    assert returns["random"]["mean"] == pytest.approx(10, abs=2)
    assert (returns["scaled_score"], returns["falls_short"], output.out) == (1, False, "")
    assert "rules 20.0 ± 0.0, expert 20.0 ± 0.0" in output.err
    model.save(tmp_path / "model")
    loaded = logic_reward.load(tmp_path / "model")
    assert loaded.about == model.about == json.loads(json.dumps(model.about))
    assert "# Scaled score: 1.00" in str(loaded)
    assert "returns" not in loaded.with_size(0).about


def test_shortfall_is_first_line(tmp_path, capsys):
    env = make_bits_env()
    model = summarize(make_model(env, "ready"), env, run_episodes(env, env.answer, 10))
    assert capsys.readouterr().err == ""
    # The rule is wrong in a quarter of the states, and a random policy in half.
    assert model.about["returns"]["scaled_score"] == pytest.approx(0.5, abs=0.15)
    assert str(model).startswith("# The rules fall short of the expert. Try ")
    assert model.with_rules(str(model)).rules == model.rules
    model.report(tmp_path / "report.html")
    assert "<ul>\n<li>The rules fall short" in (tmp_path / "report.html").read_text("utf-8")


def test_agent_is_run_for_expert_return():
    env = make_bits_env()
    model = summarize(make_model(env, "blocked"), env, make_model(env).policy(env, "rules"))
    assert model.about["returns"]["expert"]["mean"] == 20


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda episode: replace(episode, rews=None), "recorded rewards"),
        (lambda episode: replace(episode, rews=episode.rews * 0), "placeholder"),
        (
            lambda episode: logic_envs.Episode(
                episode.obs[:6], episode.acts[:5], episode.rews[:5], False
            ),
            "stop before their episodes end",
        ),
    ],
)
def test_incomparable_rewards_leave_expert_unknown(change, reason):
    env = gym.wrappers.TimeLimit(make_bits_env(), 20)
    episodes = map(change, run_episodes(env, env.unwrapped.answer, 3))
    text = str(summarize(make_model(env, "blocked"), env, episodes))
    assert text.startswith("# The rules do not clearly beat random.")
    assert "expert unknown" in text
    assert reason in text


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"size": 5}, "other problem sizes"), ({"fixed_horizon": True}, "another fixed_horizon")],
)
def test_other_suite_settings_leave_expert_unknown(gn1_model, blocks_env, settings, reason):
    episodes = logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0", **settings), 5)
    returns = summarize(gn1_model, blocks_env, episodes).about["returns"]
    assert (returns["expert"], returns["falls_short"]) == (None, False)
    assert reason in returns["notes"][0]


def test_endless_env_runs_for_demonstrated_length():
    env = make_bits_env()
    model = summarize(make_model(env), Endless(env), run_episodes(env, env.answer, 3))
    assert model.about["returns"]["rules"]["mean"] == 20
    assert "stopped at 20 steps" in str(model)


def test_step_error_is_reported_without_raising():
    class Offline(gym.Wrapper):
        def step(self, action):
            raise NotImplementedError("no simulator")

    env = make_bits_env()
    model = summarize(make_model(env), Offline(env), run_episodes(env, env.answer, 3))
    assert model.about["returns"]["rules"] is None
    assert str(model).endswith("a rollout raised NotImplementedError: no simulator")


@pytest.mark.parametrize(
    ("rules", "expert", "expected"),
    [
        ((80, 3, 30), (100, 4, 30), True),
        ((90, 3, 30), (100, 4, 30), False),
        ((99.5, 0, 30), (100, 0, 30), False),
        ((80, 3, 30), (100, None, 1), False),
    ],
)
def test_shortfall_must_exceed_noise(rules, expert, expected):
    estimates = (ReturnEstimate(*values) for values in (rules, expert, (0, 1, 30)))
    assert ReturnSummary.from_estimates(*estimates).falls_short == expected
