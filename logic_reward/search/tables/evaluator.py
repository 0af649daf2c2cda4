"""Fit and rank a table's rule sets, on dense scores.

A `Rule` is one weight here. The rules of a set that have the same literals are one rule of the
tree: they count once towards its size, and pay for their literals once.
"""

from __future__ import annotations

import copy
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.design import Design, DesignColumn, fit_design
from logic_reward.objectives.tabular import RobustLoss
from logic_reward.rules.predicates.linear import LinearTerm
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Tree
from logic_reward.search.config import SEARCH_CONFIG, TABLE_CONFIG, Constraints
from logic_reward.search.evaluator import FittedRuleSet, RuleSet, RuleSetEvaluator
from logic_reward.search.tables.atoms import AtomMatrix
from logic_reward.search.tables.costs import ConditionCosts
from logic_reward.search.tables.features import Conditions, TableFeatures
from logic_reward.search.tables.outputs import TableOutputs, build_outputs
from logic_reward.search.tables.terms import find_direction

_DEFAULT_ACTION_COST, _NEGATIVE_COST = 2.0, 1.0
"""In nats. These decide between rules that fit about equally well."""


@dataclass(frozen=True, eq=False)
class FittedTableRules(FittedRuleSet):
    """Each of `rules` is one weight, in units of its term's range."""

    groups: tuple[tuple[int, ...], ...]
    """The indices in `rules` of the weights of each rule of the tree."""
    group_importances: tuple[float, ...]

    def __len__(self) -> int:
        return len(self.groups)

    def list_conditions(self) -> list[Conditions]:
        return list(dict.fromkeys(rule.literals for rule in self.rules))

    def is_better_than(self, other: FittedRuleSet) -> bool:
        return self.mdl_score < other.mdl_score - SEARCH_CONFIG.min_gain


