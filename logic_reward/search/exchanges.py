"""The k-swap neighbourhood: exchange several rules at once.

Overlapping rules share their effect, so a better set can be several edits away, with only worse
sets between. Near the best set the loss is almost quadratic in the scores, and under that model
the weights of any set take one linear solve.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from typing import TypeVar

import numpy as np
from scipy import sparse

from logic_reward.rules.evaluate import iter_action_activations
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.search.config import SEARCH_CONFIG
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet, RuleSet, get_mdl_score
from logic_reward.search.operators import list_related_rules

T = TypeVar("T")
Columns = frozenset[int]

_RIDGE = 0.02
_TOLERANCE = 1e-3
# Bounds the pairs of literals times the cost of each, to project it or to descend over it.
_MAX_CELLS = 20_000_000


def propose_exchanges(
    evaluator: CandidateEvaluator, rng: np.random.Generator
) -> list[FittedRuleSet]:
    """Fit the best alternatives to the best rule set under a quadratic model of the loss."""
    best, constraints = evaluator.best, evaluator.constraints
    if not constraints.hinge or constraints.shared_weight or len(best) > SEARCH_CONFIG.fit_budget:
        return []
    scores = evaluator.compute_scores(best)
    sketch = evaluator.objective.compute_hessian_sketch(
        evaluator.choice_sets, scores, best.noise, rng
    )
    if sketch is None:
        return []
    candidates = _QuadraticModel(evaluator, best, sketch).find_alternatives(rng)
    fitted = dict.fromkeys(evaluator.fit(candidates, best))
    # Where rules saturate the softmax, the model fails and may propose far worse sets.
    smaller = evaluator.best_by_size.get(len(best) - SEARCH_CONFIG.swap_size)
    max_score = np.inf if smaller is None else smaller.mdl_score
    alternatives = [other for other in fitted if other is not best and other.mdl_score < max_score]
    alternatives.sort(key=get_mdl_score)
    # The best rule set is the remaining member of the beam.
    return alternatives[: SEARCH_CONFIG.beam_width - 1]


@dataclass(frozen=True, eq=False)
class _Solution:
    """The score of one set of columns, which is inf if a weight is negative, and of its moves."""

    score: float
    removable: list[int]
    removal_scores: np.ndarray
    move_scores: np.ndarray
    """`[1 + removable, columns]`: after adding each column, with none or one removed first."""


class _QuadraticModel:
    """The MDL score of rule sets, to second order around one fitted set.

    A column is a rule: first the intercepts, then the fitted set's rules, then the candidates.

    Args:
        evaluator: Supplies the activations and the description length.
        fitted: The point of expansion.
        sketch: From `Objective.compute_hessian_sketch`.
    """

    def __init__(
        self, evaluator: CandidateEvaluator, fitted: FittedRuleSet, sketch: sparse.csc_array
    ) -> None:
        constraints, intercepts = evaluator.constraints, [*map(Rule, evaluator.actions)]
        current, fixed = [*intercepts, *fitted.rules], {*intercepts, *constraints.pins}
        self._max_rules, self._intercept_count = constraints.max_rules, len(intercepts)
        self._current = frozenset(range(len(current)))
        self._fixed = frozenset(index for index, rule in enumerate(current) if rule in fixed)
        free_rules = [rule for rule in fitted.rules if rule not in fixed]
        known = [*list_related_rules(evaluator, free_rules), *evaluator.list_fitted_rules()]
        self._rules = list(dict.fromkeys([*current, *known]))
        self._extensions: list[tuple[Rule, Literal]] = []
        """The columns after `_rules`. Most are never used, so they are not built as rules."""
        blocks = [_project_rules(evaluator, sketch, self._rules)]
        if base_rules := _list_base_rules(evaluator, free_rules, sketch.shape[0]):
            blocks += _project_extensions(evaluator, sketch, base_rules)
            pools = evaluator.pools
            self._extensions = [
                (rule, literal) for rule in base_rules for literal in pools[rule.action].literals
            ]
        projected = np.concatenate(blocks, axis=1, dtype=float)
        gradients, roots = projected[0], projected[1:]
        point = roots[:, : len(current)] @ np.concatenate([fitted.intercepts, fitted.weights])
        self._linear_terms = point @ roots - gradients
        self._curvatures = np.einsum("ij,ij->j", roots, roots) + _RIDGE
        self._get_hessian_row = cache(lambda column: roots[:, column] @ roots)
        costs = [evaluator.compute_condition_cost(rule) for rule in self._rules]
        for base_rule in base_rules:
            # Any new literal costs the same. A repeated one duplicates a column that costs less.
            cost = evaluator.compute_condition_cost(base_rule.add_literal(Literal(Atom(""))))
            costs += [cost] * len(evaluator.pools[base_rule.action].literals)
        self._costs = evaluator.rule_cost + np.array(costs)
        self._solve_columns = cache(self._compute_solution)

    def find_alternatives(self, rng: np.random.Generator) -> list[RuleSet]:
        """Return the best sets reached by removing some rules and rebuilding without them."""
        removals = list(_iter_subsets(sorted(self._current - self._fixed), SEARCH_CONFIG.swap_size))
        # Keyed by score, so that equivalent forms of one set do not displace the other sets.
        found: dict[float, Columns] = {}
        for index in rng.permutation(len(removals))[: SEARCH_CONFIG.swap_count]:
            kept = self._current.difference(removals[index])
            excluded = self._find_equivalent_columns(removals[index])
            additions = np.where(excluded, np.inf, self._solve_columns(kept).move_scores[0])
            for added in np.argsort(additions)[: SEARCH_CONFIG.beam_width].tolist():
                columns = self._run_descent(kept | {added}, excluded)
                found.setdefault(round(self._solve_columns(columns).score, 1), columns)
        best = (found[score] - self._fixed for score in sorted(found)[: SEARCH_CONFIG.swap_count])
        return [tuple(map(self._get_rule, columns)) for columns in best]

    def _get_rule(self, column: int) -> Rule:
        if column < len(self._rules):
            return self._rules[column]
        base_rule, literal = self._extensions[column - len(self._rules)]
        return base_rule.add_literal(literal)

    def _run_descent(self, columns: Columns, excluded: np.ndarray) -> Columns:
        """Remove, add or replace one rule at a time, while that lowers the score."""
        while True:
            solution = self._solve_columns(columns)
            scores = np.where(excluded, np.inf, solution.move_scores)
            subsets = [columns, *(columns - {column} for column in solution.removable)]
            moves = [
                *zip(solution.removal_scores, subsets[1:], strict=True),
                *(
                    (row.min(), subset | {int(row.argmin())})
                    for row, subset in zip(scores, subsets, strict=True)
                ),
            ]
            moves.sort(key=lambda move: move[0])
            # The table ignores that other weights may turn negative, so each move is verified.
            limit = solution.score - _TOLERANCE
            better = (new for score, new in moves if score < limit)
            accepted = next((new for new in better if self._solve_columns(new).score < limit), None)
            if accepted is None:
                return columns
            columns = accepted

    def _compute_solution(self, columns: Columns) -> _Solution:
        """Solve for `columns`, then for every move by rank-one updates of that solution."""
        indices, linear = sorted(columns), self._linear_terms
        hessian = np.array([self._get_hessian_row(column) for column in indices])
        inverse = np.linalg.inv(hessian[:, indices] + _RIDGE * np.eye(len(indices)))
        weights, overlaps = inverse @ linear[indices], inverse @ hessian
        score = self._costs[indices].sum() - weights @ linear[indices] / 2
        residual = linear - weights @ hessian
        curvature = self._curvatures - (overlaps * hessian).sum(axis=0)

        rows = [row for row, column in enumerate(indices) if column not in self._fixed]
        removable, variances = [indices[row] for row in rows], inverse.diagonal()[rows, None]
        removal_scores = score + weights[rows] ** 2 / variances[:, 0] / 2 - self._costs[removable]
        ratios = overlaps[rows] / variances
        residuals = np.vstack([residual, residual + weights[rows, None] * ratios]).clip(min=0)
        curvatures = np.vstack([curvature, curvature + overlaps[rows] * ratios]).clip(min=_RIDGE)
        move_scores = np.r_[score, removal_scores][:, None] + self._costs
        move_scores -= residuals**2 / curvatures / 2
        move_scores[:, indices] = np.inf
        if len(indices) - self._intercept_count >= self._max_rules:
            move_scores[0] = np.inf
        is_feasible = (weights[self._intercept_count :] >= 0).all()
        return _Solution(score if is_feasible else np.inf, removable, removal_scores, move_scores)

    def _find_equivalent_columns(self, columns: tuple[int, ...]) -> np.ndarray:
        """Return a mask of the columns whose activations equal those of one of `columns`."""
        mask = np.zeros(len(self._curvatures), dtype=bool)
        for column in columns:
            products = self._get_hessian_row(column) + _RIDGE
            mask |= self._curvatures + self._curvatures[column] - 2 * products < _RIDGE
        return mask


def _project_rules(
    evaluator: CandidateEvaluator, sketch: sparse.csc_array, rules: list[Rule]
) -> np.ndarray:
    """Return `sketch @ activations`, without the dense `[P, rules]` activations."""
    patterns = evaluator.choice_sets.patterns
    get_block = cache(lambda action: sketch[:, patterns.get_action_indices(action)[0]])
    activations = zip(rules, iter_action_activations(rules, patterns), strict=True)
    return np.column_stack([get_block(r.action) @ a.astype(np.float32) for r, a in activations])


def _project_extensions(
    evaluator: CandidateEvaluator, sketch: sparse.csc_array, base_rules: list[Rule]
) -> Iterator[np.ndarray]:
    """Yield `sketch @ activations` for each base rule's extension by every literal of its pool."""
    pools, patterns = evaluator.pools, evaluator.choice_sets.patterns
    get_block = cache(lambda action: sketch[:, pools[action].pattern_indices].toarray())
    for base_rule, active in zip(
        base_rules, iter_action_activations(base_rules, patterns), strict=True
    ):
        yield (
            pools[base_rule.action]
            .select_patterns(active)
            .sum_by_literal(get_block(base_rule.action)[:, active])
        )


