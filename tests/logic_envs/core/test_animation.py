import gymnasium as gym
import numpy as np
import pytest
from PIL import Image, ImageSequence

import logic_envs
from logic_envs.core import scene
from logic_envs.core.animation import save_gif


def test_gif_frames_show_state_above_caption(env_id, tmp_path):
    env, path = gym.make(env_id, render_mode="rgb_array"), tmp_path / "episode.gif"
    states = logic_envs.demonstrate(env, 1)[0].obs[[0, -1]]
    save_gif(env, states, ["clear(X) ← move(X,Y) " * 8, ""], path)
    with Image.open(path) as gif:
        frames = [
            np.array(image.convert("RGB"), dtype=int) for image in ImageSequence.Iterator(gif)
        ]
    for frame, state in zip(frames, states, strict=True):
        assert np.abs(frame[: scene.HEIGHT] - env.unwrapped.render_frame(state)).mean() < 0.1
    captioned, blank = (frame[scene.HEIGHT :] for frame in frames)
    assert captioned.min() < 100 < blank.min()
    assert captioned[:, [0, -1]].min() > 100, "the caption runs off the frame"


@pytest.mark.parametrize(("frames", "captions"), [(0, 0), (2, 1)])
def test_save_gif_requires_one_caption_per_observation(frames, captions, tmp_path):
    env = gym.make("LogicSorting-v0")
    with pytest.raises(ValueError, match="of equal length"):
        save_gif(env, [env.reset(seed=0)[0]] * frames, [""] * captions, tmp_path / "a.gif")
