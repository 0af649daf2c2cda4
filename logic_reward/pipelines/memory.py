"""Add temporal predicates to a derived vocabulary, if the expert's actions depend on history."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.memory import augment_decisions, remove_temporal
from logic_reward.data.tables.predicates import extend_vocabulary
from logic_reward.deadline import share_remaining_time
from logic_reward.pipelines.mixture import split_by_strategy
from logic_reward.rules.predicates.columns import DERIVED_NAME
from logic_reward.rules.predicates.temporal import list_temporal
from logic_reward.search.config import Constraints
from logic_reward.selection.memory import select_temporal


def add_memory(
    decisions: DecisionDataset, constraints: Constraints, seed: int, *, search: bool
) -> DecisionDataset:
    """Return the decisions over augmented observations if they need memory, or else unchanged.

    Args:
        decisions: The demonstrations. Their vocabulary has the temporal predicates of any pins.
        constraints: The pins and bans.
        seed: Fixes every random draw.
        search: Whether to search for further temporal predicates.
    """
    vocabulary = decisions.vocabulary

    def assign_strategies() -> np.ndarray:
        memoryless = decisions.replace_vocabulary(remove_temporal(vocabulary))
        split = split_by_strategy(memoryless, replace(constraints, pins=()), seed=seed)
        return np.argmax([np.isin(decisions.episode, part.episode) for _, part in split], axis=0)

    # Predicates in code cannot read augmented observations, nor linear rules temporal predicates.
    if search and vocabulary.name == DERIVED_NAME and not any(r.per_unit for r in constraints.pins):
        with share_remaining_time(1 / 3):
            labels = select_temporal(decisions, assign_strategies, constraints.bans, seed)
        vocabulary = extend_vocabulary(vocabulary, [label.to_predicate() for label in labels])
    return augment_decisions(decisions, vocabulary) if list_temporal(vocabulary) else decisions
