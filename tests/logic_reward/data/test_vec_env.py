import gymnasium as gym
import numpy as np
import pytest
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.vec_env import DummyVecEnv

from logic_envs.registration import ENTRY_POINTS
from logic_reward import LogicVecEnv


@pytest.mark.parametrize("env_id", ENTRY_POINTS)
@pytest.mark.parametrize(
    "settings", [{"size": (3, 5), "slip": 0.2}, {"size": 3, "fixed_horizon": True}]
)
def test_steps_match_single_envs(env_id, settings):
    batched = LogicVecEnv(env_id, 5, seed=7, **settings)
    reference = DummyVecEnv([lambda: gym.make(env_id, **settings).unwrapped] * 5)
    reference.seed(7)
    assert np.array_equal(batched.reset(), reference.reset())
    assert is_masking_supported(batched)
    rng, done_count = np.random.default_rng(0), 0
    for _ in range(60):
        masks = get_action_masks(reference)
        assert np.array_equal(get_action_masks(batched), masks)
        actions = (masks + 1.1 * rng.random(masks.shape)).argmax(axis=1)
        (*actual, infos), (*expected, expected_infos) = (
            batched.step(actions),
            reference.step(actions),
        )
        np.testing.assert_equal(actual, expected)
        np.testing.assert_equal(infos, expected_infos)
        done_count += actual[2].sum()
    assert done_count > 15


def test_reset_options_apply_per_env():
    venv = LogicVecEnv("LogicSorting-v0", 2, size=3)
    venv.set_options([{"start": [2, 1, 0]}, {"start": [0, 2, 1]}])
    assert venv.reset().tolist() == [[3, 2, 1, 0], [3, 0, 2, 1]]
    with pytest.raises(ValueError, match="from 0 to 8, got 9 at index 1"):
        venv.step(np.array([0, 9]))


@pytest.mark.parametrize("mode", ["ansi", "human", "rgb_array"])
def test_rendering_matches_single_envs(mode, monkeypatch):
    frames = []
    monkeypatch.setattr("logic_envs.core.window.show_frame", lambda frame, *_: frames.append(frame))
    batched = LogicVecEnv("LogicSorting-v0", 2, render_mode=mode)
    reference = DummyVecEnv([lambda: gym.make("LogicSorting-v0", render_mode=mode)] * 2)
    results = []
    for venv in (batched, reference):
        venv.seed(0)
        venv.reset()
        frames.clear()
        results.append((venv.render(), venv.env_method("render"), list(frames)))
    np.testing.assert_equal(*results)
    assert len(frames) == (4 if mode == "human" else 0)


def test_max_episode_steps_raises():
    with pytest.raises(ValueError, match="max_episode_steps is not supported"):
        LogicVecEnv("LogicSorting-v0", max_episode_steps=3)
