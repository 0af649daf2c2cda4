"""scikit-learn estimators over the table learner. This module does not import torch."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from logic_envs.core.demonstrations import MAX_SEED
from logic_reward.api.fit_log import fit_log
from logic_reward.api.model import Model
from logic_reward.data.logs.labels import match_labels
from logic_reward.data.logs.names import as_list, fold_name
from logic_reward.data.logs.table import check_column_count
from logic_reward.data.tables.layout import Layout, LogWarning
from logic_reward.rules.tree import Tree
from logic_reward.search.pins import Bans, Pins

Feature = str | int
"""A column of X, by name or by index."""
_MAX_REPEATED_ROWS = 1_000_000


class _RuleEstimator(BaseEstimator):
    model_: Model

    def __init__(
        self,
        max_rules: int = 10,
        *,
        max_literals: int = 4,
        categorical: Sequence[Feature] = (),
        monotone: Mapping[Feature, int] | None = None,
        pins: Pins = (),
        bans: Bans = (),
        time_limit: float | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.max_rules = max_rules
        self.max_literals = max_literals
        self.categorical = categorical
        self.monotone = monotone
        self.pins = pins
        self.bans = bans
        self.time_limit = time_limit
        self.n_jobs = n_jobs
        self.random_state = random_state

    @property
    def rules_(self) -> Tree:
        """The fitted rules. `str` formats them, and `to_frame` returns a row for each."""
        check_is_fitted(self)
        return self.model_.rules

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Learn the rules, and choose their number by cross-validation.

        Args:
            X: A numeric array or a DataFrame, which may have missing values.
            y: The target of each row.
            sample_weight: The number of rows that each row counts as.
            groups: A label for each row. The inner cross-validation never splits a group.
        """
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        frame, target_name = self._read_features(X, reset=True), getattr(y, "name", None)
        targets = column_or_1d(
            check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True
        )
        check_consistent_length(frame, targets, groups)
        weights = _check_sample_weight(sample_weight, targets, ensure_non_negative=True)
        if not weights.any():
            raise ValueError("sample_weight must contain at least one non-zero number.")
        names, (rows, weights) = list(frame.columns), _expand_weights(weights)
        action = _make_unique_name(target_name if isinstance(target_name, str) else "y", names)
        columns, group = {}, None
        if groups is not None:
            group = _make_unique_name("group", [*names, action])
            columns[group] = pd.factorize(column_or_1d(groups), sort=True)[0][rows]
        columns[action], action_options = self._encode_targets(targets[rows])
        table = frame.take(rows).assign(**columns)
        # The folds follow the order of the rows, so a canonical order makes the fit ignore it.
        order = np.argsort(pd.util.hash_pandas_object(table, index=False).to_numpy(), kind="stable")
        # A column can be empty in one fold of a cross-validation, which is no error.
        empty = {name for name in names if table[name].isna().all()}
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(min(MAX_SEED, np.iinfo(np.int32).max))
        self.model_ = fit_log(
            table.take(order).drop(columns=list(empty)),
            action=action,
            group=group,
            keep=[name for name in names if name not in empty],
            categorical=sorted(self._find_categorical(frame) - empty),
            history=False,
            sample_weight=None if weights is None else weights[order],
            monotone={name: sign for name, sign in self._read_signs().items() if name not in empty},
            max_rules=self.max_rules,
            max_literals=self.max_literals,
            pins=self.pins,
            bans=self.bans,
            time_limit=self.time_limit,
            n_jobs=self.n_jobs,
            seed=int(seed),
            boosting=False,
            progress_bar=False,
            **action_options,
        )
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _encode_targets(self, targets: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """Return the action column, and the options of `fit_log` that describe it."""
        raise NotImplementedError

    def _read_features(self, X: Any, *, reset: bool = False) -> pd.DataFrame:
        """Return `X` as a DataFrame with the feature names, after scikit-learn's checks."""
        if not reset:
            check_is_fitted(self)
        is_frame = isinstance(X, pd.DataFrame)
        values = validate_data(
            self,
            X,
            reset=reset,
            skip_check_array=is_frame,
            dtype=None if len(as_list(self.categorical)) else np.float64,
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )
        check_column_count(self.n_features_in_, "X")
        frame = values if is_frame else pd.DataFrame(values).infer_objects()
        return frame.set_axis(self._list_names(), axis="columns").reset_index(drop=True)

    def _find_categorical(self, frame: pd.DataFrame) -> set[str]:
        declared = [self.categorical] if isinstance(self.categorical, Feature) else self.categorical
        names = {self._get_name(feature, "categorical") for feature in declared}
        return names | set(frame.select_dtypes("category"))

    def _read_signs(self) -> dict[str, int]:
        signs = {} if self.monotone is None else self.monotone
        if not isinstance(signs, Mapping):
            raise TypeError(f"monotone must be a dict from features to 1 or -1, got {signs!r}.")
        return {self._get_name(feature, "monotone"): sign for feature, sign in signs.items()}

    def _list_names(self) -> list[str]:
        numbered = (f"x{index}" for index in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", numbered))

    def _get_name(self, feature: Feature, parameter: str) -> str:
        names = self._list_names()
        if isinstance(feature, Integral) and 0 <= feature < len(names):
            return names[feature]
        if feature not in names:
            raise ValueError(
                f"{parameter} lists {feature!r}, which is neither the name of a column of X nor an "
                f"index from 0 to {len(names) - 1}."
            )
        return str(feature)


class LogicRuleClassifier(ClassifierMixin, _RuleEstimator):
    """A scikit-learn classifier whose whole model is a short list of weighted rules.

    Args:
        max_rules: The maximum number of rules. Cross-validation may select fewer.
        max_literals: The maximum number of conditions in a rule.
        categorical: The names or indices of the columns whose numbers are codes. A DataFrame's
            text and category columns are categorical anyway.
        monotone: Maps a column's name or index to 1 if the probability of `classes_[1]` must not
            fall as it rises, or to -1 for the reverse. It needs two classes.
        pins: Rules that the model must hold, written as they are printed.
        bans: Predicates or columns that only pinned rules may use.
        time_limit: The seconds of search after which the best rules so far are kept.
        n_jobs: The inner folds that joblib searches at once. It does not change the model.
        random_state: The seed of the inner folds and of the search.

    Attributes:
        model_: The fitted `TableModel`, which can be saved, edited, exported and reported.
        classes_: The sorted class labels.
    """

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the `[rows, classes]` probabilities, in the order of `classes_`."""
        frame = self._read_features(X)
        values = cast(Layout, self.model_.layout).action_values or []
        order = [values.index(label) for label in self._labels]
        return _call_predictor(self.model_.predict_proba, frame)[:, order]

    def predict(self, X: Any) -> np.ndarray:
        """Return the most probable class of each row."""
        indices = self.predict_proba(X).argmax(axis=1)
        return self.classes_[indices]

    def _encode_targets(self, targets: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        check_classification_targets(targets)
        self.classes_, indices = np.unique(targets, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y must have at least 2 classes with a weight above 0, got 1 class.")
        self._labels = _format_labels(self.classes_)
        # Levels make `monotone` refer to `classes_[1]`, whatever the labels mean or sort as.
        is_ordered = self.monotone and len(self._labels) == 2
        options = {"levels": self._labels} if is_ordered else {"action_type": "categorical"}
        return np.array(self._labels, dtype=object)[indices], options


class LogicRuleRegressor(RegressorMixin, _RuleEstimator):
    """A scikit-learn regressor whose whole model is a short list of weighted rules.

    Its parameters are those of `LogicRuleClassifier`, and `monotone` constrains the prediction.

    Attributes:
        model_: The fitted `TableModel`, which can be saved, edited, exported and reported.
    """

    def predict(self, X: Any) -> np.ndarray:
        """Return the predicted value of each row."""
        frame = self._read_features(X)
        return _call_predictor(self.model_.predict, frame)

    def _encode_targets(self, targets: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        values = check_array(targets, ensure_2d=False, dtype=np.float64, input_name="y")
        return values, {"action_type": "continuous"}


def _expand_weights(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the indices of the rows to fit and their weights, or None if they all have weight 1.

    scikit-learn defines an integer weight as a repeated row, which may fall in several folds.
    """
    if (weights % 1).any() or weights.sum() > _MAX_REPEATED_ROWS:
        return np.flatnonzero(weights), weights[weights > 0]
    return np.arange(len(weights)).repeat(weights.astype(int)), None


def _call_predictor(predict: Callable[[pd.DataFrame], Any], frame: pd.DataFrame) -> np.ndarray:
    with warnings.catch_warnings():
        # An empty column suggests a wrong file, but is normal in a batch of a few rows.
        warnings.filterwarnings("ignore", "Column .* has no values", LogWarning)
        return predict(frame).to_numpy(dtype=float, copy=True)


def _format_labels(classes: np.ndarray) -> list[str]:
    """Return each class as text, with its index if the reader of logs would merge or drop one."""
    labels = [str(label) for label in classes]
    is_distinct = all(
        label.strip() and not match_labels([label], labels[:index])
        for index, label in enumerate(labels)
    )
    return labels if is_distinct else [f"class {i}: {label!r}" for i, label in enumerate(labels)]


def _make_unique_name(name: str, taken: Iterable[str]) -> str:
    folded = set(map(fold_name, taken))
    while not name.strip() or fold_name(name) in folded:
        name += "*"
    return name
