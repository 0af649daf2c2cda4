"""Enumerate the states that are reachable from given start states, and their transitions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logic_envs.core.task import WAIT, Task


class TooManyStatesError(ValueError):
    """The state space exceeds the enumeration limit."""


@dataclass(frozen=True, eq=False)
class StateSpace:
    """S states and their R legal (state, action) pairs, in order of state and then action."""

    states: np.ndarray
    """The `[S, D]` states, sorted by `keys`."""
    keys: np.ndarray
    solved: np.ndarray
    state: np.ndarray
    """The `[R]` state index of each pair."""
    action: np.ndarray
    """The `[R]` action of each pair."""
    successor: np.ndarray
    """The `[R]` index of each pair's next state, without action noise."""

    def find_states(self, states: np.ndarray) -> np.ndarray:
        """Return the index of each of `states`, or -1 if it is not in this space."""
        keys = _hash_states(states)
        indices = np.minimum(np.searchsorted(self.keys, keys), len(self.keys) - 1)
        return np.where(self.keys[indices] == keys, indices, -1)


def compute_successors(task: Task, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Return the next states after one legal action per state, without action noise."""
    next_states, rows = states.copy(), np.flatnonzero(actions != WAIT)
    task.apply(next_states, rows, actions[rows])
    return next_states


def list_states(task: Task, starts: np.ndarray, max_values: int) -> StateSpace:
    """Enumerate states by breadth-first search from `starts`.

    Raise `TooManyStatesError` if the successor states have more than `max_values` entries in total.
    """
    keys, first = np.unique(_hash_states(starts), return_index=True)
    layers, frontier, value_count = [], starts[first], 0
    # A state's mask of legal actions is about quadratic in its size.
    chunk_size = max(1, max_values // starts.shape[1] ** 2)
    while len(frontier):
        pairs = []
        for offset in range(0, len(frontier), chunk_size):
            chunk = frontier[offset : offset + chunk_size]
            rows, actions = np.nonzero(task.legal(chunk, task.solved(chunk)))
            pairs.append((offset + rows, actions))
            value_count += len(rows) * starts.shape[1]
            if value_count > max_values:
                raise TooManyStatesError(
                    f"{task.vocabulary.name} has too many states to list at size "
                    f"{starts[:, 0].max()}. Use a smaller size, or fewer episodes."
                )
        rows, actions = map(np.concatenate, zip(*pairs, strict=True))
        next_states = compute_successors(task, frontier[rows], actions)
        next_keys = _hash_states(next_states)
        layers.append((frontier, _hash_states(frontier)[rows], actions, next_keys))
        reached, first = np.unique(next_keys, return_index=True)
        is_new = ~np.isin(reached, keys, assume_unique=True)
        keys, frontier = np.sort(np.append(keys, reached[is_new])), next_states[first[is_new]]
    states, source_keys, actions, target_keys = map(np.concatenate, zip(*layers, strict=True))
    states, order = states[np.argsort(_hash_states(states))], np.argsort(source_keys, kind="stable")
    state, successor = (
        np.searchsorted(keys, source_keys[order]),
        np.searchsorted(keys, target_keys[order]),
    )
    return StateSpace(states, keys, task.solved(states), state, actions[order], successor)


def _hash_states(states: np.ndarray) -> np.ndarray:
    """Hash each state to 64 bits. For 10^6 states, the collision probability is below 10^-6."""
    multipliers = np.random.default_rng(0).integers(2**64, size=states.shape[1], dtype=np.uint64)
    return states.astype(np.uint64) @ multipliers
