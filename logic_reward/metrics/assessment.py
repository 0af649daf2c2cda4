"""Score predictions against the actions that were taken."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from logic_reward.data.dataset import DecisionDataset
from logic_reward.metrics.episodes import compute_decision_likelihoods
from logic_reward.objectives.likelihood import make_likelihood
from logic_reward.rules.assessment import (
    BASE_RATES,
    MEAN_ACTION,
    RULES,
    Accuracy,
    Assessment,
    Bin,
    Interval,
)
from logic_reward.rules.distributions import Gaussian, expand_normal
from logic_reward.rules.evaluate import compute_action_probabilities, score_actions
from logic_reward.rules.tree import Tree
from logic_reward.search.evaluator import CandidateEvaluator

TAIL_PROBABILITY = 0.025
"""The probability beyond each end of a confidence interval."""
_BIN_COUNT = 10
# Above this many (step, action) pairs, the demonstrations are subsampled at a fixed stride.
_MAX_PAIRS = 4_000_000

Predictions = Sequence[np.ndarray]
"""The `[N, actions]` probabilities for each batch of a dataset."""
RowScores = dict[str, np.ndarray]
"""Maps each predictor to `[2, N]` or `[3, N]` values, whose means are the fields of `Accuracy`."""


def assess_predictions(
    predictions: Mapping[str, Predictions],
    dataset: DecisionDataset,
    source: str,
    is_change: np.ndarray | None = None,
) -> Assessment:
    """Score each method overall and on the changes of action. `RULES` also gets a calibration."""
    actions = [batch.actions for batch in dataset.batches]
    scores = {
        name: np.concatenate(list(map(_score_predictions, probabilities, actions)), axis=1)
        for name, probabilities in predictions.items()
    }
    weights = (part for _, part in dataset.split_by_batch(dataset.sample_weight))
    totals = np.sum(list(map(_bin_predictions, predictions[RULES], actions, weights)), axis=0)
    calibration = tuple(
        Bin(predicted / weight, taken / weight, int(count))
        for predicted, taken, weight, count in totals.T.tolist()
        if weight
    )
    assessment = replace(_build_assessment(scores, dataset, source), calibration=calibration)
    if is_change is None or not dataset.sample_weight[is_change].any():
        return assessment
    on_changes = _average_scores(scores, dataset, is_change)
    return replace(assessment, changes=int(is_change.sum()), on_changes=on_changes)


def assess_numeric_predictions(
    predictions: Mapping[str, np.ndarray], dataset: DecisionDataset, source: str
) -> Assessment:
    """Score `[N, 1]` predictions. The log-loss assumes normal errors of the observed variance."""
    actions, weights = dataset.batches[0].actions, dataset.sample_weight

    def score_rows(values: np.ndarray) -> np.ndarray:
        errors = (values - actions)[:, 0]
        std = max(np.sqrt(np.average(errors**2, weights=weights)), np.finfo(float).eps)
        log_loss = -expand_normal(errors, np.zeros(1), std, np.zeros(1))[0]
        return np.array([log_loss, _compute_r2_terms(actions, values, weights), np.abs(errors)])

    scores = {name: score_rows(values) for name, values in predictions.items()}
    return _build_assessment(scores, dataset, source)


def assess_fit(parts: Sequence[DecisionDataset], trees: Sequence[Tree]) -> Assessment:
    """Score each strategy's tree on its held-out episodes, or on all if some strategy has none."""
    masks = [part.folds.is_held_out for part in parts]
    if not all(mask.any() for mask in masks):
        return assess_strategies(parts, trees, "the demonstrations that the rules were fitted on")
    held_out = [part.select_rows(mask) for part, mask in zip(parts, masks, strict=True)]
    return assess_strategies(held_out, trees, "held-out demonstrations")


def assess_strategies(
    parts: Sequence[DecisionDataset], trees: Sequence[Tree], source: str
) -> Assessment:
    """Score each strategy's tree on its demonstrations, beside the best intercepts for them."""
    stride = 1 + sum(b.facts.legal.size for part in parts for b in part.batches) // _MAX_PAIRS
    parts = [part.select_rows(np.arange(len(part)) % stride == 0) for part in parts]
    batches = tuple(batch for part in parts for batch in part.batches)
    dataset, distribution = DecisionDataset(parts[0].vocabulary, batches), parts[0].distribution
    baseline = MEAN_ACTION if isinstance(distribution, Gaussian) else BASE_RATES
    models = {RULES: trees, baseline: list(map(_fit_intercepts, parts))}
    if not distribution.is_single_choice:
        scores = {name: _score_components(parts, model) for name, model in models.items()}
        return _build_assessment(scores, dataset, source)
    predictions = {
        name: [
            compute_action_probabilities(tree, batch.facts)
            for part, tree in zip(parts, model, strict=True)
            for batch in part.batches
        ]
        for name, model in models.items()
    }
    return assess_predictions(predictions, dataset, source)


