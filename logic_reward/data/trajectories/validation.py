"""Validate trajectories and convert them to `DecisionDataset`, before any training starts."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from gymnasium import Space, spaces

from logic_envs import Facts, Vocabulary
from logic_envs.core.batches import as_batch, name_entries
from logic_reward.data.action_spaces import validate_actions
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.data.spaces import flatten_fields, get_field_shapes, get_subspaces
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.data.trajectories.termination import GoalTest, Horizon, infer_terminations
from logic_reward.rules.distributions import OutputDistribution


def validate_trajectories(
    trajectories: Sequence[Trajectory],
    observation_space: Space,
    distribution: OutputDistribution,
    *,
    any_size: bool,
) -> list[Trajectory]:
    """Validate the trajectories, encode their actions, and cast their observations.

    Args:
        trajectories: The trajectories to validate.
        observation_space: The env's observation space.
        distribution: Encodes the actions.
        any_size: Accept other problem sizes, whose observations only match in rank.
    """
    if not any(len(trajectory.actions) for trajectory in trajectories):
        raise ValueError("The demonstrations hold no steps.")
    validated = []
    for index, trajectory in enumerate(trajectories):
        actions = validate_actions(distribution, trajectory.actions, f"Episode {index}")
        observations = _name_tuple_entries(observation_space, trajectory.observations)
        if len(observations) != len(actions) + 1:
            raise ValueError(
                f"Episode {index} has {len(actions)} actions and {len(observations)} "
                "observations; expected one more observation than actions."
            )
        _check_observations(observations, observation_space, index, any_size)
        observations = _cast_observations(observation_space, observations, index)
        validated.append(replace(trajectory, observations=observations, actions=actions))
    return validated


def build_decisions(
    trajectories: Iterable[Trajectory],
    vocabulary: Vocabulary,
    distribution: OutputDistribution,
    horizon: Horizon,
    is_goal: GoalTest | None = None,
    *,
    require_endings: bool = False,
) -> DecisionDataset:
    """Group the trajectories by observation shape. Episodes are indexed in the order given.

    Args:
        trajectories: Validated trajectories.
        vocabulary: Labels the observations.
        distribution: That which encoded the actions.
        horizon: See `infer_terminations`.
        is_goal: See `infer_terminations`.
        require_endings: Raise a `ValueError` if an episode may have been either terminated or
            truncated. By default it counts as truncated.
    """
    by_shape: dict[object, dict[int, Trajectory]] = {}
    for index, trajectory in enumerate(trajectories):
        if len(trajectory.actions):
            shape = trajectory.observations.shape[1:], trajectory.observations.dtype
            by_shape.setdefault(shape, {})[index] = trajectory
    groups = []
    for members in by_shape.values():
        group = _build_group(members, vocabulary)
        _check_labels(group)
        if distribution.is_single_choice:
            _check_actions_are_legal(group, distribution)
        flags = infer_terminations(list(members.values()), horizon, is_goal)
        if require_endings and None in flags:
            raise ValueError(
                f"Episode {list(members)[flags.index(None)]} may have terminated or reached a "
                "time limit: its `terminal` or `dones` flag is set for both, and episode lengths "
                "do not separate them. Keep the infos, as with `rollout(..., "
                "exclude_infos=False)`, or pass `logic_envs.Episode`s, whose `terminal` means "
                "termination."
            )
        last_rows = np.cumsum([len(trajectory.actions) for trajectory in members.values()]) - 1
        group.terminated[last_rows] = list(map(bool, flags))
        groups.append(group)
    return DecisionDataset(vocabulary, tuple(groups), distribution=distribution)


def _build_group(members: dict[int, Trajectory], vocabulary: Vocabulary) -> DecisionBatch:
    episodes = [trajectory.observations for trajectory in members.values()]
    lengths = [len(states) - 1 for states in episodes]
    return DecisionBatch(
        facts=vocabulary.facts(np.concatenate([states[:-1] for states in episodes])),
        actions=np.concatenate([trajectory.actions for trajectory in members.values()]),
        episode=np.repeat(list(members), lengths),
        step=np.concatenate([np.arange(length) for length in lengths]),
        successors=vocabulary.facts(np.concatenate([states[1:] for states in episodes])),
        has_successor=np.ones(sum(lengths), dtype=bool),
        terminated=np.zeros(sum(lengths), dtype=bool),
    )


def _name_tuple_entries(space: Space, observations: np.ndarray) -> np.ndarray:
    """Give each entry of a `Tuple` its own field, where NumPy has stacked the entries."""
    subspaces, names = get_subspaces(space), observations.dtype.names
    is_stacked = isinstance(space, spaces.Tuple) and observations.shape[1:2] == (len(subspaces),)
    if not (is_stacked or (names and set(names) == set(subspaces))):
        return observations
    fields = name_entries(observations.swapaxes(0, 1)) if is_stacked else observations
    return as_batch({key: _name_tuple_entries(subspaces[key], fields[key]) for key in subspaces})


def _check_observations(
    observations: np.ndarray, space: Space, episode: int, any_size: bool
) -> None:
    fields, expected = flatten_fields(observations), get_field_shapes(space)
    actual = {keys: array.shape[1:] for keys, array in fields.items()}
    has_same_ranks = {keys: len(shape) for keys, shape in actual.items()} == {
        keys: len(shape) for keys, shape in expected.items()
    }
    if actual != expected and not (any_size and has_same_ranks):
        raise ValueError(
            f"Episode {episode} has observations of shape {_format_shapes(actual)}, but the env's "
            f"have shape {_format_shapes(expected)}."
        )
    for array in fields.values():
        if array.dtype.kind not in "iufb":
            raise ValueError(
                f"Episode {episode} has observations of dtype {array.dtype}; expected numbers."
            )
        _reject_values(~np.isfinite(array), array, episode, "NaN and infinity are not allowed")
    if isinstance(space, spaces.Discrete):
        # Some envs use an index outside the space for their terminal state.
        states = observations[:-1]
        is_outside = (states < space.start) | (states >= space.start + space.n)
        _reject_values(is_outside, states, episode, f"the env's space is {space}")


def _reject_values(invalid: np.ndarray, values: np.ndarray, episode: int, reason: str) -> None:
    if invalid.any():
        index = tuple(np.argwhere(invalid)[0])
        raise ValueError(
            f"Episode {episode}, step {index[0]}: the observation holds {values[index]} ({reason})."
        )


def _format_shapes(shapes: dict[tuple[str, ...], tuple[int, ...]]) -> str:
    return str(shapes.get((), {".".join(keys): shape for keys, shape in shapes.items()}))


def _cast_observations(space: Space, observations: np.ndarray, episode: int) -> np.ndarray:
    """Files and buffers widen dtypes, and labelling functions may depend on the env's dtype."""
    if parts := get_subspaces(space):
        return as_batch(
            {key: _cast_observations(parts[key], observations[key], episode) for key in parts}
        )
    cast = observations.astype(space.dtype, copy=False)
    if cast.dtype.kind != "f":
        reason = f"the env's dtype is {space.dtype}"
        _reject_values(cast != observations, observations, episode, reason)
    return cast


