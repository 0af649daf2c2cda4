"""Convert between observations and scaled features, and between coefficients and printed rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.data.dataset import DecisionDataset
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.predicates.linear import LinearCondition, LinearForm, LinearTerm
from logic_reward.rules.rule import Atom, Literal, Rule, list_actions
from logic_reward.rules.text.formatting import round_weight
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.linear.config import LINEAR
from logic_reward.search.linear.model import CONDITION, TERM, LinearRules
from logic_reward.search.linear.problem import LinearProblem

# A column is centred only if its mean is this many standard deviations from 0. Otherwise a term
# without a constant would get one in the user's units.
_MAX_UNCENTRED_MEAN = 3.0
_MAX_DIGITS = 6


class FeatureMap:
    """The features of linear rules: some numeric columns, the pinned rules, and a constant.

    Args:
        vocabulary: Has the actions, and the predicates of `pins`.
        columns: The columns that new rules may read.
        pins: Each one's activation is a feature that only its own weight multiplies.
        observations: A sample on which no column is constant, which sets the scales.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        columns: Sequence[Column],
        pins: Sequence[Rule],
        observations: np.ndarray,
    ) -> None:
        self._vocabulary, self._columns, self._pins = vocabulary, columns, pins
        self._actions = list_actions(vocabulary)
        self.pinned_outputs = [self._actions.index(rule.action) for rule in pins]
        values = self.read_features(observations)[:, :-1]
        self._scales = np.append(np.where(np.ptp(values, axis=0), values.std(axis=0), 1), 1)
        means = np.append(values.mean(axis=0), 0)
        self._is_readable = np.array([True] * len(columns) + [False] * len(pins) + [True])
        self._centres = (
            means * self._is_readable * (abs(means) > _MAX_UNCENTRED_MEAN * self._scales)
        )

    def read_features(self, observations: np.ndarray) -> np.ndarray:
        """Return the `[N, F]` features in the user's units."""
        features = np.ones((len(observations), len(self._columns) + len(self._pins) + 1))
        for index, column in enumerate(self._columns):
            features[:, index] = column.read(observations)
        intercepts = tuple((action.name, 0.0) for action in self._actions) if self._pins else ()
        for index, (rule, output) in enumerate(zip(self._pins, self.pinned_outputs, strict=True)):
            scores = score_actions(
                Tree((Node(rule, 1.0),), intercepts), self._vocabulary.facts(observations)
            )
            features[:, len(self._columns) + index] = scores[:, output]
        return features

    def build_problem(self, observations: np.ndarray, actions: np.ndarray) -> LinearProblem:
        features = (self.read_features(observations) - self._centres) / self._scales
        return LinearProblem(features, actions, self._is_readable)

    def round_rules(self, rules: LinearRules, problem: LinearProblem) -> LinearRules:
        """Return `rules` in the user's units, with the fewest digits that keep their loss.

        Each term and condition is a multiple of a form whose largest summand has coefficient ±1.
        """
        raw = replace(problem, features=problem.features * self._scales + self._centres)
        coefficients = rules.coefficients / self._scales
        coefficients[:, :, -1] -= coefficients @ self._centres
        for row in range(rules.fixed_count, len(rules.outputs)):
            if not rules.has_condition[row]:
                coefficients[rules.outputs[row], TERM, -1] += coefficients[row, TERM, -1]
                coefficients[row, TERM, -1] = 0
        rounded = replace(rules, coefficients=coefficients)

        def compute_loss() -> float:
            return float(raw.compute_losses(rounded, rounded.compute_scores(raw.features)).sum())

        for row, part in zip(*np.nonzero(coefficients.any(axis=2)), strict=True):
            values, pivot = coefficients[row, part], self._find_pivot(coefficients[row, part])
            exact = values / abs(values[pivot])
            unit = round_weight(abs(values[pivot])) if part == TERM else 1.0
            values[:] = exact * unit
            loss = compute_loss()
            for index in np.flatnonzero((exact != 0) & (np.arange(len(exact)) != pivot)):
                for digits in range(1, _MAX_DIGITS + 1):
                    values[index] = float(f"{exact[index]:.{digits}g}") * unit
                    if (trial_loss := compute_loss()) < loss + LINEAR.digit_cost:
                        break
                loss = trial_loss
        return rounded

    def build_tree(self, rounded: LinearRules) -> tuple[Tree, list[Predicate]]:
        """Return the flat tree that scores as `rounded` does, and its new predicates."""
        output_count, fixed_count = rounded.output_count, rounded.fixed_count
        fixed = [round_weight(value) for value in rounded.coefficients[:fixed_count, TERM].sum(1)]
        weights = dict(zip(self._pins, fixed[output_count:], strict=True))
        predicates = []
        for output, row in zip(
            rounded.outputs[fixed_count:], rounded.coefficients[fixed_count:], strict=True
        ):
            weight, parts = row[TERM, -1], []
            if row[CONDITION].any():
                parts.append(self._build_condition(row[CONDITION]))
            if row[TERM, :-1].any():
                weight = abs(row[TERM, self._find_pivot(row[TERM])])
                parts.append(
                    (LinearTerm(self._build_form(row[TERM] / weight)).to_predicate(), True)
                )
            literals = (Literal(Atom(p.name, (), p.numeric, p.negation), sign) for p, sign in parts)
            rule = Rule(self._actions[output], literals)
            weights[rule] = round_weight(weights.get(rule, 0) + weight)
            predicates += [predicate for predicate, _ in parts]
        intercepts = tuple(zip((action.name for action in self._actions), fixed, strict=False))
        nodes = tuple(map(Node, weights, weights.values()))
        return Tree(
            nodes, intercepts, noise=rounded.noise, distribution=rounded.distribution
        ), predicates

    def _find_pivot(self, values: np.ndarray) -> int:
        """Return the index of the summand that varies most, or of the constant if none does."""
        if not values[:-1].any():
            return len(values) - 1
        return int(np.abs(values * self._scales)[:-1].argmax())

    def _build_form(self, values: np.ndarray) -> LinearForm:
        # Dividing by the weight leaves an error in the last bit.
        values = np.array([float(f"{value:.{_MAX_DIGITS}g}") for value in values])
        order = np.argsort(-np.abs(values * self._scales)[: len(self._columns)], kind="stable")
        summands = (
            (self._columns[index], float(values[index])) for index in order if values[index]
        )
        return LinearForm(tuple(summands), float(values[-1]))

    def _build_condition(self, values: np.ndarray) -> tuple[Predicate, bool]:
        """Return a predicate and its sign. A threshold on a flag is the flag itself."""
        form = self._build_form(values)
        (column, coefficient), *others = form.coefficients
        flag = ColumnTest(column, "flag").predicate()
        is_flag = getattr(self._vocabulary.predicates.get(flag.name), "label", None) == flag.label
        if is_flag and not others and 0 < -form.offset * coefficient < 1:
            return flag, coefficient > 0
        return LinearCondition(replace(form, offset=0.0), -form.offset).to_predicate(), True


def select_columns(columns: Sequence[Column], dataset: DecisionDataset, seed: int) -> list[Column]:
    """Return the columns that are finite and vary; of too many, the most informative."""
    observations = np.concatenate([batch.facts.observations for batch in dataset.batches])
    values = {column: column.read(observations).astype(float) for column in columns}
    usable = [c for c, row in values.items() if np.isfinite(row).all() and np.ptp(row) > 0]
    if len(usable) <= LINEAR.max_features:
        return usable
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.preprocessing import OneHotEncoder, scale

    targets = np.concatenate([batch.actions for batch in dataset.batches]).reshape(len(dataset), -1)
    is_continuous = targets.dtype.kind == "f"
    targets = (
        scale(targets)
        if is_continuous
        else OneHotEncoder(sparse_output=False).fit_transform(targets)
    )
    forest = ExtraTreesRegressor(20, max_leaf_nodes=256, random_state=seed)
    forest.fit(np.column_stack([values[column] for column in usable]), targets.squeeze())
    best = np.argsort(-forest.feature_importances_, kind="stable")[: LINEAR.max_features]
    return [usable[index] for index in sorted(best)]
