"""Validate the options and the log of `fit_log`, and warn of what the rules should not read."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, get_args

import numpy as np

from logic_envs import Vocabulary
from logic_reward.api.logs import emit_log_warning, warn_of_excluded_columns
from logic_reward.data.logs import Log
from logic_reward.data.logs.actions import ActionType
from logic_reward.data.logs.labels import is_number
from logic_reward.data.logs.names import fold_name, format_name_list
from logic_reward.data.tables.associations import describe_outcome_evidence
from logic_reward.data.tables.decisions import find_input_columns, mask_scored_rows
from logic_reward.data.tables.formats import find_availability_columns, reject_long_format
from logic_reward.data.tables.identifiers import can_name_group
from logic_reward.data.tables.inputs import TableInputs
from logic_reward.rules.predicates.conditions import iter_dependencies
from logic_reward.rules.tree import Tree

MIN_ROWS = 10
_MAX_NUMERIC_CLASSES = 10
_MIN_SUSPECT_RULES, _MIN_SUSPECT_SHARE, _MIN_INPUT_COUNT = 5, 0.8, 3


def parse_alternatives(alternatives: object) -> dict[str, str] | None:
    """Return each action label of a wide table with its name in the header."""
    if alternatives is None:
        return None
    if isinstance(alternatives, str) or not isinstance(alternatives, Collection):
        raise TypeError(
            f"alternatives must be a list or a dict of a wide table's names, got {alternatives!r}. "
            "For the column of a long table, use alternative."
        )
    values = alternatives.values() if isinstance(alternatives, Mapping) else alternatives
    names = dict(zip(map(str, alternatives), map(str, values), strict=True))
    if len({fold_name(name) for name in names.values()} - {""}) < max(len(alternatives), 2):
        raise ValueError(f"alternatives needs two or more different names, got {alternatives!r}.")
    return names


def parse_monotone(monotone: object) -> dict[str, int]:
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise TypeError(f"monotone must be a dict such as {{'price': -1}}, got {monotone!r}.")
    for name, sign in monotone.items():
        if not isinstance(sign, Real) or sign not in (1, -1):
            raise ValueError(f"monotone must map {name!r} to 1 or -1, got {sign!r}.")
    return {str(name): int(sign) for name, sign in monotone.items()}


def parse_sample_weights(values: Any, row_count: int) -> np.ndarray:
    weights = np.asarray(values)
    if weights.shape != (row_count,) or weights.dtype.kind not in "biuf":
        raise ValueError(
            f"sample_weight must be a column's name or {row_count:,} numbers, one for each row, "
            f"got {weights.dtype} values of shape {weights.shape}."
        )
    if (is_invalid := ~np.isfinite(weights) | (weights < 0)).any():
        index = int(is_invalid.argmax())
        raise ValueError(
            f"sample_weight must be finite and not negative, got {weights[index]} at index {index}."
        )
    return weights.astype(float)


def check_action_options(action_type: object, **options: Any) -> None:
    """Raise if the options of `fit_log` that describe the action contradict each other."""
    if action_type not in (None, *get_args(ActionType)):
        raise ValueError(f"action_type must be one of {get_args(ActionType)}, got {action_type!r}.")
    given = {name for name, value in options.items() if value is not None}
    is_choice = not given.isdisjoint({"alternative", "alternatives"})
    for is_conflict, message in (
        (
            given >= {"alternative", "alternatives"},
            "Give alternative for a long table or alternatives for a wide one, not both.",
        ),
        (
            "alternative" in given and "episode" not in given,
            "A long table needs episode: the column or columns that identify each choice.",
        ),
        ("available" in given and not is_choice, "available needs alternative or alternatives."),
        (
            is_choice and (action_type not in (None, "categorical") or "idle" in given),
            "action_type, levels and idle do not apply to a choice among alternatives.",
        ),
        ("levels" in given and action_type != "ordered", "levels needs action_type='ordered'."),
        (
            action_type == "continuous" and ("idle" in given or options["strategies"] != 1),
            "idle and strategies do not apply to a continuous action.",
        ),
        (
            "episode" not in given and options["strategies"] != 1,
            "Strategies are told apart by the rows of an episode, so strategies needs episode.",
        ),
    ):
        if is_conflict:
            raise ValueError(message)


def check_log(
    log: Log, action_type: str | None, unknown: Sequence[str], *, has_signs: bool
) -> None:
    """Raise if `log` has nothing to explain. Warn if its action seems to be of another type."""
    name, rows = log.roles.action, log.order[mask_scored_rows(log)]
    actions = log.action[rows] if log.amounts is None else log.amounts[rows]
    if len(rows) and len(set(actions)) < 2:
        value = actions[0] if log.amounts is None else float(actions[0])
        raise ValueError(f"Column {name!r} is always {value!r}, so there is no choice to explain.")
    if len(rows) < MIN_ROWS:
        raise ValueError(f"Rules need at least {MIN_ROWS} decisions, not {len(rows)}.")
    if unknown and not log.is_unknown.any():
        emit_log_warning(f"unknown lists {format_name_list(unknown)}, which {name!r} never holds.")
    labels, is_choice = list(log.action.categories), log.roles.has_alternatives
    if has_signs and not is_choice and action_type in (None, "categorical") and len(labels) > 2:
        raise ValueError(
            f"monotone needs a direction, but {name!r} has {len(labels)} unordered actions. It "
            "applies to two actions, alternatives, or an ordered or continuous action_type."
        )
    if is_choice or action_type is not None:
        return
    reject_long_format(log)
    if len(labels) > _MAX_NUMERIC_CLASSES and all(map(is_number, labels)):
        emit_log_warning(
            f"The {len(labels):,} numbers in {name!r} are read as unordered classes. Give "
            "action_type='continuous' or 'ordered' for amounts, or 'categorical' for codes."
        )
    if columns := find_availability_columns(log):
        emit_log_warning(
            f"{format_name_list(columns)} may say which actions are available. To give the others "
            "probability 0, pass alternatives and available."
        )


def check_inputs(inputs: TableInputs) -> None:
    """Warn of excluded and unmatched columns, and raise if rules have nothing to read."""
    layout = inputs.layout
    warn_of_excluded_columns(layout.left_out, inputs.log)
    if (choices := layout.choice_format) and choices.column is None:
        sources = zip(choices.names, choices.available, *choices.attributes.values(), strict=True)
        if unmatched := [name for name, *columns in sources if not any(columns)]:
            emit_log_warning(
                f"No attribute's column is named after {format_name_list(unmatched)}. Unless that "
                "alternative has no attributes, correct its name in alternatives."
            )
    has_lost_all = not layout.inputs and bool(layout.left_out or inputs.log.roles.ignore)
    if not inputs.history and (not inputs.names or (has_lost_all and not inputs.reads_history)):
        raise ValueError(
            f"No column is left for rules to read. {layout.describe_left_out()}".strip()
        )


def warn_of_unused_predicates(inputs: TableInputs, vocabulary: Vocabulary) -> None:
    """Warn of each written predicate that rules cannot use because they cannot read its column."""
    goal, offered = inputs.goal, {predicate.name for predicate in vocabulary.offered}
    in_goal = set(iter_dependencies(goal.predicate.name, vocabulary)) if goal else set()
    for name in (predicate.name for predicate in inputs.written):
        if name in in_goal or name in offered:
            continue
        read = find_input_columns([name], vocabulary)
        for column in {source for key in read for source in inputs.layout.list_sources(key)}:
            if column in inputs.log.roles.outcomes:
                emit_log_warning(
                    f"Rules cannot use the predicate {name!r}, since it reads the outcome "
                    f"{column!r} of its own row. Define it on 'previous {column}'."
                )
            elif column in inputs.layout.left_out:
                emit_log_warning(
                    f"Rules cannot use the predicate {name!r}, since its column {column!r} was "
                    "left out. To use it, keep that column."
                )


def warn_of_constant_categories(log: Log, columns: Iterable[str]) -> None:
    for name in sorted(set(columns) - {*log.roles.keep, *log.roles.categorical}):
        if can_name_group(log, name):
            emit_log_warning(
                f"The rules quote {name!r}, which is fixed for each episode. If it tells people "
                "apart, make it the group or ignore it before you share them. If not, keep it."
            )


def describe_suspect_columns(
    inputs: TableInputs, trees: Sequence[Tree], vocabulary: Vocabulary
) -> list[str]:
    """Return a sentence for each column that the rules read which may follow the decision."""
    log, layout = inputs.log, inputs.layout
    rules = [rule for tree in trees for rule in tree.rules]
    counts: Counter[str] = Counter()
    for rule in rules:
        read = find_input_columns((literal.atom.name for literal in rule.literals), vocabulary)
        counts.update({name for key in read for name in layout.list_own_row_columns(key)})
    notes, has_many_inputs = [], len(layout.inputs) > _MIN_INPUT_COUNT
    for name, count in counts.most_common():
        sources = set(layout.list_sources(name))
        if sources and sources <= set(log.roles.keep):
            continue
        reason = describe_outcome_evidence(log, name)
        is_dominant = count >= max(_MIN_SUSPECT_RULES, _MIN_SUSPECT_SHARE * len(rules))
        if reason or (is_dominant and has_many_inputs):
            usage = (
                f"{count} of {len(rules)} rules read it" if len(rules) > 1 else "the rule reads it"
            )
            evidence = f"{usage}, and {reason}" if reason else usage
            notes.append(
                f"Column {name!r} fits suspiciously well: {evidence}. If it is known only after "
                "the decision, list it in outcomes. If not, keep it."
            )
    return notes
