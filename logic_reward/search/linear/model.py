"""Linear rules as arrays of coefficients, which gradient methods can fit jointly."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from logic_reward.rules.distributions import OutputDistribution
from logic_reward.search.linear.config import LINEAR

TERM, CONDITION = 0, 1


@dataclass(frozen=True, eq=False)
class LinearRules:
    """K rows over F features. Row k adds its term to `outputs[k]` where its condition is positive.

    The first rows are the intercepts, one per output, and then the pinned rules.
    """

    outputs: np.ndarray
    """`[K]`"""
    coefficients: np.ndarray
    """`[K, 2, F]`: each row's term and condition. The last feature is the constant 1."""
    is_used: np.ndarray
    """`[K, 2, F]`: the coefficients that may differ from 0."""
    fixed_count: int
    """The number of intercepts and pinned rules, which are never removed."""
    distribution: OutputDistribution
    noise: float = 0.0
    """See `Tree.noise`."""
    loss: float = np.inf

    @property
    def output_count(self) -> int:
        return int(self.outputs.max()) + 1

    @property
    def rule_count(self) -> int:
        return len(self.outputs) - self.output_count

    @property
    def has_condition(self) -> np.ndarray:
        return np.logical_or.reduce(self.is_used[:, CONDITION], axis=1)

    @property
    def is_free(self) -> np.ndarray:
        """A condition's largest coefficient is fixed, because its scale is arbitrary."""
        is_free = self.is_used.copy()
        pivots = np.abs(self.coefficients[:, CONDITION, :-1]).argmax(axis=1)
        is_free[np.arange(len(pivots)), CONDITION, pivots] = False
        return is_free

    @property
    def number_count(self) -> int:
        return int(self.is_free.sum())

    @property
    def mdl_score(self) -> float:
        return self.loss + LINEAR.number_cost * (self.number_count + self.rule_count)

    def compute_parts(
        self, features: np.ndarray, temperature: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the `[N, K]` terms and activations, and the `[N, outputs]` scores.

        An activation rises from 0 to 1 over a width of `temperature`. A sigmoid would let large
        terms act through its tails, which a hard condition cannot reproduce.
        """
        # The results are column-major, because NumPy is slow to reduce short contiguous rows.
        terms, margins = self.coefficients.transpose(1, 0, 2) @ features.T
        activations = (0.5 + margins / temperature).clip(0, 1) if temperature else margins > 0
        activations[~self.has_condition] = 1
        scores = np.eye(self.output_count)[self.outputs].T @ (terms * activations)
        return terms.T, activations.T, scores.T

    def compute_scores(self, features: np.ndarray, temperature: float = 0.0) -> np.ndarray:
        return self.compute_parts(features, temperature)[2]

    def add_rule(self, output: int, condition: np.ndarray, is_readable: np.ndarray) -> LinearRules:
        """Add a rule whose term is 0. A `condition` of zeros always holds."""
        is_used = np.array([is_readable, is_readable & condition.any()])
        # Without a condition, the term's constant would duplicate the intercept.
        is_used[TERM, -1] = condition.any()
        return replace(
            self,
            outputs=np.append(self.outputs, output),
            coefficients=np.vstack([self.coefficients, [[np.zeros_like(condition), condition]]]),
            is_used=np.vstack([self.is_used, [is_used]]),
        )

    def remove_coefficients(self, mask: np.ndarray) -> LinearRules:
        """Set the coefficients in `mask` to 0, and remove each rule that has no term left."""
        is_used = self.is_used & ~mask
        is_kept = is_used[:, TERM].any(axis=1)
        is_kept[: self.fixed_count] = True
        return replace(
            self,
            outputs=self.outputs[is_kept],
            coefficients=(self.coefficients * is_used)[is_kept],
            is_used=is_used[is_kept],
        )

    def remove_rule(self, index: int) -> LinearRules:
        return self.remove_coefficients((np.arange(len(self.outputs)) == index)[:, None, None])
