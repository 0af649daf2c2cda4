"""Enumerate expressions, omitting those that are equivalent to a shorter one."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, combinations_with_replacement, islice, permutations, product

import numpy as np

from logic_reward.rules.predicates.expressions import (
    Expression,
    ExpressionEvaluator,
    build_expression,
)
from logic_reward.search.invention.config import InventionConfig


class CandidateEnumerator:
    """Enumerates the expressions that one or two operators build from the known predicates.

    Args:
        evaluator: Two expressions are equivalent if they agree on all of this evaluator's states.
        given: The vocabulary's own predicates.
        learned: The expressions selected by earlier rounds, oldest first. Using them as operands
            reaches definitions that are too long to enumerate.
        config: The limits on the operands.
    """

    def __init__(
        self,
        evaluator: ExpressionEvaluator,
        given: Sequence[Expression],
        learned: Sequence[Expression],
        config: InventionConfig,
    ) -> None:
        max_given, max_learned = config.max_given_operands, config.max_learned_operands
        self._max_nested_concepts = config.max_nested_concepts
        self._evaluator, self._given_relations = evaluator, _filter_by_arity(given, 2)
        # A selected "X has a Z in both" suggests the relation "X and Y share a Z".
        share_relations = [
            build_expression("share", *concept.parts)
            for concept in learned
            if concept.name == "both"
        ]
        closures = [build_expression("closure", relation) for relation in self._given_relations]
        base_relations = self._add_inverses([*self._given_relations, *closures])[:max_given]
        self._base_relations = set(base_relations)
        recent = [*share_relations[-max_learned:], *_filter_by_arity(learned, 2)[-max_learned:]]
        self._relations = self._deduplicate_expressions(
            [*base_relations, *self._add_inverses(recent)]
        )
        concepts = _filter_by_arity(given, 1)[:max_given]
        concepts += _filter_by_arity(learned, 1)[-2 * max_learned :]
        self._concepts = self._deduplicate_expressions(concepts)

    def iter_concepts(self) -> Iterator[tuple[Expression, np.ndarray]]:
        """Yield new unary predicates with their `[N, m]` values, shortest first."""
        first_layer = list(self._iter_first_layer())
        seen = {_hash_value(self._evaluator[concept]) for concept in self._concepts}
        shortest = self._deduplicate_expressions(
            first_layer, seen=set(seen), max_count=self._max_nested_concepts
        )
        return self._iter_distinct(
            [*first_layer, *self._iter_quantified(_add_negations(shortest))], seen
        )

    def iter_relations(self) -> Iterator[tuple[Expression, np.ndarray]]:
        """Yield new relations with their bitsets. Pairs are unordered: a rule can swap X and Y."""
        pairs = list(combinations_with_replacement(self._relations, 2))
        combined = [
            build_expression(name, *pair)
            for name in ("same_count", "share", "meet")
            for pair in pairs
        ]
        seen = {_hash_value(self._evaluator[relation]) for relation in self._given_relations}
        return self._iter_distinct([*self._relations, *combined], seen)

    def _iter_first_layer(self) -> Iterator[Expression]:
        filters = _add_negations(self._concepts)
        yield from (build_expression("some", relation) for relation in self._relations)
        yield from self._iter_quantified(filters)
        yield from (build_expression("and", *pair) for pair in combinations(filters, 2))
        for pair in combinations(self._relations, 2):
            yield build_expression("equal", *pair)
            if (self._evaluator[pair[0]] & self._evaluator[pair[1]]).any():
                # On base relations, `several` can mimic a filter, but cannot be extended later.
                for name in (
                    ["both", "several"] if self._base_relations.isdisjoint(pair) else ["both"]
                ):
                    yield build_expression(name, *pair)
                    yield from (build_expression(name, *pair, condition) for condition in filters)
        singletons = [
            concept
            for concept in self._concepts
            if (self._evaluator[concept].sum(axis=1) == 1).all()
        ]
        for relation, endpoints in product(self._given_relations, permutations(singletons, 2)):
            yield build_expression("nearer", relation, *endpoints)

    def _iter_quantified(self, concepts: list[Expression]) -> Iterator[Expression]:
        """Yield quantifications. `every` is omitted, because a rule can negate a `some`."""
        for concept in concepts:
            yield from (build_expression("some", relation, concept) for relation in self._relations)
            for relation in self._given_relations:
                yield build_expression("throughout", relation, concept)
                yield build_expression("throughout", build_expression("inverse", relation), concept)

    def _add_inverses(self, relations: list[Expression]) -> list[Expression]:
        return self._deduplicate_expressions(
            [*relations, *(build_expression("inverse", relation) for relation in relations)]
        )

    def _deduplicate_expressions(
        self,
        expressions: Iterable[Expression],
        seen: set[bytes] | None = None,
        max_count: int | None = None,
    ) -> list[Expression]:
        distinct = self._iter_distinct(expressions, seen or set())
        return [expression for expression, _ in islice(distinct, max_count)]

    def _iter_distinct(
        self, expressions: Iterable[Expression], seen: set[bytes]
    ) -> Iterator[tuple[Expression, np.ndarray]]:
        for expression in sorted(expressions, key=lambda candidate: candidate.size):
            value = self._evaluator.evaluate_uncached(expression)
            if value.any() and (digest := _hash_value(value)) not in seen:
                seen.add(digest)
                yield expression, value


def _filter_by_arity(expressions: Sequence[Expression], arity: int) -> list[Expression]:
    return [expression for expression in expressions if expression.arity == arity]


def _add_negations(concepts: Sequence[Expression]) -> list[Expression]:
    return [*concepts, *(build_expression("not", concept) for concept in concepts)]


def _hash_value(value: np.ndarray) -> bytes:
    data = np.packbits(value) if value.dtype == bool else np.ascontiguousarray(value)
    return hashlib.sha1(data.data, usedforsecurity=False).digest()
