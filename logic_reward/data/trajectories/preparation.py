"""Convert an env, demonstrations and predicates to a vocabulary and `DecisionDataset`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

import logic_envs
from logic_envs import Vocabulary
from logic_envs.minigrid.predicates import find_grid_vocabulary
from logic_envs.pddl.env import find_pddl_env
from logic_reward.data.action_spaces import (
    build_distribution,
    check_outputs,
    count_outputs,
    list_output_names,
)
from logic_reward.data.checker import check_declarations, check_functions
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.derived import derive_vocabulary
from logic_reward.data.env_copies import EnvCopyError
from logic_reward.data.envs import AnyEnv, check_env
from logic_reward.data.signature import check_suite_predicates, find_suite_env
from logic_reward.data.spaces import flatten_fields, get_field_shapes
from logic_reward.data.trajectories.actors import (
    make_expert_actor,
    make_random_actor,
)
from logic_reward.data.trajectories.binning import bin_continuous_trajectories
from logic_reward.data.trajectories.reader import Trajectory, read_trajectories
from logic_reward.data.trajectories.rollouts import collect_rollouts, measure_horizon
from logic_reward.data.trajectories.termination import GoalTest, Horizon
from logic_reward.data.trajectories.validation import build_decisions, validate_trajectories
from logic_reward.data.wrappers import find_time_limit

Predicates = str | Vocabulary | None

_EXPERT_STEP_COUNT = 20_000
_RANDOM_STEP_COUNT = 2_000
_MAX_PROBE_COUNT = 256
# Shuffled transitions have length 1, which must not limit the rollouts that find the time limit.
_MIN_HORIZON_LENGTH = 100
# Recorded demonstrations only need an env's spaces, so the env may be impossible to copy or step.
_SIMULATION_ERRORS = (EnvCopyError, NotImplementedError)


@dataclass(frozen=True)
class PreparedInputs:
    """The validated inputs of a fit."""

    vocabulary: Vocabulary
    decisions: DecisionDataset | None
    probes: np.ndarray | None
    """States from random play, on which a custom vocabulary is checked when it is loaded."""
    invent: bool = False
    """Whether `predicates` names a vocabulary that enables predicate invention."""
    horizon: Horizon = Horizon()  # noqa: RUF009
    """What is known about the env's time limit."""


def prepare_inputs(
    env: AnyEnv,
    demonstrations: Any = None,
    predicates: Predicates = None,
    *,
    feature_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    seed: int = 0,
    require_endings: bool = False,
) -> PreparedInputs:
    """Validate all inputs, and label the demonstrations. See `fit_env` and `build_decisions`."""
    check_env(env)
    vocabulary = _resolve_vocabulary(env, predicates)
    if vocabulary and (feature_names is not None or action_names is not None):
        raise ValueError(
            "feature_names and action_names are for predicates derived from the observation "
            f"space, but {vocabulary.name} has its own predicates."
        )
    action_count, probes = count_outputs(env.action_space), None
    if isinstance(predicates, Vocabulary):
        check_declarations(predicates)
        check_outputs(predicates, env.action_space)
        with suppress(*(() if demonstrations is None else _SIMULATION_ERRORS)):
            probes = _subsample_states(_sample_random_states(env, predicates, seed))
            check_functions(predicates, probes, action_count)
    trajectories = []
    if demonstrations is not None:
        trajectories = _collect_trajectories(env, demonstrations, vocabulary, seed)
    states = _get_demonstrated_states(env, trajectories)
    horizon = _get_horizon(env, trajectories, vocabulary, seed)
    if vocabulary is None:
        vocabulary = derive_vocabulary(
            env.observation_space,
            action_count,
            _sample_random_states(env, None, seed) if states is None else states,
            feature_names,
            list_output_names(env.action_space, action_names),
        )
    decisions = None
    if trajectories:
        decisions = build_decisions(
            trajectories,
            vocabulary,
            build_distribution(env.action_space),
            horizon,
            _get_goal_test(env),
            require_endings=require_endings,
        )
    if isinstance(predicates, Vocabulary) and states is not None:
        # Random play may miss the expert's states. These are checked, but never stored.
        check_functions(vocabulary, _subsample_states(states), action_count)
    return PreparedInputs(
        vocabulary, decisions, probes, predicates in ("primitive", "invent"), horizon
    )


