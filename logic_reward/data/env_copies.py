"""Copy a single Gymnasium env into an SB3 `VecEnv`."""

from __future__ import annotations

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from logic_reward.data.spaces import PackedSpace, get_subspaces, split_batch, wrap_in_batch
from logic_reward.data.wrappers import COPY_ERRORS, iterate_wrappers


class EnvCopyError(TypeError):
    """An env holds an object that cannot be copied."""


def replicate_env(env: gym.Env, count: int) -> VecEnv:
    """Return a `VecEnv` of `count` copies of `env`, with the same observation space."""
    space = env.observation_space
    if any(map(get_subspaces, get_subspaces(space).values())):
        return _UnpackObservations(
            DummyVecEnv([lambda: _PackObservation(copy_env(env))] * count), space
        )
    return DummyVecEnv([lambda: copy_env(env)] * count)


def copy_env(env: gym.Env) -> gym.Env:
    """Return a deep copy of `env` that does not render to a window."""
    memo: dict[int, Any] = {}
    try:
        for layer in reversed(list(iterate_wrappers(env))):
            if isinstance(layer, gym.utils.EzPickle):
                _copy_ez_pickle(layer, memo)
        duplicate = copy.deepcopy(env, memo)
    except COPY_ERRORS as error:
        raise EnvCopyError(f"{env} cannot be copied ({error}). Pass a VecEnv of it.") from error
    # In human mode, every step of every copy would block on drawing a frame.
    if duplicate.unwrapped.render_mode == "human":
        duplicate.unwrapped.render_mode = None
    return duplicate


def _copy_ez_pickle(env: gym.utils.EzPickle, memo: dict[int, Any]) -> None:
    """Add to `memo` a copy of `env` with its current attributes.

    `EzPickle` copies by calling the constructor again, which discards later changes. Only the
    attributes that cannot be copied, such as a Box2D world, keep the constructor's value.
    """
    duplicate = copy.deepcopy(env, memo)
    for name, value in vars(env).items():
        entry_count = len(memo)
        try:
            vars(duplicate)[name] = copy.deepcopy(value, memo)
        except COPY_ERRORS:
            # A failed copy leaves partly built objects in the memo.
            while len(memo) > entry_count:
                memo.popitem()


class _PackObservation(gym.ObservationWrapper):
    """Packs a nested observation into bytes, because `DummyVecEnv` rejects nesting."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = self._space = PackedSpace(env.observation_space)

    def observation(self, observation: Any) -> np.ndarray:
        return self._space.pack_batch(wrap_in_batch(self._space.env_space, observation))[0]


class _UnpackObservations(VecEnvWrapper):
    """Inverts `_PackObservation`."""

    def __init__(self, venv: VecEnv, observation_space: gym.Space) -> None:
        super().__init__(venv, observation_space)
        self._space = PackedSpace(observation_space)

    def reset(self) -> Any:
        return self._unpack_bytes(self.venv.reset())

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        for index in np.flatnonzero(dones):
            packed = infos[index]["terminal_observation"]
            infos[index]["terminal_observation"] = self._unpack_bytes(packed)
        return self._unpack_bytes(observations), rewards, dones, infos

    def _unpack_bytes(self, packed: Any) -> Any:
        return split_batch(self._space.env_space, self._space.unpack_batch(packed))
