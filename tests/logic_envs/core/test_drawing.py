from itertools import combinations

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.core import scene
from logic_envs.core.drawing import pygame, wrap_caption
from logic_envs.core.env import LogicEnv
from logic_envs.core.task import get_task


@pytest.mark.parametrize("render_mode", ["rgb_array", "ansi"])
def test_frame_depends_on_state_and_not_on_padding(env_id, render_mode):
    env = gym.make(env_id, size=6, render_mode=render_mode)
    padded = gym.make(env_id, size=(2, 9), render_mode=render_mode)
    state, info = env.reset(seed=0)
    padded.reset(options=get_task(env).to_options(state))
    assert np.array_equal(env.render(), padded.render())
    env.step(np.flatnonzero(info["action_mask"])[-1])
    assert not np.array_equal(env.render(), padded.render())


def test_window_shows_the_rgb_frame(env_id, monkeypatch):
    monkeypatch.setitem(LogicEnv.metadata, "render_fps", 1000)
    human, pixels = (gym.make(env_id, render_mode=mode) for mode in ("human", "rgb_array"))
    for env in (human, pixels):
        env.step(np.flatnonzero(env.reset(seed=0)[1]["action_mask"])[-1])
    window_pixels = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert np.array_equal(window_pixels, pixels.render())
    human.close()
    assert pygame.display.get_surface() is None


def test_rendering_works_after_pygame_quit():
    env = gym.make("LogicSorting-v0", render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    pygame.quit()
    assert np.array_equal(env.render(), before)


@pytest.mark.parametrize("size", [2, 3, 8, 30, 80])
def test_every_object_is_legible_and_can_be_clicked(env_id, size):
    env, canvas = gym.make(env_id, size=size), scene.Area(0, 0, scene.WIDTH, scene.HEIGHT)
    for episode in logic_envs.demonstrate(env, 4):
        state = episode.obs[len(episode) // 2]
        shapes = list(get_task(env).view.shapes(state))
        hotspots = {
            shape.object: shape.area for shape in shapes if isinstance(shape, scene.Hotspot)
        }
        assert len(hotspots) == logic_envs.vocabulary(env).facts(state[None]).object_count
        for object_index, area in hotspots.items():
            assert canvas.contains_point((area.left, area.top))
            assert canvas.contains_point((area.left + area.width, area.bottom))
            assert scene.find_object_at(shapes, (area.centre[0], area.bottom - 1)) == object_index
        labels = [
            shape for shape in shapes if isinstance(shape, scene.Label) and shape.text.isdigit()
        ]
        assert min(label.size for label in labels) >= 9
        for first, second in combinations(labels, 2):
            assert abs(complex(*first.centre) - complex(*second.centre)) > min(
                first.size, second.size
            )


def test_captions_wrap_and_replace_unicode_arrows():
    assert wrap_caption("a ← b\nc") == ["a <- b", "c"]
    lines = wrap_caption("not placed(X), " * 20)
    assert len(lines) > 1
    assert " ".join(lines) == ("not placed(X), " * 20).strip()
