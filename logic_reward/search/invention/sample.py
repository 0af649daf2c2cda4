"""Select demonstrated states, padded to one size, on which to compare candidate predicates."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.rules.predicates.expressions import ExpressionEvaluator


@dataclass(frozen=True)
class StateSample:
    """Holds a subset of the decisions, and an expression evaluator over their states."""

    dataset: DecisionDataset
    evaluator: ExpressionEvaluator


def select_states(dataset: DecisionDataset, priority: np.ndarray, max_pairs: int) -> StateSample:
    """Select the decisions of highest positive `priority`, up to `max_pairs` object pairs."""
    object_count = max(batch.facts.object_count for batch in dataset.batches)
    rows = np.argsort(-priority, kind="stable")[: max(1, max_pairs // object_count**2)]
    subset = dataset.select_rows(np.isin(np.arange(len(dataset)), rows) & (priority > 0))

    def pad_and_concatenate(arrays: list[np.ndarray]) -> np.ndarray:
        widths = [
            [(0, 0)] + [(0, object_count - size) for size in array.shape[1:]] for array in arrays
        ]
        return np.concatenate([np.pad(*pair) for pair in zip(arrays, widths, strict=True)])

    present = pad_and_concatenate([batch.facts.present for batch in subset.batches])
    return StateSample(
        subset,
        ExpressionEvaluator(
            lambda name: pad_and_concatenate([batch.facts[name] for batch in subset.batches]),
            present,
        ),
    )
