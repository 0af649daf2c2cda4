"""Generate the README's GIF: one BlocksWorld demonstration beside the learned rules."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont

import logic_envs
import logic_reward
from docs.generate.pages import ROOT
from logic_envs.core import scene
from logic_envs.core.drawing import draw_shapes
from logic_envs.core.task import get_task
from logic_reward.rules.evaluate import find_active_rules
from logic_reward.rules.text.formatting import format_literal
from logic_reward.rules.tree import Tree

PATH = ROOT / "docs" / "images" / "demo.gif"
_IMAGE_SIZE, _PANEL_BOX = (scene.WIDTH // 2, scene.HEIGHT // 2), (480, 6, 854, 250)
_LEFT, _TOP, _LINE_HEIGHT, _FONT_SIZE = 496, 20, 20, 14
_EPISODE_LENGTH, _FRAME_MILLISECONDS, _COLOUR_COUNT = 8, 1200, 64


def write_animation() -> None:
    env = gym.make("LogicBlocksWorld-v0", size=8)
    demos = logic_envs.demonstrate(env, episodes=200, seed=0)
    frames = list(_iter_frames(logic_reward.fit(demos, env), env, demos))
    durations = [_FRAME_MILLISECONDS] * (len(frames) - 1) + [2 * _FRAME_MILLISECONDS]
    frames[0].save(PATH, save_all=True, append_images=frames[1:], duration=durations, loop=0)


def _iter_frames(model: Any, env: Any, demos: list[Any]) -> Iterator[Image.Image]:
    def compute_activations(episode: Any) -> np.ndarray:
        return find_active_rules(
            model.rules, model.vocabulary.facts(episode.obs[:-1]), episode.acts
        )

    # Select the short episode that maximises the activation count of its least active rule.
    candidates = (demo for demo in demos if len(demo) == _EPISODE_LENGTH)
    episode = max(
        candidates, key=lambda candidate: compute_activations(candidate).sum(axis=0).min()
    )
    object_count = model.vocabulary.facts(episode.obs).object_count
    captions = [
        f"next: {model.vocabulary.action_text(action, object_count)}" for action in episode.acts
    ]
    active = [*compute_activations(episode), np.zeros(len(model.rules), dtype=bool)]
    for state, caption, activations in zip(episode.obs, [*captions, "solved"], active, strict=True):
        frame = Image.new("RGB", (_PANEL_BOX[2] + _PANEL_BOX[1], _IMAGE_SIZE[1]), scene.BACKGROUND)
        frame.paste(
            Image.fromarray(draw_shapes(get_task(env).view.shapes(state))).resize(_IMAGE_SIZE)
        )
        _draw_rules(ImageDraw.Draw(frame), model.rules, activations, caption)
        yield frame.quantize(_COLOUR_COUNT, Image.Quantize.MAXCOVERAGE, kmeans=1)


def _draw_rules(
    draw: ImageDraw.ImageDraw, tree: Tree, activations: np.ndarray, caption: str
) -> None:
    font = ImageFont.truetype(findfont("DejaVu Sans Mono"), _FONT_SIZE)
    draw.rounded_rectangle(_PANEL_BOX, 5, scene.WHITE)
    draw.text((_LEFT, _TOP), "Learned rules", scene.GREY, font)
    top = _TOP + _LINE_HEIGHT + 4
    for lines, is_active in zip(_iter_rule_lines(tree), activations, strict=True):
        if is_active:
            box = (_LEFT - 8, top - 3, _PANEL_BOX[2] - 8, top + len(lines) * _LINE_HEIGHT)
            draw.rounded_rectangle(box, 5, scene.blend_with_white(scene.ORANGE))
        for line in lines:
            draw.text((_LEFT, top), line, scene.TEXT_COLOUR, font)
            top += _LINE_HEIGHT
        top += 6
    draw.text((_LEFT, _PANEL_BOX[3] - _LINE_HEIGHT - 6), caption, scene.GREY, font)


def _iter_rule_lines(tree: Tree) -> Iterator[list[str]]:
    """Yield the lines of each rule: its action, then one condition per line."""
    for rule in tree.rules:
        first, *others = map(format_literal, rule.literals)
        lead = f"{rule.action} if "
        yield [lead + first, *(f"{'and ':>{len(lead)}}{condition}" for condition in others)]
