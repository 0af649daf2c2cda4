"""The expressions that define invented predicates: their operators, semantics and text.

A concept (arity 1) evaluates to `[N, m]` truth values and a relation (arity 2) to bits. Padding is
in no concept and no relation, so an expression means the same at every size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from logic_reward.rules.predicates import bitsets


@dataclass(frozen=True)
class Expression:
    """An operator applied to `parts` or, if there are none, the predicate `name`."""

    name: str
    arity: int
    parts: tuple[Expression, ...] = ()
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_hash", hash((self.name, self.parts)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        # String hashes differ between processes, so the cached hash must not be serialised.
        return Expression, (self.name, self.arity, self.parts)

    def iter_subexpressions(self) -> Iterator[Expression]:
        """Yield all subexpressions in post-order, ending with this expression."""
        for part in self.parts:
            yield from part.iter_subexpressions()
        yield self

    @property
    def size(self) -> int:
        """The number of distinct subexpressions."""
        return len(set(self.iter_subexpressions()))


class ExpressionEvaluator:
    """Evaluates expressions on N states, and caches the results.

    Args:
        named: Gives the truth values of a named predicate.
        present: `[N, m]`: the objects that are not padding.
    """

    def __init__(self, named: Callable[[str], np.ndarray], present: np.ndarray) -> None:
        self._named, self.present = named, present
        self._values: dict[Expression, np.ndarray] = {}

    def __getitem__(self, expression: Expression) -> np.ndarray:
        if expression not in self._values:
            self._values[expression] = self.evaluate_uncached(expression)
        return self._values[expression]

    def evaluate_uncached(self, expression: Expression) -> np.ndarray:
        """Evaluate `expression` without caching its value."""
        if expression.parts:
            value = OPERATORS[expression.name].evaluate(self, *expression.parts)
        elif expression.arity == 2:
            value = (
                bitsets.pack_bits(self._named(expression.name))
                & bitsets.pack_bits(self.present)[:, None]
            )
        else:
            value = self._named(expression.name)
        return value & self.present if expression.arity == 1 else value * self.present[:, :, None]

    def evaluate_dense(self, expression: Expression) -> np.ndarray:
        """Return the value of `expression` as `[N, m]` or `[N, m, m]` booleans."""
        value = self.evaluate_uncached(expression)
        return value if expression.arity == 1 else bitsets.unpack_bits(value, value.shape[1])

    def filter_targets(self, relation: Expression, *concepts: Expression) -> np.ndarray:
        """Return `relation`, restricted to the Ys that are in all `concepts`."""
        value = self[relation]
        for concept in concepts:
            value = value & bitsets.pack_bits(self[concept])[:, None]
        return value

    def count_targets(self, relation: Expression) -> np.ndarray:
        """Return `[N, m]` counts of the Ys that `relation` gives each X."""
        return np.bitwise_count(self[relation]).sum(axis=2, dtype=np.int16)


@dataclass(frozen=True)
class Operator:
    """An operator of the expression language.

    Attributes:
        arity: The arity of the result.
        operand_arities: The arities of its parts.
        optional: The number of trailing parts that may be omitted.
        text: Its definition for X and Y, where `{1.XZ}` is the second part said of X and Z. The
            words in square brackets go with the optional part.
    """

    arity: int
    operand_arities: tuple[int, ...]
    evaluate: Callable[..., np.ndarray]
    text: str
    optional: int = 0


def build_expression(operator: str, *parts: Expression) -> Expression:
    spec = OPERATORS[operator]
    arities = tuple(part.arity for part in parts)
    if (
        arities
        != spec.operand_arities[: max(len(parts), len(spec.operand_arities) - spec.optional)]
    ):
        raise ValueError(
            f"{operator} takes parts of arities {spec.operand_arities}, not {arities}."
        )
    return Expression(operator, spec.arity, parts)


def _evaluate_throughout(
    evaluator: ExpressionEvaluator, relation: Expression, concept: Expression
) -> np.ndarray:
    exceptions = evaluator.filter_targets(
        build_expression("closure", relation), build_expression("not", concept)
    )
    return evaluator[concept] & ~exceptions.any(axis=2)


def _evaluate_both(
    evaluator: ExpressionEvaluator, one: Expression, other: Expression, *among: Expression
) -> np.ndarray:
    return (evaluator.filter_targets(one, *among) & evaluator[other]).any(axis=2)


def _evaluate_several(
    evaluator: ExpressionEvaluator, one: Expression, other: Expression, *among: Expression
) -> np.ndarray:
    return (
        np.bitwise_count(evaluator.filter_targets(one, *among) & evaluator[other]).sum(axis=2) > 1
    )


def _evaluate_share(
    evaluator: ExpressionEvaluator, one: Expression, other: Expression, *among: Expression
) -> np.ndarray:
    return bitsets.compose_relations(
        evaluator.filter_targets(one, *among), evaluator[build_expression("inverse", other)]
    )


def _evaluate_same_count(
    evaluator: ExpressionEvaluator, one: Expression, other: Expression
) -> np.ndarray:
    equal = evaluator.count_targets(one)[:, :, None] == evaluator.count_targets(other)[:, None, :]
    return bitsets.pack_bits(equal) & bitsets.pack_bits(evaluator.present)[:, None]


def _evaluate_nearer(
    evaluator: ExpressionEvaluator, relation: Expression, end: Expression, than: Expression
) -> np.ndarray:
    """Search breadth-first from `end`, and stop in each state one level before `than`."""
    reached, wider = np.zeros_like(evaluator.present), evaluator[end]
    while True:
        wider = np.where((wider & evaluator[than]).any(axis=1, keepdims=True), reached, wider)
        if np.array_equal(wider, reached):
            return reached
        reached = wider
        wider = reached | (evaluator[relation] & bitsets.pack_bits(reached)[:, None]).any(axis=2)


OPERATORS = {
    "not": Operator(1, (1,), lambda w, c: ~w[c], "not {0.X}"),
    "and": Operator(1, (1, 1), lambda w, c, d: w[c] & w[d], "{0.X} and {1.X}"),
    "some": Operator(
        1,
        (2, 1),
        lambda w, *parts: w.filter_targets(*parts).any(axis=2),
        "some Z has {0.XZ}[ and {1.Z}]",
        1,
    ),
    "throughout": Operator(
        1, (2, 1), _evaluate_throughout, "{1.X} and every Z with {0.XZ+} has {1.Z}"
    ),
    "equal": Operator(
        1, (2, 2), lambda w, r, s: (w[r] == w[s]).all(axis=2), "the same Z have {0.XZ} as {1.XZ}"
    ),
    "both": Operator(1, (2, 2, 1), _evaluate_both, "some Z has {0.XZ} and {1.XZ}[ and {2.Z}]", 1),
    "several": Operator(
        1, (2, 2, 1), _evaluate_several, "two or more Z have {0.XZ} and {1.XZ}[ and {2.Z}]", 1
    ),
    "itself": Operator(
        1, (2,), lambda w, r: w.evaluate_dense(r).diagonal(axis1=1, axis2=2), "{0.XX}"
    ),
    "nearer": Operator(
        1,
        (2, 1, 1),
        _evaluate_nearer,
        "by {0.XY}, X is nearer to Z than W is, with {1.Z} and {2.W}",
    ),
    "inverse": Operator(2, (2,), lambda w, r: bitsets.invert_relation(w[r]), "{0.YX}"),
    "closure": Operator(2, (2,), lambda w, r: bitsets.compute_closure(w[r]), "{0.XY+}"),
    "meet": Operator(2, (2, 2), lambda w, r, s: w[r] & w[s], "{0.XY} and {1.XY}"),
    "share": Operator(2, (2, 2, 1), _evaluate_share, "some Z has {0.XZ} and {1.YZ}[ and {2.Z}]", 1),
    "same_count": Operator(2, (2, 2), _evaluate_same_count, "as many Z have {0.XZ} as have {1.YZ}"),
}
