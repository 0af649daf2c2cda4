"""Standard models on the same log features as the rules, tuned on held-out groups."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import softmax
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import HuberRegressor, LogisticRegression
from sklearn.model_selection import GroupShuffleSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

Prediction = tuple[np.ndarray, int]
"""The `[held-out rows, outputs]` predictions, and how many numbers the model has."""

# Pure leaves predict probability 1, so predictions are mixed with the base rates at these weights.
_SMOOTHING_WEIGHTS = (0.001, 0.02, 0.1)


@dataclass(frozen=True, eq=False)
class Problem:
    """N decisions. `actions` are indices, or floats for a numeric action."""

    features: pd.DataFrame
    actions: np.ndarray
    groups: np.ndarray
    alternatives: Sequence[str]

    @property
    def is_numeric(self) -> bool:
        return self.actions.dtype.kind == "f"

    @cached_property
    def inputs(self) -> np.ndarray:
        inputs = pd.get_dummies(self.features, dtype=float).astype(float)
        return inputs.loc[:, inputs.nunique(dropna=False) > 1].to_numpy()

    @cached_property
    def attributes(self) -> np.ndarray:
        """`[N, alternatives, attributes]`: the numeric columns of each, with NaN if unavailable."""
        numeric = self.features.select_dtypes(["number", "bool"]).astype(float)
        blocks = (numeric.filter(like=f"({name})") for name in self.alternatives)
        return np.stack([block.to_numpy() for block in blocks], axis=1)

    @property
    def is_available(self) -> np.ndarray:
        return self.features[[f"available({name})" for name in self.alternatives]].to_numpy() > 0

    def compute_losses(self, predictions: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return absolute errors or log-losses. An unavailable alternative gets probability 0."""
        if self.is_numeric:
            return np.abs(predictions[:, 0] - self.actions[rows])
        if self.alternatives:
            predictions = predictions * self.is_available[rows]
        chosen = predictions[np.arange(len(predictions)), self.actions[rows]]
        return -np.log(chosen / predictions.sum(axis=1))


def predict_with_tree(problem: Problem, is_training: np.ndarray, size: int) -> Prediction:
    """A tree with `size` splits has as many conditions as `size` rules of one literal."""
    model = (
        DecisionTreeRegressor(criterion="absolute_error")
        if problem.is_numeric
        else DecisionTreeClassifier(criterion="log_loss")
    )
    model.set_params(max_leaf_nodes=size + 1, random_state=0)
    candidates = [clone(model).set_params(min_samples_leaf=count) for count in (20, 100, 400)]
    inputs = problem.inputs
    if problem.is_numeric:
        # This criterion does not accept missing values.
        inputs = np.nan_to_num(inputs, nan=np.nanmin(inputs) - 1)
    tree, predictions = _tune_model(candidates, problem, is_training, inputs)
    leaf_count = tree.get_n_leaves()
    return predictions, leaf_count - 1 + leaf_count * max(predictions.shape[1] - 1, 1)


def predict_with_logit(problem: Problem, is_training: np.ndarray, size: int) -> Prediction:
    """Fit a conditional logit to alternatives, and otherwise a logistic or a Huber regression."""
    if problem.alternatives:
        return _predict_with_conditional_logit(problem, is_training)
    models = [LogisticRegression(C=strength, max_iter=300) for strength in (0.003, 0.03, 0.3)]
    candidates = [
        _add_imputer(StandardScaler(), model)
        for model in ([HuberRegressor(max_iter=300)] if problem.is_numeric else models)
    ]
    pipeline, predictions = _tune_model(candidates, problem, is_training, problem.inputs)
    return predictions, pipeline[-1].coef_.size + np.size(pipeline[-1].intercept_)


def predict_with_boosting(problem: Problem, is_training: np.ndarray, size: int) -> Prediction:
    model = (
        HistGradientBoostingRegressor(loss="absolute_error")
        if problem.is_numeric
        else HistGradientBoostingClassifier()
    )
    model.set_params(min_samples_leaf=50, l2_regularization=10, early_stopping=False)
    candidates = [clone(model).set_params(max_depth=depth) for depth in (1, 2, 4)]
    boosted, predictions = _tune_model(candidates, problem, is_training, problem.inputs)
    return predictions, sum(len(tree.nodes) for trees in boosted._predictors for tree in trees)


