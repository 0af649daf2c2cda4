"""Sample random instances, and validate user-supplied ones."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from logic_envs.core.options import check_fits, check_integer, check_keys, whole_numbers
from logic_envs.core.sampling import sample_columns, uniform
from logic_envs.core.task import Generators
from logic_envs.shortest_path.dynamics import (
    CURRENT,
    TARGET,
    compute_distances,
    encode_states,
    get_adjacency,
)

MAX_DISTANCE = 5
_MAX_NEIGHBOUR_FRACTION = 0.3
# The limit on node pairs per batch bounds memory, since each pair takes several floats.
_PAIRS_PER_BATCH = 2**20
# Small graphs are cheap and rarely have a long path, so each retry samples this many node pairs.
_PAIRS_PER_RETRY = 800


def sample_states(
    rngs: Generators, size: int, capacity: int, distance: int | None = None
) -> np.ndarray:
    """Nodes are uniform points in the unit square, each joined to its k nearest neighbours.

    k is uniform in 1..max(1, floor(0.3 × size)). Source and target are a uniform pair among those
    `distance` edges apart; a graph without such a pair is resampled.
    """
    max_distance = min(MAX_DISTANCE, size - 1)
    distances = np.array([distance or rng.integers(1, max_distance + 1) for rng in rngs])
    edges = np.empty((len(rngs), size, size), dtype=bool)
    pairs = np.empty(len(rngs), dtype=int)
    pending, attempts = np.arange(len(rngs)), 1
    # The distance stays fixed while the graph is resampled, so that it remains uniform.
    while len(pending):
        batch_size = max(1, _PAIRS_PER_BATCH // (attempts * size**2))
        for start in range(0, len(pending), batch_size):
            rows = pending[start : start + batch_size]
            draws = uniform([rngs[row] for row in rows], attempts, size + 1, 2)
            edges[rows], pairs[rows] = _find_graph_with_distance(draws, distances[rows])
        pending, attempts = pending[pairs[pending] == 0], max(1, _PAIRS_PER_RETRY // size**2)
    return encode_states(edges, pairs // size, pairs % size, capacity)


def _find_graph_with_distance(
    draws: np.ndarray, distances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's first graph with a pair at its distance, and that pair (0 if none)."""
    count, attempts, size = len(draws), draws.shape[1], draws.shape[2] - 1
    flat = draws.reshape(count * attempts, size + 1, 2)
    edges = _build_knn_graph(points=flat[:, 1:], draws=flat[:, 0, 0])
    hops = compute_distances(
        edges, np.broadcast_to(np.eye(size, dtype=bool), edges.shape), distances.max()
    )
    at_distance = hops.reshape(count * attempts, -1) == distances.repeat(attempts)[:, None]
    selected = (
        np.arange(count) * attempts + at_distance.reshape(count, -1).argmax(axis=1) // size**2
    )
    return edges[selected], sample_columns(at_distance[selected], flat[selected, 0, 1])


def _build_knn_graph(points: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Return `[N, size, size]` k-nearest-neighbour edges, with k selected by `draws`."""
    count, size, _ = points.shape
    neighbours = 1 + (draws * max(1, int(_MAX_NEIGHBOUR_FRACTION * size))).astype(int)
    squared = sum((axis[:, :, None] - axis[:, None, :]) ** 2 for axis in points.transpose(2, 0, 1))
    squared_radius = np.sort(squared, axis=2)[np.arange(count), :, neighbours]
    near = (squared <= squared_radius[:, :, None]) & ~np.eye(size, dtype=bool)
    return near | near.transpose(0, 2, 1)


def from_options(options: Mapping[str, Any], capacity: int) -> np.ndarray:
    """`edges` lists node pairs, `source` and `target` are nodes, and `size` is the node count."""
    check_keys(options, ("edges", "source", "target"), optional=("size",))
    size = options.get("size", capacity)
    check_fits(check_integer("size", size, 1, 2**31), capacity)
    source, target = (check_integer(end, options[end], 0, size - 1) for end in ("source", "target"))
    if not isinstance(options["edges"], Iterable):
        raise ValueError(f"edges must be a list of pairs of nodes, got {options['edges']!r}.")
    edges = np.zeros((1, size, size), dtype=bool)
    for edge in options["edges"]:
        endpoints = whole_numbers("Each edge", edge)
        if (
            len(endpoints) != 2
            or endpoints[0] == endpoints[1]
            or not ((endpoints >= 0) & (endpoints < size)).all()
        ):
            raise ValueError(
                f"An edge must join two different nodes in 0..{size - 1}, got {edge!r}."
            )
        edges[0, endpoints, endpoints[::-1]] = True
    if compute_distances(edges, (np.arange(size) == source)[None, None], size)[0, 0, target] > size:
        raise ValueError(f"No path leads from source {source} to target {target}.")
    return encode_states(edges, np.array([source]), np.array([target]), capacity)[0]


def to_options(state: np.ndarray) -> dict[str, Any]:
    return {
        "size": int(state[0]),
        "source": int(state[CURRENT]),
        "target": int(state[TARGET]),
        "edges": np.argwhere(np.triu(get_adjacency(state[None])[0])).tolist(),
    }
