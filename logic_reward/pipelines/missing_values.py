"""Handle values that the decision-maker knew, but that the table lacks.

The best fit to such a table is a set of overlapping rules in which the true rule does not appear.
So the rules are searched on the complete rows, and then get variants for a missing value.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from logic_reward.data.tables.decisions import find_predicate_columns
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.search.config import TABLE_CONFIG
from logic_reward.search.evaluator import FittedRuleSet, get_mdl_score
from logic_reward.search.tables.evaluator import TableEvaluator
from logic_reward.search.tables.features import TableFeatures

# Losses are compared only if the complete rows, and the others, number this many and this share.
_MIN_ROW_COUNT, _MIN_ROW_SHARE = 200, 0.08


def mask_searched_rows(pilot: TableEvaluator) -> np.ndarray:
    """Return `[N]`: the complete rows if `pilot` fits them far better, and otherwise all."""
    tree, dataset = pilot.to_tree(pilot.best), pilot.features.dataset
    (batch,), all_rows = dataset.batches, np.ones(len(dataset), dtype=bool)
    if isinstance(dataset.distribution, Gaussian):
        return all_rows
    is_complete, is_continued = all_rows.copy(), dataset.step[1:] > 0
    for test in _list_missing_tests(tree.atoms, pilot.features):
        is_missing = test(batch.facts)
        # A column that is missing only at the start of episodes, as a lag is, hides nothing.
        if not is_continued.any() or (is_continued & is_missing[1:] & ~is_missing[:-1]).any():
            is_complete &= ~is_missing
    min_count = max(_MIN_ROW_COUNT, _MIN_ROW_SHARE * len(dataset))
    if min(is_complete.sum(), (~is_complete).sum()) < min_count:
        return all_rows
    expected_counts = np.bincount(batch.actions) * is_complete.mean()
    counts = np.bincount(batch.actions, is_complete)
    # If an action is far rarer in the complete rows, values are not missing at random.
    if (counts < expected_counts / 2 - np.sqrt(expected_counts)).any():
        return all_rows
    (losses,) = pilot.compute_tree_losses([tree], np.arange(len(dataset)))
    max_loss = TABLE_CONFIG.max_loss_ratio * losses[~is_complete].mean()
    return is_complete if losses[is_complete].mean() < max_loss else all_rows


def add_missing_variants(evaluator: TableEvaluator, start: FittedRuleSet) -> None:
    """Add the best variant of the rules in `start`, while that lowers the MDL score."""
    (current,), variants = evaluator.fit([start.rules], start), [*_iter_variants(evaluator, start)]
    while len(current) < evaluator.constraints.max_rules:
        larger = evaluator.fit([(*current.rules, variant) for variant in variants], current)
        if (best := min([current, *larger], key=get_mdl_score)) is current:
            return
        current = best


def _iter_variants(evaluator: TableEvaluator, fitted: FittedRuleSet) -> Iterator[Rule]:
    """Yield each rule with `not measured` in place of each of its literals."""
    for rule in fitted.rules:
        for literal in rule.literals:
            for test in _list_missing_tests([literal.atom], evaluator.features):
                variant = Literal(evaluator.features.add_predicate(test.predicate()))
                if rule.can_add(variant) and variant.atom.name not in evaluator.constraints.bans:
                    yield rule.remove_literal(literal).add_literal(variant)


def _list_missing_tests(atoms: Sequence[Atom], features: TableFeatures) -> list[ColumnTest]:
    columns = find_predicate_columns(
        [atom.name for atom in atoms], features.build_vocabulary(atoms)
    )
    names = {column.name for column in columns if len(column.keys) == 1 and not column.arity}
    return [ColumnTest(Column(name, (name,)), "missing") for name in sorted(names)]
