"""Batched breadth-first search over the agent's poses: a direction and a cell."""

from __future__ import annotations

import numpy as np

MOVES = ("left", "right", "forward")


class PoseGraph:
    """The poses of N grids with C cells each, connected by the three moves.

    Args:
        passable: The `[N, C]` mask of cells that the agent may enter. No border cell may be.
        offsets: The change in cell index of a forward move in each of the four directions.
        cell: The `[N]` index of the agent's cell.
        direction: The `[N]` direction of the agent.
    """

    def __init__(
        self, passable: np.ndarray, offsets: np.ndarray, cell: np.ndarray, direction: np.ndarray
    ) -> None:
        self._passable, self._offsets = passable, offsets
        self._cell, self._direction = cell, direction
        self._next_cell = np.column_stack([cell, cell, cell + offsets[direction]])
        self._next_direction = (direction[:, None] + [-1, 1, 0]) % 4

    def find_poses_facing(self, cells: np.ndarray) -> np.ndarray:
        """Return the `[N, 4, C]` mask of poses that face a cell of the `[N, C]` mask `cells`."""
        return self._find_forward_predecessors(np.repeat(cells[:, None], 4, axis=1), slice(None))

    def search_paths(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Search backwards from the `[N, 4, C]` mask of poses `targets` to the agent's pose.

        Returns:
            The `[N]` mask of grids with a path, and the `[N, 3]` mask of the moves that shorten
            the shortest one.
        """
        rows = np.arange(len(targets))
        reachable = targets[rows, self._direction, self._cell]
        closer = np.zeros((len(rows), len(MOVES)), dtype=bool)
        is_active = ~reachable & targets.any(axis=(1, 2))
        visited = frontier = targets
        while is_active.any():
            rows, visited, frontier = rows[is_active], visited[is_active], frontier[is_active]
            indices = np.arange(len(rows))[:, None]
            closer[rows] = frontier[indices, self._next_direction[rows], self._next_cell[rows]]
            reachable[rows] = closer[rows].any(axis=1)
            turned = np.roll(frontier, 1, axis=1) | np.roll(frontier, -1, axis=1)
            frontier = self._find_forward_predecessors(frontier, rows)
            frontier = (frontier | turned & self._passable[rows, None]) & ~visited
            visited |= frontier
            is_active = ~reachable[rows] & frontier.any(axis=(1, 2))
        return reachable, closer

    def _find_forward_predecessors(self, poses: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        shifted = [np.roll(poses[:, d], -offset, axis=1) for d, offset in enumerate(self._offsets)]
        return np.stack(shifted, axis=1) & self._passable[rows, None]
