"""Batched actors for rollouts: a user's expert, and a uniformly random policy."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

from logic_envs import Vocabulary
from logic_envs.core.options import check_actions
from logic_envs.core.sampling import sample_columns
from logic_reward.data.action_spaces import (
    build_distribution,
    count_outputs,
    decode_actions,
    validate_actions,
)
from logic_reward.data.checker import compute_legal_actions
from logic_reward.data.envs import AnyEnv
from logic_reward.data.spaces import restore_batch, split_batch
from logic_reward.data.trajectories.binning import find_bin_values, find_nearest_bins
from logic_reward.data.trajectories.rollouts import Actor, RecurrentActor
from logic_reward.data.wrappers import find_wrapper_attribute
from logic_reward.rules.distributions import OutputDistribution


def make_random_actor(env: AnyEnv, vocabulary: Vocabulary | None, seed: int) -> Actor:
    """Return an actor that samples uniformly from the legal actions, or as a `Box` samples."""
    rng, space = np.random.default_rng(seed), copy.deepcopy(env.action_space)
    distribution, action_count = build_distribution(space), count_outputs(space)
    space.seed(seed)

    def sample_actions(observations: Any) -> np.ndarray:
        batch = restore_batch(env.observation_space, observations)
        if not distribution.is_single_choice:
            return np.array([space.sample() for _ in batch])
        if vocabulary is None:
            return distribution.decode_actions(rng.integers(action_count, size=len(batch)))
        legal = compute_legal_actions(vocabulary, batch, action_count)
        return distribution.decode_actions(sample_columns(legal, rng.random(len(batch))))

    return sample_actions


def make_expert_actor(env: AnyEnv, expert: Any, vocabulary: Vocabulary | None) -> Actor:
    """Return an actor that takes the deterministic actions of `expert.predict`."""
    return RecurrentActor(make_expert_predictor(env, expert, vocabulary))


def make_expert_predictor(
    env: AnyEnv, expert: Any, vocabulary: Vocabulary | None
) -> Callable[[Any, Any, np.ndarray], tuple[np.ndarray, Any]]:
    """Return a map from (observations, state, episode_start) to validated (actions, state)."""
    parameters = inspect.signature(expert.predict).parameters
    normalize, bin_values = _get_normalizer(expert), find_bin_values(env)
    distribution = build_distribution(env.action_space)
    action_count = count_outputs(env.action_space)

    def predict(observations: Any, state: Any, episode_start: np.ndarray) -> tuple[np.ndarray, Any]:
        batch, options = restore_batch(env.observation_space, observations), {}
        if "state" in parameters:
            options["state"] = state
        if "episode_start" in parameters:
            options["episode_start"] = episode_start
        if "action_masks" in parameters and vocabulary:
            options["action_masks"] = compute_legal_actions(vocabulary, batch, action_count)
        if batch.dtype.names:
            observations = split_batch(env.observation_space, batch)
        inputs = normalize(observations) if normalize else observations
        prediction, state = expert.predict(inputs, deterministic=True, **options)
        return convert_actions(np.asarray(prediction), len(batch)), state

    def convert_actions(actions: np.ndarray, count: int) -> np.ndarray:
        if bin_values is not None and actions.dtype.kind == "f":
            return _bin_expert_actions(actions, bin_values, count)
        try:
            return _check_expert_actions(env.action_space, distribution, actions, count)
        except ValueError as error:
            raise ValueError(
                f"The expert's actions do not fit {env.action_space}. {error}"
            ) from None

    return predict


def _check_expert_actions(
    space: spaces.Space, distribution: OutputDistribution, actions: np.ndarray, count: int
) -> np.ndarray:
    """Return the expert's actions for `count` observations as members of `space`."""
    if actions.size == count * len(distribution.groups):
        actions = actions.reshape(count, -1).squeeze(1 if distribution.is_single_choice else ())
    if isinstance(space, spaces.Discrete):
        if actions.dtype.kind == "b" or np.array_equal(actions, actions.round()):
            actions = actions.astype(np.int64) - space.start
        return check_actions(actions, count, int(space.n)) + space.start
    if actions.shape[:1] != (count,):
        raise ValueError(f"Expected {count} actions, got shape {actions.shape}.")
    return decode_actions(space, distribution, validate_actions(distribution, actions, "The batch"))


def _bin_expert_actions(actions: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    shape = (count, *values.shape[1:])
    could_be_indices = actions.shape != shape and np.isin(actions, np.arange(len(values))).all()
    if could_be_indices or actions.size != np.prod(shape) or not np.isfinite(actions).all():
        raise ValueError(
            f"The expert must return finite continuous actions of shape {shape}, or bin indices "
            f"of an integer dtype; got {actions.dtype} values of shape {actions.shape}."
        )
    return find_nearest_bins(values, actions)


def _get_normalizer(expert: Any) -> Callable[[Any], Any] | None:
    """Return the normalisation of observations that an SB3 model was trained under, if any."""
    if not isinstance(expert, BaseAlgorithm):
        return None
    if (wrapper := expert.get_vec_normalize_env()) is not None and wrapper.norm_obs:
        return wrapper.normalize_obs
    # The workers of a closed `SubprocVecEnv` cannot be queried.
    venv = None if getattr(expert.env, "closed", False) else expert.env
    if moments := find_wrapper_attribute(venv, NormalizeObservation, "obs_rms"):
        epsilon = find_wrapper_attribute(venv, NormalizeObservation, "epsilon")
        return lambda observations: (observations - moments.mean) / np.sqrt(moments.var + epsilon)
    if wrapper is None and _needs_vec_normalize(expert):
        raise ValueError(
            "The expert was trained under VecNormalize, whose statistics are not saved with it. "
            "Attach them: `expert.set_env(VecNormalize.load(path, venv))`. If that wrapper had "
            "norm_obs=False, pass `expert.policy` instead."
        )
    return None


def _needs_vec_normalize(expert: BaseAlgorithm) -> bool:
    """Return whether the last observations, which `save` stores, may have been normalised."""
    space, raw, last = expert.observation_space, expert._last_original_obs, expert._last_obs
    if raw is None or not isinstance(space, spaces.Box | spaces.Dict):
        return False
    if isinstance(last, np.ndarray) and last.dtype.kind != "f":
        return False  # Normalised observations are floats.
    # Off-policy algorithms store both in any case, but only normalisation leaves the bounds.
    return isinstance(expert, OnPolicyAlgorithm) or (
        isinstance(space, spaces.Box)
        and last is not None
        and all(map(space.contains, raw))
        and not all(map(space.contains, last))
    )