def compute_mean_interval(
    values: np.ndarray, clusters: np.ndarray, weights: np.ndarray
) -> Interval | None:
    """Return a cluster-robust t interval for a weighted mean, or None with only one cluster."""
    mean = np.average(values, weights=weights)
    totals = np.bincount(np.unique(clusters, return_inverse=True)[1], weights * (values - mean))
    if (count := len(totals)) < 2:
        return None
    standard_error = np.sqrt(totals @ totals * count / (count - 1)) / weights.sum()
    margin = stdtrit(count - 1, 1 - TAIL_PROBABILITY) * standard_error
    return float(mean - margin), float(mean + margin)


def _build_assessment(scores: RowScores, dataset: DecisionDataset, source: str) -> Assessment:
    overall, episode_count = _average_scores(scores, dataset), len(np.unique(dataset.episode))
    return Assessment(source, len(dataset), episode_count, overall, 0, {}, ())


def _average_scores(
    scores: RowScores, dataset: DecisionDataset, rows: np.ndarray | slice = slice(None)
) -> dict[str, Accuracy]:
    folds, weights = dataset.assigned_folds, dataset.sample_weight[rows]
    clusters = (folds.cluster if folds and folds.has_whole_groups else dataset.episode)[rows]
    losses = {name: values[2 if len(values) > 2 else 0, rows] for name, values in scores.items()}
    return {
        name: replace(
            Accuracy(*np.average(values[:, rows], axis=1, weights=weights).tolist()),
            interval=compute_mean_interval(losses[name], clusters, weights),
            difference_interval=None
            if name == RULES
            else compute_mean_interval(losses[name] - losses[RULES], clusters, weights),
        )
        for name, values in scores.items()
    }


def _score_components(parts: Sequence[DecisionDataset], trees: Sequence[Tree]) -> np.ndarray:
    """Return `[2, N]`: the log-loss, and the components' mean accuracy or term of R²."""
    pairs = list(zip(trees, parts, strict=True))
    actions = np.concatenate([batch.actions for part in parts for batch in part.batches])
    modes = np.concatenate(
        [
            tree.distribution.mode(score_actions(tree, batch.facts))
            for tree, part in pairs
            for batch in part.batches
        ]
    )
    log_loss = -np.concatenate([compute_decision_likelihoods(*pair) for pair in pairs])
    if isinstance(parts[0].distribution, Gaussian):
        return np.array([log_loss, _compute_r2_terms(actions, modes)])
    return np.array([log_loss, (actions == modes).mean(axis=1)])


def _compute_r2_terms(
    actions: np.ndarray, predictions: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Return `[N]` values whose mean is R². A constant component has 1 if exact, and else 0."""
    deviations = actions - np.average(actions, axis=0, weights=weights)
    variance, errors = np.average(deviations**2, axis=0, weights=weights), predictions - actions
    is_constant = np.ptp(actions, axis=0) == 0
    terms = np.where(is_constant, errors == 0, 1 - errors**2 / np.where(variance, variance, 1))
    return terms.mean(axis=1)


def _fit_intercepts(dataset: DecisionDataset) -> Tree:
    evaluator = CandidateEvaluator(dataset.split_components(), make_likelihood(dataset), atoms=())
    return evaluator.to_tree(*evaluator.fit([()]))


def _score_predictions(probabilities: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Return `[2, N]`: the log-loss, and the accuracy with ties broken at random."""
    rows = np.arange(len(actions))
    is_best = probabilities == probabilities.max(axis=1, keepdims=True)
    # Edited rules can give an action probability 0, and JSON cannot hold an infinite loss.
    chosen = probabilities[rows, actions].clip(min=np.finfo(float).tiny)
    return np.array([-np.log(chosen), is_best[rows, actions] / is_best.sum(axis=1)])


def _bin_predictions(
    probabilities: np.ndarray, actions: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return `[4, bins]`: the weighted probabilities, actions taken and pairs, and the count."""

    def sum_by_bin(values: np.ndarray, summands: np.ndarray | None = None) -> np.ndarray:
        bins = np.minimum((values * _BIN_COUNT).astype(int), _BIN_COUNT - 1)
        return np.bincount(bins, summands, _BIN_COUNT)

    is_legal, taken = probabilities > 0, probabilities[np.arange(len(actions)), actions]
    legal, legal_weights = probabilities[is_legal], weights.repeat(is_legal.sum(axis=1))
    return np.array(
        [
            sum_by_bin(legal, legal * legal_weights),
            sum_by_bin(taken, weights),
            sum_by_bin(legal, legal_weights),
            sum_by_bin(legal),
        ]
    )
