"""Reward rules for states that cannot be enumerated, selected by regression on PQR's estimate.

One policy produces all the targets, so their errors are correlated even across folds. The squared
error is therefore divided by a variance that the bootstrap of the whole estimate gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg

from logic_reward.reward.config import CONFIG
from logic_reward.reward.linear import (
    build_design_matrix,
    build_indicators,
    build_reward_rules,
    compute_intervals,
)
from logic_reward.reward.objectives import LeastSquaresLoss, RewardEvaluator
from logic_reward.reward.policy import Policy
from logic_reward.reward.transitions.base import TransitionModel
from logic_reward.rules.reward_rules import RewardRules
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator, RuleSet
from logic_reward.search.local_search import search_rules
from logic_reward.selection.cross_validation import select_by_validation

# Without a lower bound, the search would add rules to fit rounding errors.
_MIN_VARIANCE = 1e-6


def fit_by_regression(
    model: TransitionModel, policy: Policy, rewards: np.ndarray, constraints: Constraints
) -> RewardRules:
    """Fit rules to `[N]` rewards, and reject them if their bias exceeds the estimate's variance."""
    batch = model.batch
    patterns, chosen = batch.choices.sets.patterns, batch.choices.sets.chosen
    is_used = batch.is_non_anchor & np.isfinite(rewards)
    targets = np.where(is_used, rewards, 0)
    resamples = [
        (
            row * is_used,
            np.where(is_used, model.compute_rewards(policy.refit_weights(batch, row), row), 0),
        )
        for row in batch.iter_bootstrap_weights(CONFIG.estimate_resample_count)
    ]

    def build_features(rules: RuleSet) -> np.ndarray:
        return build_design_matrix(rules, patterns)

    def build_loss(precision: np.ndarray, values: np.ndarray) -> LeastSquaresLoss:
        """Return the squared error of `[N]` values, expanded at each pattern's mean."""
        totals = np.bincount(chosen, precision, len(patterns))
        means = np.bincount(chosen, precision * values, len(patterns)) / np.where(totals, totals, 1)
        rows = np.flatnonzero(totals)
        jacobian = build_indicators(rows, len(patterns), np.sqrt(totals[rows]))
        return LeastSquaresLoss(patterns, jacobian, jacobian @ means, build_features(()))

    def run_search(is_fitted: np.ndarray, start: Sequence[RuleSet]) -> CandidateEvaluator:
        evaluator = RewardEvaluator(
            batch.decisions,
            build_loss(is_fitted * is_used / variance, targets),
            constraints,
            lambda scores: is_used * (scores[chosen] - targets) ** 2,
        )
        search_rules(evaluator, start=start, proposers=())
        return evaluator

    # A pilot search, which treats the errors as independent, finds the directions that matter.
    variance = max(targets[is_used].var(), _MIN_VARIANCE)
    pilot = run_search(is_used, ())
    if pilot.best.rules:
        predicted = pilot.compute_scores(pilot.best)[chosen]
        errors = np.array([row * (values - predicted) for row, values in resamples])
        design = build_features(pilot.best.rules)[chosen] * is_used[:, None]
        variance = _estimate_effective_variance(errors, design, len(patterns.actions))
    rules = select_by_validation(run_search, batch.decisions.folds, max_folds=1).fitted.rules

    features = build_features(rules)
    weights, *resampled = (
        build_loss(*sample).fit_weights(features)
        for sample in [(is_used * 1.0, targets), *resamples]
    )
    estimates = model.build_estimate(policy, rewards)(batch.group.facts, batch.group.actions)
    excess_errors = ((features @ weights)[chosen] - targets) ** 2 - (estimates - targets) ** 2
    variances = np.mean([(values - targets) ** 2 for _, values in resamples], axis=0)
    # The excess error already includes the variance once.
    rejected = batch.has_significant_gain(excess_errors - 2 * variances, batch.held_out & is_used)
    intervals = compute_intervals(weights, np.array(resampled))
    fitted = build_reward_rules(batch.action_names, rules, features[chosen], weights, intervals)
    return replace(fitted, rejected=rejected)


def _estimate_effective_variance(
    errors: np.ndarray, design: np.ndarray, schema_count: int
) -> float:
    """Return the mean variance of `[B, N]` bootstrap errors along the rules of an `[N, K]` design.

    This is the error variance times the mean design effect. The intercepts are projected out.
    """
    intercepts, rules = linalg.orth(design[:, :schema_count]), design[:, schema_count:]
    directions = linalg.orth(rules - intercepts @ (intercepts.T @ rules))
    return max(float(((errors @ directions) ** 2).mean()), _MIN_VARIANCE)