def read_env_decisions(
    env: AnyEnv,
    demonstrations: Any,
    vocabulary: Vocabulary,
    seed: int = 0,
    *,
    require_endings: bool = False,
) -> DecisionDataset:
    """Convert demonstrations to `DecisionDataset`. `env` is only stepped to roll out a policy."""
    if isinstance(demonstrations, DecisionDataset):
        return demonstrations
    trajectories = _collect_trajectories(env, demonstrations, vocabulary, seed)
    return build_decisions(
        trajectories,
        vocabulary,
        build_distribution(env.action_space),
        _get_declared_horizon(env),
        _get_goal_test(env),
        require_endings=require_endings,
    )


def check_vocabulary(vocabulary: Vocabulary, env: AnyEnv) -> None:
    """Evaluate a vocabulary on states from random play, and raise `ValueError` if it is invalid."""
    prepare_inputs(env, predicates=vocabulary)


def _resolve_vocabulary(env: AnyEnv, predicates: Predicates) -> Vocabulary | None:
    if isinstance(predicates, Vocabulary):
        return predicates
    if inner := find_suite_env(env):
        check_suite_predicates(predicates)
        return logic_envs.vocabulary(inner, "primitive" if predicates == "primitive" else "full")
    if predicates is not None:
        raise ValueError(
            f"predicates={predicates!r} names a vocabulary of the logic_envs suite. For this env, "
            "pass a Vocabulary, or None to derive predicates from the observation space."
        )
    return pddl_env.vocabulary if (pddl_env := find_pddl_env(env)) else find_grid_vocabulary(env)


def _collect_trajectories(
    env: AnyEnv, demonstrations: Any, vocabulary: Vocabulary | None, seed: int
) -> list[Trajectory]:
    if hasattr(demonstrations, "predict"):
        actor = make_expert_actor(env, demonstrations, vocabulary)
        trajectories = collect_rollouts(env, actor, _EXPERT_STEP_COUNT, seed)
    else:
        trajectories = bin_continuous_trajectories(env, read_trajectories(demonstrations))
    is_relational = bool(vocabulary and any(schema.arity for schema in vocabulary.schemas))
    return validate_trajectories(
        trajectories,
        env.observation_space,
        build_distribution(env.action_space),
        any_size=is_relational,
    )


def _get_goal_test(env: AnyEnv) -> GoalTest | None:
    return inner.task.solved if (inner := find_suite_env(env)) else None


def _get_declared_horizon(env: AnyEnv) -> Horizon:
    time_limit = find_time_limit(env)
    return Horizon(() if time_limit is None else (time_limit,))


def _get_horizon(
    env: AnyEnv, trajectories: list[Trajectory], vocabulary: Vocabulary | None, seed: int
) -> Horizon:
    """Roll out the env only if a `TimeLimit` does not explain the demonstrations' end flags."""
    declared = _get_declared_horizon(env)
    lengths = [
        len(trajectory.actions) for trajectory in trajectories if trajectory.terminated is None
    ]
    if not lengths or max(lengths) in declared.time_limits or find_suite_env(env):
        return declared
    actor = make_random_actor(env, vocabulary, seed)
    try:
        measured = measure_horizon(env, actor, max(*lengths, _MIN_HORIZON_LENGTH) + 1, seed)
    except _SIMULATION_ERRORS:
        return replace(declared, terminates=True)
    return replace(measured, time_limits=measured.time_limits or declared.time_limits)


def _get_demonstrated_states(env: AnyEnv, trajectories: list[Trajectory]) -> np.ndarray | None:
    """Return the demonstrated states that have the env's own shape, if there are any."""
    shapes = get_field_shapes(env.observation_space)
    states = [
        trajectory.observations[:-1]
        for trajectory in trajectories
        if len(trajectory.actions)
        and shapes
        == {
            keys: array.shape[1:] for keys, array in flatten_fields(trajectory.observations).items()
        }
    ]
    return np.concatenate(states) if states else None


def _sample_random_states(env: AnyEnv, vocabulary: Vocabulary | None, seed: int) -> np.ndarray:
    # Resetting with `seed` itself would reproduce demonstrations that were recorded with it.
    env_seed = (
        seed if vocabulary is None else int(np.random.default_rng(seed).integers(2**30, 2**31))
    )
    trajectories = collect_rollouts(
        env, make_random_actor(env, vocabulary, seed), _RANDOM_STEP_COUNT, env_seed
    )
    return np.concatenate([trajectory.observations[:-1] for trajectory in trajectories])


def _subsample_states(states: np.ndarray) -> np.ndarray:
    return states[np.linspace(0, len(states) - 1, min(_MAX_PROBE_COUNT, len(states))).astype(int)]
