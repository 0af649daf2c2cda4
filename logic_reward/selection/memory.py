"""Select the temporal predicates without which no memoryless model can predict the expert.

A smooth controller's previous action predicts its next one, but rules that copy it fail in
rollouts (de Haan et al. 2019). So memory is compared with a random forest over the observation,
which is more flexible than the rules, on episodes that neither was trained on.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.data.memory import scan_registers
from logic_reward.deadline import is_past_deadline
from logic_reward.rules.distributions import Categorical
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.predicates.temporal import Once, PreviousAction, Temporal
from logic_reward.search.temporal import TemporalSearch
from logic_reward.selection.significance import is_significant_gain

_MAX_ROWS, _MIN_EPISODES, _MAX_EPISODE_LENGTH = 4000, 12, 1000
_MAX_OUTPUTS = 16
_TREE_COUNT, _MAX_SPLIT_FEATURES, _CELL_COUNT = 10, 16, 64
_MAX_LABELS = 6
# As a share of the remaining error.
_OPERAND_PRICE = 0.03
# The share of the remaining error that one more predicate has to remove.
_MIN_STEP_GAIN, _MIN_PREVIOUS_ACTION_GAIN = 0.1, 0.5
# The shares of the memoryless error that memory has to remove. On an observation that it was
# trained on, the forest predicts the expert's frequencies, so any gain is due to memory. On a new
# one it also has approximation error, part of which any correlate of the action removes.
_MIN_GAIN_ON_KNOWN, _MIN_GAIN_ON_NEW = 0.1, 0.3


@dataclass(frozen=True, eq=False)
class _Fit:
    """Temporal predicates, and the out-of-fold errors of a forest that reads them."""

    labels: tuple[Temporal, ...]
    features: np.ndarray
    residuals: np.ndarray

    @property
    def errors(self) -> np.ndarray:
        return np.square(self.residuals).sum(axis=1)

    @property
    def loss(self) -> float:
        return float(self.errors.sum())


def select_temporal(
    decisions: DecisionDataset,
    assign_strategies: Callable[[], np.ndarray],
    bans: Collection[str],
    seed: int,
) -> tuple[Temporal, ...]:
    """Return the temporal predicates that the expert needs, which are usually none.

    Args:
        decisions: Whole episodes in a derived vocabulary. The held-out ones are not read.
        assign_strategies: Returns the `[N]` strategy indices under the best memoryless mixture.
        bans: The names of predicates that no temporal predicate may read.
        seed: The seed of the forests.
    """
    rows = _sample_episodes(decisions)
    if not decisions.folds.has_whole_groups or not decisions.step[rows].any():
        return ()
    reference = _Reference(decisions.select_rows(rows), seed)
    memoryless = reference.fit_forest(())
    best = _add_labels(reference, memoryless, bans)
    share = np.where(reference.is_known, _MIN_GAIN_ON_KNOWN, _MIN_GAIN_ON_NEW)
    weights = np.where(reference.is_known, 1, _compute_change_weights(reference.batch))
    gains = weights * ((1 - share) * memoryless.errors - best.errors)
    if not is_significant_gain(gains, reference.episode):
        return ()
    # Earlier steps reveal an episode's strategy too, but only after it has affected an action.
    if (strategies := assign_strategies()).any():
        mixture = reference.fit_forest((), strategies[rows])
        if is_significant_gain(best.errors - mixture.errors, reference.episode):
            return ()
    return _remove_labels(reference, best, memoryless.loss).labels


class _Reference:
    """Cross-validates forests that predict the action from the observation and from memory."""

    def __init__(self, decisions: DecisionDataset, seed: int) -> None:
        (self.batch,), self._seed = decisions.batches, seed % 2**32
        self.episode, vocabulary = decisions.episode, decisions.vocabulary
        columns = dict.fromkeys(
            test.column
            for predicate in vocabulary.offered
            for test in iter_column_tests(predicate.name, vocabulary)
        )
        observations = self.batch.facts.observations
        comparisons = [
            self.batch.facts[predicate.name]
            for predicate in vocabulary.offered
            if isinstance(predicate.label, ColumnComparison)
        ]
        values = [column.read(observations) for column in columns]
        limit = np.finfo(np.float32).max  # scikit-learn's trees reject larger values.
        self._features = np.column_stack([*values, *comparisons]).astype(float).clip(-limit, limit)
        self._targets = _encode_targets(decisions)
        self._fold = np.unique(self.episode, return_inverse=True)[1] % 2
        states = np.unique(self._features, axis=0, return_inverse=True)[1].ravel()
        self.is_known = np.isin(2 * states + 1 - self._fold, 2 * states + self._fold)
        """`[N]`: whether the other fold has the same observation."""
        self.previous_actions = [
            PreviousAction(action, vocabulary.schemas[action].name)
            for action in _list_common_values(self.batch.actions)
            if decisions.distribution.is_single_choice
        ]

    def fit_forest(self, labels: Sequence[Temporal], *extra_features: np.ndarray) -> _Fit:
        truths = []
        if labels:
            registers, _ = scan_registers(labels, self.batch)
            truths.append(registers == [label.accepting_value for label in labels])
        features = np.column_stack([self._features, *truths, *extra_features])
        forest = ExtraTreesRegressor(
            _TREE_COUNT,
            max_features=min(features.shape[1], _MAX_SPLIT_FEATURES),
            random_state=self._seed,
        )
        residuals = self._targets.copy()
        for is_test in (self._fold == 0, self._fold == 1):
            targets = self._targets[~is_test]
            forest.fit(features[~is_test], targets if targets.shape[1] > 1 else targets[:, 0])
            residuals[is_test] -= forest.predict(features[is_test]).reshape(is_test.sum(), -1)
        return _Fit(tuple(labels), features, residuals)

    def partition_rows(self, fit: _Fit) -> np.ndarray:
        """Return `[N]` indices of cells, within which `fit` predicts similar actions."""
        tree = DecisionTreeRegressor(
            max_leaf_nodes=_CELL_COUNT,
            min_samples_leaf=5,
            max_features=min(fit.features.shape[1], 4 * _MAX_SPLIT_FEATURES),
            random_state=self._seed,
        )
        return tree.fit(fit.features, self._targets).apply(fit.features)


def _add_labels(reference: _Reference, memoryless: _Fit, bans: Collection[str]) -> _Fit:
    """Add predicates greedily. The previous action is last, as it only repeats a rule's errors."""
    fit, search = memoryless, TemporalSearch(reference.batch, bans)

    def is_improvement(other: _Fit) -> bool:
        return fit.loss - other.loss > _compute_min_gain(fit.loss, memoryless.loss)

    def compute_cost(other: _Fit) -> float:
        operand_count = len(list(other.labels[-1].iter_operands()))
        return other.loss + _OPERAND_PRICE * fit.loss * operand_count

    while (min_gain := _compute_min_gain(fit.loss, memoryless.loss)) < fit.loss:
        if is_past_deadline():
            break
        prefixes = [label for label in fit.labels if isinstance(label, Once)]
        cells = reference.partition_rows(fit)
        fits: dict[Temporal, _Fit] = {}
        for labels in search.propose_labels(fit.residuals, cells, prefixes, min_gain):
            for label in labels:
                fits[label] = fits.get(label) or reference.fit_forest([*fit.labels, label])
            # On a memoryless expert, the first proposals only make the forest worse.
            if all(other.loss >= fit.loss for other in fits.values()):
                break
        if fits and is_improvement(larger := min(fits.values(), key=compute_cost)):
            fit = larger
            if len(fit.labels) < _MAX_LABELS:
                continue
        if reference.previous_actions:
            larger = reference.fit_forest([*fit.labels, *reference.previous_actions])
            # It lowers the error of nearly any fit, so it must remove most of what remains.
            if larger.loss < (1 - _MIN_PREVIOUS_ACTION_GAIN) * fit.loss or not fit.labels:
                return larger
        break
    return fit


