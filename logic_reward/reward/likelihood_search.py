"""Reward rules for a tabular MDP, selected by the likelihood of their soft-optimal policy.

A true rule may gain little until the others are present and the policy is nearly the expert's, so
a search that keeps the set small stops at local optima. Each proposal therefore grows the set far
beyond `max_rules`, and then eliminates rules backwards.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.objectives.base import Fit, GainStatistics
from logic_reward.reward.config import CONFIG
from logic_reward.reward.likelihood import SoftBellman
from logic_reward.reward.linear import build_design_matrix, compute_intervals
from logic_reward.reward.logit import Solution, compute_ridge_scale
from logic_reward.reward.objectives import (
    LeastSquaresLoss,
    RewardEvaluator,
    RewardObjective,
    compute_ridge,
    get_pattern_order,
)
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.rules.reward_rules import UNBOUNDED
from logic_reward.rules.rule import Rule
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet, RuleSet
from logic_reward.search.gain import GainEstimator
from logic_reward.search.local_search import search_rules
from logic_reward.search.operators import OPERATORS, remove_rule
from logic_reward.search.restarts import propose_restarts

# In nats. The selected rules are refitted more precisely.
_SEARCH_TOLERANCE, _PROPOSAL_TOLERANCE = 0.2, 1.0
# A fit starts from softened weights, since the loss is flat where a sharp policy is wrong.
_SOFTENING = 0.3
_VARIED_RULE_COUNT = 2
_RULES_PER_EXTRA_REMOVAL = 5
_MIN_LONG_RULE_GAIN_RATIO = 1.5
# As a fraction of the interval's width. It is near 1 under separation, and else near 0.
_MAX_PRIOR_SENSITIVITY = 0.1


def search_by_likelihood(
    batch: TransitionBatch,
    likelihood: SoftBellman,
    constraints: Constraints,
    initial: Sequence[RuleSet],
    should_restart: bool,
    is_fitted: np.ndarray,
    start: Sequence[RuleSet],
) -> CandidateEvaluator:
    """Search from the rule sets in `initial` and `start`. The last two arguments vary by fold.

    Only the steps in the `[N]` mask `is_fitted` are used. Without `should_restart`, the search
    makes one proposal.
    """
    objective = _ExactLoss(likelihood.basis.patterns, replace(likelihood, sample_weight=is_fitted))
    decisions = replace(batch.decisions, vocabulary=likelihood.mdp.facts.vocabulary)
    evaluator = RewardEvaluator(decisions, objective, constraints, objective.compute_step_losses)
    search_rules(
        evaluator,
        batch.seed,
        start=[*initial, *start],
        proposers=[partial(_propose_rules, objective, should_restart)],
        polish=False,
        max_rounds=2 * constraints.max_rules if should_restart else 1,
    )
    return evaluator


def bootstrap_intervals(
    batch: TransitionBatch, likelihood: SoftBellman, features: np.ndarray, solution: Solution
) -> np.ndarray:
    """Return `[K, 2]` 95% intervals, from refits that hold the future policy fixed."""
    logit, resampled = likelihood.linearize(features, solution.log_policy), []
    for sample_weight in batch.iter_bootstrap_weights(CONFIG.likelihood_resample_count):
        counts = likelihood.count_pairs(sample_weight)[likelihood.rows]
        resample = replace(logit, choices=replace(logit.choices, counts=counts))
        resampled.append(resample.fit(solution.weights).weights)
    intervals = compute_intervals(solution.weights, np.array(resampled))
    # If a term separates the choices, only the prior keeps its weight finite. Every resample is
    # separated too, so the bootstrap would report a narrow interval around an arbitrary value.
    sensitivity = logit.compute_prior_sensitivity(logit.evaluate_weights(solution.weights))
    intervals[sensitivity > _MAX_PRIOR_SENSITIVITY * np.ptp(intervals, axis=1) + 1e-9] = UNBOUNDED
    return intervals


@dataclass(eq=False)
class _ExactLoss(RewardObjective):
    """The soft-Bellman loss, for which a second-order expansion screens the candidates."""

    likelihood: SoftBellman
    log_policy: np.ndarray | None = None
    """The `[R]` log-probabilities from which each fit starts."""
    expansion: LeastSquaresLoss = field(init=False)
    _solutions: list[tuple[np.ndarray, Solution]] = field(default_factory=list)

    def fit(self, choice_sets: ChoiceSets, features: np.ndarray, start: Fit | None = None) -> Fit:
        likelihood, weights = self.likelihood, []
        for matrix in features[:, get_pattern_order(choice_sets)]:
            pair_features = likelihood.basis.matrix @ matrix
            solution = likelihood.fit(pair_features, self.log_policy, _SEARCH_TOLERANCE)
            self._solutions.append((matrix @ solution.weights, solution))
            weights.append(solution.weights)
        return Fit(np.array(weights), np.zeros(len(features)))

    def find_solution(self, scores: np.ndarray) -> Solution:
        """Return the fit that gave `[P]` scores, up to rounding."""
        return min(self._solutions, key=lambda pair: np.abs(pair[0] - scores).max())[1]

    def compute_total_losses(self, scores: np.ndarray) -> np.ndarray:
        sample_weight = self.likelihood.sample_weight
        return np.array([sample_weight @ self.compute_step_losses(row) for row in scores])

    def compute_step_losses(self, scores: np.ndarray) -> np.ndarray:
        solution = self.find_solution(scores)
        return self.likelihood.compute_step_losses(solution.log_policy, solution.noise)

    def compute_gain_statistics(self, *arguments: Any) -> GainStatistics:
        return self.expansion.compute_gain_statistics(*arguments)

    def screen_candidates(self, *arguments: Any) -> np.ndarray:
        return self.expansion.screen_candidates(*arguments)


class _Model(NamedTuple):
    """Rules of any number, with a weight per intercept and rule, and their `[R]` log-policy."""

    rules: RuleSet
    weights: np.ndarray
    log_policy: np.ndarray

    def add_rules(self, rules: Sequence[Rule]) -> _Model:
        weights = np.append(self.weights, np.zeros(len(rules)))
        return _Model((*self.rules, *rules), weights, self.log_policy)

    def refit(self, likelihood: SoftBellman) -> tuple[_Model, Solution]:
        features, start = likelihood.basis.build_features(self.rules), self.weights
        fit = likelihood.fit(features, self.log_policy, _PROPOSAL_TOLERANCE, _SOFTENING * start)
        return _Model(self.rules, fit.weights, fit.log_policy), fit


def _propose_rules(
    objective: _ExactLoss,
    should_restart: bool,
    evaluator: RewardEvaluator,
    rng: np.random.Generator,
) -> list[FittedRuleSet]:
    """Edit the best rule set, then grow and prune it or a random half, until a result is better.

    Choices that a policy attributes to noise have no gradient, so growth is also tried without it.
    """
    current, likelihood = evaluator.best, objective.likelihood
    solution = _find_solution(objective, evaluator, current)
    proposed = _fit_edits(objective, evaluator, rng) if should_restart else []
    noise_limits = dict.fromkeys([likelihood.max_noise, 0.0])
    for is_restart, max_noise in product((False, True)[: 1 + bool(current)], noise_limits):
        if evaluator.best.is_better_than(current):
            break
        rules = tuple(rule for rule in current.rules if not is_restart or rng.random() < 0.5)
        is_warm = not is_restart and max_noise == likelihood.max_noise
        start = solution.weights if is_warm else np.zeros(len(current.intercepts) + len(rules))
        model = _Model(rules, start, solution.log_policy)
        model = _grow_rules(objective, replace(likelihood, max_noise=max_noise), evaluator, model)
        model = _prune_rules(likelihood, evaluator, model)
        objective.log_policy = model.log_policy
        proposed = evaluator.fit([model.rules])
        if not should_restart:
            # Elimination is least accurate in its last steps, where edits are also cheapest.
            is_small = 0 < len(evaluator.best) <= _VARIED_RULE_COUNT
            return _fit_edits(objective, evaluator, rng) if is_small else proposed
        if current.loss < evaluator.compute_description_length(current.rules):
            break
    return proposed


def _find_solution(
    objective: _ExactLoss, evaluator: CandidateEvaluator, fitted: FittedRuleSet
) -> Solution:
    weights = np.append(fitted.intercepts, fitted.weights)
    return replace(objective.find_solution(evaluator.compute_scores(fitted)), weights=weights)


def _fit_edits(
    objective: _ExactLoss, evaluator: RewardEvaluator, rng: np.random.Generator
) -> list[FittedRuleSet]:
    """Fit the best set with one rule replaced or one short rule added, and its restatement.

    A score test underrates a rule for a rare state, so a small MDP gets many exact fits.
    """
    rules, solution = evaluator.best.rules, _find_solution(objective, evaluator, evaluator.best)
    features = build_design_matrix(rules, objective.patterns)
    expansion = _expand_loss(objective.likelihood, features, solution)
    edited = [_restate_rules(objective, evaluator, rng)] if len(rules) > 1 else []
    cost = len(objective.likelihood.rows) * (1 + max(len(rules), 1)) ** 2
    short_rules = [
        Rule(action, [literal])
        for action, pool in evaluator.pools.items()
        for literal in pool.literals
        if literal.positive
    ]
    for removed in (*rules, None):
        is_kept = [True] * len(evaluator.actions) + [rule != removed for rule in rules]
        objective.expansion = replace(expansion, features=features[:, is_kept])
        estimator = GainEstimator(evaluator, np.zeros(len(features)), 0.0, 0.0)
        variants = short_rules
        if removed and len(removed.literals) > 1:
            variants = estimator.find_variants(removed)
        order = np.argsort(-estimator.estimate_loss_gains(variants), kind="stable")
        for index in order[: max(2, CONFIG.substitution_budget // cost)]:
            edited.append((*(rule for rule in rules if rule != removed), variants[index]))
    objective.log_policy = solution.log_policy
    return evaluator.fit(edited)


def _restate_rules(
    objective: _ExactLoss, evaluator: RewardEvaluator, rng: np.random.Generator
) -> RuleSet:
    """Search an expansion, with restarts, for shorter rules that give the best set's scores.

    Signed rules are linearly dependent, so such rules may be several edits away. An expert who is
    not known to be soft may be separated, where the curvature sees only ties. That of the empty
    set is then used, scaled to the saved loss.
    """
    best, (empty,) = evaluator.best, evaluator.fit([()])
    is_soft = not objective.likelihood.max_noise
    point = best if is_soft else empty
    features = build_design_matrix(point.rules, objective.patterns)
    loss = _expand_loss(objective.likelihood, features, _find_solution(objective, evaluator, point))
    targets = loss.targets
    if not is_soft:
        targets = loss.jacobian @ evaluator.compute_scores(best)
        targets *= np.sqrt(2 * max(empty.loss - best.loss, 0) / (targets @ targets + 1e-12))
    loss = replace(loss, targets=targets, features=features[:, : len(evaluator.actions)])
    local = RewardEvaluator(
        evaluator.dataset, loss, evaluator.constraints, evaluator.compute_step_losses
    )
    operators = OPERATORS if is_soft else [remove_rule]
    search_rules(local, rng, start=[best.rules], operators=operators, proposers=[propose_restarts])
    return local.best.rules


def _grow_rules(
    objective: _ExactLoss, likelihood: SoftBellman, evaluator: CandidateEvaluator, model: _Model
) -> _Model:
    """Add a few rules per step by a score test, while any gains more than its literals cost."""
    for _ in range(CONFIG.growth_step_count):
        model, solution = model.refit(likelihood)
        features = build_design_matrix(model.rules, objective.patterns)
        objective.expansion = _expand_loss(likelihood, features, solution)
        estimator = GainEstimator(evaluator, features @ model.weights, 0.0, 0.0)
        estimator.find_new_rules()
        effects = (np.abs(model.weights) * features.std(axis=0))[len(evaluator.actions) :]
        for index in np.argsort(-effects)[:_VARIED_RULE_COUNT]:
            estimator.find_variants(model.rules[index])
        gains = {rule: gain for rule, gain in estimator.gains.items() if rule not in model.rules}
        model = model.add_rules(_select_new_rules(gains))
        if max(gains.values(), default=0) <= 0:
            break
    return model


def _expand_loss(
    likelihood: SoftBellman, features: np.ndarray, solution: Solution
) -> LeastSquaresLoss:
    """Return the second-order expansion at the fit of `[P, K]` features."""
    jacobian, residuals = likelihood.expand_loss(solution.log_policy, solution.noise)
    targets = jacobian @ (features @ solution.weights) + residuals
    ridge_scale = compute_ridge_scale(compute_ridge(features), solution.weights)
    return LeastSquaresLoss(likelihood.basis.patterns, jacobian, targets, features, ridge_scale)


def _select_new_rules(gains: dict[Rule, float]) -> list[Rule]:
    """Return the two best rules of one literal and of two, and a longer one if it is far better.

    The expansion overrates long rules. Rules of equal gain, such as negations, are equivalent.
    """
    distinct = {round(gain, 4): rule for rule, gain in reversed(gains.items())}
    ranked = [distinct[gain] for gain in sorted(distinct, reverse=True)]
    selected = [
        rule for size in (1, 2) for rule in [x for x in ranked if len(x.literals) == size][:2]
    ]
    min_gain = _MIN_LONG_RULE_GAIN_RATIO * max([0, *(gains[rule] for rule in selected)])
    return selected + [rule for rule in ranked[:1] if gains[rule] > min_gain]


def _prune_rules(likelihood: SoftBellman, evaluator: CandidateEvaluator, model: _Model) -> _Model:
    """Eliminate rules backwards, and return the allowed set of lowest MDL score."""
    best, best_score = model, np.inf
    while True:
        model, solution = model.refit(likelihood)
        score = solution.loss + evaluator.compute_description_length(model.rules)
        if len(model.rules) <= evaluator.constraints.max_rules and score < best_score:
            best, best_score = model, score
        if not model.rules or solution.loss > best_score:
            return best
        model = _remove_weakest_rules(likelihood, evaluator, model)


def _remove_weakest_rules(
    likelihood: SoftBellman, evaluator: CandidateEvaluator, model: _Model
) -> _Model:
    """Remove the rules of lowest Wald statistic per nat of description length, one by one.

    Near separation all those statistics are small, so only their ratios are meaningful.
    """
    rules, weights, first = list(model.rules), model.weights, len(evaluator.actions)
    logit = likelihood.linearize(likelihood.basis.build_features(model.rules), model.log_policy)
    information = logit.compute_derivatives(logit.evaluate_weights(weights))[1]
    covariance = np.linalg.pinv(information, 1e-15, hermitian=True)
    for _ in range(1 + len(rules) // _RULES_PER_EXTRA_REMOVAL):
        lengths = [evaluator.compute_description_length([rule]) for rule in rules]
        variances = np.maximum(covariance.diagonal(), 1e-300)
        index = first + int(np.argmin((weights**2 / variances)[first:] / lengths))
        del rules[index - first]
        slopes, is_kept = covariance[index] / variances[index], np.arange(len(weights)) != index
        weights = (weights - slopes * weights[index])[is_kept]
        covariance = (covariance - np.outer(slopes, covariance[index]))[is_kept][:, is_kept]
    return _Model(tuple(rules), weights, model.log_policy)
