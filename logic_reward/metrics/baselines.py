"""Score a table's rules beside the base rates, the previous action and boosting."""

from collections.abc import Sequence

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.tables.decisions import shift_within_episodes
from logic_reward.metrics.assessment import assess_numeric_predictions, assess_predictions
from logic_reward.metrics.boosting import predict_with_boosting
from logic_reward.metrics.mixture import compute_mixture_probabilities
from logic_reward.rules.assessment import (
    BASE_RATES,
    BOOSTING,
    MEAN_ACTION,
    PREVIOUS_ACTION,
    RULES,
    Assessment,
)
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.tree import Tree
from logic_reward.selection.cross_validation import Selection

TRAINING_ROWS = "the rows that the rules were fitted on"
_PSEUDOCOUNT = 0.5

Strategies = Sequence[tuple[float, Tree]]
"""(prior, tree) pairs."""


def count_transitions(
    dataset: DecisionDataset, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return `[actions + 1, actions]` counts over `rows`. The last row counts first actions.

    A choice among alternatives has only that row, and a numeric action has none.
    """
    (batch,) = dataset.batches
    if isinstance(dataset.distribution, Gaussian):
        return np.zeros((0, 0), dtype=int)
    width = batch.facts.legal.shape[1]
    counts = np.zeros((1 if batch.facts.object_count else width + 1, width))
    weights = dataset.sample_weight[rows] / dataset.sample_weight.mean()
    np.add.at(counts, (_get_previous_actions(dataset)[rows], batch.actions[rows]), weights)
    return counts.round().astype(int)


def assess_log(
    strategies: Strategies, dataset: DecisionDataset, transitions: np.ndarray, source: str
) -> Assessment:
    """Score `strategies` beside the baselines that `transitions` define."""
    predictions = {RULES: _predict_with_rules(strategies, dataset)}
    predictions |= _predict_with_baselines(dataset, transitions)
    return _assess_table(predictions, dataset, _mask_changes(dataset), source)


def assess_folds(
    selection: Selection, dataset: DecisionDataset, is_fitted: np.ndarray, *, boosting: bool = False
) -> Assessment:
    """Score each row by the rules and the baselines that were fitted without its fold.

    Args:
        selection: The cross-validated search.
        dataset: The whole table.
        is_fitted: `[N]`: the rows of `selection`, which are a sample if the table is long.
        boosting: Whether gradient boosting is one of the baselines.
    """
    fitted, is_change = selection.evaluator.dataset, _mask_changes(dataset)[is_fitted]

    def predict_all(
        tree: Tree, rows: DecisionDataset, is_scored: np.ndarray, is_training: np.ndarray
    ) -> dict[str, np.ndarray]:
        counts = count_transitions(dataset, is_training)
        baselines = _predict_with_baselines(dataset, counts, is_training, is_scored & is_fitted)
        return {RULES: _predict_with_rules([(1.0, tree)], rows)} | baselines

    if not (dataset.folds.has_whole_groups and selection.folds):
        predictions = predict_all(selection.tree, fitted, is_fitted, np.ones_like(is_fitted))
        return _assess_table(predictions, fitted, is_change, TRAINING_ROWS)
    predictions = {}
    for fold in selection.folds:
        index = fitted.folds.fold[fold.rows[0]]
        rows = fitted.select_rows(fitted.folds.fold == index).replace_vocabulary(fold.vocabulary)
        is_scored = dataset.folds.fold == index
        tree = selection.get_fold_tree(fold)
        for name, values in predict_all(tree, rows, is_scored, ~is_scored).items():
            if name not in predictions:
                predictions[name] = np.empty((len(fitted), values.shape[1]))
            predictions[name][fold.rows] = values
    bans = selection.evaluator.constraints.bans
    boosted = predict_with_boosting(dataset.select_rows(is_fitted), bans) if boosting else None
    if boosted is not None:
        predictions = {RULES: predictions[RULES], BOOSTING: boosted} | predictions
    return _assess_table(predictions, fitted, is_change, "held-out data")


def _predict_with_rules(strategies: Strategies, dataset: DecisionDataset) -> np.ndarray:
    (batch,), (_, tree) = dataset.batches, strategies[0]
    if isinstance(tree.distribution, Gaussian):
        return tree.distribution.mode(score_actions(tree, batch.facts))
    return compute_mixture_probabilities(strategies, batch.facts, batch.actions, batch.episode)


def _predict_with_baselines(
    dataset: DecisionDataset,
    transitions: np.ndarray,
    training: np.ndarray | slice = slice(None),
    scored: np.ndarray | slice = slice(None),
) -> dict[str, np.ndarray]:
    """Return `[scored rows, outputs]` predictions. The mean action is that of `training`."""
    (batch,) = dataset.batches
    if isinstance(dataset.distribution, Gaussian):
        previous = shift_within_episodes(np.arange(len(batch)), batch.episode)
        mean = np.average(batch.actions[training, 0], weights=dataset.sample_weight[training])
        repeated = np.where(previous[:, None] >= 0, batch.actions[previous], mean)[scored]
        predictions = {MEAN_ACTION: np.full_like(repeated, mean), PREVIOUS_ACTION: repeated}
    else:
        previous, legal = _get_previous_actions(dataset), batch.facts.legal[scored]
        if transitions.shape[1] != legal.shape[1]:
            # The log offers another number of alternatives than the one that was counted.
            transitions = np.zeros((1, legal.shape[1]))
        rates = _normalize_rows(transitions.sum(axis=0, keepdims=True) + _PSEUDOCOUNT)
        predictions = {
            BASE_RATES: _normalize_rows(legal * rates),
            PREVIOUS_ACTION: _normalize_rows(legal * (transitions + rates)[previous[scored]]),
        }
    if previous.max() < 0:
        del predictions[PREVIOUS_ACTION]
    return predictions


def _assess_table(
    predictions: dict[str, np.ndarray], dataset: DecisionDataset, is_change: np.ndarray, source: str
) -> Assessment:
    if isinstance(dataset.distribution, Gaussian):
        return assess_numeric_predictions(predictions, dataset, source)
    batches = {name: [probabilities] for name, probabilities in predictions.items()}
    return assess_predictions(batches, dataset, source, is_change)


def _mask_changes(dataset: DecisionDataset) -> np.ndarray:
    previous = _get_previous_actions(dataset)
    return (previous >= 0) & (previous != dataset.batches[0].actions.ravel())


def _get_previous_actions(dataset: DecisionDataset) -> np.ndarray:
    """Return `[N]` indices, or -1 where no previous action is one of a fixed set."""
    (batch,) = dataset.batches
    if isinstance(dataset.distribution, Gaussian) or batch.facts.object_count:
        return np.full(len(batch), -1)
    return shift_within_episodes(batch.actions, batch.episode)


def _normalize_rows(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=1, keepdims=True)
