"""Fit candidate rule sets, rank them by MDL score, and keep the best of each size."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from logic_reward.data.choice_sets import ChoiceSets, build_choice_sets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.base import Fit, Objective
from logic_reward.rules.evaluate import add_rule_scores, compute_activations
from logic_reward.rules.predicates.definitions import compute_definition_cost, compute_rule_cost
from logic_reward.rules.rule import Atom, Rule, list_actions, list_atoms
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.arrangement.arranger import TreeArranger
from logic_reward.search.config import SEARCH_CONFIG, Constraints
from logic_reward.search.pool import LiteralPool, build_literal_pools
from logic_reward.search.rare_actions import MergedActions, merge_rare_actions

RuleSet = tuple[Rule, ...]

# A batch shares one projection of the choice sets, which grows with its number of distinct rules.
_MAX_NEW_RULES_PER_BATCH = 8
_INITIAL_WEIGHT = 1.5


@dataclass(frozen=True, eq=False)
class FittedRuleSet:
    """A set of rules with its fitted parameters."""

    rules: RuleSet
    weights: np.ndarray
    intercepts: np.ndarray
    noise: float
    loss: float
    mdl_score: float
    """The loss plus the description length of the rules, both in nats."""
    importances: np.ndarray
    """For each rule, an estimate of the rise in loss if it is removed and the rest refitted."""

    def __len__(self) -> int:
        return len(self.rules)

    def is_better_than(self, other: FittedRuleSet) -> bool:
        return is_material_gain(self.mdl_score, other.mdl_score)


def get_mdl_score(fitted: FittedRuleSet) -> float:
    return fitted.mdl_score


def is_material_gain(score: float, previous_score: float) -> bool:
    """Return whether a gain justifies more search. On noisy data a tiny one always exists."""
    min_gain = max(SEARCH_CONFIG.min_gain, SEARCH_CONFIG.min_relative_gain * abs(previous_score))
    return previous_score - score > min_gain


class RuleSetEvaluator(ABC):
    """Remembers every fitted rule set and the best of each size. Search and selection read this."""

    dataset: DecisionDataset

    def __init__(self, constraints: Constraints) -> None:
        self.constraints = constraints
        self.best_by_size: dict[int, FittedRuleSet] = {}
        self.local_moves: dict[RuleSet, FittedRuleSet] = {}
        """For each rule set that local search has expanded, the one that it moved to."""
        self._fitted: dict[RuleSet, Any] = {}

    @property
    def best(self) -> FittedRuleSet:
        return min(self.best_by_size.values(), key=get_mdl_score)

    def list_fitted_rules(self) -> list[Rule]:
        return list(dict.fromkeys(rule for rules in self._fitted for rule in rules))

    def rank_rule_sets(self) -> list[FittedRuleSet]:
        """Return every allowed rule set that has been fitted, by ascending MDL score."""
        limit, distinct = self.constraints.max_rules, dict.fromkeys(self._fitted.values())
        return sorted((fitted for fitted in distinct if len(fitted) <= limit), key=get_mdl_score)

    def rank_removals(self, fitted: Any) -> list[RuleSet]:
        """Return the weights of each unpinned rule, by ascending importance."""
        ranked = (fitted.rules[index] for index in np.argsort(fitted.importances, kind="stable"))
        return [(rule,) for rule in ranked if rule not in self.constraints.pins]

    @abstractmethod
    def fit(
        self, candidates: Iterable[Iterable[Rule]], start: FittedRuleSet | None = None
    ) -> list[Any]:
        """Fit each rule set, with the pinned rules added and rules of weight 0 removed.

        Args:
            candidates: The rule sets.
            start: A similar rule set, whose parameters initialise the fits.
        """

    @abstractmethod
    def to_tree(self, fitted: Any) -> Tree:
        """Return the rule set as a flat tree, without heads or parents."""

    @abstractmethod
    def compute_tree_losses(self, trees: Sequence[Tree], rows: np.ndarray) -> np.ndarray:
        """Return `[trees, rows]` losses on some of the decisions, whatever their weights."""

    def _record_fit(self, rules: RuleSet, fitted: FittedRuleSet) -> None:
        fitted = self._fitted[rules] = self._fitted.setdefault(fitted.rules, fitted)
        incumbent = self.best_by_size.get(len(fitted))
        if len(fitted) <= self.constraints.max_rules and (
            incumbent is None or fitted.mdl_score < incumbent.mdl_score
        ):
            self.best_by_size[len(fitted)] = fitted


class CandidateEvaluator(RuleSetEvaluator):
    """Fits each rule set once, on weighted decisions.

    Args:
        dataset: The decisions.
        objective: Defines the loss.
        constraints: Limit the rule sets, and set the description length.
        sample_weight: `[N]`, by default 1. A decision of weight 0 influences no fit.
        atoms: Those that rules may use; by default all of the vocabulary's.
        decision_choice_sets: One choice set per decision, if they have been built already.
    """

    def __init__(
        self,
        dataset: DecisionDataset,
        objective: Objective,
        constraints: Constraints | None = None,
        sample_weight: np.ndarray | None = None,
        *,
        atoms: Sequence[Atom] | None = None,
        decision_choice_sets: ChoiceSets | None = None,
    ) -> None:
        super().__init__(constraints or Constraints())
        self.dataset, self.objective = dataset, objective
        self.sample_weight = np.ones(len(dataset)) if sample_weight is None else sample_weight * 1.0
        if decision_choice_sets is None:
            validate_constraints(self.constraints, dataset, objective)
            if atoms is None:
                atoms = list_atoms(dataset.vocabulary, numeric=objective.per_unit)
            decision_choice_sets = build_choice_sets(
                dataset, atoms, objective.build_targets(dataset)
            )
        self.decision_choice_sets = decision_choice_sets
        self._shared_pools: dict[Atom, LiteralPool] = {}

    def copy_with_weights(
        self, sample_weight: np.ndarray, constraints: Constraints | None = None
    ) -> CandidateEvaluator:
        """Return an empty evaluator that shares this one's choice sets and literal pools."""
        evaluator = CandidateEvaluator(
            self.dataset,
            self.objective,
            constraints or self.constraints,
            sample_weight,
            decision_choice_sets=self.decision_choice_sets,
        )
        evaluator._shared_pools = self._shared_pools
        return evaluator

    @cached_property
    def _weighted_choice_sets(self) -> ChoiceSets:
        weighted = replace(self.decision_choice_sets, sample_weight=self.sample_weight)
        return weighted.take(np.flatnonzero(self.sample_weight)).merge_duplicates()

    @cached_property
    def _merged_actions(self) -> MergedActions | None:
        if not self.objective.can_merge_actions:
            return None
        return merge_rare_actions(self._weighted_choice_sets, self.constraints)

    @cached_property
    def choice_sets(self) -> ChoiceSets:
        """The distinct choice sets of positive weight, on which rule sets are fitted."""
        merged = self._merged_actions
        return self._weighted_choice_sets if merged is None else merged.choice_sets

    @property
    def actions(self) -> tuple[Atom, ...]:
        return self.choice_sets.patterns.actions

    @cached_property
    def pools(self) -> dict[Atom, LiteralPool]:
        """For each action that may have rules, the literals that distinguish its patterns."""
        patterns, bans = self.choice_sets.patterns, self.constraints.bans
        atoms = [atom for atom in patterns.atoms if atom.name not in bans]
        if self._merged_actions:
            return build_literal_pools(patterns, self._merged_actions.kept, atoms)
        if not self._shared_pools:
            self._shared_pools.update(build_literal_pools(patterns, self.actions, atoms))
        return self._shared_pools

    @cached_property
    def literal_cost(self) -> float:
        """The description length of one literal."""
        return float(np.log(max(2, *(len(pool.literals) for pool in self.pools.values()))))

    @cached_property
    def rule_cost(self) -> float:
        """The description length of a rule's action and weight."""
        return compute_rule_cost(len(self.dataset.vocabulary.schemas), self.sample_weight.sum())

    def compute_condition_cost(self, rule: Rule) -> float:
        """Return the description length of a rule's literals."""
        count = len(rule.literals)
        charged_count = min(count, 1) + self.constraints.brevity * max(count - 1, 0)
        is_default = rule.action.name == self.constraints.default_action
        return self.literal_cost * charged_count + self.rule_cost * is_default

    def compute_description_length(self, rules: Sequence[Rule]) -> float:
        names = {literal.atom.name for rule in rules for literal in rule.literals}
        definition_cost = compute_definition_cost(names, self.dataset.vocabulary)
        return float(
            self.rule_cost * len(rules)
            + sum(map(self.compute_condition_cost, rules))
            + self.constraints.definition_price * definition_cost
        )

    def fit(
        self, candidates: Iterable[Iterable[Rule]], start: FittedRuleSet | None = None
    ) -> list[FittedRuleSet]:
        keys = [self._normalize_rule_set(rules) for rules in candidates]
        for batch in _iter_batches(dict.fromkeys(key for key in keys if key not in self._fitted)):
            self._fit_batch(batch, start)
        return [self._fitted[key] for key in keys]

    def compute_activations(self, rules: Sequence[Rule]) -> np.ndarray:
        """Return `[P, rules]` activations on the patterns of `choice_sets`."""
        return compute_activations(rules, self.choice_sets.patterns, hinge=self.constraints.hinge)

    def compute_scores(self, fitted: FittedRuleSet) -> np.ndarray:
        """Return `[P]` scores on the patterns of `choice_sets`."""
        intercepts = fitted.intercepts[self.choice_sets.patterns.schema]
        return self.add_scores(intercepts, fitted.rules, fitted.weights)

    def add_scores(
        self, scores: np.ndarray, rules: Sequence[Rule], weights: Iterable[float]
    ) -> np.ndarray:
        patterns, hinge = self.choice_sets.patterns, self.constraints.hinge
        return add_rule_scores(scores, rules, weights, patterns, hinge=hinge)

    def to_tree(self, fitted: FittedRuleSet) -> Tree:
        intercepts = fitted.intercepts
        if self._merged_actions:
            intercepts = self._merged_actions.expand_intercepts(intercepts, fitted.noise)
        names = (schema.name for schema in self.dataset.vocabulary.schemas)
        tree = Tree(
            tuple(map(Node, fitted.rules, fitted.weights.tolist())),
            tuple(zip(names, intercepts.tolist(), strict=True)),
            hinge=self.constraints.hinge,
            distribution=self.dataset.distribution,
        )
        return self.objective.apply_noise(tree, fitted.noise)

    def arrange_tree(self, tree: Tree) -> Tree:
        """Return a flat tree with the heads and parents that the decisions support."""
        return self._arranger.arrange_tree(tree)

    @cached_property
    def _arranger(self) -> TreeArranger:
        return TreeArranger(self.dataset, self.decision_choice_sets)

    def compute_tree_losses(self, trees: Sequence[Tree], rows: np.ndarray) -> np.ndarray:
        choice_sets = self.decision_choice_sets.take(rows)
        return np.array([self.objective.compute_tree_losses(tree, choice_sets) for tree in trees])

    def _normalize_rule_set(self, rules: Iterable[Rule]) -> RuleSet:
        distinct = {*rules, *self.constraints.pins}
        if self._merged_actions:
            distinct = {rule for rule in distinct if rule.action in self.pools}
        return tuple(sorted(distinct, key=str))

    def _fit_batch(self, batch: Sequence[RuleSet], start: FittedRuleSet | None) -> None:
        columns = {rule: index for index, rule in enumerate(dict.fromkeys(sum(batch, ())))}
        choice_sets, activations = self.choice_sets.project_onto_rules(
            [*columns], self.constraints.hinge
        )
        schema_count, is_shared = len(self.actions), self.constraints.shared_weight
        width = schema_count + (1 if is_shared else max(map(len, batch)))
        features = np.zeros((len(batch), len(activations), width))
        features[:, np.arange(len(activations)), choice_sets.patterns.schema] = 1
        for rule_features, rules in zip(features[:, :, schema_count:], batch, strict=True):
            values = activations[:, [columns[rule] for rule in rules]]
            rule_features[:, : len(rules)] = values.sum(1, keepdims=True) if is_shared else values
        initial = None
        # A start from an evaluator with other weights may have merged another number of actions.
        if start is not None and len(start.intercepts) == schema_count and not is_shared:
            initial = _initialize_fit(batch, start, width)
        fit = self.objective.fit(choice_sets, features, initial)
        scores = (features @ fit.coefficients[:, :, None])[:, :, 0]
        losses = (
            self.objective.compute_losses(choice_sets, scores, fit.noise)
            @ choice_sets.sample_weight
        )
        # The Wald statistic, or the squared scores where the objective gives no variances.
        precisions = (features**2).sum(axis=1) if fit.variances is None else 1 / fit.variances
        importances = fit.coefficients**2 * precisions / 2
        for index, rules in enumerate(batch):
            weights, importance = (
                np.resize(values[index, schema_count:], len(rules))
                for values in (fit.coefficients, importances)
            )
            is_kept = (weights != 0) | np.array(
                [rule in self.constraints.pins for rule in rules], bool
            )
            kept, loss = tuple(compress(rules, is_kept)), float(losses[index])
            fitted = FittedRuleSet(
                rules=kept,
                weights=weights[is_kept],
                intercepts=fit.coefficients[index, :schema_count],
                noise=float(fit.noise[index]),
                loss=loss,
                mdl_score=loss + self.compute_description_length(kept),
                importances=importance[is_kept],
            )
            self._record_fit(rules, fitted)


