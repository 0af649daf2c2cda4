"""Frequency baselines for diagnosis prediction."""

from dataclasses import dataclass

import numpy as np

from logic_reward.applications.diagnoses.metrics import select_top_codes
from logic_reward.applications.diagnoses.visits import Visits

_JITTER = 0.4


@dataclass(frozen=True)
class MostFrequent:
    """Rank codes by their frequency in the training visits, identically for every patient."""

    training: Visits

    def rank(self, histories: Visits, top: int) -> np.ndarray:
        return select_top_codes(self.training.code_matrix.sum(axis=0)[None], top).repeat(
            len(histories), axis=0
        )


@dataclass(frozen=True)
class Jittered:
    """Rank codes by frequency with random noise, to measure the effect of diversity alone."""

    training: Visits

    def rank(self, histories: Visits, top: int) -> np.ndarray:
        counts = self.training.code_matrix.sum(axis=0)
        noise = np.random.default_rng(0).standard_normal((len(histories), len(counts)), np.float32)
        return select_top_codes(np.log1p(counts) + _JITTER * noise, top)


@dataclass(frozen=True)
class OwnHistory:
    """Rank codes by their count in the patient's history, then by overall frequency."""

    training: Visits

    def rank(self, histories: Visits, top: int) -> np.ndarray:
        counts = self.training.code_matrix.sum(axis=0, dtype=float)
        return select_top_codes(histories.counts.toarray() + counts / (counts.max() + 1), top)
