"""Remove from a table's vocabulary the data values that its rules do not read."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from logic_envs import Vocabulary
from logic_reward.data.logs.labels import match_labels
from logic_reward.rules.predicates.columns import COMPARISONS, ColumnTest
from logic_reward.rules.predicates.conditions import iter_column_tests, iter_dependencies
from logic_reward.rules.predicates.linear import LinearTerm
from logic_reward.rules.sizes import SizeRow, SizeTable
from logic_reward.rules.tree import Tree


def minimize_vocabulary(vocabulary: Vocabulary, used_names: Iterable[str]) -> Vocabulary:
    """Return a copy without the categories and thresholds that `used_names` do not depend on.

    Predicates that hold no value from the table stay, so that edited rules can use them.
    """
    required = {name for used in used_names for name in iter_dependencies(used, vocabulary)}
    categories = get_categories(required, vocabulary)

    def is_retained(name: str) -> bool:
        label = vocabulary.predicates[name].label
        is_threshold = isinstance(label, ColumnTest) and label.kind in COMPARISONS
        if is_threshold or isinstance(label, LinearTerm):
            return name in required
        # The reader would map an unlisted `250.10` to a listed `250.1`, so both must stay.
        return all(
            match_labels(values, categories.get(column, [])).keys() == set(values)
            for column, values in get_categories([name], vocabulary).items()
        )

    retained = {name: item for name, item in vocabulary.predicates.items() if is_retained(name)}
    minimal = vocabulary.only(item.name for item in vocabulary.offered if item.name in retained)
    minimal.predicates = retained
    return minimal


def minimize_size_table(table: SizeTable, tree: Tree, vocabulary: Vocabulary) -> SizeTable:
    """Return `table` without the rows that read a category which `tree` does not read."""
    allowed = get_categories(tree.predicates, vocabulary)

    def is_allowed(row: SizeRow) -> bool:
        categories = get_categories(row.tree.predicates, vocabulary).items()
        return all(set(values) <= set(allowed.get(column, ())) for column, values in categories)

    return replace(table, rows=tuple(filter(is_allowed, table)))


def get_categories(names: Iterable[str], vocabulary: Vocabulary) -> dict[str, list[str]]:
    """Return, by column, the sorted categories that the predicates `names` test for."""
    categories: dict[str, set[str]] = {}
    for test in (test for name in names for test in iter_column_tests(name, vocabulary)):
        if test.kind == "equals" and isinstance(test.value, str) and len(test.column.keys) == 1:
            categories.setdefault(test.column.name, set()).add(test.value)
    return {column: sorted(values) for column, values in categories.items()}
