"""Learn rules from a table: a pilot fit, and then the cross-validated search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.sampling import sample_rows
from logic_reward.metrics.baselines import assess_folds
from logic_reward.pipelines.missing_values import add_missing_variants, mask_searched_rows
from logic_reward.rules.assessment import Assessment
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import RuleSet
from logic_reward.search.local_search import search_rules
from logic_reward.search.tables.costs import ConditionCosts
from logic_reward.search.tables.evaluator import TableEvaluator
from logic_reward.search.tables.features import TableFeatures
from logic_reward.search.tables.operators import add_rule, extend_path, search_table
from logic_reward.selection.cross_validation import Selection, select_by_validation

_PILOT_RULE_COUNT = 10


def learn_table_rules(
    dataset: DecisionDataset,
    constraints: Constraints,
    seed: int,
    boosting: bool = False,
    n_jobs: int | None = None,
) -> tuple[Selection, Assessment]:
    """Return the rules for a table and their cross-validated fit. A long table is sampled."""
    is_searched, is_fitted = sample_rows(dataset, np.random.default_rng(seed))
    search = TableSearch(dataset, is_searched, is_fitted, constraints)
    selection = select_by_validation(
        search.run_search,
        dataset.folds.take(is_fitted),
        slack=search.costs.slack,
        n_jobs=n_jobs,
    )
    return selection, assess_folds(selection, dataset, is_fitted, boosting=boosting)


class TableSearch:
    """Searches the rows in the `[N]` mask `is_searched`, and fits weights on those in `is_fitted`.

    A pilot fit with rules of one literal, too coarse to identify single clusters, gives the design
    effect and tells whether missing values hide inputs of the decisions.
    """

    def __init__(
        self,
        dataset: DecisionDataset,
        is_searched: np.ndarray,
        is_fitted: np.ndarray,
        constraints: Constraints,
    ) -> None:
        self._constraints, sample = constraints, dataset.select_rows(is_searched)
        # A lag would stand in for the hidden value of its column.
        pilot_constraints = replace(
            constraints,
            max_literals=1,
            max_rules=max(len(constraints.pins), _PILOT_RULE_COUNT),
            bans=constraints.bans.union(constraints.lagged_columns),
        )
        self._sample = TableFeatures(sample, constraints)
        weight = self._sample.sample_weight
        costs = ConditionCosts(self._sample, weight)
        pilot = TableEvaluator(self._sample, pilot_constraints, weight, costs)
        pilot.check_pins()
        search_rules(pilot, operators=[add_rule], proposers=(), size_radius=0)
        self._is_complete = mask_searched_rows(pilot)
        self._sample_weight = weight * self._is_complete
        self._bans = constraints.bans if self._is_complete.all() else pilot_constraints.bans
        residuals = pilot.compute_residuals(pilot.best)
        self.costs = ConditionCosts(self._sample, self._sample_weight, residuals)
        self._table = self._sample
        if (is_searched != is_fitted).any():
            self._table = TableFeatures(dataset.select_rows(is_fitted), constraints)
            self._table.predicates = self._sample.predicates

    def run_search(self, is_training: np.ndarray, start: Sequence[RuleSet]) -> TableEvaluator:
        """Search the fitted rows in `is_training`. The path of sizes needs no `start`."""
        sample, table, constraints = self._sample, self._table, self._constraints
        in_sample = np.isin(sample.dataset.folds.fold, table.dataset.folds.fold[is_training])
        weight = self._sample_weight * in_sample
        if not weight.any():
            # Every row of positive weight is in the validation fold.
            weight = in_sample * np.finfo(np.float32).eps
        searched = TableEvaluator(sample, replace(constraints, bans=self._bans), weight, self.costs)
        search_table(searched)
        if self._is_complete.all():
            extend_path(searched)
        if table is sample and self._is_complete.all():
            return searched
        weight = table.sample_weight * is_training
        evaluator = TableEvaluator(table, constraints, weight, self.costs, searched.outputs.actions)
        for fitted in searched.best_by_size.values():
            if self._is_complete.all() or len(fitted) <= len(searched.best):
                evaluator.fit([fitted.rules], fitted)
        if not self._is_complete.all():
            add_missing_variants(evaluator, searched.best)
        return evaluator