def _remove_labels(reference: _Reference, fit: _Fit, memoryless_loss: float) -> _Fit:
    """Remove each `once` or `since` predicate that later ones have made redundant."""
    for label in fit.labels:
        if not isinstance(label, PreviousAction):
            smaller = reference.fit_forest([other for other in fit.labels if other != label])
            if smaller.loss - fit.loss <= _compute_min_gain(smaller.loss, memoryless_loss):
                fit = smaller
    return fit


def _compute_change_weights(batch: DecisionBatch) -> np.ndarray:
    """Return `[N]` weights under which the steps that change the action count for at least half.

    A model that copies the previous action fails only at those steps (Wen et al. 2021).
    """
    actions = batch.actions.reshape(len(batch), -1)
    is_change = (actions != np.roll(actions, 1, axis=0)).any(axis=1) | (batch.step == 0)
    return np.where(is_change, max(1, (~is_change).sum() / is_change.sum()), 1)


def _compute_min_gain(loss: float, memoryless_loss: float) -> float:
    return _MIN_STEP_GAIN * max(loss, _MIN_STEP_GAIN * memoryless_loss)


def _sample_episodes(decisions: DecisionDataset) -> np.ndarray:
    """Return the `[N]` mask of the first training episodes, which bounds the time of the search."""
    mask = ~decisions.folds.is_held_out & (decisions.step < _MAX_EPISODE_LENGTH)
    episodes, lengths = np.unique(decisions.episode[mask], return_counts=True)
    count = max(_MIN_EPISODES, int(np.searchsorted(np.cumsum(lengths), _MAX_ROWS)))
    return mask & np.isin(decisions.episode, episodes[:count])


def _encode_targets(decisions: DecisionDataset) -> np.ndarray:
    """Return `[N, outputs]` one-hot codes of categories, or standardised numbers and bits."""
    actions = decisions.batches[0].actions.reshape(len(decisions), -1)
    if isinstance(decisions.distribution, Categorical):
        codes = [column[:, None] == _list_common_values(column) for column in actions.T]
        return np.hstack(codes).astype(float)
    deviations = actions.std(axis=0)
    return actions / np.where(deviations > 0, deviations, 1)


def _list_common_values(actions: np.ndarray) -> list[int]:
    values, counts = np.unique(actions, return_counts=True)
    return sorted(values[np.argsort(-counts, kind="stable")[:_MAX_OUTPUTS]].tolist())
