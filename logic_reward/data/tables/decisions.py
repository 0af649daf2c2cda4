"""Convert a log's rows to facts and decisions. A row's facts never depend on a later row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from logic_envs import Facts, Vocabulary
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.data.logs.log import Log, Values
from logic_reward.data.tables.minimization import get_categories
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.predicates.columns import AVAILABLE, CHANGE, Column
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.predicates.history import PREVIOUS, TAKEN


def build_decisions(log: Log, vocabulary: Vocabulary) -> DecisionDataset:
    """Return one decision per row, sorted by episode and time, without successor states."""
    facts = build_facts(log, vocabulary, (predicate.name for predicate in vocabulary.offered))
    episode, unknown = log.episode[log.order], np.zeros(len(facts), dtype=bool)
    step = np.arange(len(episode)) - np.searchsorted(episode, episode)
    batch = DecisionBatch(
        facts,
        encode_actions(log, vocabulary),
        episode,
        step,
        facts,
        unknown,
        unknown,
        sample_weight=None if log.sample_weight is None else log.sample_weight[log.order],
    )
    if log.amounts is None or not log.is_continuous:
        return DecisionDataset(vocabulary, (batch,))
    # An amount that is never negative is not predicted to be.
    low = -np.inf if (log.amounts < 0).any() else 0.0
    return DecisionDataset(vocabulary, (batch,), distribution=Gaussian((low,), (np.inf,), (1.0,)))


def mask_scored_rows(log: Log) -> np.ndarray:
    """Return the mask of the sorted rows with a known action and a weight above 0."""
    has_weight = True if log.sample_weight is None else log.sample_weight > 0
    return (log.action.notna() & has_weight)[log.order]


def build_facts(log: Log, vocabulary: Vocabulary, names: Iterable[str]) -> Facts:
    """Return the facts of the sorted rows, for the columns that the predicates `names` read."""
    tests = {test for name in names for test in iter_column_tests(name, vocabulary)}
    columns = {test.column for test in tests}
    for name in sorted({test.column.name for test in tests if test.kind == "flag"}):
        _check_binary(log, name)
    changing = {
        column.keys[0] for column in columns if column.keys[1:] == () and column.index == CHANGE
    }
    keys = sorted({column.keys[0] for column in columns})
    history = np.dtype([(PREVIOUS, object), (TAKEN, bool, len(vocabulary.schemas))])
    types: list[tuple[Any, ...]] = [
        (key, _get_dtype(log.columns[key]), 2 if key in changing else log.get_width(key))
        if key in log.columns
        else (key, history)
        for key in keys
    ]
    if log.slots:
        types.append((AVAILABLE.name, bool, log.slots.is_available.shape[1]))
    # Fill one column at a time, so that a large log is never in memory twice.
    observations, episode = np.empty(len(log.order), dtype=types), log.episode[log.order]
    for key in keys:
        if key not in log.columns:
            _fill_history(observations[key], log, vocabulary)
            continue
        values = _to_array(log.columns[key]).reshape(len(episode), -1)[log.order]
        observations[key] = _append_change(values[:, 0], episode) if key in changing else values
    if log.slots:
        observations[AVAILABLE.name] = log.slots.is_available[log.order]
    return vocabulary.facts(observations)


def build_facts_from_columns(
    columns: Mapping[str, Values], count: int, vocabulary: Vocabulary
) -> Facts:
    """Return the facts of `count` independent rows, which have no episode history."""
    arrays = {name: _to_array(values) for name, values in columns.items()}
    return vocabulary.facts(arrays or np.empty((count, 0)))


def find_predicate_columns(names: Iterable[str], vocabulary: Vocabulary) -> set[Column]:
    return {test.column for name in names for test in iter_column_tests(name, vocabulary)}


def get_column_categories(
    names: Iterable[str], vocabulary: Vocabulary
) -> dict[str, list[str] | None]:
    """Return each column that `names` read, with its stored categories or else None."""
    categories = get_categories(vocabulary.predicates, vocabulary)
    return {name: categories.get(name) for name in find_input_columns(names, vocabulary)}


def find_input_columns(names: Iterable[str], vocabulary: Vocabulary) -> list[str]:
    """Return the sorted table columns, other than the action, that the predicates `names` read."""
    columns = find_predicate_columns(names, vocabulary)
    return sorted({column.name for column in columns if len(column.keys) == 1})


def encode_actions(log: Log, vocabulary: Vocabulary) -> np.ndarray:
    """Return the sorted rows' `[N]` action indices, with -1 for a blank, or `[N, 1]` amounts."""
    if log.amounts is not None and log.is_continuous:
        return log.amounts[log.order, None]
    if log.slots:
        return log.action.codes[log.order].astype(np.intp)
    names = [schema.name for schema in vocabulary.schemas]
    return log.action.set_categories(names).codes[log.order].astype(np.intp)


def shift_within_episodes(values: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Return the previous row's integer in `values`, or -1 in the first row of an episode."""
    return np.where(np.diff(episode, prepend=-1) == 0, np.roll(values, 1), -1)


def is_last(episode: np.ndarray) -> np.ndarray:
    """Return a mask of the last row of each episode, given sorted `episode` indices."""
    return np.diff(episode, append=-1) != 0


def _check_binary(log: Log, name: str) -> None:
    """Raise if a column that a predicate reads as true or false holds any other number."""
    if not isinstance(values := log.columns.get(name), np.ndarray):
        return
    if (is_invalid := ~np.isin(values, (0, 1)) & ~np.isnan(values)).any():
        index = int(is_invalid.argmax())
        location = log.describe_row(index // log.get_width(name))
        raise ValueError(
            f"Column {name!r} is {values[index]:g} in {location}, but it held only 0 "
            "and 1 when the rules were fitted. Recode it as 0 or 1, refit on rows with such "
            f"values, or edit the rules to use a threshold, such as `{name} > 0`."
        )


def _get_dtype(values: Values) -> type:
    return object if isinstance(values, pd.Categorical) else float


def _to_array(values: Values) -> np.ndarray:
    if isinstance(values, pd.Categorical):
        return np.array([*values.categories, None], dtype=object)[values.codes]
    return values


def _append_change(values: np.ndarray, episode: np.ndarray) -> np.ndarray:
    """Return `[N, 2]`: each value, and its change since the episode's previous measurement."""
    rows = np.arange(len(values))
    last = shift_within_episodes(
        np.maximum.accumulate(np.where(np.isnan(values), -1, rows)), episode
    )
    earlier = np.where((last >= 0) & (episode[last] == episode), values[last], np.nan)
    return np.column_stack([values, values - earlier])


def _fill_history(history: np.ndarray, log: Log, vocabulary: Vocabulary) -> None:
    episode, names = log.episode[log.order], [schema.name for schema in vocabulary.schemas]
    actions, rows = encode_actions(log, vocabulary), np.arange(len(episode))
    # An unknown action is none of the labels, but the decision after it is not the first.
    previous = shift_within_episodes(np.where(actions < 0, len(names), actions), episode)
    history[PREVIOUS] = np.array([*names, "", None], dtype=object)[previous]
    first = np.searchsorted(episode, episode)
    for action in range(len(names)):
        latest = np.maximum.accumulate(np.where(previous == action, rows, -1))
        history[TAKEN][:, action] = latest > first
