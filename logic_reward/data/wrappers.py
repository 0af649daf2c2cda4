"""Inspect the wrappers of a Gymnasium env or an SB3 `VecEnv`, without importing SB3."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

COPY_ERRORS = (TypeError, ValueError, RuntimeError, pickle.PicklingError)
"""An env's objects that wrap native code raise any of these when they are copied."""


def iterate_wrappers(env: Any) -> Iterator[Any]:
    """Yield `env` and each env that it wraps, outermost first. A `VecEnv` yields `VecEnv`s."""
    while env is not None:
        yield env
        if isinstance(env, gym.Env):
            env = env.env if isinstance(env, gym.Wrapper) else None
        else:
            env = getattr(env, "__dict__", {}).get("venv")


def find_wrapper_attribute(env: Any, wrapper_class: type, name: str) -> Any:
    """Return an attribute of the outermost `wrapper_class` in `env`, or None if there is none."""
    if isinstance(env, gym.Env):
        wrappers = (layer for layer in iterate_wrappers(env) if isinstance(layer, wrapper_class))
        return next((getattr(wrapper, name) for wrapper in wrappers), None)
    # Requesting a missing attribute would kill the worker process of a `SubprocVecEnv`.
    if not hasattr(env, "env_is_wrapped") or not env.env_is_wrapped(wrapper_class, 0)[0]:
        return None
    return env.env_method("get_wrapper_attr", name, indices=0)[0]


def find_time_limit(env: Any) -> int | None:
    """Return `max_episode_steps` if `env` has a `TimeLimit` wrapper."""
    time_limit = find_wrapper_attribute(env, gym.wrappers.TimeLimit, "_max_episode_steps")
    return None if time_limit is None else int(time_limit)


def has_vec_normalize(env: Any) -> bool:
    """Return whether a `VecNormalize` with `norm_obs=True` wraps the env."""
    return any(getattr(layer, "__dict__", {}).get("norm_obs") for layer in iterate_wrappers(env))


def check_raw_observations(env: Any) -> None:
    """Raise `ValueError` if a wrapper normalises the observations by running statistics."""
    if has_vec_normalize(env):
        cause = "VecNormalize normalises them. Set norm_obs=False, or pass the env that it wraps"
    elif find_wrapper_attribute(env, gym.wrappers.NormalizeObservation, "obs_rms") is not None:
        cause = "NormalizeObservation normalises them. Pass the env without that wrapper"
    else:
        return
    raise ValueError(f"Predicates read raw observations, but {cause}.")