class TableEvaluator(RuleSetEvaluator):
    """Fits each rule set once, on the rows of positive weight.

    Args:
        features: The table.
        constraints: Limit the rule sets, and set the description length.
        sample_weight: `[N]`
        costs: Those of the conditions.
        actions: If the evaluator only refits the rules of a search, that search's actions.
    """

    def __init__(
        self,
        features: TableFeatures,
        constraints: Constraints,
        sample_weight: np.ndarray,
        costs: ConditionCosts,
        actions: Sequence[Atom] | None = None,
    ) -> None:
        super().__init__(constraints)
        self.features, self.costs = features, costs
        self.rows = np.flatnonzero(np.bincount(features.row_indices, sample_weight))
        """The D distinct rows that are fitted."""
        self.outputs: TableOutputs = build_outputs(features, constraints, sample_weight, actions)
        self.loss = self.outputs.build_loss(sample_weight, self.rows)
        self.shape, row_count = (self.outputs.count, len(self.rows)), max(sample_weight.sum(), 1)
        # A large weight that rests on a few clusters would fail badly on others.
        self._ridge = TABLE_CONFIG.cluster_ridge * costs.excess
        # The Occam factor of a weight whose activations have a standard deviation of 1/2.
        self.weight_cost = (
            math.log1p(row_count / (4 * self.outputs.count * max(self._ridge, 1))) / 2
        )
        self.candidates: list[Conditions] = []
        """The runners-up of the last step that added a rule, which the next step tests again."""
        self.extension_counts = Counter[Conditions]()
        """How often the extensions of each rule have been candidates."""
        self.edit_count, self._rejected = 0, set[RuleSet]()
        self._atom_signs: dict[AtomMatrix, np.ndarray] = {}
        self._activations: dict[Conditions, np.ndarray] = {}

    @cached_property
    def matrices(self) -> list[AtomMatrix]:
        """The atoms that the operators may add to rules, on `rows`."""
        features, bans = self.features, self.constraints.bans
        return [
            replace(
                matrix.take_rows(self.rows, len(features.facts)),
                is_barred=features.mask_banned_atoms(matrix.atoms, bans),
            )
            for matrix in features.matrices
        ]

    @property
    def dataset(self) -> DecisionDataset:  # type: ignore[override]
        """The table, with the terms and thresholds of the best rule sets in its vocabulary."""
        rules = (rule for fitted in self.best_by_size.values() for rule in fitted.rules)
        atoms = (literal.atom for rule in rules for literal in rule.literals)
        return self.features.dataset.replace_vocabulary(self.features.build_vocabulary(atoms))

    @property
    def best(self) -> FittedTableRules:
        return cast(FittedTableRules, super().best)

    def copy_without_terms(self, bans: frozenset[str]) -> TableEvaluator:
        """Return an empty evaluator with the same loss and costs, which adds no term nor `bans`."""
        evaluator = copy.copy(self)
        RuleSetEvaluator.__init__(evaluator, self.constraints)
        evaluator.candidates, evaluator.extension_counts, evaluator.edit_count = [], Counter(), 0
        evaluator._rejected = set()
        evaluator.matrices = [
            replace(
                m,
                is_barred=m.is_barred | m.is_term | self.features.mask_banned_atoms(m.atoms, bans),
            )
            for m in self.matrices
        ]
        return evaluator

    def compute_activations(self, conditions: Conditions) -> np.ndarray:
        """Return `TableFeatures.compute_activations` on `rows`."""
        if conditions not in self._activations:
            values = self.features.compute_activations(conditions)
            self._activations[conditions] = values.take(self.rows, axis=-1)
        return self._activations[conditions]

    def build_column(self, rule: Rule) -> DesignColumn:
        return self.outputs.build_column(rule.action, self.compute_activations(rule.literals))

    def build_design(self, rules: Iterable[Rule]) -> Design:
        """Return the design of the intercepts, followed by `rules`."""
        ones = self.compute_activations(())
        intercepts = [(output, ones) for output in range(self.outputs.intercept_count)]
        return Design([*intercepts, *map(self.build_column, rules)], self.shape)

    def build_prior(self, rule_count: int) -> np.ndarray:
        """Return the `[2, K]` prior of the intercepts and weights, for `compute_precision`."""
        shrinkage = TABLE_CONFIG.shrinkage * math.sqrt(1 + self.costs.excess)
        counts = [self.outputs.intercept_count, rule_count]
        return np.repeat([[0, self._ridge], [0, shrinkage]], counts, axis=1)

    def compute_scores(self, fitted: FittedRuleSet) -> np.ndarray:
        """Return the `[A, D]` scores."""
        weights = np.concatenate([fitted.intercepts, fitted.weights])
        return self.build_design(fitted.rules).compute_scores(weights)

    def compute_residuals(self, fitted: FittedRuleSet) -> np.ndarray:
        """Return the `[A, N]` residuals of single decisions, which are arbitrary at weight 0."""
        rows = np.searchsorted(self.rows, self.features.row_indices).clip(max=len(self.rows) - 1)
        slope, curvature = self.loss.compute_residuals(self.compute_scores(fitted), fitted.noise)
        if isinstance(self.loss, RobustLoss):
            return (slope / self.loss.weight)[:, rows]
        return self.outputs.encode_choices() - (curvature / curvature.sum(axis=0))[:, rows]

    def check_pins(self) -> None:
        """Raise `ValueError` for a pin that `ordered` or `monotone` rules out."""
        for pin in self.constraints.pins:
            if pin.action not in self.outputs.actions:
                raise ValueError(
                    f"Cannot pin `{pin}`: a rule for ordered actions is written for the highest "
                    f"level, `{self.outputs.actions[0]}`, and its weight may be negative."
                )
            if math.isnan(self.find_sign(pin)):
                raise ValueError(f"Cannot pin `{pin}`: no weight of it would be monotone.")

    def find_sign(self, rule: Rule) -> float:
        """Return the sign that `monotone` requires of the weight: 0 if none, NaN if impossible."""
        if not (signs := dict(self.constraints.monotone)):
            return 0
        predicates = [self.features.predicates[literal.atom.name] for literal in rule.literals]
        directions = [
            find_direction(predicate, self.features.dataset.vocabulary, signs)
            * (1 if literal.positive else -1)
            for predicate, literal in zip(predicates, rule.literals, strict=True)
        ]
        # Where a term is negative, it reverses the direction of the rule's conditions.
        label = predicates[-1].label if rule.per_unit else None
        is_signed = label and not (isinstance(label, LinearTerm) and label.low >= 0)
        if len(required := set(filter(None, directions))) > 1 or (
            is_signed and any(directions[:-1])
        ):
            return math.nan
        return sum(required) * self.outputs.get_orientation(rule.action)

    def find_atom_signs(self, matrix: AtomMatrix) -> np.ndarray:
        """Return `[2, L]`: `find_sign` of each atom and of its negation, for the last action."""
        if matrix not in self._atom_signs:
            rules = (Rule(self.outputs.actions[-1], [Literal(atom)]) for atom in matrix.atoms)
            self._atom_signs[matrix] = np.outer([1, -1], [*map(self.find_sign, rules)])
        return self._atom_signs[matrix]

    def compute_condition_cost(self, conditions: Conditions) -> float:
        """Return the description length of a rule, without its weights."""
        # The first action is the best of many.
        return self.costs.compute_cost(conditions) + math.log(len(self.outputs.actions))

    def compute_weight_cost(self, rule: Rule, weight: float) -> float:
        """Of equivalent rules, the cheapest has a positive weight for another than the default."""
        # Tests against one of two actions read better as tests for the other, even the default.
        is_reversible = len(self.outputs.actions) == 2 and weight < 0 and not rule.per_unit
        is_default = rule.action.name == self.constraints.default_action or is_reversible
        return self.weight_cost + _DEFAULT_ACTION_COST * is_default + _NEGATIVE_COST * (weight < 0)

    def fit(
        self, candidates: Iterable[Iterable[Rule]], start: FittedRuleSet | None = None
    ) -> list[FittedTableRules]:
        keys = [tuple(sorted({*rules, *self.constraints.pins}, key=str)) for rules in candidates]
        for rules in keys:
            if rules not in self._fitted:
                self._record_fit(rules, self._fit_rules(rules, start))
        return [self._fitted[rules] for rules in keys]

    def try_fit(self, start: FittedRuleSet, max_loss: float) -> list[FittedTableRules]:
        """Return the fit of `start`, or nothing as soon as its loss cannot fall to `max_loss`."""
        rules = tuple(sorted({*start.rules, *self.constraints.pins}, key=str))
        if rules not in self._fitted and rules not in self._rejected:
            if (fitted := self._fit_rules(rules, start, max_loss)).loss > max_loss:
                self._rejected.add(rules)
            else:
                self._record_fit(rules, fitted)
        return [self._fitted[rules]] if rules in self._fitted else []

    def rank_removals(self, fitted: FittedTableRules) -> list[RuleSet]:
        groups = (fitted.groups[i] for i in np.argsort(fitted.group_importances, kind="stable"))
        removals = (tuple(fitted.rules[index] for index in group) for group in groups)
        return [rules for rules in removals if set(rules).isdisjoint(self.constraints.pins)]

    def to_tree(self, fitted: FittedTableRules) -> Tree:
        """Return the rule set as a flat tree, with its weights rounded as printed."""
        weights = []
        for group in fitted.groups:
            literals, pins = fitted.rules[group[0]].literals, self.constraints.pins
            scale = self.features.get_scale(literals)
            order = sorted(
                group,
                key=lambda i: (
                    fitted.rules[i] not in pins,
                    -max(fitted.weights[i], -fitted.weights[i] / 2),
                ),
            )
            if fitted.rules[order[0]] not in pins:
                literals = tuple(map(self.features.complement_literal, literals))
            by_rule = {Rule(fitted.rules[i].action, literals): fitted.weights[i] for i in order}
            weights.append((by_rule, scale))
        weights.sort(key=lambda pair: -max(map(abs, pair[0].values())))
        return self.outputs.build_tree(
            weights, fitted, self.loss, lambda: self.compute_scores(fitted)
        )

    def compute_tree_losses(self, trees: Sequence[Tree], rows: np.ndarray) -> np.ndarray:
        """The losses are multiplied by the table's sample weights, scaled to a mean of 1."""
        weight = self.features.sample_weight[rows] / self.features.sample_weight.mean()
        return np.array([self.outputs.compute_tree_losses(tree, rows) * weight for tree in trees])

    def _fit_rules(
        self, rules: RuleSet, start: FittedRuleSet | None, max_loss: float = np.inf
    ) -> FittedTableRules:
        offset, pins = self.outputs.intercept_count, self.constraints.pins
        *intercepts, noise = self.loss.estimate_intercepts_and_noise()
        initial = np.array([*intercepts[:offset], *np.zeros(len(rules)), noise])
        if start is not None:
            known = dict(zip(start.rules, start.weights, strict=True))
            initial[:] = *start.intercepts, *(known.get(rule, 0) for rule in rules), start.noise
        signs = np.append(np.zeros(offset), [self.find_sign(rule) for rule in rules])
        design, prior = self.build_design(rules), self.build_prior(len(rules))
        point, loss, information = fit_design(design, self.loss, initial, prior, signs, max_loss)

        kept = [i for i, rule in enumerate(rules) if point[offset + i] != 0 or rule in pins]
        rules, indices = tuple(rules[index] for index in kept), np.array(kept, np.intp) + offset
        weights, covariance = point[indices], np.linalg.inv(information)[np.ix_(indices, indices)]
        costs = np.array([*map(self.compute_weight_cost, rules, weights)])
        groups = self._group_rules(rules)
        group_costs = [
            self.compute_condition_cost(rules[group[0]].literals) + costs[group].sum()
            for group in groups
        ]
        wald_statistics = (
            weights[group] @ np.linalg.solve(covariance[np.ix_(group, group)], weights[group]) / 2
            for group in groups
        )
        return FittedTableRules(
            rules=rules,
            weights=weights,
            intercepts=point[:offset],
            noise=float(point[-1]),
            loss=loss,
            mdl_score=loss + sum(group_costs),
            importances=weights**2 / covariance.diagonal() / 2 - costs,
            groups=tuple(map(tuple, groups)),
            group_importances=tuple(np.subtract([*wald_statistics], group_costs)),
        )

    def _group_rules(self, rules: RuleSet) -> list[list[int]]:
        """Return the indices of the rules with the same literals. Two pins never share a group."""
        groups: dict[Conditions | Rule, list[int]] = {}
        first_pins = {pin.literals: pin for pin in reversed(self.constraints.pins)}
        for index, rule in enumerate(rules):
            is_separate = rule in self.constraints.pins and rule != first_pins[rule.literals]
            groups.setdefault(rule if is_separate else rule.literals, []).append(index)
        return list(groups.values())
