"""States and steps along edges.

A state is `[size, current, target, adjacency(m × m)]`. Edges are undirected, and padding nodes have
none.

Action `v + 1` goes to node v.
"""

import math

import numpy as np

from logic_envs.core.task import STATE_DTYPE, WAIT

CURRENT, TARGET, ADJACENCY_OFFSET = 1, 2, 3


def get_capacity(states: np.ndarray) -> int:
    return math.isqrt(states.shape[-1] - ADJACENCY_OFFSET)


def get_adjacency(states: np.ndarray) -> np.ndarray:
    """Return an `[N, m, m]` view of the 0/1 adjacency matrices."""
    capacity = get_capacity(states)
    return states[:, ADJACENCY_OFFSET:].reshape(len(states), capacity, capacity)


def encode_states(
    edges: np.ndarray, source: np.ndarray, target: np.ndarray, capacity: int
) -> np.ndarray:
    """Build states from `[N, size, size]` edges and `[N]` source and target nodes."""
    count, size, _ = edges.shape
    states = np.zeros((count, ADJACENCY_OFFSET + capacity * capacity), dtype=STATE_DTYPE)
    states[:, 0], states[:, CURRENT], states[:, TARGET] = size, source, target
    get_adjacency(states)[:, :size, :size] = edges
    return states


def get_upper_bounds(capacity: int) -> np.ndarray:
    return np.concatenate([[capacity, capacity - 1, capacity - 1], np.ones(capacity**2, dtype=int)])


def solved(states: np.ndarray) -> np.ndarray:
    return states[:, CURRENT] == states[:, TARGET]


def legal(states: np.ndarray, at_goal: np.ndarray) -> np.ndarray:
    """The agent may move to any neighbour."""
    mask = np.empty((len(states), get_capacity(states) + 1), dtype=bool)
    mask[:, 1:] = get_adjacency(states)[np.arange(len(states)), states[:, CURRENT]]
    mask[at_goal] = False
    mask[:, WAIT] = True
    return mask


def apply(states: np.ndarray, rows: np.ndarray, actions: np.ndarray) -> None:
    states[rows, CURRENT] = actions - 1


def compute_distances(edges: np.ndarray, origins: np.ndarray, limit: int) -> np.ndarray:
    """Return `[N, K, m]` BFS distances from K masks of nodes, or `limit + 1` if greater."""
    adjacency = edges.astype(np.float32)
    reached, distances = origins, np.zeros(origins.shape, dtype=STATE_DTYPE)
    for _ in range(limit):
        distances += ~reached
        reached, previous = reached | (reached.astype(np.float32) @ adjacency > 0), reached
        if np.array_equal(reached, previous):
            break
    return np.where(reached, distances, limit + 1)
