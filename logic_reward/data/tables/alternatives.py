"""Arrange a long or a wide table as decisions among alternatives, which are objects in slots."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from logic_envs.core.options import check_count
from logic_reward.data.logs.actions import CHOSEN
from logic_reward.data.logs.labels import match_labels
from logic_reward.data.logs.log import ChoiceSlots, Log, Values
from logic_reward.data.logs.names import fold_name, format_name_list
from logic_reward.data.logs.roles import split_attribute
from logic_reward.data.logs.times.column import compute_ranks
from logic_reward.data.tables.layout import ChoiceFormat
from logic_reward.data.tables.predicates import find_common_categories, is_flag

MAX_ALTERNATIVES, MAX_NAMED_ALTERNATIVES = 1_000, 30


def infer_long_format(log: Log, inputs: Sequence[str]) -> ChoiceFormat:
    """Return the format in which the `inputs` that vary within a decision are attributes."""
    names = find_common_categories(pd.Categorical(log.alternative), log.group)
    decision = index_decisions(log)
    if len(log.roles.available) > 1:
        raise ValueError("A long table has one availability column, so available takes one name.")
    return ChoiceFormat(
        column=log.roles.alternative,
        names=names if len(names) <= MAX_NAMED_ALTERNATIVES else [],
        labels=[],
        attributes={
            f"{name}(X)": [name]
            for name in inputs
            if _mask_varying(log.columns[name], decision).any()
        },
        available=list(log.roles.available),
    )


def infer_wide_format(log: Log, inputs: Sequence[str], names: Mapping[str, str]) -> ChoiceFormat:
    """Group the `inputs` into attributes. `names` maps action labels to names in the header."""
    spellings = match_labels(list(names), list(log.action.categories))
    names = {spellings.get(label, label): name for label, name in names.items()}
    if (is_unlisted := log.action.notna() & ~log.action.isin(list(names))).any():
        row = int(is_unlisted.argmax())
        raise ValueError(
            f"Column {log.roles.action!r} is {log.action[row]!r} in {log.describe_row(row)}, which "
            f"is not one of the alternatives {format_name_list(list(names))}. Add it to them or, "
            "if it means that the choice was not recorded, to unknown."
        )
    alternatives = list(names.values())
    attributes: dict[str, dict[str, str]] = {}
    spelled: dict[str, str] = {}
    for column in inputs:
        if parts := split_attribute(column, alternatives):
            attribute = spelled.setdefault(fold_name(parts[1]), parts[1])
            if (
                other := attributes.setdefault(attribute, {}).setdefault(parts[0], column)
            ) != column:
                raise ValueError(f"Both {other!r} and {column!r} hold one attribute. Ignore one.")
    available = dict.fromkeys(alternatives)
    for column in log.roles.available:
        if not (parts := split_attribute(column, alternatives)) or available[parts[0]]:
            raise ValueError(
                f"available must name one column for each of {format_name_list(alternatives)}, "
                f"but {column!r} has no such name in it, or is a second one."
            )
        available[parts[0]] = column
    if not attributes and not log.roles.available:
        raise ValueError(
            f"No column has one of {format_name_list(alternatives)} in its name, as in 'car_time' "
            "or 'time_car'. Map each action to its name in the header, as in {1: 'car'}."
        )
    return ChoiceFormat(
        column=None,
        names=alternatives,
        labels=list(names),
        attributes={
            f"{attribute}(X)": [columns.get(name) for name in alternatives]
            for attribute, columns in attributes.items()
            if len(columns) > 1
        },
        available=list(available.values()),
    )


def arrange_choices(log: Log, choice_format: ChoiceFormat, shared: Sequence[str]) -> Log:
    """Return a log with a row for each decision, whose action is the chosen slot.

    Args:
        log: The table. An attribute whose columns it lacks is omitted.
        choice_format: The alternatives and their attributes.
        shared: The columns of a long table that must not vary within a decision. Any other
            column that is not an attribute, such as an outcome, is read from the chosen row.
    """
    for name in filter(None, choice_format.available):
        if not is_flag(values := log.columns[log.find_column(name)]):
            raise ValueError(f"The availability column {name!r} must hold 1 and 0, or yes and no.")
        if (is_blank := np.isnan(np.asarray(values))).any():
            location = log.describe_row(int(is_blank.argmax()))
            raise ValueError(f"Column {name!r} is empty in {location}. Write 1 or 0.")
    attributes = {
        name: sources
        for name, sources in choice_format.attributes.items()
        if log.columns.keys() >= set(filter(None, sources))
    }
    choice_format = replace(choice_format, attributes=attributes)
    if choice_format.column is None:
        arranged = _arrange_wide_table(log, choice_format)
    else:
        arranged = _arrange_long_table(log, choice_format, shared)
    slots = arranged.slots
    assert slots is not None
    _check_availability(arranged, slots)
    # An unavailable alternative must not count as the lowest, or shift a threshold.
    indices = np.where(slots.is_available.ravel(), np.arange(slots.is_available.size), -1)
    arranged.columns[choice_format.identity] = slots.labels
    for name in attributes:
        arranged.columns[name] = _take_values(arranged.columns[name], indices)
    return arranged


def index_decisions(log: Log) -> np.ndarray:
    """Return the [N] index of each row's decision in a long table, by episode and time."""
    return log.episode if log.times is None else compute_ranks(log.episode, log.times.keys)


