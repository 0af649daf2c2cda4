"""The paper's Figure 3: a learned BlocksWorld tree, and a plan that follows from it."""

import io
import textwrap
from pathlib import Path
from typing import Any

import gymnasium as gym
import matplotlib.image
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import logic_envs
from benchmarks.experiments import Cell, Experiment, Options
from benchmarks.generalisation import BLOCKS_WORLD
from benchmarks.protocol import Protocol
from logic_reward import LogicRewardNet
from logic_reward.explain.figure import render_image as render_tree
from logic_reward.rules.evaluate import explain_actions, score_actions
from logic_reward.storage.trees import deserialize_tree, serialize_tree

# The supports of blocks 1 to 6. Block 3 must first move to the table, so both rules fire.
_PROBLEM = {"start": [2, 0, 1, 0, 0, 5], "goal": [4, 0, 2, 0, 0, 5]}
_MAX_MOVES = 4


def list_cells(options: Options) -> list[Cell]:
    return [{"task": "BlocksWorld"}]


def measure_cell(options: Options, seed: int, task: str) -> dict[str, Any]:
    setup = Protocol.from_options(options, task, seed).make_training_setup()
    net = LogicRewardNet.from_env(setup.env, setup.demonstrations, seed=seed)
    return {"tree": serialize_tree(net.rules)}


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    """Plot the tree of the first seed and its rollout on `_PROBLEM`."""
    tree = deserialize_tree(results.sort_values("seed")["tree"].iloc[0])
    env = gym.make(BLOCKS_WORLD, size=len(_PROBLEM["start"]), render_mode="rgb_array")
    state, solved = env.reset(options=_PROBLEM)[0], False
    frames: list[Any] = [env.render()]
    captions = ["The start, beside the goal"]
    while not solved and len(frames) <= _MAX_MOVES:
        facts = logic_envs.vocabulary(env).facts(state[None])
        actions = score_actions(tree, facts).argmax(axis=1)
        state, _, solved, *_ = env.step(actions[0])
        frames.append(env.render())
        captions.append(f"After {explain_actions(tree, facts, actions)[0]}")
    tree_image = matplotlib.image.imread(io.BytesIO(render_tree(tree, "png")))
    _make_figure(tree_image, frames, captions).savefig(plot_path, dpi=110)
    print("", "```", tree, "", *captions[1:], "```", sep="\n")


def _make_figure(tree: np.ndarray, frames: list[Any], captions: list[str]) -> Figure:
    figure = Figure((11, 4.4), layout="constrained")
    top_row, bottom_row = figure.subfigures(2, 1, squeeze=False, height_ratios=(1, 1))[:, 0]
    panels = [top_row.subplots(), *bottom_row.subplots(1, len(frames), squeeze=False)[0]]
    for panel, image, caption in zip(panels, [tree, *frames], ["", *captions], strict=True):
        panel.imshow(image)
        panel.set_title(textwrap.fill(caption, 36), size=9)
        panel.set_axis_off()
    return figure


EXPERIMENT = Experiment(list_cells, measure_cell, print_report)
