"""The description length of a table's rules, and the correction for correlated rows.

The likelihood counts every row as new evidence. But the residuals of one patient's rows are
correlated, so a long rule that only identifies a few patients can look certain.
"""

from __future__ import annotations

import math
from operator import mul

import numpy as np
from scipy import sparse

from logic_reward.search.config import TABLE_CONFIG
from logic_reward.search.tables.features import Conditions, TableFeatures

_KNOT_COST = 0.7
"""In nats. It decides between rules that fit about equally well."""
# The errors of a coarse model alone can cause a smaller design effect.
_MIN_DESIGN_EFFECT = 2.0


class ConditionCosts:
    """The description lengths of conditions, which all folds share.

    Args:
        features: The table.
        sample_weight: `[N]`
        residuals: `[A, N]`: those of a pilot fit. Without them, rows count as independent.
    """

    def __init__(
        self,
        features: TableFeatures,
        sample_weight: np.ndarray,
        residuals: np.ndarray | None = None,
    ) -> None:
        self._features, self._costs = features, dict[Conditions, float]()
        self.literal_cost = math.log(2 + 2 * sum(len(item.atoms) for item in features.matrices))
        self.slack = TABLE_CONFIG.extension_discount * self.literal_cost
        """The nats by which a rule may fail to pay, and still be validated."""
        self.excess = 0.0
        """The amount by which Kish's design effect exceeds 1, its value for independent rows."""
        if residuals is None:
            return
        clusterings = [features.dataset.folds.cluster]
        clusterings += [features.input_indices] * features.has_only_true_duplicates
        effects = [_estimate_design_effect(residuals, sample_weight, c) for c in clusterings]
        if max(effects) >= _MIN_DESIGN_EFFECT:
            self.excess = max(effects) - 1
            cells = clusterings[np.argmax(effects)], features.row_indices
            self._memberships = sparse.csr_array((sample_weight.astype(np.float32), cells))
            self._sizes, self._weights = (self._memberships.sum(axis=axis) for axis in (1, 0))

    def compute_cost(self, conditions: Conditions) -> float:
        """Return the description length of a rule, without its actions and weights."""
        if conditions not in self._costs:
            knots = [self._features.count_knots(literal.atom) for literal in conditions]
            length = self._features.count_literals(conditions) if conditions else 0
            cost = math.log1p(len(self._features.identities)) * (len(conditions) - length)
            cost += self.literal_cost * length + _KNOT_COST * sum(knots)
            # A negated threshold also prints `or not measured`.
            cost += _KNOT_COST * sum(map(mul, knots, (not item.positive for item in conditions)))
            # Correlated rows overstate the gain of every choice that a rule makes.
            choice_count = sum(map(bool, knots)) + 2 * max(length - 1, 0)
            if self.excess and choice_count:
                share = self._compute_cluster_share(self._features.compute_activations(conditions))
                cost += TABLE_CONFIG.cluster_cost * self.excess * share * choice_count
            self._costs[conditions] = cost
        return self._costs[conditions]

    def estimate_knot_costs(self, knot_counts: np.ndarray) -> np.ndarray:
        """Return the part of that length that differs among the atoms of one column."""
        cluster_cost = np.float32(TABLE_CONFIG.cluster_cost * self.excess)
        return _KNOT_COST * knot_counts + cluster_cost * (knot_counts > 0)

    def _compute_cluster_share(self, activations: np.ndarray) -> float:
        """Return the share of the design effect that applies to a rule (Moulton, 1986).

        It is about 0 for activations that are independent within clusters, 1 for those that are
        constant within them, and more if they single out large clusters.
        """
        sizes, weights = self._sizes, self._weights
        centred = activations.astype(np.float32).reshape(-1, len(weights))
        centred -= centred.mean(axis=0) if len(centred) > 1 else centred @ weights / sizes.sum()
        clustered = sum(np.square(self._memberships @ row).sum() for row in centred)
        ratio = clustered / ((centred**2 @ weights).sum() + 1e-9)
        return float(max(ratio - 1, 0) / max(sizes @ sizes / sizes.sum() - 1, 1))


def _estimate_design_effect(
    residuals: np.ndarray, sample_weight: np.ndarray, clusters: np.ndarray
) -> float:
    """An output's effect counts by its variance, since the search prefers outputs that vary."""
    variances = np.array([(np.bincount(clusters, r * sample_weight) ** 2).sum() for r in residuals])
    effects = variances / (residuals**2 @ sample_weight + 1e-9)
    return float(effects @ variances / (variances.sum() + 1e-9))
