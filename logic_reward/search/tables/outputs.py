"""How a table's rules reach its scores: for named, ordered or numeric actions, or alternatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from logic_reward.objectives.design import DesignColumn
from logic_reward.objectives.tabular import RobustLoss, SoftmaxLoss, TableLoss
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.rule import Atom, Rule, list_actions
from logic_reward.rules.text.formatting import SIGNIFICANT_DIGITS
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import FittedRuleSet
from logic_reward.search.rare_actions import select_kept_actions
from logic_reward.search.tables.features import TableFeatures

ScaledWeights = Sequence[tuple[Mapping[Rule, float], float]]
"""The weights of each rule of a tree, and the range of its term, which they are in units of."""

_PSEUDOCOUNT = 0.5
_MAX_UNMERGED_ACTIONS = 32


class TableOutputs:
    """Named actions, each with an intercept and its own weight in a rule.

    Args:
        features: The table.
        sample_weight: `[N]`
        kept: The indices of the actions that may get rules. The others share one more output.
    """

    loading: np.ndarray | None = None
    """`[A, 1]`: if a rule has one weight for all outputs, its multiplier for each."""

    def __init__(
        self, features: TableFeatures, sample_weight: np.ndarray, kept: np.ndarray | None = None
    ) -> None:
        self._features, (self._batch,) = features, features.dataset.batches
        self._schemas = list_actions(features.dataset.vocabulary)
        width = features.facts.layout.size
        kept = np.arange(width) if kept is None else kept
        self._output = np.full(width, len(kept))
        self._output[kept] = np.arange(len(kept))
        self.count = self.intercept_count = int(self._output.max()) + 1
        self.actions = tuple(self._schemas[index] for index in kept[: len(self._schemas)])
        """The actions of the rules that a search makes."""
        self._sample_weight = sample_weight
        self._indices = {action: index for index, action in enumerate(self.actions)}

    def build_loss(self, sample_weight: np.ndarray, rows: np.ndarray) -> TableLoss:
        """Return the loss of the distinct `rows`, given the `[N]` weights of the decisions."""
        counts = np.zeros((self.count, len(self._features.facts)))
        cells = self._output[self._batch.actions], self._features.row_indices
        np.add.at(counts, cells, sample_weight)
        return SoftmaxLoss(
            counts.take(rows, axis=1).astype(np.float32),
            self._compute_uniform(rows).astype(np.float32),
        )

    def encode_choices(self) -> np.ndarray:
        """Return the `[A, N]` mask of the chosen outputs."""
        return np.arange(self.count)[:, None] == self._output[self._batch.actions]

    def build_column(self, action: Atom, activations: np.ndarray) -> DesignColumn:
        if self.loading is None:
            return self._indices[action], activations
        return None, self.loading * activations

    def get_orientation(self, action: Atom) -> int:
        """Return -1 for the first of two actions, since `monotone` constrains the second."""
        return -1 if action != self.actions[-1] else 1

    def build_tree(
        self,
        weights: ScaledWeights,
        fitted: FittedRuleSet,
        loss: Any,
        compute_scores: Callable[[], np.ndarray],
    ) -> Tree:
        nodes = tuple(
            _build_node(self._expand_weights(group), scale, 1) for group, scale in weights
        )
        intercepts = (_round_number(value, 1) for value in self._expand_intercepts(fitted))
        names = (schema.name for schema in self._schemas)
        return Tree(nodes, tuple(zip(names, intercepts, strict=True)), noise=fitted.noise)

    def compute_tree_losses(self, tree: Tree, rows: np.ndarray) -> np.ndarray:
        """Return the unweighted losses of the decisions with indices `rows`."""
        scores = self._compute_tree_scores(tree, rows)
        legal = self._features.facts.legal[self._features.row_indices[rows]].T
        counts = np.arange(len(legal))[:, None] == self._batch.actions[rows]
        return SoftmaxLoss(counts, legal / legal.sum(axis=0)).compute_losses(scores, tree.noise)

    def _compute_tree_scores(self, tree: Tree, rows: np.ndarray) -> np.ndarray:
        features, names = self._features, tree.actions
        scores = np.zeros((len(self._output), len(rows)))
        scores += np.array([value for _, value in tree.intercepts])[:, None]
        for node in tree:
            activations = features.compute_activations(node.rule.literals)
            activations = activations.take(features.row_indices[rows], axis=-1)
            activations = activations * features.get_scale(node.rule.literals)
            for name, weight in node.weights.items():
                outputs = slice(None) if features.has_alternatives else names.index(name)
                scores[outputs] += weight * activations
        return scores

    def _compute_uniform(self, rows: np.ndarray) -> np.ndarray:
        return (np.bincount(self._output) / len(self._output))[:, None]

    def _expand_weights(self, weights: Mapping[Rule, float]) -> Mapping[Rule, float]:
        return weights

    def _expand_intercepts(self, fitted: FittedRuleSet) -> np.ndarray:
        """Divide the probability of an output among its actions, by their counts above chance."""
        counts = np.bincount(self._batch.actions, self._sample_weight, len(self._output))
        counts = np.maximum(counts - fitted.noise * counts.mean(), 0) + _PSEUDOCOUNT
        shares = counts / np.bincount(self._output, counts)[self._output]
        return fitted.intercepts[self._output] + np.log(shares)


class OrderedOutputs(TableOutputs):
    """The adjacent-category logit: a rule's weights are proportional to the ranks of the levels."""

    def __init__(self, features: TableFeatures, sample_weight: np.ndarray) -> None:
        super().__init__(features, sample_weight)
        self.actions, self.loading = (
            self._schemas[-1:],
            np.linspace(0, 1, self.count, dtype=np.float32)[:, None],
        )

    def _expand_weights(self, weights: Mapping[Rule, float]) -> Mapping[Rule, float]:
        ((rule, weight),) = weights.items()
        return {
            Rule(self._schemas[rank], rule.literals): weight * rank / (self.count - 1)
            for rank in range(self.count - 1, 0, -1)
        }


