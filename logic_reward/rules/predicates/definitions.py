"""Invented predicates: named expressions with readable definitions."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import count
from weakref import proxy

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import VARIABLES, Predicate, format_term
from logic_reward.rules.predicates.conditions import is_written, iter_dependencies
from logic_reward.rules.predicates.expressions import OPERATORS, Expression, ExpressionEvaluator

COST_PER_SYMBOL = 1.5
"""The cost in nats. At equal fit, a shorter definition generalises better to other sizes."""
# This makes two literals cheaper than an invented predicate that is only their conjunction.
_COST_PER_NAME = 3.0

# These operators are printed inline, so they need no name.
_INLINE = ("not", "inverse", "closure")


@dataclass(frozen=True)
class Definition:
    """The labelling function of an invented predicate."""

    expression: Expression

    def __call__(self, facts: Facts) -> np.ndarray:
        if ExpressionEvaluator not in facts.memo:
            # Use a weak reference, since a cycle keeps each batch alive until garbage collection.
            weak = proxy(facts)
            facts.memo[ExpressionEvaluator] = ExpressionEvaluator(
                lambda name: weak[name], facts.present
            )
        return facts.memo[ExpressionEvaluator].evaluate_dense(
            expand_expression(self.expression, facts.vocabulary)
        )


def define_predicate(name: str, expression: Expression) -> Predicate:
    """Return the predicate `name`, defined by `expression` over the vocabulary's predicates."""
    doc = f"{format_term(name, VARIABLES[: expression.arity])} := {_format_expression(expression)}"
    return Predicate(name, expression.arity, Definition(expression), doc)


def get_expression(predicate: Predicate) -> Expression | None:
    """Return the expression of an invented predicate, or None for any other predicate."""
    return predicate.label.expression if isinstance(predicate.label, Definition) else None


def expand_expression(expression: Expression, vocabulary: Vocabulary) -> Expression:
    """Return `expression` with each invented predicate replaced by its definition, recursively."""
    if expression.parts:
        parts = tuple(expand_expression(part, vocabulary) for part in expression.parts)
        return Expression(expression.name, expression.arity, parts)
    meaning = get_expression(vocabulary.predicates[expression.name])
    return expand_expression(meaning, vocabulary) if meaning else expression


def compute_rule_cost(actions: int, decisions: float) -> float:
    """Return the description length in nats of a rule's action and weight."""
    return float(np.log(actions) + np.log(decisions) / 2)


def compute_definition_cost(names: Collection[str], vocabulary: Vocabulary) -> float:
    """Return the description length of the invented `names`. Shared parts are counted once."""
    invented = list(filter(None, (get_expression(vocabulary.predicates[name]) for name in names)))
    symbols = {
        part
        for expression in invented
        for part in expand_expression(expression, vocabulary).iter_subexpressions()
    }
    return _COST_PER_NAME * len(invented) + COST_PER_SYMBOL * len(symbols)


def add_definitions(base: Vocabulary, expressions: Iterable[Expression]) -> Vocabulary:
    """Return a copy of `base` that offers `expressions` as p1, p2, ..., each one operator deep."""
    vocabulary = base.only(predicate.name for predicate in base.offered)
    names = (name for number in count(1) if (name := f"p{number}") not in base.predicates)
    known: dict[Expression, Expression] = {}

    def define_subexpression(expression: Expression, *, inline: bool = True) -> Expression:
        if expression in known or not expression.parts:
            return known.get(expression, expression)
        shallow = Expression(
            expression.name, expression.arity, tuple(map(define_subexpression, expression.parts))
        )
        if inline and expression.name in _INLINE:
            return shallow
        known[expression] = Expression(next(names), expression.arity)
        vocabulary.add_predicate(define_predicate(known[expression].name, shallow))
        return known[expression]

    for expression in expressions:
        define_subexpression(expression, inline=False)
    return vocabulary


def list_definitions(names: Iterable[str], vocabulary: Vocabulary) -> tuple[str, ...]:
    """Return the definitions that the predicates `names` depend on, in vocabulary order."""
    needed = {dependency for name in names for dependency in iter_dependencies(name, vocabulary)}
    for name, predicate in reversed(vocabulary.predicates.items()):
        if name in needed and (expression := get_expression(predicate)):
            needed.update(part.name for part in expression.iter_subexpressions() if not part.parts)
    defined = (
        predicate
        for predicate in vocabulary.predicates.values()
        if get_expression(predicate) or is_written(predicate)
    )
    return tuple(predicate.doc for predicate in defined if predicate.name in needed)


def _format_expression(expression: Expression) -> str:
    operator = OPERATORS[expression.name]
    has_all_parts = len(expression.parts) == len(operator.operand_arities)
    template = re.sub(r"\[(.*)\]", r"\1" if has_all_parts else "", operator.text)

    def fill_slot(slot: re.Match[str]) -> str:
        return _format_operand(expression.parts[int(slot[1])], slot[2], closed=bool(slot[3]))

    return re.sub(r"\{(\d)\.(\w+)(\+?)\}", fill_slot, template)


def _format_operand(part: Expression, variables: str, *, closed: bool) -> str:
    if not part.parts:
        return format_term(part.name + "+" * closed, variables)
    if part.name not in _INLINE:
        return f"[{_format_expression(part)}]({','.join(variables)})"
    (inner,) = part.parts
    if part.name == "not":
        return f"not {_format_operand(inner, variables, closed=False)}"
    if part.name == "inverse":
        return _format_operand(inner, variables[::-1], closed=closed)
    return _format_operand(inner, variables, closed=True)
