"""Linear rules and refined thresholds, against experts whose formulas are known."""

import gymnasium as gym
import numpy as np
import pytest
from imitation.data.types import Trajectory

import logic_reward
from logic_reward.data.trajectories.reader import Trajectory as Episode
from logic_reward.pipelines.numeric_rules import fit_numeric_rules
from logic_reward.pipelines.preparation import prepare_training_data
from logic_reward.rules.complexity import count_numbers
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.conditions import find_numeric_columns
from logic_reward.search.config import RuleSettings
from logic_reward.selection.episode_distance import EpisodeDistance
from logic_reward.selection.halving import run_successive_halving

pytestmark = pytest.mark.usefixtures("small_linear_budget")

NAMES = ["x", "y", "pressure"]
CHOICE, FORCE = gym.spaces.Discrete(2), gym.spaces.Box(-1, 1, (1,))


def sample_states(rng, count):
    return (rng.uniform(-1, 1, (count, 3)) * [1, 1, 50] + [0, 0, 1000]).astype(np.float32)


class IndependentStates(gym.Env):
    observation_space = gym.spaces.Box(-2000, 2000, (3,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        return sample_states(self.np_random, 1)[0], {}

    def step(self, action):
        return sample_states(self.np_random, 1)[0], 0.0, False, False, {}


def choose_by_plane(states):
    return (states[:, 0] - 2 * states[:, 1] > 0.3).astype(int)


def push_piecewise(states):
    x, y = states[:, :1], states[:, 1:2]
    return np.clip(np.where(x + y > 0, 3 * x, -0.5 * y), -1, 1)


def record_episodes(expert, noise=0.0):
    rng = np.random.default_rng(0)
    episodes = []
    for states in sample_states(rng, 20 * 31).reshape(20, 31, 3):
        actions = expert(states[:-1])
        if noise:
            actions = np.where(rng.random(30) < noise, rng.integers(2, size=30), actions)
        episodes.append(Trajectory(states, actions, None, False))
    return episodes


def fit_rules(expert, space=CHOICE, noise=0.0, labeller=None, pins=(), bans=(), **settings):
    env = gym.wrappers.TimeLimit(IndependentStates(space), 30)
    prepared, rule_settings = prepare_training_data(
        env,
        record_episodes(expert, noise),
        None,
        RuleSettings(max_rules=3, **settings),
        feature_names=NAMES,
        pins=pins,
        bans=bans,
    )
    return fit_numeric_rules(env, prepared.decisions, rule_settings, 0, labeller)


def compute_errors(result, expert):
    states = sample_states(np.random.default_rng(1), 2000)
    scores = score_actions(result.tree, result.dataset.vocabulary.facts(states))
    return np.abs(result.tree.distribution.mode(scores) - expert(states))


@pytest.mark.parametrize(("noise", "max_error"), [(0.0, 0.01), (0.1, 0.02)])
def test_plane_is_recovered_without_the_irrelevant_feature(noise, max_error):
    result = fit_rules(choose_by_plane, noise=noise)
    assert compute_errors(result, choose_by_plane).mean() < max_error
    assert len(result.tree) == 1 and "pressure" not in str(result.tree)
    assert count_numbers(result.tree, result.dataset.vocabulary) <= 4


def test_piecewise_linear_action_is_recovered_through_its_bounds():
    result = fit_rules(push_piecewise, FORCE)
    assert compute_errors(result, push_piecewise).mean() < 0.03
    assert result.size_table[len(result.tree)].tree == result.tree


def test_feature_with_a_large_mean_keeps_its_units():
    def expert(states):
        return (states[:, 2] - 1000 > 40 * states[:, 0]).astype(int)

    assert compute_errors(fit_rules(expert), expert).mean() < 0.02


def test_threshold_expert_gets_refined_thresholds_and_no_linear_rule():
    result = fit_rules(lambda s: ((s[:, 0] > 0.27) & (s[:, 1] > -0.43)).astype(int))
    assert result.tree is None
    values = [getattr(p.label, "value", None) for p in result.dataset.vocabulary.offered]
    for expected in (0.27, -0.43):
        assert min(abs(value - expected) for value in values if value is not None) < 0.021


@pytest.mark.parametrize("settings", [{"linear": False}, {"max_literals": 1}, {"hinge": False}])
def test_settings_that_exclude_linear_rules_are_respected(settings):
    assert fit_rules(choose_by_plane, **settings).tree is None


def test_banned_feature_is_not_read():
    def expert(states):
        return (states[:, 0] - states[:, 1] + (states[:, 2] - 1000) / 200 > 0).astype(int)

    assert "pressure" in str(fit_rules(expert).tree)
    assert "pressure" not in str(fit_rules(expert, bans=["pressure"]).tree)


def test_pinned_term_is_kept_and_weighted():
    result = fit_rules(choose_by_plane, pins=["action_1, per (x - 2 * y)"])
    assert [str(rule) for rule in result.tree.rules] == ["action_1, per (x - 2 * y)"]
    assert compute_errors(result, choose_by_plane).mean() < 0.01


def test_expert_is_queried_in_states_outside_the_demonstrations():
    queried = []

    def labeller(states):
        queried.extend(states[:, 0])
        return choose_by_plane(states)

    result = fit_rules(choose_by_plane, labeller=labeller)
    demonstrated = np.concatenate([e.obs[:, 0] for e in record_episodes(choose_by_plane)])
    assert len(queried) > 1000 and np.isin(queried, demonstrated).mean() < 0.01
    assert compute_errors(result, choose_by_plane).mean() < 0.003


def test_fit_with_a_time_limit_gives_a_model_whose_policies_agree(tmp_path):
    env = gym.wrappers.TimeLimit(IndependentStates(CHOICE), 30)
    model = logic_reward.fit(record_episodes(choose_by_plane), env, time_limit=1e-3)
    assert model.about["timesteps"] < 2048
    model.save(tmp_path / "model")
    loaded, states = (
        logic_reward.load(tmp_path / "model"),
        sample_states(np.random.default_rng(2), 500),
    )
    actions = loaded.policy(env, "rules").predict(states)[0]
    assert (actions == choose_by_plane(states)).mean() > 0.95
    assert np.array_equal(loaded.policy(env).predict(states, deterministic=True)[0], actions)
    assert str(loaded.sizes()) == str(model.sizes())


@pytest.mark.parametrize("time_limit", [0, -1, "5", True, float("nan")])
def test_invalid_time_limit_is_rejected(time_limit):
    with pytest.raises(ValueError, match="time_limit must be a positive number"):
        logic_reward.fit(
            record_episodes(choose_by_plane), IndependentStates(CHOICE), time_limit=time_limit
        )


def test_distance_counts_ending_early_and_late():
    def make_ramp(length):
        return np.minimum(np.arange(length + 1), 10)[:, None] * np.ones(3, dtype=np.float32)

    episodes = [Trajectory(make_ramp(10), np.zeros(10, int), None, True)] * 12
    env = gym.wrappers.TimeLimit(IndependentStates(CHOICE), 30)
    dataset = prepare_training_data(env, episodes, None, RuleSettings())[0].decisions
    distance = EpisodeDistance(dataset, find_numeric_columns(dataset.vocabulary))
    same, late, never, early = (
        distance.compute_distance(Episode(make_ramp(length), np.zeros(length), terminated))
        for length, terminated in ((10, True), (12, True), (20, False), (3, True))
    )
    # Of 20 time steps, the flag differs in 2 and in 11. It is half of the features.
    assert [same, late, never] == pytest.approx([0, 2 / 20 * 0.5**0.5, 11 / 20 * 0.5**0.5])
    assert early > never


def test_successive_halving_accumulates_costs_across_rounds():
    costs = iter([{"a": 0, "b": 5, "c": 6, "d": 7}, {"a": 3, "b": 1}])

    def compute_costs(candidates):
        round_costs = next(costs)
        return np.array([[round_costs[candidate]] for candidate in candidates])

    assert run_successive_halving("dcba", compute_costs, 2) == "a"
