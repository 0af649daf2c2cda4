"""Converts a table to transitions between states, for reward recovery."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.logs import Log, read_columns
from logic_reward.data.tables.decisions import (
    build_decisions,
    build_facts_from_columns,
    get_column_categories,
    is_last,
)
from logic_reward.data.tables.predicates import extend_vocabulary, find_common_categories, is_flag
from logic_reward.rules.predicates.columns import (
    Column,
    ColumnTest,
    build_category_predicates,
    build_numeric_predicates,
)


def build_transitions(
    log: Log, terminated: str | None = None, written: Iterable[Predicate] = ()
) -> DecisionDataset:
    """Return one transition per row, sorted by episode and time. A row's columns are its state.

    The result's `episode` is the log's group, which is the unit of splitting and resampling.

    Args:
        log: The table, with no columns but those of the state and `terminated`.
        terminated: The column that is true where a decision terminates its episode. Without it,
            every episode is truncated.
        written: User-defined predicates, which precede those derived from the columns.
    """
    terminated = None if terminated is None else log.find_column(terminated)
    predicates = list(written)
    for name in log.columns:
        if name != terminated:
            predicates += _derive_predicates(log, name)
    vocabulary = extend_vocabulary(Vocabulary("table", actions=log.action.categories), predicates)
    (group,) = build_decisions(log, vocabulary).batches
    has_next_row, is_terminated = ~is_last(group.episode), _read_terminations(log, terminated)
    if (is_early := is_terminated & has_next_row).any():
        location = log.describe_row(log.order[is_early.argmax()])
        raise ValueError(f"{terminated!r} is true in {location}, but its episode has later rows.")
    group = replace(
        group,
        episode=log.group[log.order],
        successors=group.facts.take(np.where(has_next_row, np.arange(len(group)) + 1, 0)),
        has_successor=has_next_row | is_terminated,
        terminated=is_terminated,
    )
    return DecisionDataset(vocabulary, (group,))


def read_state_facts(frame: pd.DataFrame, vocabulary: Vocabulary) -> Facts:
    """Return the facts of rows that have the columns which the offered predicates read."""
    names = (predicate.name for predicate in vocabulary.offered)
    columns = read_columns(frame, get_column_categories(names, vocabulary))
    return build_facts_from_columns(columns, len(frame), vocabulary)


def _derive_predicates(log: Log, name: str) -> list[Predicate]:
    column, values = Column(name, (name,)), log.columns[name]
    if isinstance(values, pd.Categorical):
        return build_category_predicates(column, find_common_categories(values, log.group))
    # A per-unit rule reads a missing value as 0, so its offset needs a rule of its own.
    missing = [ColumnTest(column, "missing").predicate()] if np.isnan(values).any() else []
    return [*build_numeric_predicates(column, values), *missing]


def _read_terminations(log: Log, terminated: str | None) -> np.ndarray:
    if terminated is None:
        return np.zeros(len(log.order), dtype=bool)
    if not is_flag(values := log.columns[terminated]):
        raise ValueError(f"terminated must name a column of true and false, not {terminated!r}.")
    if (is_blank := np.isnan(values)).any():
        location = log.describe_row(int(is_blank.argmax()))
        raise ValueError(f"Column {terminated!r} is empty in {location}. Write true or false.")
    return values[log.order] == 1
