"""Relate Gymnasium's action spaces to the outputs of a tree."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from logic_envs import Vocabulary
from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian, OutputDistribution

MAX_BOUND = 1e30
"""A larger bound, such as the largest float32, stands for infinity."""


def build_distribution(space: Space) -> OutputDistribution:
    """Return the distribution of a tree for `space`. A `Box` gets half its width as `std`."""
    if isinstance(space, spaces.Box):
        low, high = (bound.ravel().astype(float) for bound in (space.low, space.high))
        low[low <= -MAX_BOUND], high[high >= MAX_BOUND] = -np.inf, np.inf
        std = np.where(np.isfinite(high - low) & (high > low), (high - low) / 2, 1)
        return Gaussian(tuple(low.tolist()), tuple(high.tolist()), tuple(std.tolist()))
    if isinstance(space, spaces.MultiBinary):
        return Bernoulli(math.prod(space.shape))
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []
        starts = np.ravel(space.start).tolist()
        return Categorical(tuple(sizes), tuple(starts) if any(starts) else ())
    raise ValueError(
        f"The action space must be Discrete, MultiDiscrete, MultiBinary or Box, got {space}. "
        "Wrap the env in a gymnasium.ActionWrapper that has one of those."
    )


def count_outputs(space: Space) -> int:
    """Return the number of scores that a tree gives in each state."""
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    return build_distribution(space).groups[-1].stop


def list_output_names(space: Space, action_names: Sequence[str] | None = None) -> Sequence[str]:
    """Return a name for each output. `action_names` may name a `MultiDiscrete`'s dimensions."""
    if isinstance(space, spaces.MultiDiscrete):
        if action_names is None:
            action_names = [f"action_{index}" for index in range(space.nvec.size)]
        if len(action_names) == space.nvec.size and not isinstance(action_names, str):
            dimensions = zip(action_names, space.start.flat, space.nvec.flat, strict=True)
            return [
                f"{name}_{int(start) + index}"
                for name, start, size in dimensions
                for index in range(size)
            ]
    if action_names is not None:
        return action_names
    start = int(space.start) if isinstance(space, spaces.Discrete) else 0
    return [f"action_{start + index}" for index in range(count_outputs(space))]


def check_outputs(vocabulary: Vocabulary, space: Space) -> None:
    """Raise `ValueError` unless the schemas of `vocabulary` can be the outputs for `space`."""
    if isinstance(space, spaces.Discrete):
        return
    schemas, count = vocabulary.schemas, count_outputs(space)
    if len(schemas) != count or any(schema.arity or schema.legal for schema in schemas):
        raise ValueError(
            f"For {space}, {vocabulary.name} must list {count} actions without arguments or "
            "legality functions: one for each value of each MultiDiscrete dimension, or for each "
            f"entry of a Box or MultiBinary. Got {', '.join(map(str, schemas))}."
        )


def decode_actions(space: Space, distribution: OutputDistribution, actions: Any) -> np.ndarray:
    """Convert encoded actions to a batch of members of `space`."""
    return cast_actions(space, distribution.decode_actions(actions))


def cast_actions(space: Space, actions: np.ndarray) -> np.ndarray:
    """Give a batch of the env's values the shape and dtype of `space`."""
    if actions.dtype.kind == "f" and np.dtype(space.dtype).kind != "f":
        actions = actions.round()
    return actions.reshape(len(actions), *(space.shape or ())).astype(space.dtype, copy=False)


def flatten_action_space(space: Space) -> Space:
    """Return `space` with at most one axis and with finite bounds, as SB3's algorithms require."""
    if isinstance(space, spaces.Box):
        bounds = (bound.ravel().astype(float) for bound in (space.low, space.high))
        low, high = (bound.clip(-MAX_BOUND, MAX_BOUND) for bound in bounds)
        return spaces.Box(low, high, dtype=np.float64)
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec.ravel(), start=space.start.ravel())
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary(math.prod(space.shape))
    return space


def validate_actions(
    distribution: OutputDistribution, actions: np.ndarray, prefix: str
) -> np.ndarray:
    """Encode a batch of the env's actions, or raise a `ValueError` that starts with `prefix`.

    A continuous action is clipped to the bounds. The range of a single choice is not checked,
    because it depends on the problem size.
    """
    width, is_continuous = len(distribution.groups), isinstance(distribution, Gaussian)
    is_numeric = actions.dtype.kind in "iufb"
    if not (is_numeric and actions.ndim and actions.size == len(actions) * width):
        expected = f"{width} {'numbers' if is_continuous else 'integers'}"
        raise ValueError(
            f"{prefix} has {actions.dtype} actions of shape {actions.shape}; expected "
            f"{'one integer' if distribution.is_single_choice else expected} per step."
        )
    values = actions.reshape(len(actions), width).astype(float)

    def reject_values(is_invalid: np.ndarray, reason: str) -> None:
        if len(steps := np.flatnonzero(is_invalid.any(axis=1))):
            raise ValueError(f"{prefix}, step {steps[0]}: action {actions[steps[0]]} {reason}.")

    if is_continuous:
        reject_values(~np.isfinite(values), "is not finite")
        return distribution.encode_actions(values)
    reject_values(~np.isfinite(values) | (values != values.round()), "is not an integer")
    encoded = distribution.encode_actions(values)
    if not distribution.is_single_choice:
        sizes = distribution.sizes if isinstance(distribution, Categorical) else 2
        reject_values((encoded < 0) | (encoded >= sizes), "is outside the action space")
    return encoded
