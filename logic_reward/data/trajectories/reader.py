"""Convert every supported demonstration format to a list of trajectories."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import logic_envs
from logic_envs.core.batches import as_batch, name_entries
from logic_reward.data.spaces import convert_to_dict

TRUNCATED_KEY = "TimeLimit.truncated"
"""The `info` key under which an SB3 `VecEnv` reports truncation."""

_TRANSITION_FIELDS = ("obs", "acts", "next_obs", "dones")


@dataclass(frozen=True, eq=False)
class Trajectory:
    """An episode or a fragment of one, with T actions and T + 1 observations."""

    observations: np.ndarray
    actions: np.ndarray
    terminated: bool | None
    """None if the source uses one flag for both termination and truncation."""
    ended: bool = True
    """False if the source does not flag the last step as terminated or truncated."""
    total_reward: float | None = None
    """The sum of the recorded rewards, if there are any. It is reported, and never learned from."""


class Steps(NamedTuple):
    """N consecutive transitions, as arrays with N rows."""

    observations: np.ndarray
    actions: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    ended: np.ndarray

    def split_episodes(self, boundaries: np.ndarray) -> Iterator[Trajectory]:
        """Split the transitions after each row at which the mask `boundaries` is true."""
        last_rows = np.flatnonzero(np.append(boundaries[:-1], True))
        for first, last in zip((0, *(last_rows + 1)), last_rows, strict=False):
            rows = slice(first, last + 1)
            states = np.concatenate([self.observations[rows], self.next_observations[rows][-1:]])
            yield Trajectory(
                states, self.actions[rows], self.terminated.item(last), self.ended.item(last)
            )


def read_trajectories(demonstrations: Any) -> list[Trajectory]:
    """Read episodes, trajectories, transitions, a Minari dataset, or a path to saved ones.

    `imitation`'s types are recognised by their fields, without an import.
    """
    if isinstance(demonstrations, str | os.PathLike):
        return read_trajectories(_load_demonstrations(Path(demonstrations)))
    if hasattr(demonstrations, "iterate_episodes"):
        return read_trajectories(demonstrations.iterate_episodes())
    if hasattr(demonstrations, "acts") or isinstance(demonstrations, Mapping):
        demonstrations = [demonstrations]
    if not isinstance(demonstrations, Iterable) or hasattr(demonstrations, "columns"):
        raise TypeError(
            "demonstrations must be trajectories, transitions, a Minari dataset, a path to saved "
            f"ones or a policy to roll out, got {type(demonstrations).__name__}."
        )
    items = (_read_item(item, index) for index, item in enumerate(demonstrations))
    trajectories: list[Trajectory] = []
    # Adjacent batches of transitions are joined, since an episode can span several of them.
    for layout, group in groupby(items, key=_get_batch_layout):
        members: list[Any] = list(group)
        trajectories += members if layout is None else _split_transitions(members)
    return trajectories


def as_trajectories(demonstrations: Any) -> list[Any]:
    """Convert demonstrations to `imitation` trajectories, which its stock trainers require.

    A truncated episode gets `terminal=False`. The last `info` of each episode records
    `TimeLimit.truncated`, unless the source does not distinguish truncation from termination.
    """
    from imitation.data import types

    trajectories = []
    for trajectory in read_trajectories(demonstrations):
        if not len(trajectory.actions):
            continue
        infos: Any = np.array([{} for _ in trajectory.actions])
        if trajectory.ended and trajectory.terminated is not None:
            infos[-1][TRUNCATED_KEY] = not trajectory.terminated
        observations = types.maybe_wrap_in_dictobs(convert_to_dict(trajectory.observations))
        terminal = trajectory.terminated is None or bool(trajectory.terminated)
        trajectories.append(types.Trajectory(observations, trajectory.actions, infos, terminal))
    return trajectories


def unwrap_observations(observations: Any) -> Any:
    """Convert `imitation`'s `DictObs` to a dict of arrays. Other values are returned unchanged."""
    return observations.unwrap() if hasattr(observations, "unwrap") else observations


def _read_item(item: Any, index: int) -> Trajectory | Steps:
    if isinstance(item, Trajectory):
        return item
    if isinstance(item, logic_envs.Episode):
        arrays = _read_episode(item.obs, item.acts)
        return Trajectory(*arrays, bool(item.terminal), total_reward=_sum_rewards(item.rews))
    if hasattr(item, "terminations"):
        terminated = bool(np.any(item.terminations[-1:]))
        arrays = _read_episode(item.observations, item.actions)
        total_reward = _sum_rewards(getattr(item, "rewards", None))
        return Trajectory(*arrays, terminated, total_reward=total_reward)
    if hasattr(item, "terminal"):
        info = _get_last_info(getattr(item, "infos", None))
        return Trajectory(
            *_read_episode(item.obs, item.acts),
            *_read_end_flags(item.terminal, info),
            _sum_rewards(getattr(item, "rews", None)),
        )
    fields = item if isinstance(item, Mapping) else getattr(item, "__dict__", {})
    if missing := [name for name in _TRANSITION_FIELDS if name not in fields]:
        raise TypeError(
            f"Demonstration {index} is a {type(item).__name__} without {', '.join(missing)}. "
            "It must be a trajectory with the attributes obs, acts and terminal, such as "
            "imitation.data.types.Trajectory, or a batch of transitions "
            f"({', '.join(_TRANSITION_FIELDS)})."
        )
    return _read_transitions(fields)


