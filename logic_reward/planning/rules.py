"""Lifted rules, and the decision list that they form."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from logic_envs.pddl.sources import ROOT_TYPE
from logic_envs.pddl.structures import (
    GOAL_KINDS,
    NEGATED,
    REACHABLE,
    STATE,
    TYPE,
    Domain,
    Literal,
    Row,
)


class PlanningRule(NamedTuple):
    """Selects an action where its preconditions and `body` hold for some variable values."""

    action: str
    """An action's name or, if `is_toward`, the predicate of a movement."""
    arguments: Row
    body: tuple[Literal, ...]
    is_toward: bool = False
    """Whether to take the first step of a shortest path to the nearest match of the atom."""
    head: Literal | None = None
    """The effect that the action is taken for. It only arranges the printed tree."""
    mutation_count: int = 0
    """During a fit, the number of edits since the rule was proposed."""

    @property
    def goal(self) -> Literal | None:
        return next((item for item in self.body if item.kind in GOAL_KINDS and item.positive), None)

    def list_preconditions(self, domain: Domain) -> list[Literal]:
        """Return the action's preconditions and parameter types, over the rule's arguments."""
        if self.is_toward:
            return []
        action = domain.actions[self.action]
        values = action.bind_arguments(self.arguments)
        return [literal.substitute(values) for literal in action.conditions]

    def infer_types(self, domain: Domain) -> dict[str, str]:
        """Return the narrowest type that the action or a positive literal gives each variable."""
        target = [Literal(self.action, self.arguments)] if self.is_toward else []
        return infer_types([*target, *self.list_preconditions(domain), *self.body], domain)


class GoalOrdering(NamedTuple):
    """The goal `earlier` precedes the goal `later`, wherever the static `conditions` hold."""

    earlier: Literal
    later: Literal
    conditions: tuple[Literal, ...] = ()


class DecisionList(NamedTuple):
    """A policy that follows the first of its rules that matches."""

    rules: tuple[PlanningRule, ...]
    orderings: tuple[GoalOrdering, ...] = ()


def get_argument_types(literal: Literal, domain: Domain) -> Row:
    if literal.kind == TYPE:
        return (literal.predicate,)
    return domain.predicates.get(literal.predicate.removeprefix(NEGATED), (ROOT_TYPE, ROOT_TYPE))


def infer_types(literals: Iterable[Literal], domain: Domain) -> dict[str, str]:
    types: dict[str, str] = {}
    for literal in literals:
        declared = zip(literal.arguments, get_argument_types(literal, domain), strict=True)
        for term, name in declared if literal.positive else ():
            if term[0] == "?" and domain.is_subtype(name, types.setdefault(term, name)):
                types[term] = name
    return types


def normalize_rule(rule: PlanningRule, domain: Domain) -> PlanningRule:
    """Remove implied and unbound literals, sort the rest, and name the variables by their types."""
    preconditions = rule.list_preconditions(domain)
    body = [literal for literal in dict.fromkeys(rule.body) if literal not in preconditions]
    bound = set(rule.arguments).union(
        *(literal.arguments for literal in body if literal.positive and literal.kind != TYPE)
    )
    body = [literal for literal in body if bound.issuperset(literal.variables)]
    types = rule._replace(body=tuple(body)).infer_types(domain)
    body = sorted((literal for literal in body if literal.kind != TYPE), key=_get_sort_key)
    implied = rule._replace(body=tuple(body)).infer_types(domain)
    body += [
        Literal(types[term], (term,), True, TYPE)
        for term in implied
        if implied[term] != types[term]
    ]
    counts, names = Counter[str](), {}
    for term in implied:
        initial = "X" if types[term] == ROOT_TYPE else types[term][0].upper()
        initial = initial if "A" <= initial <= "Z" else "X"
        counts[initial] += 1
        names[term] = f"?{initial}{counts[initial] if counts[initial] > 1 else ''}"
    return PlanningRule(
        rule.action,
        tuple(names.get(term, term) for term in rule.arguments),
        tuple(literal.substitute(names) for literal in body),
        rule.is_toward,
        rule.head and rule.head.substitute(names),
    )


def _get_sort_key(literal: Literal) -> tuple[object, ...]:
    return not literal.positive, literal.kind == REACHABLE, literal.kind == STATE, literal.predicate
