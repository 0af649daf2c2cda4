"""Resolve a log's goal, and compute whether it and its conjuncts held after each decision."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.data.logs import Log
from logic_reward.data.logs.names import fold_name, format_suggestion
from logic_reward.data.tables.constancy import is_final
from logic_reward.data.tables.decisions import build_facts, find_predicate_columns, is_last
from logic_reward.data.tables.predicates import create_column, extend_vocabulary, is_flag
from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.predicates.conditions import Condition
from logic_reward.rules.tree import Head


@dataclass(frozen=True, eq=False)
class Outcome:
    """Records whether `head` held after each of the N sorted rows."""

    head: Head
    followed: np.ndarray
    counts: np.ndarray
    """A mask of the valid rows: the outcome is observed and, for a conjunct, was false before."""

    def select_rows(self, mask: np.ndarray) -> Outcome:
        return Outcome(self.head, self.followed[mask], self.counts[mask])


@dataclass(frozen=True, eq=False)
class Goal:
    """The root predicate of a log's tree, with its outcomes."""

    predicate: Predicate
    outcome_columns: frozenset[str]
    """The columns that define the goal and must never be inputs."""
    outcomes: tuple[Outcome, ...]
    """The outcome of the goal, followed by those of its conjuncts."""


def build_goal(name: str, log: Log, written: Sequence[Predicate]) -> Goal:
    """Return the goal for `name`, which is a user-defined predicate or a boolean column.

    A final outcome, such as a discharge, follows either all of an episode's decisions or none.
    Any other goal follows a decision if it holds in the next row.
    """
    goal = _find_goal_predicate(name, log, written)
    if goal.arity:
        raise ValueError(f"The goal {name!r} must not depend on the alternative.")
    vocabulary = extend_vocabulary(Vocabulary("goal"), [*written, goal])
    read = {column.name for column in find_predicate_columns([goal.name], vocabulary)}
    final = {column for column in read if is_final(log, column)}
    facts, episode = build_facts(log, vocabulary, [goal.name]), log.episode[log.order]
    rows = np.arange(len(episode))
    # A blank outcome is unknown, which is different from false.
    is_known = np.ones(len(rows), dtype=bool)
    for column in final if goal in written else read:
        is_known &= ~pd.isna(log.columns[column][log.order])
    if final:
        last_known = np.maximum.accumulate(np.where(is_known, rows, -1))
        after = last_known[np.searchsorted(episode, episode, side="right") - 1]
        is_observed = (after >= 0) & (episode[after] == episode)
    else:
        after = np.minimum(rows + 1, len(rows) - 1)
        is_observed = ~is_last(episode) & is_known[after]
    outcomes = [Outcome(Head(goal.name), facts[goal.name][after], is_observed)]
    for head in _iter_conjuncts(goal.label):
        holds = facts[head.predicate] == head.positive
        tests = (
            ColumnTest(column, "missing")
            for column in find_predicate_columns([head.predicate], vocabulary)
        )
        # A missing measurement does not show that a condition has resolved.
        measured = ~np.any([test(facts) for test in tests], axis=0)
        outcomes.append(Outcome(head, holds[after], is_observed & ~holds & measured[after]))
    return Goal(goal, frozenset(final if goal in written else read), tuple(outcomes))


def _find_goal_predicate(name: str, log: Log, written: Sequence[Predicate]) -> Predicate:
    if found := [
        predicate for predicate in written if fold_name(predicate.name) == fold_name(name)
    ]:
        return found[0]
    if fold_name(name) not in map(fold_name, log.columns):
        hint = format_suggestion(name, [*log.columns, *(predicate.name for predicate in written)])
        raise ValueError(
            f"The goal {name!r} is neither a predicate nor a column that is read.{hint}"
        )
    if not is_flag(log.columns[key := log.find_column(name)]):
        raise ValueError(
            f"The goal column {key!r} must hold true and false. Or define the goal as a "
            f"predicate, such as `recovered: {key} = ...`."
        )
    return ColumnTest(create_column(log, key), "flag").predicate()


def _iter_conjuncts(part: object) -> Iterator[Head]:
    """Yield the named predicates, possibly negated, of which `part` is the conjunction."""
    match part:
        case str():
            yield Head(part)
        case Condition("not", (str() as name,)):
            yield Head(name, positive=False)
        case Condition("and", parts):
            yield from (head for operand in parts for head in _iter_conjuncts(operand))
