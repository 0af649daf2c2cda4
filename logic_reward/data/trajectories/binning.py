"""Discretise a continuous action space."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.options import check_integer
from logic_reward.data.derived import MAX_ACTIONS
from logic_reward.data.trajectories.reader import Trajectory, read_trajectories
from logic_reward.data.wrappers import find_wrapper_attribute


class BinnedActions(gym.ActionWrapper, gym.utils.RecordConstructorArgs):
    """Discretises each dimension of a `Box` action into `bins` evenly spaced values.

    The lowest and highest values are the bounds of the `Box`.

    Attributes:
        values: The continuous action for each action index, with shape `[actions, *box.shape]`.
    """

    def __init__(self, env: gym.Env, bins: int = 5) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, bins=bins)
        gym.ActionWrapper.__init__(self, env)
        box = env.action_space
        if not isinstance(box, gym.spaces.Box) or not box.is_bounded():
            raise ValueError(f"Only a bounded Box of actions can be binned, got {box}.")
        grid_shape = (check_integer("bins", bins, 2, MAX_ACTIONS),) * box.low.size
        if (count := bins**box.low.size) > MAX_ACTIONS:
            raise ValueError(
                f"{bins} bins in {box.low.size} dimensions make {count:,} actions; "
                f"the limit is {MAX_ACTIONS:,}."
            )
        indices = np.indices(grid_shape).reshape(box.low.size, count).T.reshape(count, *box.shape)
        self.values = (box.low + indices / (bins - 1) * (box.high - box.low)).astype(box.dtype)
        self.action_space = gym.spaces.Discrete(count)

    def action(self, action: Any) -> np.ndarray:
        return self.values[action].copy()

    def bin_demonstrations(self, demonstrations: Any) -> Any:
        """Replace each continuous action of the demonstrations by the index of the nearest bin.

        A policy is returned unchanged, because `fit` bins its actions during the rollout.
        """
        if hasattr(demonstrations, "predict"):
            return demonstrations
        return _bin_trajectories(self.values, read_trajectories(demonstrations))


def find_bin_values(env: Any) -> np.ndarray | None:
    """Return `BinnedActions.values` if the env or `VecEnv` has that wrapper."""
    return find_wrapper_attribute(env, BinnedActions, "values")


def find_nearest_bins(values: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Return, for each continuous action, the index of the nearest row of `values`."""
    low, high = values[0].ravel(), values[-1].ravel()
    bin_count = round(len(values) ** (1 / low.size))
    offsets = actions.reshape(-1, low.size).clip(low, high) - low
    indices = (offsets / np.maximum(high - low, 1e-30) * (bin_count - 1)).round().astype(int)
    return np.ravel_multi_index(tuple(indices.T), (bin_count,) * low.size)


def bin_continuous_trajectories(env: Any, trajectories: list[Trajectory]) -> list[Trajectory]:
    """Bin the trajectories if `env` has `BinnedActions` and their actions are continuous."""
    values = find_bin_values(env)
    if values is None or not trajectories:
        return trajectories
    arrays = [trajectory.actions for trajectory in trajectories]
    if not all(array.dtype.kind == "f" and array.shape[1:] == values.shape[1:] for array in arrays):
        return trajectories
    if values[0].size == 1 and np.isin(np.concatenate(arrays), np.arange(len(values))).all():
        raise ValueError(
            "The demonstrated actions are floats that could be either bin indices or continuous "
            "actions. Cast indices to an integer dtype, or pass `env.bin_demonstrations(demos)`."
        )
    return _bin_trajectories(values, trajectories)


def _bin_trajectories(values: np.ndarray, trajectories: list[Trajectory]) -> list[Trajectory]:
    for index, trajectory in enumerate(trajectories):
        if (shape := trajectory.actions.shape[1:]) != values.shape[1:]:
            raise ValueError(
                f"Episode {index} has actions of shape {shape}; expected {values.shape[1:]}."
            )
        if len(invalid := np.argwhere(~np.isfinite(trajectory.actions))):
            raise ValueError(f"Episode {index}, step {invalid[0, 0]}: the action is not finite.")
    return [
        replace(trajectory, actions=find_nearest_bins(values, trajectory.actions))
        for trajectory in trajectories
    ]
