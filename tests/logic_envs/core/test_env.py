import copy
import pickle
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils import env_checker
from stable_baselines3.common import env_checker as sb3_env_checker

from logic_envs.core.env import LogicEnv
from logic_envs.core.task import get_task
from logic_envs.registration import find_id
from logic_envs.wrappers import PredicateObservation


@pytest.fixture(autouse=True)
def raise_frame_rate(monkeypatch):
    monkeypatch.setitem(LogicEnv.metadata, "render_fps", 1000)


def collect_observations(env, steps):
    """Take the last legal action at every step, across episodes, and return the observations."""
    observations = []
    for _ in range(steps):
        last_legal = np.flatnonzero(env.unwrapped.action_masks())[-1]
        observation, _, terminated, truncated, _ = env.step(last_legal)
        observations.append(env.reset()[0] if terminated or truncated else observation)
    return np.array(observations)


@pytest.mark.parametrize("settings", [{}, {"size": (2, 5), "slip": 0.3, "fixed_horizon": True}])
def test_env_checkers_emit_no_warning(env_id, settings):
    with warnings.catch_warnings(record=True, action="always") as caught:
        env_checker.check_env(gym.make(env_id, **settings).unwrapped)
        sb3_env_checker.check_env(gym.make(env_id, **settings))
        sb3_env_checker.check_env(PredicateObservation(gym.make(env_id, **settings)))
    assert [str(warning.message) for warning in caught] == []


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("render_mode", ["human", "rgb_array"])
def test_copied_env_is_identical_and_independent(env_id, clone, render_mode):
    env = gym.make(env_id, size=(2, 3), slip=0.3, render_mode=render_mode)
    env.reset(seed=0)
    env.render()
    copied_env = clone(env)
    steps = 2 if render_mode == "human" else 40
    assert np.array_equal(collect_observations(env, steps), collect_observations(copied_env, steps))
    assert np.array_equal(env.render(), copied_env.render())
    env.close()


def test_returned_arrays_are_copies(env_id):
    env = gym.make(env_id)
    observation, info = env.reset(seed=0)
    expected = observation.copy(), info["action_mask"].copy()
    observation[:], info["action_mask"][:] = 0, False
    observation, *_, info = env.step(0)
    np.testing.assert_equal((observation, info["action_mask"]), expected)


@pytest.mark.parametrize("size", [(3, 6), [3, 6], range(3, 7)])
def test_every_size_of_a_range_occurs(env_id, size):
    env = gym.make(env_id, size=size)
    assert {env.reset(seed=seed)[0][0] for seed in range(40)} == {3, 4, 5, 6}


def test_env_steps_at_min_and_max_size(env_id):
    for size in get_task(gym.make(env_id)).size_limits:
        env = gym.make(env_id, size=size)
        before, info = env.reset(seed=0)
        after, *_ = env.step(np.flatnonzero(info["action_mask"])[-1])
        assert after[0] == size
        assert not np.array_equal(before, after)


def test_moves_slip_at_the_given_rate(env_id):
    env = gym.make(env_id, slip=0.3)
    instance = get_task(env).to_options(env.reset(seed=0)[0])
    is_unchanged = []
    for _ in range(600):
        before, info = env.reset(options=instance)
        is_unchanged.append(
            np.array_equal(before, env.step(np.flatnonzero(info["action_mask"])[-1])[0])
        )
    assert np.mean(is_unchanged) == pytest.approx(0.3, abs=0.06)


@pytest.mark.parametrize("action_type", [np.int64, np.uint8, np.array])
def test_numpy_actions_are_accepted(env_id, action_type):
    env = gym.make(env_id)
    action = int(np.flatnonzero(env.reset(seed=0)[1]["action_mask"])[-1])
    expected = env.step(action)[0]
    env.reset(seed=0)
    assert np.array_equal(env.step(action_type(action))[0], expected)


@pytest.mark.parametrize("action", [-1, 10**30, 1.0, "1", None, True, [1], np.array([1, 2])])
def test_invalid_action_is_rejected(env_id, action):
    env = gym.make(env_id).unwrapped
    env.reset(seed=0)
    for invalid_action in (action, env.action_space.n):
        with pytest.raises(ValueError, match="action must be an integer from 0 to"):
            env.step(invalid_action)


def test_step_and_render_require_reset(env_id):
    env = gym.make(env_id, render_mode="ansi").unwrapped
    for call in (lambda: env.step(0), env.render):
        with pytest.raises(gym.error.ResetNeeded, match="Call reset"):
            call()


@pytest.mark.filterwarnings("ignore:.*render_mode")
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"size": 1}, "size must be from 2 to"),
        ({"size": 10**6}, "size must be from 2 to"),
        ({"size": (6, 3)}, "min <= max"),
        ({"size": 4.0}, "must be an integer"),
        ({"size": (3, 4, 5)}, "pair"),
        ({"slip": 1.5}, "slip must be a probability"),
        ({"slip": float("nan")}, "slip must be a probability"),
        ({"fixed_horizon": "no"}, "True or False"),
        ({"render_mode": "svg"}, "render_mode must be one of"),
    ],
)
def test_invalid_setting_is_rejected(env_id, settings, message):
    with pytest.raises(ValueError, match=message):
        gym.make(env_id, **settings)


def test_mismatched_reset_options_are_rejected(env_id):
    env = gym.make(env_id, size=5)
    instance = get_task(env).to_options(env.reset(seed=0)[0])
    for size in (4, 6):
        with pytest.raises(ValueError, match="Make the env with size=5"):
            gym.make(env_id, size=size).reset(options=instance)
    with pytest.raises(ValueError, match="Unknown reset option 'colour'"):
        env.reset(options={**instance, "colour": 1})


def test_rng_replaced_mid_episode_determines_action_noise():
    env = gym.make("LogicSorting-v0", size=20, slip=0.5).unwrapped
    before, _ = env.reset(seed=0)
    env.np_random, slipped = np.random.default_rng(7), []
    for _ in range(12):
        after = env.step(1)[0]
        slipped.append(np.array_equal(before, after))
        before = after
    assert slipped == (np.random.default_rng(7).random(12) < 0.5).tolist()


def test_subclass_has_no_env_id():
    env = gym.make("LogicSorting-v0")
    subclass = type("Mine", (type(env.unwrapped),), {})
    assert [find_id(candidate) for candidate in (env, subclass(), None)] == [
        "LogicSorting-v0",
        None,
        None,
    ]
