"""The last step of a fit: run the finished rules in the env, and compare their return.

This is the only part of a fit that reads rewards, and nothing that it measures changes the rules.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.env import LogicEnv
from logic_reward.api.episode_runner import EpisodeRunner, has_simulator
from logic_reward.api.evaluation import (
    DEFAULT_MAX_STEPS,
    EVALUATION_SEED,
    find_step_limit,
    make_predictor,
)
from logic_reward.api.isolation import isolate_global_state
from logic_reward.api.model import Model
from logic_reward.api.reference_policies import make_random_predictor, resolve_expert
from logic_reward.data.action_spaces import count_outputs
from logic_reward.data.envs import AnyEnv
from logic_reward.data.signature import find_suite_env
from logic_reward.data.spaces import flatten_fields, get_field_shapes
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.data.wrappers import find_time_limit
from logic_reward.progress import print_message, show_activity
from logic_reward.rules.returns import RETURNS_KEY, ReturnEstimate, ReturnSummary

_PILOT_EPISODES, _MIN_EPISODES, _MAX_EPISODES = 3, 10, 100
# The budgets for the rules' episodes. A `VecEnv` step costs one call of the policy.
_MAX_ENV_STEPS, _MAX_VEC_ENV_STEPS = 15_000, 2_000
_MAX_SIMULATED_ACTIONS = 5_000_000
# Dropping more incomplete episodes than this would bias the mean towards short ones.
_MAX_FRAGMENT_FRACTION = 0.1
_REPAIR_NOTE = "The first rules failed, so these were also fitted to states of their own episodes."


def add_return_summary(
    model: Model, env: AnyEnv, demonstrations: Any, seed: int, progress_bar: bool
) -> Model:
    """Return `model` with a `ReturnSummary` and the env's id in `about`, and print the summary.

    Args:
        model: The fitted model.
        env: The env of the fit.
        demonstrations: An agent with `predict`, or the result of `read_trajectories`.
        seed: The seed of the fit.
        progress_bar: Whether to write to standard error.
    """
    try:
        with isolate_global_state(), show_activity("Running the rules", progress_bar):
            summary = _measure_returns(model, env, demonstrations, EVALUATION_SEED + seed % 2**31)
    except Exception as error:  # A user's env can raise anything, and the fit must not be lost.
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        summary = ReturnSummary(notes=(f"The rules' return is unknown: a rollout raised {cause}",))
    if model.about.get("repaired"):
        summary = replace(summary, notes=(*summary.notes, _REPAIR_NOTE))
    print_message("\n".join(summary.describe()), progress_bar)
    entries = {RETURNS_KEY: json.loads(json.dumps(asdict(summary))), "env_id": _find_env_id(env)}
    return replace(model, about={**model.about, **entries})


def _measure_returns(model: Model, env: AnyEnv, demonstrations: Any, seed: int) -> ReturnSummary:
    is_agent = hasattr(demonstrations, "predict")
    max_steps = find_step_limit(env) or _infer_step_limit([] if is_agent else demonstrations)
    runner = EpisodeRunner(env, seed, max_steps)
    pilot = runner.run(make_predictor(model.policy(env, "rules")), _PILOT_EPISODES)
    episodes = _count_episodes(env, pilot.lengths.mean())
    # Like the expert's episodes, those of the rules are a mixture of the strategies.
    outcomes = []
    for strategy, (prior, _) in enumerate(model.strategies):
        predict = make_predictor(model.policy(env, "rules", strategy=strategy))
        outcomes.append(runner.run(predict, max(1, round(prior * episodes)), strategy * episodes))
    rules = _estimate_return(np.concatenate([outcome.returns for outcome in outcomes]))
    # The random policy's error barely moves a score near 1, so it gets a quarter of the budget.
    predict = make_random_predictor(env, model.vocabulary, seed)
    pilot = runner.run(predict, _PILOT_EPISODES)
    random = runner.run(predict, _count_episodes(env, 4 * pilot.lengths.mean()))
    if is_agent:
        predict = resolve_expert(env, demonstrations, model.vocabulary, seed)
        expert: ReturnEstimate | None = _estimate_return(runner.run(predict, episodes).returns)
        notes = []
    else:
        expert, note = _read_expert_return(env, demonstrations, max_steps)
        notes = [note]
    if find_step_limit(env) is None and any(part.unfinished.any() for part in [*outcomes, random]):
        notes.append(f"The env has no time limit, so episodes were stopped at {max_steps:,} steps.")
    return ReturnSummary.from_estimates(rules, expert, _estimate_return(random.returns), notes)


def _estimate_return(returns: np.ndarray) -> ReturnEstimate:
    if not np.isfinite(returns).all():
        raise ValueError("The env's rewards are not all finite.")
    return ReturnEstimate.from_returns(returns)


def _infer_step_limit(trajectories: Sequence[Trajectory]) -> int:
    """Return the length at which the demonstrations were truncated, or else a generous limit."""
    length = max((len(trajectory.actions) for trajectory in trajectories), default=0)
    # Shuffled transitions are fragments of length 1, and have no rewards.
    is_truncated = any(
        len(trajectory.actions) == length
        and trajectory.terminated is False
        and trajectory.total_reward is not None
        for trajectory in trajectories
    )
    return length if is_truncated else max(length, DEFAULT_MAX_STEPS)


def _count_episodes(env: AnyEnv, mean_length: float) -> int:
    """Return an episode count that bounds the work. A count from the clock would not repeat."""
    if has_simulator(env):
        steps = _MAX_SIMULATED_ACTIONS // count_outputs(env.action_space)
    elif isinstance(env, gym.Env):
        steps = _MAX_ENV_STEPS
    else:
        steps = min(_MAX_ENV_STEPS, _MAX_VEC_ENV_STEPS * env.num_envs)
    return int(np.clip(steps / mean_length, _MIN_EPISODES, _MAX_EPISODES))


def _read_expert_return(
    env: AnyEnv, trajectories: Sequence[Trajectory], max_steps: int
) -> tuple[ReturnEstimate | None, str]:
    """Return the mean recorded return if it is comparable, and a sentence on its source."""
    trajectories = [trajectory for trajectory in trajectories if len(trajectory.actions)]
    has_time_limit = find_time_limit(env) is not None
    returns = np.array(
        [
            trajectory.total_reward
            for trajectory in trajectories
            if trajectory.terminated is not False
            or len(trajectory.actions) == max_steps
            or (trajectory.ended and not has_time_limit)
        ],
        float,
    )
    totals = np.array([trajectory.total_reward for trajectory in trajectories], float)
    if not np.isfinite(totals).all():
        reason = "are not episodes with recorded rewards"
    elif not totals.any():
        reason = "all have a return of 0, which may be a placeholder"
    elif mismatch := _describe_mismatch(env, trajectories):
        reason = mismatch
    elif any(len(trajectory.actions) > max_steps for trajectory in trajectories):
        reason = f"exceed the env's time limit of {max_steps:,} steps"
    elif len(returns) < (1 - _MAX_FRAGMENT_FRACTION) * len(trajectories):
        reason = "stop before their episodes end"
    else:
        note = f"The expert's return is from the recorded rewards of {len(returns):,} episodes."
        return ReturnEstimate.from_returns(returns), note
    return None, f"The expert's return is unknown: the demonstrations {reason}."


def _describe_mismatch(env: AnyEnv, trajectories: Sequence[Trajectory]) -> str | None:
    """Return how the demonstrated instances differ from those of `env`, if that is visible."""
    suite_env, shapes = find_suite_env(env), get_field_shapes(env.observation_space)
    has_other_shape = any(
        array.shape[1:] != shapes[keys]
        for trajectory in trajectories
        for keys, array in flatten_fields(trajectory.observations).items()
    )
    if has_other_shape or (suite_env and not _has_same_sizes(suite_env, trajectories)):
        return "are of other problem sizes than the env"
    if suite_env:
        goal_counts = [suite_env.task.solved(item.observations).sum() for item in trajectories]
        if (max(goal_counts) > 1) != suite_env.setup.fixed_horizon and max(goal_counts):
            return "have another fixed_horizon setting than the env"
    return None


def _has_same_sizes(env: LogicEnv, trajectories: Sequence[Trajectory]) -> bool:
    """Return whether the demonstrated sizes could be uniform samples of the env's range."""
    sizes = np.array([trajectory.observations[0, 0] for trajectory in trajectories], float)
    env_sizes = np.arange(env.setup.sizes[0], env.setup.sizes[1] + 1)
    tolerance = 4 * env_sizes.std() / np.sqrt(len(sizes))
    return bool(
        np.isin(sizes, env_sizes).all() and abs(sizes.mean() - env_sizes.mean()) <= tolerance
    )


def _find_env_id(env: AnyEnv) -> str | None:
    """Return the id from which `gym.make` alone rebuilds `env`, if there is one."""
    spec = env.spec if isinstance(env, gym.Env) else None
    if spec is None or (registered := gym.registry.get(spec.id)) is None:
        return None
    settings, defaults = (
        repr(sorted(item for item in source.kwargs.items() if item[0] != "render_mode"))
        for source in (spec, registered)
    )
    is_default = (
        settings == defaults
        and spec.max_episode_steps == registered.max_episode_steps
        and spec.additional_wrappers == registered.additional_wrappers
    )
    return spec.id if is_default else None
