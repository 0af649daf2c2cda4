"""Label undemonstrated states by shortest paths back to demonstrated ones. No reward is read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra

from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.trajectories.reader import Trajectory


class RecoveryGraph:
    """The observed transitions among states, which are equal if their observations are.

    A demonstrated state keeps the expert's action, and is as far from the end as its episode was.
    """

    def __init__(self, demonstrations: DecisionDataset) -> None:
        self._indices: dict[bytes, int] = defaultdict(lambda: len(self._indices))
        self._actions: dict[tuple[int, int], int] = {}
        self._observations: dict[int, np.ndarray] = {}
        self._dtype = demonstrations.batches[0].facts.observations.dtype
        _, episode, lengths = np.unique(
            demonstrations.episode, return_inverse=True, return_counts=True
        )
        arrays = (batch.facts.observations for batch in demonstrations.batches)
        states = [state for array in arrays for state in self._encode_states(array)]
        remaining = np.maximum(lengths[episode] - demonstrations.step, 1)
        self._remaining_steps = dict(sorted(zip(states, remaining, strict=True), reverse=True))

    def add_episodes(self, episodes: Iterable[Trajectory]) -> None:
        for episode in episodes:
            # No path continues from a terminal state.
            count = len(episode.actions) - bool(episode.terminated)
            states = self._encode_states(episode.observations[: count + 1])
            for step, action in enumerate(episode.actions[:count].tolist()):
                if states[step] not in self._remaining_steps:
                    self._actions.setdefault((states[step], states[step + 1]), action)
                    self._observations[states[step]] = episode.observations[step : step + 1]

    def label_paths(self, episodes: Iterable[Trajectory]) -> list[tuple[np.ndarray, int]]:
        """Return an observation and an action for each step of the paths from these episodes."""
        starts = [
            state for episode in episodes for state in self._encode_states(episode.observations)
        ]
        end = len(self._indices)
        edges = [*self._actions, *((state, end) for state in self._remaining_steps)]
        lengths = [*np.ones(len(self._actions)), *self._remaining_steps.values()]
        graph = coo_array((lengths, np.array(edges, np.int32).T), shape=(end + 1, end + 1))
        _, successors = dijkstra(graph.T, indices=end, return_predecessors=True)
        labels: dict[int, int] = {}
        for state in starts:
            while state not in labels and (state, successors[state]) in self._actions:
                labels[state] = self._actions[state, successors[state]]
                state = successors[state]
        return [(self._observations[state], action) for state, action in labels.items()]

    def _encode_states(self, observations: np.ndarray) -> list[int]:
        return [self._indices[row.tobytes()] for row in observations.astype(self._dtype)]
