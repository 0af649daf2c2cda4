"""Iterated local search over rule sets: descend, perturb, and descend again."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from logic_reward.deadline import is_past_deadline
from logic_reward.rules.rule import Rule
from logic_reward.search.config import SEARCH_CONFIG
from logic_reward.search.evaluator import FittedRuleSet, RuleSetEvaluator, get_mdl_score
from logic_reward.search.exchanges import propose_exchanges
from logic_reward.search.operators import (
    OPERATORS,
    Operator,
    count_rules_per_step,
)

Proposer = Callable[[Any, np.random.Generator], Sequence[FittedRuleSet]]
"""Fits some rule sets, and returns those from which the search should descend."""


def search_rules(
    evaluator: RuleSetEvaluator,
    rng: np.random.Generator | int = 0,
    *,
    start: Iterable[Iterable[Rule]] = (),
    operators: Sequence[Operator] = OPERATORS,
    proposers: Sequence[Proposer] = (propose_exchanges,),
    max_rounds: int = SEARCH_CONFIG.max_rounds,
    n_iter_no_change: int = 1,
    size_radius: int = 1,
    polish: bool = True,
) -> FittedRuleSet:
    """Return the rule set of lowest MDL score. `evaluator` keeps the best of every size.

    Args:
        evaluator: Defines the data, the objective and the constraints.
        rng: The source of the proposers' random draws, or its seed.
        start: Rule sets to fit first, such as the result of an earlier search.
        operators: The neighbourhoods of a step, which must suit `evaluator`.
        proposers: The perturbations. Each is called once per round.
        max_rounds: The maximum number of rounds.
        n_iter_no_change: Stop after this many consecutive rounds without improvement.
        size_radius: Also descend from the best sets that are this much larger or smaller.
        polish: Apply the refinement operators. If False, only the proposers make candidates.
    """
    rng, rounds_without_improvement = np.random.default_rng(rng), 0
    evaluator.fit([(), *start])
    if polish:
        _expand_best_sets(evaluator, operators, size_radius)
    for round_index in range(max_rounds):
        # Without `polish`, only a round makes any candidate.
        if is_past_deadline() and (polish or round_index):
            break
        previous_best = evaluator.best
        for propose in proposers:
            candidates = propose(evaluator, rng)
            if polish:
                for candidate in candidates:
                    _run_descent(evaluator, operators, candidate)
                _expand_best_sets(evaluator, operators, size_radius)
        has_improved = evaluator.best.is_better_than(previous_best)
        rounds_without_improvement = 0 if has_improved else rounds_without_improvement + 1
        if rounds_without_improvement >= n_iter_no_change:
            break
    return evaluator.best


def fit_smaller_sizes(evaluator: RuleSetEvaluator, *, skip_sizes: bool = False) -> None:
    """Offer a rule set for each size below the best, by backward elimination.

    With `skip_sizes`, a large set loses several rules per step.
    """
    current = evaluator.best
    while removable := evaluator.rank_removals(current):
        removed = removable[: count_rules_per_step(current) if skip_sizes else 1]
        (current,) = evaluator.fit([set(current.rules).difference(*removed)], current)


def _expand_best_sets(
    evaluator: RuleSetEvaluator, operators: Sequence[Operator], size_radius: int
) -> None:
    """Descend from the best rule set and the best of the nearby sizes, while they improve."""
    expanded: dict[int, FittedRuleSet] = {}

    def should_expand(fitted: FittedRuleSet) -> bool:
        if (previous := expanded.get(len(fitted))) is None:
            return abs(len(fitted) - len(evaluator.best)) <= size_radius
        if fitted is evaluator.best:
            return fitted.mdl_score < previous.mdl_score - SEARCH_CONFIG.min_gain
        return abs(len(fitted) - len(evaluator.best)) <= size_radius and fitted.is_better_than(
            previous
        )

    while candidates := list(filter(should_expand, evaluator.best_by_size.values())):
        current = min(candidates, key=get_mdl_score)
        expanded[len(current)] = current
        _take_step(evaluator, operators, current)
        if is_past_deadline():
            return


def _run_descent(
    evaluator: RuleSetEvaluator, operators: Sequence[Operator], current: FittedRuleSet
) -> None:
    while not is_past_deadline():
        if not (neighbour := _take_step(evaluator, operators, current)).is_better_than(current):
            return
        gain = current.mdl_score - neighbour.mdl_score
        if gain * SEARCH_CONFIG.max_steps_behind < neighbour.mdl_score - evaluator.best.mdl_score:
            return
        current = neighbour


def _take_step(
    evaluator: RuleSetEvaluator, operators: Sequence[Operator], current: FittedRuleSet
) -> FittedRuleSet:
    """Return the best neighbour, which may be `current`."""
    if current.rules not in evaluator.local_moves:
        best = current
        for operator in operators:
            best = min([best, *operator(evaluator, current)], key=get_mdl_score)
            if best is evaluator.best and best.is_better_than(current):
                break
        evaluator.local_moves[current.rules] = best
    return evaluator.local_moves[current.rules]
