"""User-defined predicates over a log's columns, such as `fever: temperature > 38`."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Literal

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.predicates.columns import COMPARISONS, Column, ColumnTest
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.predicates.history import TAKEN
from logic_reward.rules.predicates.linear import Linear
from logic_reward.rules.predicates.temporal import Temporal


@dataclass(frozen=True)
class Condition:
    """A labelling function that combines column tests and the names of earlier predicates."""

    operator: Literal["and", "or", "not"]
    parts: tuple[Part, ...]

    def __call__(self, facts: Facts) -> np.ndarray:
        truths = [facts[part] if isinstance(part, str) else part(facts) for part in self.parts]
        if self.operator == "not":
            return ~truths[0]
        # With the rows on the last axis, `[N]` truths broadcast against `[N, m]` ones.
        combine = np.logical_and if self.operator == "and" else np.logical_or
        return reduce(combine, (truth.T for truth in truths)).T

    def iter_leaves(self) -> Iterator[ColumnTest | str]:
        for part in self.parts:
            yield from part.iter_leaves() if isinstance(part, Condition) else [part]


Part = Condition | ColumnTest | str


def is_written(predicate: Predicate) -> bool:
    return isinstance(predicate.label, Condition)


def iter_dependencies(name: str, vocabulary: Vocabulary) -> Iterator[str]:
    """Yield `name` and the names of all predicates in its definition, transitively."""
    visited, pending = set(), [name]
    while pending:
        if (name := pending.pop()) not in visited:
            visited.add(name)
            yield name
            if isinstance(label := vocabulary.predicates[name].label, Condition):
                pending += [leaf for leaf in label.iter_leaves() if isinstance(leaf, str)]


def iter_column_tests(name: str, vocabulary: Vocabulary) -> Iterator[ColumnTest]:
    """Yield the column tests that the predicate `name` depends on.

    A linear form or a comparison depends on the amount of each of its columns.
    """
    for label in (
        vocabulary.predicates[dependency].label
        for dependency in iter_dependencies(name, vocabulary)
    ):
        if isinstance(label, Linear):
            yield from (ColumnTest(column, "amount") for column, _ in label.form.coefficients)
        leaves: Iterable[object] = label.iter_leaves() if isinstance(label, Condition) else [label]
        if isinstance(label, Temporal):
            leaves = (operand.test for operand in label.iter_operands())
        for leaf in leaves:
            if isinstance(leaf, ColumnComparison):
                yield from (ColumnTest(column, "amount") for column in (leaf.left, leaf.right))
            elif isinstance(leaf, ColumnTest):
                yield leaf


def find_numeric_columns(vocabulary: Vocabulary, bans: Collection[str] = ()) -> list[Column]:
    """Return the columns that a threshold or a linear form may read, in vocabulary order.

    Args:
        vocabulary: Its offered predicates read the columns as numbers or flags.
        bans: The names of banned predicates. A ban on a feature names all that read it.
    """
    columns = (
        test.column
        for predicate in vocabulary.offered
        if predicate.name not in bans and not is_written(predicate)
        for test in iter_column_tests(predicate.name, vocabulary)
        if test.kind in (*COMPARISONS, "amount", "flag") and test.column.keys[1:] != (TAKEN,)
    )
    return list(dict.fromkeys(columns))
