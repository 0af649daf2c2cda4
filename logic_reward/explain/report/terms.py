"""Express a rule's linear term in the units of its feature, for sentences and curves."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from logic_envs import Vocabulary
from logic_reward.rules.predicates.columns import COMPARISONS, ColumnTest
from logic_reward.rules.predicates.linear import get_linear_term
from logic_reward.rules.tree import Node

# A threshold is drawn as a ramp of this width, relative to its value.
_STEP_WIDTH = 1e-7


@dataclass(frozen=True)
class Term:
    """The function `clip(slope * feature + offset, low, high)`."""

    feature: str
    """A column's name or, if the term reads several columns, its whole form."""
    slope: float
    offset: float
    low: float
    high: float
    data_range: tuple[float, ...]
    """The feature's 1st and 99th percentiles in the training log, or nothing if unknown."""

    @property
    def start(self) -> float | None:
        """The feature's value at which the term starts to grow, or None if it always grows."""
        return self._find_feature_value(self.low)

    @property
    def end(self) -> float | None:
        """The feature's value at which the term stops growing, or None if it never does."""
        return self._find_feature_value(self.high)

    @property
    def knots(self) -> list[float]:
        return [value for value in (self.start, self.end) if value is not None]

    @property
    def is_distance(self) -> bool:
        """Whether the term is the feature itself, or its distance from `start`."""
        if self.start is None:
            return (self.slope, self.offset, self.end) == (1, 0, None)
        return abs(self.slope) == 1 and self.low == 0

    def evaluate(self, values: np.ndarray) -> np.ndarray:
        return np.clip(self.slope * values + self.offset, self.low, self.high)

    def _find_feature_value(self, value: float) -> float | None:
        # Rounding removes the noise of binary fractions, as in 0.1 + 0.2.
        inverse = float(f"{(value - self.offset) / self.slope:.12g}") + 0.0
        return inverse if math.isfinite(inverse) else None


def read_threshold(node: Node, vocabulary: Vocabulary) -> Term | None:
    """Return a step from 0 to 1 if the only condition of `node` is a threshold on a column."""
    if len(node.rule.literals) != 1:
        return None
    (literal,) = node.rule.literals
    test = getattr(vocabulary.predicates.get(literal.atom.name), "label", None)
    if not (isinstance(test, ColumnTest) and test.kind in COMPARISONS):
        return None
    sign = (
        1 if COMPARISONS[test.kind].holds(np.array(np.inf), test.value) == literal.positive else -1
    )
    slope = sign / (abs(test.value) or _STEP_WIDTH) / _STEP_WIDTH
    return Term(test.column.name, slope, -slope * test.value, 0, 1, ())


def read_term(node: Node, vocabulary: Vocabulary) -> Term | None:
    """Return the term of `node`, or None if it has none or code computes it."""
    atom = node.rule.per_unit
    predicate = atom and vocabulary.predicates.get(atom.name)
    if not (term := predicate and get_linear_term(predicate.label)):
        return None
    feature, slope, offset = str(term.form), 1.0, 0.0
    if len(term.form.coefficients) == 1:
        ((column, slope),), offset = term.form.coefficients, term.form.offset
        feature = column.name
    form_range = node.support and node.support.term_range
    data_range = tuple((value - offset) / slope for value in form_range or ())
    return Term(feature, slope, offset, term.low, term.high, data_range)
