"""Estimate the effects of the chosen actions from their successor states."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.rules.rule import Atom
from logic_reward.rules.tree import Effect, Head

# A head's rate must exceed its base rate by both an absolute margin and a z-score.
_MIN_LIFT = 0.1
_MIN_Z_SCORE = 4.0


class EffectEstimator:
    """Tests whether a literal holds after a set of steps more often than its base rate."""

    def __init__(self, dataset: DecisionDataset) -> None:
        self._dataset = dataset
        self._predicates = dataset.vocabulary.predicates
        self._relations = {
            predicate.role: name for name, predicate in self._predicates.items() if predicate.role
        }
        self._truth_cache: dict[Head, np.ndarray] = {}

    def iter_heads(self, predicate: str, positive: bool, action: Atom) -> Iterator[Head]:
        """Yield each binding of `predicate` to the arguments of `action` or to a related object."""
        arity = self._predicates[predicate].arity
        for arguments in permutations(action.arguments, arity):
            for role in (None, *(self._relations if arity == 1 else ())):
                yield Head(predicate, arguments, positive, role)

    def estimate_effect(self, head: Head, step_mask: np.ndarray) -> Effect | None:
        """Return the effect of the masked steps on `head`, or None if it is not significant."""
        step_count, before, after, marginal = self._compute_rates(head, step_mask)
        base_rate = max(before, marginal)
        return (
            Effect(head, after, base_rate)
            if _is_above_base_rate(after, base_rate, step_count)
            else None
        )

    def is_associated(self, head: Head, step_mask: np.ndarray) -> bool:
        """Return whether the rate of `head` after the masked steps exceeds its marginal rate."""
        step_count, _, after, marginal = self._compute_rates(head, step_mask)
        return _is_above_base_rate(after, marginal, step_count)

    def _compute_rates(self, head: Head, step_mask: np.ndarray) -> tuple[int, float, float, float]:
        """Return the number of applicable steps, and the before, after and marginal rates."""
        atom = replace(head, positive=True)
        if atom not in self._truth_cache:
            parts = [self._evaluate_head(atom, batch) for batch in self._dataset.batches]
            self._truth_cache[atom] = np.concatenate(parts, axis=1)
        is_applicable, *truths = self._truth_cache[atom][:, step_mask]
        step_count = int(is_applicable.sum())
        before, after, marginal = (
            float(truth @ is_applicable) / max(step_count, 1) for truth in truths
        )
        if head.positive:
            return step_count, before, after, marginal
        return step_count, 1 - before, 1 - after, 1 - marginal

    def _evaluate_head(self, head: Head, batch: DecisionBatch) -> np.ndarray:
        """Return `[4, N]`: whether `head` applies, its truth before and after, and its marginal."""
        rows = np.arange(len(batch))
        objects = list(batch.facts.layout.decode_arguments(batch.actions)[list(head.arguments)])
        # Steps at an absorbing goal are not choices, and would dominate the base rates.
        is_applicable = is_choice = batch.has_successor & (batch.facts.legal_counts > 1)
        if head.role:
            related = batch.facts[self._relations[head.role]][rows, objects[0]]
            objects = [related.argmax(axis=1)]
            is_applicable = is_applicable & (related.sum(axis=1) == 1)
        before, after = batch.facts[head.predicate], batch.successors[head.predicate]
        # The marginal is the expected truth under a random permutation of the successors.
        marginal = after[is_choice].sum(axis=0) / max(is_choice.sum(), 1)
        truths = before[(rows, *objects)], after[(rows, *objects)], marginal[tuple(objects)]
        return np.array(np.broadcast_arrays(is_applicable, *truths), dtype=float)


def _is_above_base_rate(rate: float, base_rate: float, step_count: int) -> bool:
    smoothed_rate = (base_rate * step_count + 1) / (step_count + 2)
    standard_error = np.sqrt(smoothed_rate * (1 - smoothed_rate) / max(step_count, 1))
    return bool(rate - base_rate >= max(_MIN_LIFT, _MIN_Z_SCORE * standard_error))
