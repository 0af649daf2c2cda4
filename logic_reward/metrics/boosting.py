"""Cross-validate gradient boosting on a table, as a reference for what the rules give up."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from logic_envs import Facts
from logic_reward.data.dataset import DecisionDataset
from logic_reward.deadline import is_past_deadline
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.predicates.conditions import iter_column_tests

_BIN_COUNT = 64
# Above this product of rows, classes and features, boosting would take minutes. A tree costs as
# much on fewer rows as on `_MIN_COSTED_ROWS`.
_MAX_COST, _MIN_COSTED_ROWS = 30_000_000, 5_000
_HYPERPARAMETERS = {
    "max_iter": 200,
    "learning_rate": 0.2,
    "max_bins": _BIN_COUNT,
    "max_leaf_nodes": 15,
    "l2_regularization": 5.0,
    "early_stopping": True,
    "n_iter_no_change": 4,
    "tol": 1e-4,
    "random_state": 0,
}


def predict_with_boosting(
    dataset: DecisionDataset, bans: Collection[str] = ()
) -> np.ndarray | None:
    """Return `[N, outputs]` probabilities or numeric actions, each fitted without its row's fold.

    Among alternatives, one classifier predicts whether each is chosen, and the predictions of a
    decision are normalised. The result is None if the table is too large or the time limit passes.

    Args:
        dataset: The table, with its folds.
        bans: The predicates that the rules could not use.
    """
    (batch,) = dataset.batches
    facts, legal = batch.facts, batch.facts.legal
    rows, slots = legal.nonzero() if facts.object_count else (np.arange(len(batch)), None)
    features = pd.DataFrame(dict(enumerate(_iter_features(facts, bans, rows, slots))))
    targets = batch.actions.ravel() if slots is None else (slots == batch.actions[rows]) * 1
    is_numeric = isinstance(dataset.distribution, Gaussian)
    class_count = None if is_numeric else legal.shape[1] if slots is None else 2
    if max(len(rows), _MIN_COSTED_ROWS) * features.shape[1] * (class_count or 1) > _MAX_COST:
        return None
    folds, weights = dataset.folds.fold[rows], dataset.sample_weight[rows]
    predictions = np.empty((len(rows), class_count or 1))
    for index in np.unique(folds):
        if is_past_deadline():
            return None
        is_held_out = folds == index
        predictions[is_held_out] = _predict_fold(
            features, targets, weights, is_held_out, class_count
        )
    if is_numeric:
        return predictions
    scores = np.zeros(legal.shape)
    scores[legal] = predictions[legal] if slots is None else predictions[:, 1]
    # An action that the training folds lack gets the probability of about one row.
    scores += legal / len(batch)
    return scores / scores.sum(axis=1, keepdims=True)


def _predict_fold(
    features: pd.DataFrame,
    targets: np.ndarray,
    weights: np.ndarray,
    is_held_out: np.ndarray,
    class_count: int | None,
) -> np.ndarray:
    """Fit the other rows, and return `[held-out rows, class_count or 1]` predictions.

    Early stopping reads the held-out rows. A random validation split would put one group on both
    sides, and boosting would then overfit.
    """
    from sklearn import ensemble  # The import takes half a second.

    is_training, is_validated = ~is_held_out, is_held_out
    if class_count is None:
        model = ensemble.HistGradientBoostingRegressor(loss="absolute_error", **_HYPERPARAMETERS)
    else:
        model = ensemble.HistGradientBoostingClassifier(**_HYPERPARAMETERS)
        is_validated = is_held_out & np.isin(targets, classes := np.unique(targets[is_training]))
    # scikit-learn cannot bin a column that has no value.
    features = features.loc[:, features[is_training].notna().any()]
    if features.empty or not is_validated.any() or (class_count and len(classes) < 2):
        return np.full((1, class_count or 1), 1.0 if class_count else targets[is_training].mean())
    model.fit(
        features[is_training],
        targets[is_training],
        # Weighted binning is several times slower.
        weights[is_training] if np.ptp(weights) else None,
        X_val=features[is_validated],
        y_val=targets[is_validated],
        sample_weight_val=weights[is_validated],
    )
    if class_count is None:
        return model.predict(features[is_held_out])[:, None]
    probabilities = np.zeros((is_held_out.sum(), class_count))
    probabilities[:, classes] = model.predict_proba(features[is_held_out])
    return probabilities


def _iter_features(
    facts: Facts, bans: Collection[str], rows: np.ndarray, slots: np.ndarray | None
) -> Iterator[np.ndarray | pd.Categorical]:
    """Yield every column that the rules could read, for each row or (row, alternative slot)."""
    columns = dict.fromkeys(
        test.column
        for predicate in facts.vocabulary.offered
        if predicate.name not in bans
        for test in iter_column_tests(predicate.name, facts.vocabulary)
    )
    for column in columns:
        values = column.read(facts.observations)
        selected = values[rows, slots] if values.ndim > 1 else values[rows]
        if values.dtype == object:
            frequent = pd.Series(selected).value_counts().index[:_BIN_COUNT]
            yield pd.Categorical(selected).set_categories(frequent)
            continue
        yield selected.astype(float)
        if values.ndim > 1:
            # The rules compare alternatives through the softmax, so boosting gets a difference.
            yield selected - pd.Series(selected).groupby(rows).transform("mean").to_numpy()
