"""The literals that a search may add to rules, stored so that one product scores them all."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logic_reward.rules.patterns import Patterns
from logic_reward.rules.rule import Atom, Literal, list_literals


@dataclass(frozen=True, eq=False)
class LiteralPool:
    """The L literals that distinguish the p patterns of one action."""

    literals: tuple[Literal, ...]
    pattern_indices: np.ndarray
    """`[p]`"""
    values: np.ndarray
    """`[atoms, p]`"""
    atom_indices: np.ndarray
    """`[L]`: each literal's row in `values`."""
    is_positive: np.ndarray
    """`[L]`"""

    def select_patterns(self, mask: np.ndarray) -> LiteralPool:
        """Return the same literals on the patterns in a `[p]` mask."""
        return replace(
            self, pattern_indices=self.pattern_indices[mask], values=self.values[:, mask]
        )

    def sum_by_literal(self, statistics: np.ndarray) -> np.ndarray:
        """Return `[..., L]` sums of `[..., p]` statistics over the patterns where each holds."""
        rows = statistics.reshape(math.prod(statistics.shape[:-1]), len(self.pattern_indices))
        where_true = (rows @ self.values.T)[:, self.atom_indices]
        sums = np.where(self.is_positive, where_true, rows.sum(axis=1, keepdims=True) - where_true)
        return sums.reshape(*statistics.shape[:-1], len(self.literals))


def build_literal_pools(
    patterns: Patterns, actions: Sequence[Atom], atoms: Sequence[Atom]
) -> dict[Atom, LiteralPool]:
    """Return each action's pool. Actions with the same contexts share one array of values."""
    pools: dict[Atom, LiteralPool] = {}
    shared: dict[tuple[int, bytes], LiteralPool] = {}
    for action in actions:
        indices, contexts = patterns.get_action_indices(action)
        key = len(action.arguments), contexts.tobytes()
        if key not in shared:
            bound = [atom for atom in atoms if atom.is_bound_by(action)]
            rows = [patterns.atom_indices[atom] for atom in bound]
            shared[key] = _build_pool(bound, indices, patterns.context_values[rows][:, contexts])
        pools[action] = replace(shared[key], pattern_indices=indices)
    return pools


def _build_pool(atoms: Sequence[Atom], indices: np.ndarray, values: np.ndarray) -> LiteralPool:
    """Keep the atoms that vary, except those equal to an earlier atom or to its negation."""
    rows: dict[bytes, int] = {}
    for row, (atom, column) in enumerate(zip(atoms, np.ascontiguousarray(values), strict=True)):
        if (column != column[:1]).any():
            rows.setdefault((column if atom.numeric else column == column[0]).tobytes(), row)
    kept = {atoms[row]: index for index, row in enumerate(rows.values())}
    literals = list_literals(kept)
    return LiteralPool(
        literals,
        indices,
        np.ascontiguousarray(values[list(rows.values())], dtype=np.float32),
        np.array([kept[literal.atom] for literal in literals], dtype=int),
        np.array([literal.positive for literal in literals], dtype=bool),
    )
