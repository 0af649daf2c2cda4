"""The distance of an episode from the expert's episodes, time step by time step."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.rules.predicates.columns import Column

_MAX_HORIZON, _TIME_COUNT = 1000, 100
_MAX_REFERENCES, _NEIGHBOUR_SHARE = 200, 0.2
# Shorter demonstrations are fragments, such as shuffled transitions, whose times mean nothing.
_MIN_MEAN_LENGTH = 4


class EpisodeDistance:
    """Compares each state with the nearest of the expert's states at the same time step.

    An episode stays in its last state, and whether it has ended is one more feature. So ending too
    early, too late or in the wrong state all count, and no reward is read.
    """

    def __init__(self, demonstrations: DecisionDataset, columns: Sequence[Column]) -> None:
        self._columns, batches = columns, demonstrations.batches
        states = np.concatenate([self._read_columns(b.facts.observations) for b in batches])
        successors = np.concatenate(
            [self._read_columns(b.successors.observations) for b in batches]
        )
        terminated = np.concatenate([batch.terminated for batch in batches])
        order = np.lexsort([demonstrations.step, demonstrations.episode])
        episodes = np.split(order, np.flatnonzero(np.diff(demonstrations.episode[order])) + 1)
        self._scales = states.std(axis=0) + 1e-12
        is_fragmented = len(states) < _MIN_MEAN_LENGTH * len(episodes)
        # Where episodes terminate, one that is late must be followed for longer.
        length = max(map(len, episodes)) * (1 + bool(terminated.any()))
        self.horizon = _MAX_HORIZON // 2 if is_fragmented else min(length, _MAX_HORIZON)
        self._times = np.unique(np.linspace(1, self.horizon, _TIME_COUNT).round().astype(int))
        self._references = np.stack(
            [
                self._sample_times(
                    np.vstack([states[rows], successors[rows[-1]]]),
                    terminated[rows[-1]] and not is_fragmented,
                )
                for rows in episodes[:: -(-len(episodes) // _MAX_REFERENCES)]
            ],
            axis=1,
        )

    def compute_distance(self, episode: Trajectory) -> float:
        """Return the mean distance over time, in standard deviations of the features."""
        points = self._sample_times(
            self._read_columns(episode.observations), bool(episode.terminated)
        )
        distances = np.sqrt(((self._references - points[:, None]) ** 2).mean(axis=2))
        count = max(1, round(_NEIGHBOUR_SHARE * distances.shape[1]))
        return float(np.sort(np.nan_to_num(distances, nan=np.inf))[:, :count].mean())

    def _sample_times(self, states: np.ndarray, is_terminated: bool) -> np.ndarray:
        """Return `[times, 2 * columns]`: the scaled state, and equally many copies of the flag."""
        has_ended = (self._times >= len(states) - 1) & is_terminated
        scaled = states[np.minimum(self._times, len(states) - 1)] / self._scales
        return np.hstack([scaled, np.broadcast_to(has_ended[:, None], scaled.shape)])

    def _read_columns(self, observations: np.ndarray) -> np.ndarray:
        return np.column_stack([column.read(observations) for column in self._columns]).astype(
            float
        )