def _check_labels(group: DecisionBatch) -> None:
    """Evaluate every predicate, and on failure report the first observation that causes it."""
    for facts, offset in ((group.facts, 0), (group.successors, 1)):
        find_error = partial(_find_label_error, require_finite=not offset)
        if find_error(facts) is None:
            continue
        row = _find_first_failing_row(facts, find_error)
        raise ValueError(
            f"Episode {group.episode[row]}, step {group.step[row] + offset}: "
            f"{facts.vocabulary.name} cannot read the observation "
            f"({find_error(facts.take(slice(row + 1)))}). Check that it is from this env."
        )


def _find_first_failing_row(facts: Facts, find_error: Callable[[Facts], str | None]) -> int:
    def has_error_up_to(row: int) -> bool:
        return find_error(facts.take(slice(row + 1))) is not None

    return bisect_left(range(len(facts) - 1), True, key=has_error_up_to)


def _find_label_error(facts: Facts, *, require_finite: bool) -> str | None:
    source = "the legality check"
    try:
        _ = facts.legal_counts
        for predicate in facts.vocabulary.offered:
            source = f"predicate {predicate.name}"
            values = facts[predicate.name]
            if require_finite and predicate.numeric and not np.isfinite(values).all():
                return f"{source} is not finite"
    except Exception as error:  # A user's labelling function can raise anything.
        return f"{source} raised {type(error).__name__}: {error}"
    return None


def _check_actions_are_legal(group: DecisionBatch, distribution: OutputDistribution) -> None:
    vocabulary, legal = group.facts.vocabulary, group.facts.legal
    in_range = (group.actions >= 0) & (group.actions < legal.shape[1])
    invalid = np.flatnonzero(~(in_range & legal[np.arange(len(group)), group.actions * in_range]))
    if not len(invalid):
        return
    row = invalid[0]
    action, start = group.actions[row], distribution.decode_actions(np.zeros(1, dtype=int))[0]
    if in_range[row]:
        cause = f"{vocabulary.action_text(action, group.facts.object_count)}, is illegal there"
    else:
        cause = f"is not one of {start} to {start + legal.shape[1] - 1}"
    raise ValueError(
        f"Episode {group.episode[row]}, step {group.step[row]}: action {start + action}, {cause} "
        f"({len(invalid)} of {len(group)} steps have such an action)."
    )
