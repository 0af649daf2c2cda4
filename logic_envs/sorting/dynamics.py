"""States and swaps.

A state is `[size, values(0..m-1)]`, where the values are a permutation of 0..m-1. Padding
positions hold their own index.

Action `i * m + j` swaps the values at positions i and j.
"""

from functools import lru_cache

import numpy as np

from logic_envs.core.task import STATE_DTYPE, WAIT


def get_values(states: np.ndarray) -> np.ndarray:
    """Return an `[N, m]` view of the values."""
    return states[..., 1:]


def get_positions(states: np.ndarray) -> np.ndarray:
    """Return the `[m]` position indices."""
    return np.arange(states.shape[-1] - 1, dtype=STATE_DTYPE)


def encode_states(permutations: np.ndarray, capacity: int) -> np.ndarray:
    """Build states from `[N, size]` permutations."""
    count, size = permutations.shape
    states = np.empty((count, capacity + 1), dtype=STATE_DTYPE)
    states[:, 0] = size
    get_values(states)[:] = get_positions(states)
    get_values(states)[:, :size] = permutations
    return states


def get_upper_bounds(capacity: int) -> np.ndarray:
    return np.array([capacity] + [capacity - 1] * capacity)


def mask_present(states: np.ndarray) -> np.ndarray:
    """Return the `[N, m]` mask of the positions that are not padding."""
    return get_positions(states) < states[:, :1]


def solved(states: np.ndarray) -> np.ndarray:
    return (get_values(states) == get_positions(states)).all(axis=1)


def legal(states: np.ndarray, at_goal: np.ndarray) -> np.ndarray:
    """Any two distinct positions below `size` may be swapped."""
    sizes = np.where(at_goal, 0, states[:, 0])
    return _compute_min_sizes(states.shape[1] - 1) <= sizes[:, None]


@lru_cache(maxsize=16)
def _compute_min_sizes(capacity: int) -> np.ndarray:
    """Return the `[actions]` minimum instance size at which each action is legal."""
    sizes = np.arange(1, capacity + 1, dtype=STATE_DTYPE)
    min_sizes = np.maximum.outer(sizes, sizes).ravel()
    min_sizes[:: capacity + 1] = capacity + 1
    min_sizes[WAIT] = 0
    return min_sizes


def apply(states: np.ndarray, rows: np.ndarray, actions: np.ndarray) -> None:
    values = get_values(states)
    first, second = divmod(actions, values.shape[1])
    values[rows, first], values[rows, second] = values[rows, second], values[rows, first]