class AlternativeOutputs(TableOutputs):
    """The conditional logit: one weight applies to each alternative for which the rule holds."""

    def __init__(self, features: TableFeatures, sample_weight: np.ndarray) -> None:
        super().__init__(features, sample_weight)
        self.intercept_count, self.loading = 0, np.ones((self.count, 1), np.float32)

    def _compute_uniform(self, rows: np.ndarray) -> np.ndarray:
        legal = np.ascontiguousarray(self._features.facts.legal[rows].T)
        return legal / legal.sum(axis=0)

    def _expand_intercepts(self, fitted: FittedRuleSet) -> np.ndarray:
        return np.zeros(1)


class NumericOutputs(TableOutputs):
    """One numeric action, which is standardised for the search."""

    def __init__(self, features: TableFeatures, sample_weight: np.ndarray) -> None:
        super().__init__(features, sample_weight)
        values = self._batch.actions[:, 0]
        # Quantiles keep a gross outlier from setting the unit of the ridge and of the noise.
        low, self._offset, high = np.quantile(
            values, [0.05, 0.5, 0.95], weights=sample_weight, method="inverted_cdf"
        )
        self._unit = float(high - low) / 3 or float(values.std()) or 1.0
        self._values = np.zeros(len(features.facts))
        self._values[features.row_indices] = (values - self._offset) / self._unit

    def build_loss(self, sample_weight: np.ndarray, rows: np.ndarray) -> TableLoss:
        weight = np.bincount(self._features.row_indices, sample_weight)
        return RobustLoss(self._values[rows].astype(np.float32), weight[rows].astype(np.float32))

    def build_tree(
        self,
        weights: ScaledWeights,
        fitted: FittedRuleSet,
        loss: Any,
        compute_scores: Callable[[], np.ndarray],
    ) -> Tree:
        errors = loss.values - compute_scores()[0]
        noise = math.exp(fitted.noise)
        std = self._unit * max(math.sqrt(np.average(errors**2, weights=loss.weight)), noise)
        nodes = tuple(
            _build_node(group, scale / self._unit, noise / 10) for group, scale in weights
        )
        intercept = self._offset + self._unit * fitted.intercepts[0]
        intercepts = ((self._schemas[0].name, _round_number(intercept, self._unit * noise / 10)),)
        distribution = replace(cast(Gaussian, self._features.dataset.distribution), std=(std,))
        return Tree(nodes, intercepts, distribution=distribution)

    def compute_tree_losses(self, tree: Tree, rows: np.ndarray) -> np.ndarray:
        """The loss is the absolute error."""
        predictions = tree.distribution.mode(self._compute_tree_scores(tree, rows).T)
        return np.abs(predictions - self._batch.actions[rows])[:, 0]


def build_outputs(
    features: TableFeatures,
    constraints: Constraints,
    sample_weight: np.ndarray,
    kept_actions: Sequence[Atom] | None = None,
) -> TableOutputs:
    """Return the outputs for the kind of action that the table has."""
    if isinstance(features.dataset.distribution, Gaussian):
        return NumericOutputs(features, sample_weight)
    if features.has_alternatives:
        return AlternativeOutputs(features, sample_weight)
    if constraints.ordered:
        return OrderedOutputs(features, sample_weight)
    actions = list_actions(features.dataset.vocabulary)
    if len(actions) <= _MAX_UNMERGED_ACTIONS:
        return TableOutputs(features, sample_weight)
    if kept_actions:
        return TableOutputs(features, sample_weight, np.array([*map(actions.index, kept_actions)]))
    observed = np.zeros((len(actions), len(features.facts)), dtype=np.float32)
    np.add.at(observed, (features.dataset.batches[0].actions, features.row_indices), sample_weight)
    truths = np.empty((len(features.facts), 0))
    for matrix in features.matrices:
        truths = (matrix.bins @ matrix.values[np.flatnonzero(~matrix.is_term)].T).toarray()
    kept = select_kept_actions(actions, observed, observed.sum(axis=0)[None], truths, constraints)
    return TableOutputs(features, sample_weight, kept)


def _build_node(weights: Mapping[Rule, float], scale: float, tolerance: float) -> Node:
    """Return the node of one rule's weights, which are divided by `scale`."""
    (rule, weight), *others = (
        (rule, _round_number(value / scale, tolerance / scale)) for rule, value in weights.items()
    )
    return Node(rule, weight, other_weights=tuple((r.action.name, value) for r, value in others))


def _round_number(value: float, tolerance: float) -> float:
    """Round `value` to its printed digits, or to more if the error would exceed `tolerance`."""
    candidates = (float(f"{value:.{digits}g}") for digits in range(SIGNIFICANT_DIGITS, 18))
    return next(rounded for rounded in candidates if abs(rounded - value) <= tolerance)
