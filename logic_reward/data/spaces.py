"""Convert observations of Gymnasium spaces to batches."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from logic_envs.core.batches import as_batch, name_entries
from logic_envs.minigrid.observation import WRAPPER_HINT
from logic_reward.data.action_spaces import build_distribution

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiBinary, spaces.MultiDiscrete)


class PackedSpace(spaces.Box):
    """The bytes of an observation of `env_space`.

    SB3 rejects `Tuple` and nested spaces, mishandles n-d `MultiDiscrete` ones, transposes images
    and rounds to float32. A flat vector of bytes passes through all of that unchanged.
    """

    def __init__(self, env_space: Space) -> None:
        self.env_space = env_space
        example = wrap_in_batch(env_space, copy.deepcopy(env_space).sample())
        self._batch_dtype, self._item_shape = example.dtype, example.shape[1:]
        super().__init__(0, 255, (example.nbytes,), np.uint8)

    def pack_batch(self, batch: np.ndarray) -> np.ndarray:
        """Return the `[N, bytes]` array for a batch of N observations."""
        return np.frombuffer(bytearray(batch.tobytes()), np.uint8).reshape(len(batch), -1)

    def unpack_batch(self, packed: np.ndarray) -> np.ndarray:
        """Invert `pack_batch` for a batch or one row, also if the bytes became floats."""
        values = np.ascontiguousarray(packed, dtype=np.uint8).view(self._batch_dtype)
        return values.reshape((*packed.shape[:-1], *self._item_shape))


def check_spaces(observation_space: Space, action_space: Space) -> None:
    """Raise `ValueError` if either space is unsupported."""
    build_distribution(action_space)
    for keys, space in iterate_leaves(observation_space):
        if not all(isinstance(key, str) for key in keys):
            raise ValueError(f"The keys of a Dict observation space must be strings, got {keys}.")
        if type(space).__module__.startswith("minigrid."):
            raise ValueError(f"Predicates cannot read MiniGrid's mission text. {WRAPPER_HINT}")
        if not isinstance(space, _ARRAY_SPACES):
            raise ValueError(
                f"{'.'.join(keys) or 'The observation space'} is {space}, but only Box, Discrete, "
                "MultiDiscrete, MultiBinary, and Dicts and Tuples of those are supported. "
                "Wrap the env in gymnasium.wrappers.FlattenObservation."
            )


def get_subspaces(space: Space) -> Mapping[str, Space]:
    """Return the entries of a `Dict` or `Tuple` space by field name; none for another space."""
    if isinstance(space, spaces.Tuple):
        return name_entries(space.spaces)
    return space.spaces if isinstance(space, spaces.Dict) else {}


def get_fields(space: Space, observations: Any) -> Any:
    """Return one observation or a batch in a form that the keys of `get_subspaces` index."""
    if not isinstance(space, spaces.Tuple) or isinstance(observations, Mapping | np.void):
        return observations
    if not isinstance(observations, np.ndarray):
        return name_entries(observations)
    if observations.dtype.names or not observations.ndim:
        return observations
    # NumPy stacks tuples of equally shaped entries along the axis before the entries' own.
    entry_rank = len(space[0].shape or ())
    return name_entries(np.moveaxis(observations, -1 - entry_rank, 0))


def restore_batch(space: Space, observations: Any) -> np.ndarray:
    """Restore the shape and dtype of `space` to a batch from a buffer or a file."""
    if subspaces := get_subspaces(space):
        fields = get_fields(space, observations)
        return as_batch({key: restore_batch(part, fields[key]) for key, part in subspaces.items()})
    array = np.asarray(observations)
    return array.reshape(len(array), *(space.shape or ())).astype(space.dtype, copy=False)


def wrap_in_batch(space: Space, observation: Any) -> np.ndarray:
    """Convert one observation to a batch of length 1."""
    if subspaces := get_subspaces(space):
        fields = get_fields(space, observation)
        return as_batch({key: wrap_in_batch(part, fields[key]) for key, part in subspaces.items()})
    return restore_batch(space, [observation])


def split_batch(space: Space, batch: np.ndarray) -> Any:
    """Invert `restore_batch`: convert a structured array to dicts and tuples of arrays."""
    if not (subspaces := get_subspaces(space)):
        return np.asarray(batch, order="C")
    fields = {key: split_batch(part, batch[key]) for key, part in subspaces.items()}
    return tuple(fields.values()) if isinstance(space, spaces.Tuple) else fields


def convert_to_batch(space: Space, observations: Any) -> tuple[np.ndarray, bool]:
    """Convert one observation or a batch to a batch, and return whether it was one observation."""
    leaf, values = space, observations
    while subspaces := get_subspaces(leaf):
        key = next(iter(subspaces))
        leaf, values = subspaces[key], get_fields(leaf, values)[key]
    expected, actual = leaf.shape or (), np.shape(values)
    if expected not in (actual, actual[1:]):
        raise ValueError(
            f"Expected observations of shape {expected}, or a batch of them; got {actual}."
        )
    is_single = actual == expected
    return (wrap_in_batch if is_single else restore_batch)(space, observations), is_single


def convert_to_dict(batch: np.ndarray) -> Any:
    """Invert `as_batch`: convert a structured array to a dict of arrays."""
    if batch.dtype.names is None:
        return np.asarray(batch, order="C")
    return {key: convert_to_dict(batch[key]) for key in batch.dtype.names}


def flatten_fields(
    observations: Any, keys: tuple[str, ...] = ()
) -> dict[tuple[str, ...], np.ndarray]:
    """Map the key path of each unstructured array in a batch to that array."""
    batch = as_batch(observations) if isinstance(observations, Mapping) else observations
    if batch.dtype.names is None:
        return {keys: batch}
    children = (flatten_fields(batch[key], (*keys, key)) for key in batch.dtype.names)
    return {path: array for child in children for path, array in child.items()}


def get_field_shapes(space: Space) -> dict[tuple[str, ...], tuple[int, ...]]:
    """Map the key path of each array in one observation to its shape."""
    return {keys: leaf.shape or () for keys, leaf in iterate_leaves(space)}


def iterate_leaves(
    space: Space, keys: tuple[str, ...] = ()
) -> Iterator[tuple[tuple[str, ...], Space]]:
    """Yield each array subspace with its key path, in the order of `space`."""
    if subspaces := get_subspaces(space):
        for key, subspace in subspaces.items():
            yield from iterate_leaves(subspace, (*keys, key))
    else:
        yield keys, space