def predict_with_ebm(problem: Problem, is_training: np.ndarray, size: int) -> Prediction:
    """Fit `interpret`'s explainable boosting machine at its defaults, with 2 outer bags, not 14."""
    from interpret import glassbox

    options = {"outer_bags": 2, "n_jobs": 1, "random_state": 0}
    model = (
        glassbox.ExplainableBoostingRegressor(**options)
        if problem.is_numeric
        else glassbox.ExplainableBoostingClassifier(**options)
    )
    ebm, predictions = _tune_model([model], problem, is_training, problem.inputs)
    return predictions, int(np.sum([*map(np.count_nonzero, ebm.term_scores_)]))


PEERS: dict[str, Callable[[Problem, np.ndarray, int], Prediction]] = {
    "Tree": predict_with_tree,
    "Logit": predict_with_logit,
    "Boosting": predict_with_boosting,
    "EBM": predict_with_ebm,
}


def _add_imputer(*steps: Any) -> Any:
    return make_pipeline(SimpleImputer(strategy="median", add_indicator=True), *steps)


def _tune_model(
    candidates: list[Any], problem: Problem, is_training: np.ndarray, inputs: np.ndarray
) -> tuple[Any, np.ndarray]:
    """Select a candidate on 20% of the groups, refit it on all, and predict the other rows."""
    rows, actions = np.flatnonzero(is_training), problem.actions

    def predict_rows(model: Any, smoothing: float, scored: np.ndarray) -> np.ndarray:
        if problem.is_numeric:
            return model.predict(inputs[scored])[:, None]
        base_rates = np.bincount(actions[rows], minlength=actions.max() + 1) / len(rows)
        probabilities = np.zeros((len(inputs[scored]), len(base_rates)))
        probabilities[:, model.classes_.astype(int)] = model.predict_proba(inputs[scored])
        return (1 - smoothing) * probabilities + smoothing * base_rates

    model, smoothing = candidates[0], _SMOOTHING_WEIGHTS[0]
    if len(candidates) > 1:
        splitter = GroupShuffleSplit(test_size=0.2, random_state=0)
        fitted, scored = (rows[i] for i in next(splitter.split(rows, groups=problem.groups[rows])))
        models = [candidate.fit(inputs[fitted], actions[fitted]) for candidate in candidates]
        model, smoothing = min(
            ((model, smoothing) for model in models for smoothing in _SMOOTHING_WEIGHTS),
            key=lambda pair: problem.compute_losses(
                predict_rows(pair[0], pair[1], scored), scored
            ).sum(),
        )
    model.fit(inputs[rows], actions[rows])
    return model, predict_rows(model, smoothing, ~is_training)


def _predict_with_conditional_logit(problem: Problem, is_training: np.ndarray) -> Prediction:
    """Each attribute has one weight. Each alternative has a constant and weights for the rest."""
    is_available = problem.is_available
    attributes, (row_count, width) = np.nan_to_num(problem.attributes), is_available.shape
    shared = problem.features.loc[:, ~problem.features.columns.str.endswith(")")]
    shared = pd.get_dummies(shared.assign(constant=1), dtype=float).astype(float).fillna(0)
    specific = np.einsum("nk,ab->nakb", shared, np.eye(width)[:, 1:]).reshape(row_count, width, -1)
    design = np.concatenate([attributes, specific], axis=2)
    design /= design.std(axis=(0, 1)) + 1e-9
    offsets, training = np.where(is_available, 0, -np.inf), design[is_training]
    is_chosen = np.eye(width, dtype=bool)[problem.actions[is_training]]

    def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        probabilities = softmax(training @ weights + offsets[is_training], axis=1)
        gradient = np.tensordot(probabilities - is_chosen, training) + weights
        return weights @ weights / 2 - np.log(probabilities[is_chosen]).sum(), gradient

    weights = minimize(compute_loss, np.zeros(design.shape[2]), jac=True, method="L-BFGS-B").x
    return softmax(design @ weights + offsets, axis=1)[~is_training], len(weights)
