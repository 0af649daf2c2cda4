"""Rao's score test of candidate rules, with all current weights refitted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logic_reward.objectives.design import NEW_WEIGHT_PRECISION, compute_precision
from logic_reward.rules.rule import Atom, Rule
from logic_reward.search.config import SEARCH_CONFIG, TABLE_CONFIG
from logic_reward.search.tables.evaluator import FittedTableRules, TableEvaluator
from logic_reward.search.tables.features import Conditions


class ScoreTest:
    """The quadratic model of the loss in a weight for each candidate and each action.

    Args:
        evaluator: Supplies the design and the costs.
        current: The rule set that the weights would be added to.
        candidates: The literals of each candidate.
        slope: `[A, D]`, as in `Derivatives`.
        curvature: Likewise.
    """

    def __init__(
        self,
        evaluator: TableEvaluator,
        current: FittedTableRules,
        candidates: Sequence[Conditions],
        slope: np.ndarray,
        curvature: np.ndarray,
    ) -> None:
        self._evaluator, self._current = evaluator, current
        self._rules = [
            Rule(action, c)
            for c in candidates
            for action in _select_actions(evaluator, c, slope, curvature)
        ]
        design = evaluator.build_design([*current.rules, *self._rules])
        weights = np.concatenate([current.intercepts, current.weights])
        ridge = compute_precision(weights, evaluator.build_prior(len(current.rules)))
        information = design.compute_information(curvature, evaluator.loss.is_softmax)
        information += np.diag(
            np.pad(ridge, (0, len(self._rules)), constant_values=NEW_WEIGHT_PRECISION)
        )
        gradient, count = design.compute_gradient(slope), len(weights)
        gradient[:count] -= ridge * weights
        cross = information[:count, count:]
        self._response = np.linalg.solve(information[:count, :count], cross)
        self._information = information[count:, count:] - cross.T @ self._response
        self._gradient = gradient[count:] - gradient[:count] @ self._response
        self._indices: dict[Conditions, list[int]] = {conditions: [] for conditions in candidates}
        for index, rule in enumerate(self._rules):
            self._indices[rule.literals].append(index)

    def select_weights(self, conditions: Conditions) -> tuple[list[Rule], float]:
        """Select a candidate's actions greedily, and return them with their gain in MDL score."""
        evaluator, indices = self._evaluator, self._indices[conditions]
        rules, actions = [self._rules[index] for index in indices], evaluator.outputs.actions
        gradient, information = self._gradient[indices], self._information[np.ix_(indices, indices)]
        signs = np.array([evaluator.find_sign(rule) for rule in rules])
        costs = [[evaluator.compute_weight_cost(r, w) for r in rules] for w in (-1, 1)]
        selected, total, is_open = list[Rule](), 0.0, np.ones(len(rules), dtype=bool)
        # Under a softmax, weights for all outputs have one redundant degree of freedom.
        max_count = len(actions) - (1 < len(actions) == evaluator.outputs.count)
        while len(selected) < max_count and (is_allowed := is_open & (signs * gradient >= 0)).any():
            curvatures = np.maximum(information.diagonal(), NEW_WEIGHT_PRECISION)
            gains = gradient**2 / (2 * curvatures) - np.where(gradient < 0, *costs)
            best = np.where(is_allowed, gains, -np.inf).argmax()
            # A new rule always gets a first weight.
            if gains[best] <= 0 and selected:
                break
            selected.append(rules[best])
            total, is_open[best] = total + gains[best], False
            pivot = information[best] / curvatures[best]
            gradient = gradient - pivot * gradient[best]
            information = information - np.outer(pivot, information[best])
        return selected, total

    def take_step(self, rules: list[Rule], scores: np.ndarray) -> FittedTableRules:
        """Return the current parameters and those of `rules`, after a line search on their step."""
        current, loss = self._current, self._evaluator.loss
        indices = [self._rules.index(rule) for rule in rules]
        new = np.linalg.solve(self._information[np.ix_(indices, indices)], self._gradient[indices])
        step = np.concatenate([-self._response[:, indices] @ new, new])
        change = self._evaluator.build_design([*current.rules, *rules]).compute_scores(step)

        def compute_loss(length: float) -> float:
            return loss.compute_total(scores + length * change, current.noise)

        length, value = 1.0, compute_loss(1.0)
        for factor in (0.5, 2.0):
            while (trial := compute_loss(length * factor)) < value - SEARCH_CONFIG.min_gain:
                length, value = length * factor, trial
        point = np.concatenate([current.intercepts, current.weights, 0 * new]) + length * step
        intercepts, weights = np.split(point, [len(current.intercepts)])
        return replace(
            current, rules=(*current.rules, *rules), weights=weights, intercepts=intercepts
        )


def _select_actions(
    evaluator: TableEvaluator, conditions: Conditions, slope: np.ndarray, curvature: np.ndarray
) -> Sequence[Atom]:
    """Among many actions, return only those whose weight alone would gain nearly its cost."""
    actions, min_count = evaluator.outputs.actions, TABLE_CONFIG.max_screened_actions
    if len(actions) <= min_count:
        return actions
    centred = evaluator.compute_activations(conditions).astype(np.float32)
    centred -= centred.mean()
    gains = ((slope @ centred) ** 2 / (curvature @ centred**2 + NEW_WEIGHT_PRECISION) / 2)[
        : len(actions)
    ]
    count = max(min_count, np.count_nonzero(gains > evaluator.weight_cost / 2))
    return [actions[index] for index in np.sort(np.argsort(-gains, kind="stable")[:count])]
