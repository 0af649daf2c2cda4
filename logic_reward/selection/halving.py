"""Successive halving: spend ever more episodes on ever fewer candidates."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from logic_reward.deadline import is_past_deadline

T = TypeVar("T")


def run_successive_halving(
    candidates: Sequence[T], compute_costs: Callable[[Sequence[T]], np.ndarray], factor: float
) -> T:
    """Return the candidate of lowest mean cost. Ties go to the earlier one.

    Args:
        candidates: The best a priori comes first.
        compute_costs: Returns the `[candidates, episodes]` costs of one round's new episodes.
        factor: Divides the number of candidates after each round.
    """
    totals = np.zeros(len(candidates))
    while len(candidates) > 1 and not is_past_deadline():
        totals = totals + compute_costs(candidates).sum(axis=1)
        kept = np.argsort(totals, kind="stable")[: max(1, int(len(candidates) / factor))]
        candidates, totals = [candidates[index] for index in kept], totals[kept]
    return candidates[0]
