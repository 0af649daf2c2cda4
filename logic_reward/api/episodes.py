"""Read demonstrations for a `Model`, which has a vocabulary but no env."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import load_env_creator

from logic_envs import Facts
from logic_envs.core.batches import as_batch
from logic_envs.core.task import STATE_DTYPE
from logic_envs.registration import ENTRY_POINTS
from logic_reward.api.model.base import Model
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.memory import augment_decisions, remove_temporal
from logic_reward.data.signature import check_observation_shapes, has_tuple_observations
from logic_reward.data.spaces import get_field_shapes
from logic_reward.data.trajectories.reader import Trajectory, read_trajectories
from logic_reward.data.trajectories.termination import GoalTest, Horizon
from logic_reward.data.trajectories.validation import build_decisions, validate_trajectories
from logic_reward.metrics.episodes import compute_strategy_probabilities
from logic_reward.rules.predicates.temporal import check_memoryless, list_temporal


def read_model_decisions(
    model: Model, demonstrations: Any, *, require_endings: bool = False
) -> DecisionDataset:
    """Validate recorded demonstrations, and convert them as `build_decisions` does."""
    trajectories = _validate_trajectories(model, read_trajectories(demonstrations))
    has_memory = bool(list_temporal(model.vocabulary))
    # Shuffled transitions are read as fragments of one step.
    is_fragment = [len(item.actions) == 1 and not item.ended for item in trajectories]
    if sum(is_fragment) > max(1, len(trajectories) / 2):
        check_memoryless(model.vocabulary, "Reading shuffled transitions")
    decisions = build_decisions(
        trajectories,
        remove_temporal(model.vocabulary) if has_memory else model.vocabulary,
        model.tree(0).distribution,
        Horizon(**model.about.get("horizon", {})),
        _get_goal_test(model),
        require_endings=require_endings,
    )
    return augment_decisions(decisions, model.vocabulary) if has_memory else decisions


def read_model_facts(model: Model, observations: Any) -> Facts:
    """Validate a batch of observations, and return its facts."""
    check_memoryless(model.vocabulary, "ground_facts")
    batch = as_batch(observations)
    if not batch.ndim or not len(batch):
        raise ValueError("Expected a batch of observations, with at least one in it.")
    # The checks take a trajectory, so the batch is padded with actions and a final observation.
    tree = model.tree(0)
    actions = tree.distribution.mode(np.zeros((len(batch), len(tree.intercepts))))
    states = np.concatenate([batch, batch[-1:]])
    padded = Trajectory(states, tree.distribution.decode_actions(actions), False)
    (trajectory,) = _validate_trajectories(model, [padded])
    facts = model.vocabulary.facts(trajectory.observations[:-1])
    try:
        _ = facts.legal_counts
    except (IndexError, ValueError) as error:
        raise ValueError(
            f"{model.vocabulary.name} cannot read a batch of shape {batch.shape} ({error})."
        ) from error
    return facts


def compute_episode_probabilities(model: Model, demonstrations: Any) -> np.ndarray:
    """Return each episode's posterior over the strategies, with shape `[episodes, strategies]`."""
    trajectories = read_trajectories(demonstrations)
    decisions = read_model_decisions(model, trajectories)
    # The posterior of an empty episode is the prior.
    probabilities = np.tile([prior for prior, _ in model.strategies], (len(trajectories), 1))
    probabilities[np.unique(decisions.episode)] = compute_strategy_probabilities(
        model.strategies, decisions
    )
    return probabilities


def infer_observation_space(model: Model, observations: np.ndarray) -> gym.Space:
    """Infer the shapes and dtypes of the env's observation space from a batch of observations."""
    if names := observations.dtype.names:
        return gym.spaces.Dict(
            {name: infer_observation_space(model, observations[name]) for name in names}
        )
    dtype = STATE_DTYPE if model.about.get("env") else observations.dtype
    return gym.Space(observations.shape[1:], dtype)


def _validate_trajectories(model: Model, trajectories: list[Trajectory]) -> list[Trajectory]:
    if not trajectories:
        raise ValueError("The demonstrations hold no steps.")
    observations = trajectories[0].observations
    space = infer_observation_space(model, observations)
    if has_tuple_observations(model.spaces) and observations.ndim > 1:
        entries = observations.swapaxes(0, 1)
        space = gym.spaces.Tuple(infer_observation_space(model, entry) for entry in entries)
    if not model.about.get("env"):
        check_observation_shapes(model.spaces, get_field_shapes(space), model.vocabulary)
    is_relational = any(schema.arity for schema in model.vocabulary.schemas)
    return validate_trajectories(
        trajectories, space, model.tree(0).distribution, any_size=is_relational
    )


def _get_goal_test(model: Model) -> GoalTest | None:
    if (entry_point := ENTRY_POINTS.get(str(model.about.get("env")))) is None:
        return None
    env_class: Any = load_env_creator(entry_point)
    return env_class.task.solved
