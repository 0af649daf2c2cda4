"""Divide a table's episodes among strategies, and learn and measure the rules of each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from logic_envs import Vocabulary
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.tables.goals import Outcome
from logic_reward.data.tables.predicates import extend_vocabulary
from logic_reward.metrics.assessment import RULES
from logic_reward.metrics.baselines import TRAINING_ROWS, assess_log, count_transitions
from logic_reward.metrics.rule_statistics import RuleStatistics
from logic_reward.pipelines.mixture import split_by_strategy
from logic_reward.pipelines.tables import learn_table_rules
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.predicates.history import TAKEN
from logic_reward.rules.sizes import Evidence, SizeRow, SizeTable
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import Constraints
from logic_reward.selection.cross_validation import Selection
from logic_reward.selection.stability import compute_table_stability


@dataclass(frozen=True, eq=False)
class TableFit:
    """The strategies of a table, in descending order of prior."""

    vocabulary: Vocabulary
    """The table's vocabulary, with the refined thresholds of all strategies."""
    priors: Sequence[float]
    size_tables: Sequence[SizeTable]
    assessment: Assessment


def learn_table_strategies(
    dataset: DecisionDataset,
    constraints: Constraints,
    count: int | None,
    outcomes: Sequence[Outcome],
    seed: int,
    boosting: bool = False,
    n_jobs: int | None = None,
) -> TableFit:
    """Learn `count` strategies, or as many as validation selects if `count` is None.

    One strategy is cross-validated on all rows. An episode is assigned to one of several by its
    own actions, so a mixture is instead scored on the first fold, which trains no stage.
    """
    is_held_out = dataset.folds.is_held_out
    training = dataset if count == 1 else dataset.select_rows(~is_held_out)
    split_constraints = _ban_cumulative_history(constraints, dataset.vocabulary)
    # The episodes are assigned by trees without terms.
    pins = tuple(pin for pin in constraints.pins if not pin.per_unit)
    split_constraints = replace(split_constraints, pins=pins)
    priors, subsets = zip(*split_by_strategy(training, split_constraints, count, seed), strict=True)
    if len(subsets) == 1:
        selection, assessment = learn_table_rules(dataset, constraints, seed, boosting, n_jobs)
        sizes = _build_size_table(selection, dataset, outcomes)
        return TableFit(selection.evaluator.dataset.vocabulary, priors, [sizes], assessment)

    vocabulary, tables = dataset.vocabulary, []
    for subset in subsets:
        selection, _ = learn_table_rules(subset, constraints, seed, n_jobs=n_jobs)
        vocabulary = extend_vocabulary(vocabulary, selection.evaluator.dataset.vocabulary.offered)
        rows = np.isin(dataset.episode, subset.episode)
        subset_outcomes = [
            replace(outcome, followed=outcome.followed[rows], counts=outcome.counts[rows])
            for outcome in outcomes
        ]
        tables.append(_build_size_table(selection, subset, subset_outcomes))

    has_held_out = is_held_out.any()
    scored = dataset.select_rows(is_held_out) if has_held_out else dataset
    scored, transitions = scored.replace_vocabulary(vocabulary), count_transitions(training)
    selected = [table[table.chosen or 0].tree for table in tables]

    def assess_mixture(trees: Sequence[Tree]) -> Assessment:
        source = "held-out episodes" if has_held_out else TRAINING_ROWS
        return assess_log(list(zip(priors, trees, strict=True)), scored, transitions, source)

    def score_row(row: SizeRow, index: int) -> SizeRow:
        """Replace the folds' loss with that of the mixture in which `row` is strategy `index`."""
        if not has_held_out:
            return row
        trees = [*selected[:index], row.tree, *selected[index + 1 :]]
        return replace(row, held_out_loss=assess_mixture(trees).overall[RULES].log_loss)

    tables = [
        replace(table, rows=tuple(score_row(row, index) for row in table))
        for index, table in enumerate(tables)
    ]
    return TableFit(vocabulary, priors, tables, assess_mixture(selected))


def _ban_cumulative_history(constraints: Constraints, vocabulary: Vocabulary) -> Constraints:
    """Ban the `has been` predicates, with which one tree can imitate several strategies."""
    names = {
        predicate.name
        for predicate in vocabulary.offered
        if isinstance(test := predicate.label, ColumnTest) and test.column.keys[1:] == (TAKEN,)
    }
    return replace(constraints, bans=constraints.bans | names)


def _build_size_table(
    selection: Selection, dataset: DecisionDataset, outcomes: Sequence[Outcome]
) -> SizeTable:
    """Return the tree of each size, with its statistics on all rows of `dataset`."""
    evaluator, folds = selection.evaluator, dataset.folds
    trees = list(selection.path.values())
    statistics = RuleStatistics(
        dataset.replace_vocabulary(evaluator.dataset.vocabulary), folds.cluster, tuple(outcomes)
    )
    stability = compute_table_stability(selection, [rule for tree in trees for rule in tree.rules])
    names, action_counts = [schema.name for schema in dataset.vocabulary.schemas], [len(dataset)]
    if len(names) > 1:
        action_counts = np.bincount(dataset.batches[0].actions, minlength=len(names)).tolist()

    def compute_evidence(node: Node) -> Evidence:
        support, action_count = node.support, action_counts[names.index(node.rule.action.name)]
        followed, fired = (support.followed, support.decisions) if support else (0, 0)
        precision, recall = followed / max(fired, 1), followed / max(action_count, 1)
        return Evidence(precision, recall, stability[node.rule])

    is_held_out, rows = folds.has_whole_groups and selection.folds, []
    for tree in statistics.measure_trees(trees):
        loss = float(selection.compute_losses(len(tree)).mean()) if is_held_out else None
        rows.append(SizeRow(tree, loss, tuple(map(compute_evidence, tree))))
    return SizeTable(tuple(rows), selection.size)
