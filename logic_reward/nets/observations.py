"""Conversion between an env's observations and the encodings that SB3 and `imitation` use."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space, spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn
from torch import Tensor
from torch.nn import functional

from logic_reward.data.action_spaces import cast_actions, flatten_action_space
from logic_reward.data.spaces import (
    PackedSpace,
    get_fields,
    get_subspaces,
    restore_batch,
    wrap_in_batch,
)
from logic_reward.nets.tensors import to_numpy

# A wider one-hot code takes gigabytes per batch, and is no practical input for a dense layer.
_MAX_ONE_HOT_WIDTH = 2**16


def restore_layout(space: Space, observations: Any) -> Any:
    """Undo `VecTransposeImage` on one observation or a batch, if it was applied."""
    if subspaces := get_subspaces(space):
        fields = get_fields(space, observations)
        return {key: restore_layout(part, fields[key]) for key, part in subspaces.items()}
    if len(space.shape or ()) == 3 and is_image_space(space):
        height, width, channels = space.shape or ()
        if np.shape(observations)[-3:] == (channels, height, width) != space.shape:
            return np.moveaxis(observations, -3, -1)
    return observations


def read_batch(space: Space, observations: Any) -> np.ndarray:
    """Return raw observations, given as arrays or tensors, as a batch in the layout of `space`."""
    return restore_batch(space, restore_layout(space, to_numpy(observations)))


def encode_batch(space: Space, batch: np.ndarray, device: torch.device) -> Tensor:
    """Return the float32 features that `imitation`'s networks, such as a potential, expect.

    Float32 rounds doubles and large integers, so the tensor carries `batch` for `decode_batch`.
    """
    features = _encode_features(space, batch).to(device)
    vars(features)["raw_batch"] = batch
    return features


def decode_batch(space: Space, features: Any) -> np.ndarray:
    """Return the batch behind raw values, `encode_batch`'s features or SB3's one-hot codes."""
    if (batch := getattr(features, "raw_batch", None)) is not None:
        return batch
    return read_batch(space, _decode_features(space, to_numpy(features)))


def _encode_features(space: Space, batch: np.ndarray) -> Tensor:
    if subspaces := get_subspaces(space):
        parts = [_encode_features(part, batch[key]) for key, part in subspaces.items()]
        return torch.cat([part.reshape(len(batch), -1) for part in parts], dim=1)
    if sizes := _get_one_hot_sizes(space):
        # The modulus equals SB3's index wherever SB3 has one, and also covers a nonzero `start`.
        indices = torch.from_numpy(batch.reshape(len(batch), len(sizes)).astype(np.int64) % sizes)
        return torch.cat(list(map(functional.one_hot, indices.T, sizes)), dim=1).float()
    return torch.from_numpy(batch.astype(np.float32))


def _decode_features(space: Space, features: Any) -> Any:
    if subspaces := get_subspaces(space):
        if not isinstance(features, Mapping):
            ends = np.cumsum([_count_features(part) for part in subspaces.values()])
            features = dict(zip(subspaces, np.split(features, ends[:-1], axis=1), strict=True))
        return {key: _decode_features(part, features[key]) for key, part in subspaces.items()}
    sizes = _get_category_counts(space)
    if sizes and features.shape[1:] == (sum(sizes),):
        codes = np.split(features, np.cumsum(sizes)[:-1], axis=1)
        indices = np.stack([code.argmax(axis=1) for code in codes], axis=1)
        start = np.ravel(getattr(space, "start", 0))
        return (indices - start) % sizes + start
    return features


def _count_features(space: Space) -> int:
    if subspaces := get_subspaces(space):
        return sum(map(_count_features, subspaces.values()))
    return sum(_get_one_hot_sizes(space)) or math.prod(space.shape or ())


def _get_category_counts(space: Space) -> list[int]:
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def _get_one_hot_sizes(space: Space) -> list[int]:
    sizes = _get_category_counts(space)
    return sizes if sum(sizes) <= _MAX_ONE_HOT_WIDTH else []


class VecPackObservations(VecEnvWrapper):
    """Presents the observations of `venv` in a `PackedSpace`, which `LogicPolicy` reads.

    It also flattens the actions, since SB3 rejects some shapes and an unbounded `Box`.
    """

    observation_space: PackedSpace

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(
            venv, PackedSpace(venv.observation_space), flatten_action_space(venv.action_space)
        )

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(cast_actions(self.venv.action_space, actions))

    def reset(self) -> np.ndarray:
        space = self.observation_space
        return space.pack_batch(restore_batch(space.env_space, self.venv.reset()))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        space, infos = self.observation_space, list(infos)
        for row in np.flatnonzero(dones).tolist():
            if (final := infos[row].get("terminal_observation")) is not None:
                (packed,) = space.pack_batch(wrap_in_batch(space.env_space, final))
                infos[row] = {**infos[row], "terminal_observation": packed}
        return space.pack_batch(restore_batch(space.env_space, observations)), rewards, dones, infos