def _read_transitions(fields: Mapping[str, Any]) -> Steps:
    actions, dones = np.asarray(fields["acts"]), np.asarray(fields["dones"])
    states, next_states = (_read_states(fields[name], len(dones)) for name in ("obs", "next_obs"))
    arrays = states, actions, next_states, dones
    infos = [None] * len(dones) if fields.get("infos") is None else fields["infos"]
    lengths = {len(states), len(actions), len(dones), len(infos)}
    if len(lengths) > 1 or states.shape != next_states.shape:
        shapes = ", ".join(str(array.shape) for array in arrays)
        raise ValueError(
            f"obs, acts, next_obs, dones and infos do not match in shape: {shapes}, {len(infos)}."
        )
    flags = np.array(list(map(_read_end_flags, dones, infos)), dtype=object).reshape(-1, 2)
    return Steps(states, actions, next_states, flags[:, 0], flags[:, 1].astype(bool))


def _get_batch_layout(item: Trajectory | Steps) -> object:
    if isinstance(item, Trajectory):
        return None
    return [(array.shape[1:], array.dtype) for array in item]


def _split_transitions(batches: list[Steps]) -> Iterable[Trajectory]:
    """Split where an episode ends, and where `next_obs` differs from the next row's `obs`."""
    steps = Steps(*map(np.concatenate, zip(*batches, strict=True)))
    if not len(steps.actions):
        return []
    # Bytes are compared so that a NaN is reported at its step instead of splitting the episode.
    pairs = zip(steps.next_observations[:-1], steps.observations[1:], strict=True)
    is_discontinuous = [left.tobytes() != right.tobytes() for left, right in pairs]
    return steps.split_episodes(steps.ended | np.array([*is_discontinuous, True]))


def _read_end_flags(done: Any, info: Any) -> tuple[bool | None, bool]:
    """Return `(terminated, ended)`. `imitation` sets `done` on truncation too."""
    truncated = info.get(TRUNCATED_KEY) if isinstance(info, Mapping) else None
    if not isinstance(truncated, int | np.bool_):
        return (None, True) if done else (False, False)
    return bool(done and not truncated), bool(done or truncated)


def _get_last_info(infos: Any) -> Any:
    # Indexing a loaded dataset's infos runs jsonpickle, which can execute code.
    infos = getattr(infos, "_encoded_list", infos)
    if infos is None or not len(infos):
        return None
    return json.loads(infos[-1]) if isinstance(infos[-1], str) else infos[-1]


def _read_episode(observations: Any, actions: Any) -> tuple[np.ndarray, np.ndarray]:
    actions = np.asarray(actions)
    return _read_states(observations, len(np.atleast_1d(actions)) + 1), actions


def _read_states(values: Any, count: int) -> np.ndarray:
    """Convert `count` observations to a batch: a sequence of them, or dicts and tuples of those."""
    values = unwrap_observations(values)
    if isinstance(values, tuple) and all(_has_rows(entry, count) for entry in values):
        values = name_entries(values)
    if isinstance(values, Mapping):
        return as_batch({key: _read_states(entry, count) for key, entry in values.items()})
    if not isinstance(values, list | tuple) or not values:
        return np.asarray(values)
    if isinstance(values[0], Mapping):
        return _read_states({key: [row[key] for row in values] for key in values[0]}, count)
    # Tuples of scalars may belong to an array space, so only the space can name their entries.
    if isinstance(values[0], tuple) and not all(map(np.isscalar, values[0])):
        return _read_states(name_entries(map(list, zip(*values, strict=True))), count)
    return np.asarray(values)


def _has_rows(values: Any, count: int) -> bool:
    """Return whether `values` is an array or list of `count` rows, or dicts and tuples of those."""
    if isinstance(values, Mapping | tuple):
        entries = values.values() if isinstance(values, Mapping) else values
        return all(_has_rows(entry, count) for entry in entries)
    is_sequence = isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim > 0)
    return is_sequence and len(values) == count


def _sum_rewards(rewards: Any) -> float | None:
    array = np.asarray(rewards)
    return float(array.sum(dtype=float)) if array.dtype.kind in "iufb" else None


def _load_demonstrations(path: Path) -> Iterable[Any]:
    if not path.exists():
        raise FileNotFoundError(f"There are no demonstrations at {path}.")
    if path.suffix.lower() == ".json":
        return logic_envs.load_episodes(path)[1]
    if not (path / "state.json").is_file():
        raise ValueError(
            f"{path} is neither a directory from imitation's `serialize.save` nor a .json file "
            "from `logic_envs.save_episodes`. Pickle and .npz files can run code, so they are not "
            "opened: if you trust one, load it yourself and pass the trajectories."
        )
    import datasets

    return [
        Trajectory(
            *_read_episode(row["obs"], row["acts"]),
            *_read_end_flags(row["terminal"], _get_last_info(row.get("infos"))),
            _sum_rewards(row.get("rews")),
        )
        for row in datasets.load_from_disk(str(path))
    ]