def _arrange_wide_table(log: Log, choice_format: ChoiceFormat) -> Log:
    row_count, width = len(log.order), len(choice_format.names)
    columns = dict(log.columns)
    for name, sources in choice_format.attributes.items():
        parts = [log.columns[source] for source in filter(None, sources)]
        if len({type(part) for part in parts}) > 1:
            raise ValueError(
                f"The columns {format_name_list(list(filter(None, sources)))} hold one attribute, "
                "but some hold numbers and others text. List all of them as categorical."
            )
        join = np.concatenate if isinstance(parts[0], np.ndarray) else union_categoricals
        is_present = np.array([source is not None for source in sources])
        indices = (np.cumsum(is_present) - 1) * row_count + np.arange(row_count)[:, None]
        columns[name] = _take_values(join(parts), np.where(is_present, indices, -1).ravel())
    is_available = np.column_stack(
        [
            np.ones(row_count, bool) if name is None else log.columns[name] == 1
            for name in choice_format.available
        ]
    )
    labels = pd.Categorical.from_codes(
        np.tile(np.arange(width), row_count), pd.Index(choice_format.names)
    )
    action = log.action.set_categories(choice_format.labels)
    return replace(
        log, action=action, columns=columns, slots=ChoiceSlots(labels, is_available, None)
    )


def _arrange_long_table(log: Log, choice_format: ChoiceFormat, shared: Sequence[str]) -> Log:
    decision, alternative = index_decisions(log), pd.Categorical(log.alternative)
    rows = _assign_slots(log, decision, alternative, choice_format.names)
    first_rows = np.unique(decision, return_index=True)[1]
    is_chosen = np.append(log.action == CHOSEN, False)[rows]
    if (is_multiple := is_chosen.sum(axis=1) > 1).any():
        first, second = rows[is_multiple][0][is_chosen[is_multiple][0]][:2]
        raise ValueError(
            f"Both {log.describe_row(first)} and {log.describe_row(second)} are chosen in one "
            "decision. The episode and time columns together must identify a single choice."
        )
    is_unknown = np.bincount(decision, log.is_unknown) > 0
    slot = np.where(is_chosen.any(axis=1) & ~is_unknown, is_chosen.argmax(axis=1), -1)
    chosen_rows = np.where(slot >= 0, rows[np.arange(len(rows)), slot], -1)

    constant: dict[str, Values] = {name: log.columns[name] for name in shared}
    if log.sample_weight is not None:
        constant[str(log.roles.sample_weight)] = log.sample_weight
    for name, values in constant.items():
        if (is_varying := _mask_varying(values, decision)).any():
            raise ValueError(
                f"Column {name!r} must have one value in each decision, but has a second one in "
                f"{log.describe_row(int(is_varying.argmax()))}."
            )
    columns = {
        name: _take_values(values, first_rows if name in shared else chosen_rows)
        for name, values in log.columns.items()
    }
    for name, (source, *_) in choice_format.attributes.items():
        columns[name] = _take_values(log.columns[str(source)], rows.ravel())
    is_available = rows >= 0
    for name in filter(None, choice_format.available):
        is_available &= np.asarray(log.columns[name])[rows] == 1
    labels = pd.Categorical(_take_values(alternative, rows.ravel()))
    return replace(
        log,
        keys=log.keys.iloc[first_rows],
        episode=log.episode[first_rows],
        group=log.group[first_rows],
        times=log.times and log.times.take(first_rows),
        order=np.arange(len(rows)),
        action=pd.Categorical.from_codes(slot, pd.Index(map(str, range(rows.shape[1])))),
        is_unknown=is_unknown,
        sample_weight=None if log.sample_weight is None else log.sample_weight[first_rows],
        alternative=None,
        columns=columns,
        _locator=lambda row: log.describe_row(int(first_rows[row])),
        slots=ChoiceSlots(labels, is_available, rows),
    )


def _assign_slots(
    log: Log, decision: np.ndarray, alternative: pd.Categorical, names: list[str]
) -> np.ndarray:
    """Return `[decisions, m]` row indices: the alternatives `names`, then any others by label."""
    frame = pd.DataFrame({"decision": decision, "code": alternative.codes})
    if (is_repeated := frame.duplicated().to_numpy()).any():
        row = int(is_repeated.argmax())
        raise ValueError(
            f"The alternative {alternative[row]!r} occurs twice in one decision, the second time "
            f"in {log.describe_row(row)}. If an episode has several decisions, give the column "
            "that numbers them as time."
        )
    slot = pd.Index(names).get_indexer(alternative.categories)[alternative.codes]
    ranks = frame[slot < 0].groupby("decision")["code"].rank().to_numpy()
    slot[slot < 0] = len(names) + ranks.astype(int) - 1
    width = max(int(slot.max()) + 1, len(names), 2)
    check_count("alternatives in a decision", width, MAX_ALTERNATIVES)
    rows = np.full((decision.max() + 1, width), -1)
    rows[decision, slot] = np.arange(len(slot))
    return rows


def _check_availability(log: Log, slots: ChoiceSlots) -> None:
    is_available, slot = slots.is_available, log.action.codes
    is_unavailable = (slot >= 0) & ~is_available[np.arange(len(slot)), slot]
    for mask, problem in (
        (is_unavailable, "chose an alternative that is marked as unavailable"),
        (~is_available.any(axis=1), "has no available alternative"),
    ):
        if mask.any():
            raise ValueError(f"The decision in {log.describe_row(int(mask.argmax()))} {problem}.")


def _mask_varying(values: Values, decision: np.ndarray) -> np.ndarray:
    """Return the [N] mask of the values that differ from the first in their decision."""
    codes = pd.factorize(values)[0]
    return codes != codes[np.unique(decision, return_index=True)[1]][decision]


def _take_values(values: Values, indices: np.ndarray) -> Values:
    """Return `values[indices]`, with a missing value for the index -1."""
    return pd.api.extensions.take(values, indices, allow_fill=True)
