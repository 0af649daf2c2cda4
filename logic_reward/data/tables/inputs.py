"""Turn a parsed log into what rules may read: screened, arranged and derived columns."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.data.logs import Log
from logic_reward.data.logs.names import as_list, find_column, fold_name
from logic_reward.data.tables.alternatives import (
    arrange_choices,
    infer_long_format,
    infer_wide_format,
)
from logic_reward.data.tables.constancy import is_copied_outcome
from logic_reward.data.tables.derivation import SUMMARY_KINDS, list_operands
from logic_reward.data.tables.goals import Goal, build_goal
from logic_reward.data.tables.layout import Layout
from logic_reward.data.tables.predicates import build_vocabulary
from logic_reward.data.tables.proposals import derive_columns
from logic_reward.data.tables.screening import find_excluded_columns, find_idle_action
from logic_reward.data.tables.user_predicates import PredicateSource, read_predicates
from logic_reward.rules.predicates.history import History

_CHOICE_HINT = (
    "Mark the chosen row. If choosing nothing is an option, give it a row of its own. If the "
    "choice was not recorded, list the value in unknown."
)


@dataclass(frozen=True, eq=False)
class TableInputs:
    """A log that is ready to be fitted.

    Attributes:
        log: The table, with a row for each decision and with the derived columns.
        layout: Its metadata, without the counts of a fit.
        names: The columns of `log` that rules may read.
        written: The user's predicates, including the goal.
        reads_history: Whether rules may read earlier rows.
        idle: The action that means doing nothing, if there is one.
        goal: The goal, if there is one.
    """

    log: Log
    layout: Layout
    names: list[str]
    written: list[Predicate]
    reads_history: bool
    idle: str | None
    goal: Goal | None = None

    @property
    def history(self) -> History | None:
        """The history of action labels. That of amounts and alternatives is in derived columns."""
        is_read = self.reads_history and _has_labels(self.log)
        return History(self.layout.action, self.idle) if is_read else None

    def build_vocabulary(self) -> Vocabulary:
        return build_vocabulary(
            self.log,
            self.names,
            self.written,
            self.history,
            self.layout.derived,
            trends=self.reads_history,
        )

    def find_default_action(self) -> str | None:
        """Return the action that rules should rarely be about: the idle or most frequent one."""
        if not _has_labels(self.log):
            return None
        return self.idle or str(self.log.action.value_counts().idxmax())

    def expand_bans(self, bans: Iterable[str]) -> list[str]:
        """Replace a ban on a column by bans on it and on all that is derived from it."""
        names, action = [], self.layout.action
        for ban in as_list(bans):
            dependents = self.find_dependents(ban)
            if self.history and fold_name(ban) == fold_name(action):
                dependents += [action, f"previous {action}"]
            names += dependents or [ban]
        return names

    def find_dependents(self, name: str) -> list[str]:
        """Return the readable columns that are `name`, or are derived from it."""
        layout, keys = self.layout, {fold_name(name), fold_name(f"{name}(X)")}
        return [
            column
            for column in self.names
            if not keys.isdisjoint(map(fold_name, layout.list_dependencies(column)))
        ]


def prepare_inputs(
    log: Log,
    *,
    alternatives: Mapping[str, str] | None = None,
    history: bool = True,
    predicates: PredicateSource | None = None,
    goal: str | None = None,
    idle: str | None = None,
) -> TableInputs:
    """Screen, arrange and derive the columns of `log`. `fit_log` documents the options."""
    roles, source_columns = log.roles, log.columns
    idle = find_idle_action(log, idle) if _has_labels(log) or idle is not None else None
    candidates = sorted(set(log.columns) - {*roles.outcomes, *roles.available})
    trusted = {*map(log.find_column, roles.keep), *(roles.features or ())}
    screened = (name for name in candidates if name not in trusted)
    excluded = log.skipped | find_excluded_columns(
        log, screened, categorical=roles.categorical, idle=idle
    )
    names = inputs = [name for name in candidates if name not in excluded]
    choice_format = None
    if roles.alternative or alternatives:
        if alternatives:
            choice_format = infer_wide_format(log, inputs, alternatives)
        else:
            choice_format = infer_long_format(log, inputs)
        sources = {name for columns in choice_format.attributes.values() for name in columns}
        shared = [name for name in inputs if name not in sources]
        log = arrange_choices(log, choice_format, shared)
        require_choices(log, allow_last=False)
        names = [*shared, *choice_format.attributes]

    history = history and log.has_sequences
    outcomes = [name for name in roles.outcomes if name not in excluded]
    excluded |= _find_unusable_outcomes(log, outcomes, history)
    outcomes = [name for name in outcomes if name not in excluded]
    log, derived = derive_columns(log, names, outcomes, history=history)
    names = [*([choice_format.identity] if choice_format else []), *names, *derived]
    written = read_predicates(predicates, log, derived)
    layout = Layout(
        episode=roles.episode[0] if len(roles.episode) == 1 else list(roles.episode) or None,
        time=roles.time,
        action=str(roles.action),
        group=roles.group,
        inputs=_mark_categorical(source_columns, inputs),
        left_out=excluded,
        transitions=[],
        sample_weight=roles.sample_weight,
        outcomes=_mark_categorical(source_columns, outcomes),
        choice_format=choice_format,
        derived=derived,
        unlisted_count=log.unlisted_count,
        notes=[log.order_note] if log.order_note else [],
    )
    # A user's comparison adds a difference, which may read a column that rules must not.
    readable = set(names)
    names += [
        name for name in derived if name not in readable and readable >= set(derived[name].columns)
    ]
    result = TableInputs(log, layout, names, written, history, idle)
    return result if goal is None else _add_goal(result, build_goal(str(goal), log, written))


def require_choices(log: Log, *, allow_last: bool) -> None:
    """Raise if a decision of an arranged log has no chosen alternative, and is not `unknown`."""
    log.reject_missing_actions(log.action.isna(), allow_last, _CHOICE_HINT)


def resolve_monotone(
    inputs: TableInputs, signs: Mapping[str, int], *, is_ordered: bool
) -> tuple[tuple[tuple[str, int], ...], list[str]]:
    """Return the sign of each column that `signs` covers, and the columns that must be banned.

    A column that is computed from the same row's value inherits its sign. A difference is banned,
    since its two operands could require opposite signs.
    """
    derived, resolved, banned = inputs.layout.derived, {}, []
    # The learner constrains the second of two actions, but `signs` refer to the one that acts.
    is_reversed = not is_ordered and inputs.idle == inputs.log.action.categories[-1]
    for name, given_sign in signs.items():
        is_attribute = fold_name(f"{name}(X)") in map(fold_name, inputs.names)
        column = find_column(name + "(X)" * is_attribute, inputs.names)
        sign = -given_sign if is_reversed else given_sign
        if isinstance(inputs.log.columns[column], pd.Categorical):
            raise ValueError(f"monotone needs a column of numbers, but {column!r} holds text.")
        resolved[column] = sign
        for other in inputs.names:
            if other in derived and column in list_operands(other, derived)[:-1]:
                if derived[other].kind == "difference":
                    banned.append(other)
                elif derived[other].kind not in SUMMARY_KINDS:
                    resolved[other] = -sign if derived[other].kind == "lowest" else sign
    return tuple(resolved.items()), banned


def _has_labels(log: Log) -> bool:
    return log.amounts is None and not log.roles.has_alternatives


def _find_unusable_outcomes(log: Log, outcomes: Iterable[str], history: bool) -> dict[str, str]:
    if not history:
        return dict.fromkeys(outcomes, "it is an outcome, and rules read no earlier rows")
    # Such a column is the episode's final outcome, so an earlier row's value is the future.
    reason = "it is an outcome that is the same throughout an episode, so would reveal its end"
    return {name: reason for name in outcomes if is_copied_outcome(log, name)}


def _add_goal(inputs: TableInputs, goal: Goal) -> TableInputs:
    """Return `inputs` with `goal`, and without anything that is derived from its outcomes."""
    layout, columns = inputs.layout, goal.outcome_columns
    if conflicts := sorted(columns.intersection(inputs.log.roles.keep)):
        raise ValueError(f"keep lists {conflicts[0]!r}, but an outcome column cannot be an input.")
    removed = {name for column in columns for name in inputs.find_dependents(column)}
    layout = replace(
        layout,
        inputs={name: value for name, value in layout.inputs.items() if name not in columns},
        left_out={name: value for name, value in layout.left_out.items() if name not in columns},
        derived={name: value for name, value in layout.derived.items() if name not in removed},
    )
    written = inputs.written + [goal.predicate] * (goal.predicate not in inputs.written)
    names = [name for name in inputs.names if name not in removed]
    return replace(inputs, layout=layout, names=names, written=written, goal=goal)


def _mark_categorical(columns: Mapping[str, object], names: Collection[str]) -> dict[str, bool]:
    return {name: not isinstance(columns[name], np.ndarray) for name in names}
