"""Plot a state's reward over a grid."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from logic_envs.core.batches import as_batch


def plot_reward_grid(
    reward: Any, observations: Any, *, action: Any = 0, axes: Axes | None = None
) -> Axes:
    """Draw a heat map of the reward of being in each cell, and return its axes.

    Args:
        reward: A reward net, or a function from states, actions and next states to rewards.
        observations: `[rows, columns, ...]`: the observation of each cell, top row first. It is
            passed as both the state and the next state.
        action: The action that is passed with each cell.
        axes: The matplotlib axes to draw on. By default they are those of a new figure.
    """
    grid = np.asarray(observations)
    if grid.ndim < 2 or not grid.size:
        raise ValueError(f"observations must have shape [rows, columns, ...], got {grid.shape}.")
    states = as_batch(grid.reshape(-1, *grid.shape[2:]))
    transitions = states, np.repeat([action], len(states), axis=0), states
    if hasattr(reward, "predict"):
        values = reward.predict(*transitions, np.zeros(len(states), dtype=bool))
    else:
        values = reward(*transitions)
    values = np.reshape(values, grid.shape[:2])
    # A constant changes few choices, so the most usual reward gets the neutral colour.
    centre = float(np.median(values))
    radius = float(np.abs(values - centre).max()) or 1.0
    axes = axes or Figure(figsize=(5, 4), layout="constrained").subplots()
    image = axes.imshow(values, "RdBu", vmin=centre - radius, vmax=centre + radius)
    axes.figure.colorbar(image, ax=axes, label="reward")
    axes.set(xlabel="column", ylabel="row")
    return axes
