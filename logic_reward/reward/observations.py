"""Validation of the observations that a recovered reward is evaluated on."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from logic_envs.core.batches import as_batch
from logic_reward.data.spaces import flatten_fields

_RAW_OBSERVATIONS = "The reward reads raw observations: under VecNormalize, set norm_obs=False."


@dataclass(frozen=True)
class ObservationField:
    """One array of an observation. It is saved, so that a loaded net needs no env to validate."""

    keys: Sequence[str]
    """The path through nested `Dict` spaces."""
    dtype: str
    shape: Sequence[int]
    low: float | None = None
    high: float | None = None

    def cast_values(self, values: np.ndarray, *, any_size: bool) -> np.ndarray:
        """Return a batch in this field's dtype and shape, or raise if that would change it."""
        name, shape = ".".join(self.keys) or "observations", tuple(self.shape)
        if values.ndim <= len(shape) or not (
            any_size or math.prod(values.shape[1:]) == math.prod(shape)
        ):
            raise ValueError(
                f"Expected a batch of {name} of shape {shape}; got shape {values.shape}."
            )
        if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
            raise ValueError(
                f"Expected finite numbers in {name}; got {values.dtype} values that are not."
            )
        dtype = np.dtype(self.dtype)
        if values.dtype.kind == dtype.kind == "f" and values.itemsize < dtype.itemsize:
            # A float32 0.1 widens to 0.10000000149, which is above a threshold of 0.1.
            values = values.astype(str)
        result = values.astype(dtype, copy=False)
        if dtype.kind != "f" and (changed := result != values).any():
            raise ValueError(
                f"Expected {dtype} values in {name}; got {values[changed][0]}. {_RAW_OBSERVATIONS}"
            )
        if (outside := self.mask_out_of_bounds(result)).any():
            raise ValueError(
                f"{result[outside][0]} in {name} is outside the observation space's bounds "
                f"(low={self.low}, high={self.high}). {_RAW_OBSERVATIONS}"
            )
        return result if any_size else result.reshape(len(result), *shape)

    def mask_out_of_bounds(self, values: np.ndarray) -> np.ndarray:
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return (values < low) | (values > high)


def describe_fields(
    space: Space, sample: np.ndarray | None = None, keys: tuple[str, ...] = ()
) -> list[ObservationField]:
    """Return the fields of `space`, with those of its bounds that the `sample` batch satisfies."""
    if isinstance(space, spaces.Dict):
        return [
            field
            for key, subspace in space.items()
            for field in describe_fields(
                subspace, None if sample is None else sample[key], (*keys, key)
            )
        ]
    if space.shape is None or space.dtype is None:
        return []
    field = ObservationField(keys, space.dtype.name, space.shape)
    if sample is None:
        return [field]
    low, high = (bound if math.isfinite(bound) else None for bound in _get_bounds(space))
    bounded = replace(field, low=low, high=high)
    return [field if bounded.mask_out_of_bounds(sample).any() else bounded]


def cast_observations(
    observations: Any, fields: Sequence[ObservationField], *, any_size: bool
) -> np.ndarray:
    """Return the observations as one batch with the dtypes and shapes of `fields`."""
    batch = as_batch(observations)
    if not fields:
        return batch
    arrays, expected = flatten_fields(batch), {tuple(field.keys): field for field in fields}
    if arrays.keys() != expected.keys():
        raise ValueError(
            f"Expected observations with the keys {sorted(expected)}; got {sorted(arrays)}."
        )

    def cast_subtree(values: np.ndarray, keys: tuple[str, ...]) -> np.ndarray:
        if names := values.dtype.names:
            return as_batch({name: cast_subtree(values[name], (*keys, name)) for name in names})
        return expected[keys].cast_values(values, any_size=any_size)

    return cast_subtree(batch, ())


def _get_bounds(space: Space) -> tuple[float, float]:
    match space:
        case spaces.Box():
            return float(space.low.min()), float(space.high.max())
        case spaces.Discrete():
            return float(space.start), float(space.start + space.n - 1)
        case spaces.MultiDiscrete():
            return float(space.start.min()), float((space.start + space.nvec).max() - 1)
        case spaces.MultiBinary():
            return 0, 1
    return -math.inf, math.inf
