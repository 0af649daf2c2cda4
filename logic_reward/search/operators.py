"""The refinement operators: every way in which a search changes a rule set."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from logic_reward.rules.rule import Literal, Rule
from logic_reward.search.config import SEARCH_CONFIG
from logic_reward.search.evaluator import (
    CandidateEvaluator,
    FittedRuleSet,
    RuleSet,
    RuleSetEvaluator,
)
from logic_reward.search.gain import GainEstimator

Operator = Callable[[Any, Any], Sequence[FittedRuleSet]]
"""Takes an evaluator and a fitted rule set, and fits and returns some of its neighbours."""


@dataclass(frozen=True)
class _Edit:
    removed: Rule
    added: Rule
    gain: float
    """In MDL score, with every other weight fixed."""


def add_rule(evaluator: CandidateEvaluator, current: FittedRuleSet) -> list[FittedRuleSet]:
    """Add one of the best rules of a beam search. At `max_rules`, then remove the weakest rule."""
    estimator = GainEstimator.from_rule_set(evaluator, current)
    rules = estimator.find_new_rules()
    additions = [[rule] for rule in rules[: max(1, count_fits(current) // 2)]]
    count = min(count_rules_per_step(current), evaluator.constraints.max_rules - len(current))
    if count > 1:
        additions[:1] = [estimator.select_disjoint_rules(count)]
    start = estimator.get_start(current)
    grown = evaluator.fit([(*current.rules, *added) for added in additions], start)
    if len(current) < evaluator.constraints.max_rules:
        return grown
    return [
        reduced
        for fitted in grown
        if fitted.mdl_score < current.mdl_score
        for reduced in remove_rule(evaluator, fitted)
    ]


def remove_rule(
    evaluator: RuleSetEvaluator, current: FittedRuleSet, count: int | None = None
) -> list[Any]:
    """Remove one of the `count` rules that matter least once the other weights are refitted."""
    removals = evaluator.rank_removals(current)[: count or max(1, count_fits(current) // 2)]
    return evaluator.fit([set(current.rules).difference(rules) for rules in removals], current)


def count_rules_per_step(current: FittedRuleSet) -> int:
    """A large set changes by several rules per step, so that the steps grow logarithmically."""
    return 1 + len(current) // SEARCH_CONFIG.rules_per_extra_rule


def replace_literals(evaluator: CandidateEvaluator, current: FittedRuleSet) -> list[FittedRuleSet]:
    """Add, remove or replace one literal; or make every rule's best such edit at once."""
    scores, edits, start = evaluator.compute_scores(current), [], None
    for rule, weight in zip(current.rules, current.weights.tolist(), strict=True):
        if rule in evaluator.constraints.pins:
            continue
        other_scores = evaluator.add_scores(scores, [rule], [-weight])
        estimator = GainEstimator(evaluator, other_scores, current.noise, weight)
        variants, gains = estimator.find_variants(rule), estimator.gains
        edits += [_Edit(rule, variant, gains[variant] - gains[rule]) for variant in variants]
        start = estimator.get_start(current)
    edits.sort(key=lambda edit: -edit.gain)
    improving = {edit.removed: edit for edit in reversed(edits) if edit.gain > 0}
    single = [[edit] for edit in edits[: count_fits(current)]]
    return evaluator.fit(
        (_apply_edits(current.rules, group) for group in (*single, [*improving.values()])), start
    )


OPERATORS: tuple[Operator, ...] = (add_rule, replace_literals, remove_rule)
"""A step tries these in order, and stops at the first that gives a new best rule set."""


def list_related_rules(evaluator: CandidateEvaluator, rules: Sequence[Rule]) -> list[Rule]:
    """Return rules that can take over the role of one or two of `rules`.

    They gain only after all weights are refitted, so a gain with fixed weights cannot find them.
    """
    related, limit = _iter_related_rules(evaluator, rules), evaluator.constraints.max_literals
    return [rule for rule in dict.fromkeys(related) if 0 < len(rule.literals) <= limit]


def _iter_related_rules(evaluator: CandidateEvaluator, rules: Sequence[Rule]) -> Iterator[Rule]:
    for rule in rules:
        for literal in rule.literals:
            yield Rule(rule.action, [literal])
            yield rule.remove_literal(literal)
            if not literal.atom.numeric:
                negated = Literal(literal.atom, not literal.positive)
                yield rule.remove_literal(literal).add_literal(negated)
                if len(rule.literals) == 1 and not rule.action.arguments:
                    yield from (Rule(action, [negated]) for action in evaluator.pools)
    for first, second in combinations(rules, 2):
        if first.action == second.action:
            yield Rule(first.action, set(first.literals) & set(second.literals))
            added = set(second.literals) - set(first.literals)
            if all(map(first.can_add, added)):
                yield Rule(first.action, (*first.literals, *added))


def mutate_rule(evaluator: CandidateEvaluator, rule: Rule, rng: np.random.Generator) -> Rule:
    """Make one random edit: half move a literal to a similar one; others remove, replace or add."""
    pool, old = evaluator.pools[rule.action], rule.literals[rng.integers(len(rule.literals))]
    kind = rng.choice(["move", "remove", "replace", "add"], p=[0.5, 0.1, 0.2, 0.2])
    can_grow = len(rule.literals) < evaluator.constraints.max_literals
    base_rule = rule if kind == "add" and can_grow else rule.remove_literal(old)
    if kind == "remove" and base_rule.literals:
        return base_rule
    indices = np.arange(len(pool.literals))
    if kind == "move":
        truths = evaluator.choice_sets.patterns.evaluate_literal(old)[pool.pattern_indices]
        disagreements = pool.sum_by_literal(1 - 2 * truths)
        indices = np.argsort(disagreements, kind="stable")[: 1 + SEARCH_CONFIG.neighbour_count]
    new = pool.literals[rng.choice(indices)]
    return base_rule.add_literal(new) if base_rule.can_add(new) else rule


def count_fits(current: FittedRuleSet) -> int:
    """Return how many neighbours an operator may fit."""
    return max(1, SEARCH_CONFIG.fit_budget // max(len(current), 1))


def _apply_edits(rules: RuleSet, edits: list[_Edit]) -> RuleSet:
    replacements = {edit.removed: edit.added for edit in edits}
    return tuple(replacements.get(rule, rule) for rule in rules)
