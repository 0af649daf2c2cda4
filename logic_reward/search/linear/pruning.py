"""Remove the coefficients of linear rules that matter least."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from logic_reward.search.linear.config import LINEAR
from logic_reward.search.linear.growth import refit_rules
from logic_reward.search.linear.model import CONDITION, LinearRules
from logic_reward.search.linear.problem import LinearProblem

_REMOVED_SHARE = 0.12


def prune_rules(problem: LinearProblem, rules: LinearRules) -> Iterator[LinearRules]:
    """Yield `rules`, and then models with ever fewer numbers."""
    yield rules
    while len(rules.outputs) > rules.fixed_count:
        reduced = _remove_trivial_conditions(problem, _remove_weakest_coefficients(problem, rules))
        rules = refit_rules(problem, reduced, LINEAR.trial_iterations)
        yield rules


def _remove_weakest_coefficients(problem: LinearProblem, rules: LinearRules) -> LinearRules:
    """Remove a share of the coefficients by Optimal Brain Surgeon.

    Its quadratic model is far off where a hard condition passes close to many states, so each
    removal is checked, and skipped if the loss rises much more than predicted.
    """
    is_free = rules.is_free
    covariance = np.linalg.inv(problem.expand_loss(rules, LINEAR.temperatures[-1], is_free)[1])
    is_removable = is_free.copy()
    is_removable[: rules.fixed_count] = is_removable[:, CONDITION, -1] = False
    is_candidate, is_removed = is_removable[is_free], np.zeros_like(is_free)
    remaining, measured = max(1, int(_REMOVED_SHARE * is_candidate.sum())), np.zeros(is_free.sum())
    while remaining:
        values, variances = rules.coefficients[is_free], np.maximum(covariance.diagonal(), 1e-12)
        increases = np.where(is_candidate, np.maximum(values**2 / variances / 2, measured), np.inf)
        index = int(increases.argmin())
        direction, trials = covariance[index] / variances[index], []
        for step in (direction, np.arange(len(values)) == index):
            coefficients = rules.coefficients.copy()
            coefficients[is_free] -= values[index] * step
            trial = replace(rules, coefficients=coefficients)
            trials.append(replace(trial, loss=problem.compute_loss(trial)))
        best = min(trials, key=lambda trial: trial.loss)
        measured[index] = best.loss - rules.loss
        if measured[index] <= 2 * increases[index] + LINEAR.number_cost:
            rules, remaining, is_candidate[index] = best, remaining - 1, False
            is_removed.flat[np.flatnonzero(is_free)[index]] = True
            covariance = covariance - np.outer(direction, covariance[index])
    return rules.remove_coefficients(is_removed)


def _remove_trivial_conditions(problem: LinearProblem, rules: LinearRules) -> LinearRules:
    mask = np.zeros_like(rules.is_used)
    mask[:, CONDITION] = rules.compute_parts(problem.features, 0)[1].all(axis=0, keepdims=True).T
    return rules.remove_coefficients(mask)