def validate_constraints(
    constraints: Constraints, dataset: DecisionDataset, objective: Objective
) -> None:
    """Raise `ValueError` for a pin or a ban that is not in the dataset's vocabulary."""
    vocabulary = dataset.vocabulary
    if unknown := sorted(constraints.bans - set(vocabulary.predicates)):
        raise ValueError(f"Cannot ban {unknown[0]!r}: {vocabulary.name} has no such predicate.")
    atoms = set(list_atoms(vocabulary, numeric=objective.per_unit))
    for rule in constraints.pins:
        if rule.per_unit and not objective.per_unit:
            raise ValueError(
                f"Cannot pin `{rule}`: this fit learns no `per` terms. Add it with `with_rules`."
            )
        rule_atoms = [literal.atom for literal in rule.literals]
        is_known = all(atom in atoms and atom.is_bound_by(rule.action) for atom in rule_atoms)
        if not is_known or rule.action not in list_actions(vocabulary):
            raise ValueError(f"Cannot pin `{rule}`: it is not a rule over {vocabulary.name}.")


def _initialize_fit(batch: Sequence[RuleSet], start: FittedRuleSet, width: int) -> Fit:
    """A new rule starts at the weight of the rule that it replaces, if there is one."""
    known = dict(zip(start.rules, start.weights, strict=True))
    coefficients = np.zeros((len(batch), width))
    for row, rules in zip(coefficients, batch, strict=True):
        removed = {rule.action: weight for rule, weight in known.items() if rule not in rules}
        weights = [known.get(rule, removed.get(rule.action, _INITIAL_WEIGHT)) for rule in rules]
        row[: len(start.intercepts) + len(rules)] = [*start.intercepts, *weights]
    return Fit(coefficients, np.full(len(batch), start.noise))


def _iter_batches(rule_sets: Iterable[RuleSet]) -> Iterator[list[RuleSet]]:
    batch: list[RuleSet] = []
    distinct: set[Rule] = set()
    for rules in rule_sets:
        if batch and len(distinct.union(rules)) > len(rules) + _MAX_NEW_RULES_PER_BATCH:
            yield batch
            batch, distinct = [], set()
        batch.append(rules)
        distinct.update(rules)
    if batch:
        yield batch
