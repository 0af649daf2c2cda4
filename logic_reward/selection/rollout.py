"""Choose by rollouts among the rule sets that the likelihood ranks almost equally.

One literal can decide whether small errors decay or accumulate, or whether a larger instance is
solved. The candidates' weights are still fitted to the demonstrations.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, product

import numpy as np

from logic_reward.deadline import is_past_deadline
from logic_reward.rules.tree import Tree
from logic_reward.search.config import SEARCH_CONFIG, Constraints
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet, RuleSet, get_mdl_score
from logic_reward.search.local_search import search_rules
from logic_reward.search.operators import mutate_rule
from logic_reward.selection.config import ROLLOUT_CONFIG
from logic_reward.selection.dagger import repair_tree
from logic_reward.selection.fallbacks import add_fallback_rules
from logic_reward.selection.rollout_evaluator import RolloutEvaluator

_N_ITER_NO_CHANGE = 2
_MUTATION_COUNT, _MAX_MUTATED_RULES = 48, 4
_DEFINITION_DISCOUNT = 0.2


def select_by_rollout(
    evaluator: CandidateEvaluator,
    fitted: FittedRuleSet,
    rollouts: RolloutEvaluator,
    rng: np.random.Generator,
    max_rules: int | None = None,
) -> Tree:
    """Return `fitted` as a tree if its rollouts are acceptable, and otherwise the best variant.

    A tree that still fails may grow to `max_rules`, which is by default the evaluator's limit.
    """
    tree = evaluator.to_tree(fitted)
    if not rollouts.is_acceptable(tree):
        tree = _search_variants(evaluator, tree, rollouts, rng)
    if _should_label(tree, rollouts):
        limit = max_rules or evaluator.constraints.max_rules
        if _is_better(repaired := repair_tree(tree, evaluator, rollouts, limit), tree, rollouts):
            tree, rollouts.has_repaired_tree = repaired, True
    return add_fallback_rules(evaluator.arrange_tree(tree), evaluator, rollouts)


def is_no_worse_in_rollouts(
    tree: Tree, other: Tree, evaluator: CandidateEvaluator, rollouts: RolloutEvaluator
) -> bool:
    if rollouts.is_acceptable(tree) or rollouts.compute_cost(tree) <= rollouts.compute_cost(other):
        return add_fallback_rules(tree, evaluator, rollouts) is tree
    return False


def discount_definitions(constraints: Constraints) -> Constraints:
    """Return constraints under which a few episodes can justify an invented predicate."""
    price = constraints.definition_price * _DEFINITION_DISCOUNT
    return replace(constraints, definition_price=price)


def _search_variants(
    evaluator: CandidateEvaluator, tree: Tree, rollouts: RolloutEvaluator, rng: np.random.Generator
) -> Tree:
    evaluator = evaluator.copy_with_weights(evaluator.sample_weight)
    (original,) = evaluator.fit([tree.rules])
    current, rounds_without_improvement = original, 0
    relaxed = list(_iter_relaxed_sets(evaluator, original)) if rollouts.has_failures(tree) else []
    for _ in range(ROLLOUT_CONFIG.max_rounds):
        if is_past_deadline():
            break
        candidates = evaluator.fit(relaxed)
        if rollouts.checks_states:
            edits = [_mutate_rules(evaluator, current.rules, rng) for _ in range(_MUTATION_COUNT)]
            candidates += _select_distinct(evaluator, current, evaluator.fit(edits, current))
        else:
            # Without thresholds the rules can be exact, so a variant must fit as well.
            for base in dict.fromkeys([current, *candidates]):
                candidates += evaluator.fit(_iter_specializations(evaluator, base.rules), base)
            max_loss = original.loss + SEARCH_CONFIG.min_gain
            candidates = [fitted for fitted in candidates if fitted.loss < max_loss]
        ranked, relaxed = sorted(dict.fromkeys(candidates), key=get_mdl_score), []
        variants = {
            evaluator.to_tree(fitted): fitted for fitted in ranked[: ROLLOUT_CONFIG.episode_count]
        }
        winner = rollouts.run_successive_halving([*variants] or [tree])
        rounds_without_improvement += 1
        if _is_better(winner, tree, rollouts):
            tree, current, rounds_without_improvement = winner, variants[winner], 0
        # A few demonstrations can span so narrow a range that no tree stays within it.
        can_stop = not rollouts.compute_divergence_rate(tree) or _should_label(tree, rollouts)
        if rollouts.is_acceptable(tree) or (
            rounds_without_improvement >= _N_ITER_NO_CHANGE and can_stop
        ):
            break
    return tree


def _should_label(tree: Tree, rollouts: RolloutEvaluator) -> bool:
    rate = rollouts.compute_divergence_rate(tree)
    return rate > ROLLOUT_CONFIG.max_failure_rate and rollouts.can_label


def _is_better(tree: Tree, other: Tree, rollouts: RolloutEvaluator) -> bool:
    return rollouts.compute_cost(tree) < ROLLOUT_CONFIG.max_cost_ratio * rollouts.compute_cost(
        other
    )


def _iter_relaxed_sets(evaluator: CandidateEvaluator, fitted: FittedRuleSet) -> Iterator[RuleSet]:
    """Yield the best rule sets under smaller MDL penalties, from `fitted` and from no rules."""
    for divisor, start in product(ROLLOUT_CONFIG.penalty_divisors, [fitted.rules, ()]):
        relaxed = evaluator.copy_with_weights(divisor * evaluator.sample_weight)
        yield search_rules(relaxed, start=[start], proposers=()).rules


def _iter_specializations(evaluator: CandidateEvaluator, rules: RuleSet) -> Iterator[RuleSet]:
    """Yield `rules` with one more literal, which excludes no action that the expert chose."""
    constraints = evaluator.constraints
    is_chosen = np.zeros(len(evaluator.choice_sets.patterns))
    is_chosen[evaluator.choice_sets.chosen] = 1
    for rule, activations in zip(rules, evaluator.compute_activations(rules).T, strict=True):
        if rule not in constraints.pins and len(rule.literals) < constraints.max_literals:
            pool = evaluator.pools[rule.action]
            covered = (activations * is_chosen)[pool.pattern_indices]
            literals = compress(pool.literals, pool.sum_by_literal(covered) == covered.sum())
            for literal in filter(rule.can_add, literals):
                yield (*(other for other in rules if other != rule), rule.add_literal(literal))


def _mutate_rules(
    evaluator: CandidateEvaluator, rules: RuleSet, rng: np.random.Generator
) -> RuleSet:
    """Pinned rules are left out, because the evaluator adds them to every set."""
    free = [rule for rule in rules if rule not in evaluator.constraints.pins]
    for index in rng.permutation(len(free))[: rng.integers(_MAX_MUTATED_RULES) + 1]:
        free[index] = mutate_rule(evaluator, free[index], rng)
    return tuple(free)


def _select_distinct(
    evaluator: CandidateEvaluator, current: FittedRuleSet, candidates: list[FittedRuleSet]
) -> list[FittedRuleSet]:
    """Return the best candidates by MDL score whose greedy actions differ from each other's."""
    counts, distinct = evaluator.choice_sets.pattern_counts, dict[bytes, FittedRuleSet]()
    for fitted in (current, *sorted(candidates, key=get_mdl_score)):
        scores = evaluator.compute_scores(fitted)[counts.indices]
        maxima = np.maximum.reduceat(scores, counts.indptr[:-1])
        distinct.setdefault((scores == np.repeat(maxima, np.diff(counts.indptr))).tobytes(), fitted)
        if len(distinct) > ROLLOUT_CONFIG.episode_count:
            break
    return list(distinct.values())[1:]
