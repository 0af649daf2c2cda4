"""The distance of an episode from the demonstrated state distribution. No reward is read."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.rules.predicates.columns import get_threshold_tests

# In widths of a feature's demonstrated range.
_ACCEPTABLE_DRIFT, _DIVERGENT_DRIFT, _MAX_DRIFT = 0.1, 1.0, 10.0
FAILURE_COST = 20.0
"""The distance that is charged for an episode which ends unlike the expert's."""
_LENGTH_TOLERANCE = 1.25


class StateDistribution:
    """The demonstrated range of each feature that has thresholds, and of episode lengths."""

    def __init__(self, demonstrations: DecisionDataset) -> None:
        self._demonstrations = demonstrations
        tests = get_threshold_tests(demonstrations.vocabulary).values()
        self.columns = list(dict.fromkeys(test.column for test in tests))
        self.max_length = int(demonstrations.step.max()) + 1

    def contains_episodes(self, episodes: Sequence[Trajectory]) -> bool:
        """Return whether none diverges, and their mean drift from the ranges is small."""
        drift = float(np.mean([self._compute_drift(episode) for episode in episodes]))
        return drift <= _ACCEPTABLE_DRIFT and not any(map(self.is_divergent, episodes))

    def is_divergent(self, episode: Trajectory) -> bool:
        """Return whether it ends unlike the expert's episodes, or goes far outside a range."""
        has_drifted = self._compute_drift(episode) > _DIVERGENT_DRIFT
        return has_drifted or bool(self._compute_length_error(episode))

    def compute_distance(self, episode: Trajectory) -> float:
        """Return how far the features get from their medians, plus a cost for a wrong length.

        Measuring from the medians also ranks the episodes that stay within the ranges.
        """
        _, median, _ = self._quantiles
        drift = float(self._compute_excursions(episode, median, median).sum())
        return drift + FAILURE_COST * self._compute_length_error(episode)

    def _compute_drift(self, episode: Trajectory) -> float:
        low, _, high = self._quantiles
        return float(self._compute_excursions(episode, low, high).max(initial=0))

    def _compute_excursions(
        self, episode: Trajectory, low: np.ndarray, high: np.ndarray
    ) -> np.ndarray:
        """Return how far each feature gets outside the bounds, in widths of its range."""
        values = self._read_columns(episode.observations)
        excursions = np.maximum(low - values, values - high).max(axis=0)
        widths = np.ptp(self._quantiles, axis=0)
        return np.clip(excursions / np.where(widths > 0, widths, np.inf), 0, _MAX_DRIFT)

    def _compute_length_error(self, episode: Trajectory) -> float:
        """Return 0 for a length like the expert's; otherwise 1, or up to 2 if it is too short."""
        (low, high), length = self.length_bounds, len(episode.actions)
        return 2 - length / low if episode.ended and length < low else float(length > high)

    @cached_property
    def length_bounds(self) -> tuple[float, float]:
        """The least and the greatest length of an episode that is like the expert's."""
        dataset = self._demonstrations
        _, episode, lengths = np.unique(dataset.episode, return_inverse=True, return_counts=True)
        terminated = np.concatenate([batch.terminated for batch in dataset.batches])
        is_terminated = np.bincount(episode, terminated) > 0
        # Several episodes of the maximum length show a time limit, whatever their flags say.
        has_max_length = lengths == self.max_length
        is_truncated = has_max_length & (~is_terminated | (has_max_length.sum() > 1))
        is_terminated &= ~is_truncated
        if is_truncated[episode].mean() >= 0.5:
            return self.max_length, np.inf
        if is_terminated[episode].mean() >= 0.5:
            shortest = lengths[is_terminated].min()
            return shortest / _LENGTH_TOLERANCE, self.max_length * _LENGTH_TOLERANCE
        return 0, np.inf  # Mostly fragments, such as shuffled transitions.

    @cached_property
    def _quantiles(self) -> np.ndarray:
        """`[3, columns]`: the minimum, median and maximum."""
        batches = self._demonstrations.batches
        values = np.concatenate([self._read_columns(b.facts.observations) for b in batches])
        return np.quantile(values, [0, 0.5, 1], axis=0)

    def _read_columns(self, observations: np.ndarray) -> np.ndarray:
        values = np.array([column.read(observations) for column in self.columns], float)
        return values.reshape(-1, len(observations)).T