def _list_base_rules(
    evaluator: CandidateEvaluator, rules: list[Rule], sketch_size: int
) -> list[Rule]:
    """Return the rules that extend to all rules of up to two literals, and to variants of `rules`.

    There are none if that would take too long.
    """
    pools, pattern_count = evaluator.pools, len(evaluator.choice_sets.patterns)
    pair_count = sum(len(pool.literals) ** 2 for pool in pools.values())
    descent_size = SEARCH_CONFIG.swap_count * len(rules) ** 2
    if pair_count * max(pattern_count, sketch_size, descent_size) > _MAX_CELLS:
        return []
    base_rules = [Rule(action) for action in pools]
    base_rules += [
        Rule(action, [literal]) for action in pools for literal in pools[action].literals
    ]
    base_rules += [
        Rule(rule.action, set(rule.literals).difference(removed))
        for rule in rules
        for removed in _iter_subsets(rule.literals, 2)
    ]
    limit = evaluator.constraints.max_literals
    return [
        base_rule
        for base_rule in dict.fromkeys(base_rules)
        if len(base_rule.literals) < limit and pools[base_rule.action].literals
    ]


def _iter_subsets(items: Sequence[T], max_size: int) -> Iterator[tuple[T, ...]]:
    return (subset for size in range(max_size + 1) for subset in combinations(items, size))
