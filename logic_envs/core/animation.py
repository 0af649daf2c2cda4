"""Save an episode as a GIF."""

from __future__ import annotations

import io
import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from logic_envs.core.files import write_atomically
from logic_envs.core.scene import HEIGHT
from logic_envs.core.simulator import check_observation
from logic_envs.core.task import get_task

if TYPE_CHECKING:
    import gymnasium as gym
    from PIL.Image import Image as Frame

# The last frame lasts this many times longer, to mark the end of the loop.
_FINAL_FRAME_MULTIPLIER = 3
_FRAME_WIDTH, _CAPTION_LINE_COUNT, _CAPTION_MARGIN = 720, 3, 12


def save_gif(
    env: gym.Env,
    observations: Sequence[np.ndarray] | np.ndarray,
    captions: Sequence[str],
    path: str | os.PathLike[str],
    *,
    seconds_per_frame: float = 0.8,
) -> None:
    """Draw each observation with its caption underneath, replacing any file at `path`.

    The env needs no render mode, and is not stepped.
    """
    from PIL import Image

    from logic_envs.core.drawing import draw_with_caption, wrap_caption

    view = get_task(env).view
    if not 0 < len(observations) == len(captions):
        raise ValueError(
            "observations and captions must be non-empty and of equal length, "
            f"got {len(observations)} observations and {len(captions)} captions."
        )
    if not 0.02 <= seconds_per_frame <= 60:
        raise ValueError(f"seconds_per_frame must be in [0.02, 60], got {seconds_per_frame!r}.")
    wrapped_captions = [wrap_caption(caption) for caption in captions]
    line_count = max(map(len, wrapped_captions))
    images = (
        draw_with_caption(view.shapes(check_observation(env, observation)), lines, line_count)
        for observation, lines in zip(observations, wrapped_captions, strict=True)
    )
    write_gif([Image.fromarray(pixels).quantize() for pixels in images], path, seconds_per_frame)


def make_captioned_frame(pixels: np.ndarray, caption: str) -> Frame:
    """Return an env's RGB image, scaled to a standard width, above a caption of fixed height."""
    from PIL import Image

    from logic_envs.core.drawing import draw_with_caption, wrap_caption

    lines = wrap_caption(caption)[:_CAPTION_LINE_COUNT]
    strip = draw_with_caption([], lines, _CAPTION_LINE_COUNT)[HEIGHT - _CAPTION_MARGIN :]
    parts = [
        Image.fromarray(part).resize((_FRAME_WIDTH, len(part) * _FRAME_WIDTH // part.shape[1]))
        for part in (pixels, strip)
    ]
    image = np.concatenate([np.asarray(part) for part in parts])
    return Image.fromarray(image).quantize(method=Image.Quantize.FASTOCTREE)


def write_gif(
    frames: Sequence[Frame], path: str | os.PathLike[str], seconds_per_frame: float
) -> None:
    """Write `frames` as a looping GIF, replacing any file at `path`."""
    durations = [math.ceil(1000 * seconds_per_frame)] * len(frames)
    durations[-1] *= _FINAL_FRAME_MULTIPLIER
    gif = io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    write_atomically(path, gif.getvalue())
