"""Derive predicates from the columns of a log."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate, Schema
from logic_reward.data.logs import Log
from logic_reward.data.tables.derivation import Derivation, list_operands
from logic_reward.rules.predicates.columns import (
    CHANGE,
    CHOOSE,
    EACH_ALTERNATIVE,
    MAX_CATEGORIES,
    Column,
    ColumnTest,
    round_thresholds,
)
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.predicates.history import History
from logic_reward.rules.text.formatting import NUMBER

# A category that fewer groups share could identify a person, and cannot support a rule.
_MIN_GROUPS = 5
_QUANTILE_SAMPLE_SIZE = 100_000
_DERIVED_NAME = re.compile(
    rf"(.+?) ((not )?(rising|falling|measured)|([<>]=?|≤) {NUMBER}( or not measured)?|!?= .+)"
)


def build_vocabulary(
    log: Log,
    inputs: Sequence[str],
    written: Iterable[Predicate],
    history: History | None,
    derived: Mapping[str, Derivation] | None = None,
    *,
    trends: bool = True,
) -> Vocabulary:
    """Return the user-defined predicates, followed by the tests of the columns `inputs`.

    A column that a user-defined predicate reads gets no thresholds, nor do those `derived` from it.
    A predicate that reads a column outside `inputs` is included, but is not offered to rules.
    """
    vocabulary, derived = Vocabulary("table"), derived or {}
    names = [str(log.roles.action)] if log.is_continuous else log.action.categories
    for schema in [CHOOSE] if log.slots else map(Schema, names):
        vocabulary.add_schema(schema)
    for predicate in written:
        vocabulary.add_predicate(predicate)
    reads = {
        name: {test.column.name for test in iter_column_tests(name, vocabulary)}
        for name in vocabulary.predicates
    }
    vocabulary = vocabulary.only(name for name, read in reads.items() if read <= set(inputs))
    covered = {column for predicate in vocabulary.offered for column in reads[predicate.name]}
    predicates = history.predicates(list(log.action.categories)) if history else []
    reserved = {name for item in predicates for name in (item.name, item.negation)}
    for name in inputs:
        is_covered = not covered.isdisjoint(list_operands(name, derived))
        tests = _iter_column_tests(
            log, name, covered=is_covered, trends=trends and name not in derived
        )
        predicates += [_create_predicate(test, reserved, inputs) for test in tests]
    return extend_vocabulary(vocabulary, predicates)


def create_column(log: Log, name: str) -> Column:
    """Return the column `name` of the observations that `build_facts` makes from `log`."""
    return Column(name, (name,), EACH_ALTERNATIVE if log.get_width(name) > 1 else 0)


def _create_predicate(
    test: ColumnTest, reserved: set[str | None], inputs: Sequence[str]
) -> Predicate:
    """Return the predicate of `test`, with a suffix if its name could mean another predicate."""
    predicate = test.predicate()
    match = _DERIVED_NAME.fullmatch(predicate.name) if test.kind in ("flag", "amount") else None
    if predicate.name in reserved or (match and match[1] in inputs):
        return replace(predicate, name=f"{predicate.name} (column)", negation=None)
    return predicate


def extend_vocabulary(vocabulary: Vocabulary, predicates: Iterable[Predicate]) -> Vocabulary:
    """Return a copy of `vocabulary` that also offers `predicates`, skipping names that exist."""
    copy = vocabulary.only(predicate.name for predicate in vocabulary.offered)
    for predicate in predicates:
        if predicate.name not in copy.predicates:
            copy.add_predicate(predicate)
    return copy


def find_common_categories(values: pd.Categorical, group: np.ndarray) -> list[str]:
    """Return the sorted categories in `values` that enough of the `[N]` groups share."""
    pairs = pd.DataFrame({"value": values, "group": group}).drop_duplicates()
    group_counts = pairs["value"].value_counts(sort=False)
    min_count = min(_MIN_GROUPS, max(1, (group.max() + 1) // 4))
    return sorted(group_counts.index[group_counts >= min_count])


def is_flag(values: np.ndarray | pd.Categorical) -> bool:
    if isinstance(values, pd.Categorical):
        return False
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def _iter_column_tests(log: Log, name: str, *, covered: bool, trends: bool) -> Iterator[ColumnTest]:
    column, rows, width = create_column(log, name), log.order, log.get_width(name)
    if column.arity and log.slots:
        rows = (rows[:, None] * width + np.arange(width))[log.slots.is_available[rows]]
    values = log.columns[name][rows]
    yield ColumnTest(column, "missing")
    if isinstance(values, pd.Categorical):
        categories = find_common_categories(values, log.group[rows // width])[:MAX_CATEGORIES]
        yield from (ColumnTest(column, "equals", category) for category in categories)
    elif is_flag(values):
        yield ColumnTest(column, "flag")
    else:
        # Policy rules never read the amount. It marks the column as numeric for the rule parser.
        yield ColumnTest(column, "amount")
        yield from () if covered else _iter_threshold_tests(column, values)
        change = Column(name, (name,), CHANGE)
        if trends and not column.arity:
            yield from (ColumnTest(change, kind) for kind in ("rising", "falling"))


def _iter_threshold_tests(column: Column, values: np.ndarray) -> Iterator[ColumnTest]:
    measured = values[~np.isnan(values)]
    sample = measured[:: 1 + len(measured) // _QUANTILE_SAMPLE_SIZE]
    yield from (ColumnTest(column, "above", threshold) for threshold in round_thresholds(sample))
    # Without missing values, these tests would be the negations of the tests above.
    if len(measured) < len(values):
        yield from (
            ColumnTest(column, "below", -threshold) for threshold in round_thresholds(-sample)
        )
