"""Merge the actions that are unlikely to get a rule, so that a search's cost is bounded.

A tree has rules for at most `max_rules` actions. Among hundreds, the search keeps those with the
strongest single literal, and fits one intercept for all the others. Their separate intercepts
follow from their frequencies afterwards.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import kl_div

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.rules.patterns import Patterns, find_distinct_rows
from logic_reward.rules.rule import Atom
from logic_reward.search.config import SEARCH_CONFIG, Constraints

_OTHER_ACTIONS = Atom("<other actions>")
_PSEUDOCOUNT = 0.5


@dataclass(frozen=True, eq=False)
class MergedActions:
    """Choice sets whose last schema represents every action that was not kept."""

    choice_sets: ChoiceSets
    kept: tuple[Atom, ...]
    new_schema: np.ndarray
    """`[A]`: each original schema's index in `choice_sets`."""
    chosen_counts: np.ndarray
    """`[A]`: how often each was chosen."""
    uniform_counts: np.ndarray
    """`[A]`: how often a uniform policy would choose each."""

    def expand_intercepts(self, intercepts: np.ndarray, noise: float) -> np.ndarray:
        """Return `[A]` intercepts that divide the merged probability by the observed counts."""
        is_merged = self.new_schema == len(self.kept)
        deliberate = np.maximum(self.chosen_counts - noise * self.uniform_counts, 0) + _PSEUDOCOUNT
        available = self.uniform_counts + _PSEUDOCOUNT
        mean_rate = deliberate[is_merged].sum() / available[is_merged].sum()
        return intercepts[self.new_schema] + is_merged * np.log(deliberate / available / mean_rate)


def merge_rare_actions(choice_sets: ChoiceSets, constraints: Constraints) -> MergedActions | None:
    """Return None if there are too few actions for merging to save time."""
    patterns = choice_sets.patterns
    if len(patterns.actions) <= sum(_count_kept_actions(constraints)):
        return None
    chosen = np.bincount(choice_sets.chosen, choice_sets.sample_weight, len(patterns))
    uniform = choice_sets.pattern_counts.T @ (choice_sets.sample_weight / choice_sets.action_counts)
    chosen_counts, uniform_counts = (
        np.bincount(patterns.schema, counts, len(patterns.actions)) for counts in (chosen, uniform)
    )
    allowed = [atom.name not in constraints.bans for atom in patterns.atoms]
    truths = patterns.context_values[allowed].T.astype(np.float32)
    shape, cells = (len(patterns.actions), len(truths)), (patterns.schema, patterns.context_indices)
    observed, available = (
        sparse.coo_array((counts.astype(np.float32), cells), shape).toarray()
        for counts in (chosen, uniform)
    )
    kept = select_kept_actions(patterns.actions, observed, available, truths, constraints)
    new_schema = np.full(len(patterns.actions), len(kept))
    new_schema[kept] = np.arange(len(kept))
    schema, contexts = new_schema[patterns.schema], patterns.context_indices
    new_indices, examples = find_distinct_rows([contexts * (len(kept) + 1) + schema])
    actions = tuple(patterns.actions[index] for index in kept)
    merged = Patterns(
        (*actions, _OTHER_ACTIONS),
        patterns.atoms,
        schema[examples],
        patterns.context_values,
        contexts[examples],
    )
    merged_sets = choice_sets.map_patterns(new_indices, merged)
    return MergedActions(merged_sets, actions, new_schema, chosen_counts, uniform_counts)


def select_kept_actions(
    actions: tuple[Atom, ...],
    observed: np.ndarray,
    available: np.ndarray,
    truths: np.ndarray,
    constraints: Constraints,
) -> np.ndarray:
    """Return the indices of the pinned and the frequent actions, and of those with a strong atom.

    Args:
        actions: The A actions.
        observed: `[A, V]`: how often each was chosen in each of V contexts.
        available: `[A or 1, V]`: proportional to how often a uniform policy would choose it there.
        truths: `[V, atoms]`
        constraints: Give the pins and `max_rules`.
    """
    totals = observed.sum(axis=1, keepdims=True)
    shares = available / np.maximum(available.sum(axis=1, keepdims=True), _PSEUDOCOUNT)
    inside = np.array([observed @ truths, totals * (shares @ truths)])
    poisson_gains = sum(kl_div(*part.clip(min=1e-6)) for part in (inside, totals - inside))
    strong_count, frequent_count = _count_kept_actions(constraints)
    strong = np.argsort(-np.max(poisson_gains, axis=1, initial=0), kind="stable")[:strong_count]
    frequent = np.argsort(-totals[:, 0], kind="stable")[:frequent_count]
    return np.unique([*strong, *frequent, *(actions.index(pin.action) for pin in constraints.pins)])


def _count_kept_actions(constraints: Constraints) -> tuple[int, int]:
    """A frequent action keeps its own intercept even without a rule."""
    minimum = SEARCH_CONFIG.min_kept_actions
    return max(minimum, 2 * constraints.max_rules), minimum // 4
