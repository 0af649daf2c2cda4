"""Remove the literals of a decision list that its other literals imply."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count

from logic_envs.pddl.matching import Query
from logic_envs.pddl.structures import (
    READY,
    TYPE,
    UNACHIEVED,
    WILDCARD,
    Domain,
    Literal,
)
from logic_reward.deadline import is_past_deadline
from logic_reward.planning.edits import replace_body
from logic_reward.planning.regression import Demonstration
from logic_reward.planning.rules import DecisionList, PlanningRule

_MAX_STATES = 2_000


def simplify_policy(policy: DecisionList, runs: Sequence[Demonstration]) -> DecisionList:
    """Drop each literal that excludes no match of its rule in a sample of the states of `runs`."""
    domain, rules = runs[0][0].problem.domain, list(policy.rules)
    ordered = {ordering.later.predicate for ordering in policy.orderings}
    for index, rule in enumerate(rules):
        # A goal that no other precedes is ready whenever it is unachieved.
        body = [
            x._replace(kind=UNACHIEVED) if x.kind == READY and x.predicate not in ordered else x
            for x in rule.body
        ]
        rules[index] = replace_body(rule, body, domain)
    pending = list(range(len(rules)))
    stride = 1 + sum(len(steps) for _, steps in runs) // _MAX_STATES
    while pending:
        counter = count()
        queries = {
            (index, literal): query
            for index in pending
            for literal in rules[index].body
            if (query := _build_counterexample_query(rules[index], literal, domain))
        }
        for executor, steps in runs:
            executor.reset(policy.orderings)
            matchers = {key: executor.bind_query(query) for key, query in queries.items()}
            for step in steps:
                if not next(counter) % stride:
                    for key in [key for key, match in matchers.items() if match() is not None]:
                        del matchers[key], queries[key]
                executor.state.apply_step(step)
            if is_past_deadline():
                queries.clear()
        # Two literals may imply each other, so a pass drops only the last one of each rule.
        implied = dict(iter(queries))
        for index, literal in implied.items():
            body = [other for other in rules[index].body if other != literal]
            rules[index] = replace_body(rules[index], body, domain)
        pending = list(implied)
    return policy._replace(rules=tuple(dict.fromkeys(rules)))


def _build_counterexample_query(
    rule: PlanningRule, literal: Literal, domain: Domain
) -> Query | None:
    """Return the query for a match that only `literal` excludes, or None if it must be kept."""
    others = [x for x in (*rule.body, *rule.list_preconditions(domain)) if x != literal]
    shared = {*rule.arguments, *(term for x in others if x.kind != TYPE for term in x.variables)}
    bound = {
        *rule.arguments,
        *(term for x in others if x.positive and x.kind != TYPE for term in x.variables),
    }
    private = {term: WILDCARD for term in literal.variables if term not in shared}
    if (
        literal.kind == TYPE
        or literal == rule.goal
        or shared.intersection(literal.variables) - bound
    ):
        return None
    types = [Literal(name, (x,), True, TYPE) for x, name in rule.infer_types(domain).items()]
    return Query((*others, *types, literal.substitute(private).negate()))
