"""Compute derived columns. None reads a later row, or the action or outcome of its own row."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from logic_reward.data.logs.log import Log, Values
from logic_reward.data.tables.derivation import (
    DECIMALS,
    SECONDS_PER_UNIT,
    TIME_KINDS,
    WEEKDAYS,
    Derivation,
    list_operands,
)

_HOUR, _DAY = SECONDS_PER_UNIT["hours"], SECONDS_PER_UNIT["days"]
_REQUIRED_TIME_KINDS = {"hour": ("clock", "timestamp"), "weekday": ("timestamp",)}
_EPOCH_WEEKDAY = WEEKDAYS.index("Thursday")


def add_derived_columns(log: Log, derived: Mapping[str, Derivation], names: Iterable[str]) -> Log:
    """Return `log` with those of `names` that are in `derived`, and with their operands."""
    log = replace(log, columns=dict(log.columns))
    for name in (operand for column in names for operand in list_operands(column, derived)):
        if name in derived and name not in log.columns:
            log.columns[name] = compute_column(log, derived[name])
    return log


def compute_column(log: Log, derivation: Derivation) -> Values:
    """Return the values of `derivation` in the row order of `log`, which holds its operands."""
    kind, row_count = derivation.kind, len(log.order)
    if kind == "step":
        return _group_in_order(log, np.zeros(row_count)).cumcount().sort_index().to_numpy() + 1.0
    if kind in TIME_KINDS:
        return _compute_time_column(log, derivation)
    if kind not in ("difference", "lowest", "highest"):
        return _summarize_rows(log, derivation)
    first, *others = (np.reshape(log.columns[name], (row_count, -1)) for name in derivation.columns)
    if others:
        return (first - others[0]).round(DECIMALS).ravel()
    extreme = (np.fmin if kind == "lowest" else np.fmax).reduce(first, axis=1, keepdims=True)
    return np.where(np.isnan(first), np.nan, first == extreme).ravel()


def _group_in_order(log: Log, values: np.ndarray) -> pd.api.typing.SeriesGroupBy:
    return pd.Series(values[log.order], index=log.order).groupby(log.episode[log.order])


def _compute_time_column(log: Log, derivation: Derivation) -> Values:
    times, kind, unit = log.times, derivation.kind, derivation.unit
    expected = _REQUIRED_TIME_KINDS.get(
        kind, ("duration", "clock", "timestamp") if unit else ("number",)
    )
    if times is None or times.values is None or times.kind not in expected:
        raise ValueError(
            f"The rules read the time, so column {log.roles.time!r} must hold {expected[-1]}s, as "
            "it did when they were fitted."
        )
    if times.local_values is not None and kind == "hour":
        return (times.local_values % _DAY / _HOUR).round(DECIMALS)
    if times.local_values is not None and kind == "weekday":
        days = (times.local_values // _DAY + _EPOCH_WEEKDAY) % len(WEEKDAYS)
        return pd.Categorical.from_codes(days.astype(int), pd.Index(WEEKDAYS))
    values = times.values
    if kind != "time":
        values = _group_in_order(log, values).diff().sort_index().to_numpy()
        # Rows in file order may pass midnight.
        values = values % _DAY if times.kind == "clock" else values
    if kind == "elapsed":
        values = _group_in_order(log, np.nan_to_num(values)).cumsum().sort_index().to_numpy()
    return (values / (SECONDS_PER_UNIT[unit] if unit else 1)).round(DECIMALS)


def _summarize_rows(log: Log, derivation: Derivation) -> Values:
    """Summarise a column over each episode or, for each alternative, over its choices."""
    source: Values = np.ones(len(log.order)) if log.amounts is None else log.amounts
    if derivation.columns:
        source = log.columns[derivation.columns[0]]
    values = (
        np.asarray(source)
        if isinstance(source, np.ndarray)
        else _encode_categories(source, derivation)
    )
    if derivation.kind == "chosen_mean":
        slot = log.action.codes
        values = np.where(
            slot < 0, np.nan, values.reshape(len(slot), -1)[np.arange(len(slot)), slot]
        )
    if derivation.action is not None:
        values = np.where(log.action == derivation.action, values, np.nan)
    rows, sequence, is_available = log.order, log.episode, np.ones(1, dtype=bool)
    if derivation.is_per_alternative and (slots := log.slots):
        is_available = slots.is_available.ravel()
        width = slots.is_available.shape[1]
        is_chosen = log.action.codes[:, None] == np.arange(width)
        labels = slots.labels.codes.reshape(-1, width)
        if derivation.kind == "chosen":
            chosen = np.where(is_chosen, labels, -1).max(axis=1)
            previous = _group_in_order(log, chosen).shift().sort_index().to_numpy()
            return np.where(is_available, (labels == previous[:, None]).ravel(), np.nan)
        values = np.where(is_chosen, values[:, None], np.nan).ravel()
        rows = (rows[:, None] * width + np.arange(width)).ravel()
        sequence = (sequence[:, None] * (len(slots.labels.categories) + 1) + labels + 1).ravel()
    result = np.empty(len(rows))
    result[rows] = _accumulate_values(pd.Series(values[rows]), sequence[rows], derivation)
    result = np.where(is_available, result, np.nan)
    if isinstance(source, np.ndarray) or derivation.kind not in ("lag", "latest"):
        return result
    return pd.Categorical.from_codes(np.nan_to_num(result, nan=-1).astype(int), source.categories)


def _encode_categories(values: pd.Categorical, derivation: Derivation) -> np.ndarray:
    numbers = values.codes if derivation.category is None else values == derivation.category
    return np.where(values.isna(), np.nan, numbers)


def _accumulate_values(
    values: pd.Series, sequence: np.ndarray, derivation: Derivation
) -> pd.Series:
    """Summarise the values that are not missing, within each sequence and before each row."""
    if derivation.kind == "latest":
        return values.groupby(sequence).ffill()
    is_present = values.notna().to_numpy()
    groups = values[is_present].groupby(sequence[is_present])
    if derivation.kind == "lag":
        summary = groups.shift(derivation.lag - 1)
    elif derivation.kind in ("mean", "chosen_mean"):
        summary = (groups.cumsum() / (groups.cumcount() + 1)).round(DECIMALS)
    else:
        summary = groups.cumcount() + 1.0
    earlier = summary.reindex(values.index).groupby(sequence).ffill().groupby(sequence).shift()
    return earlier.fillna(0) if derivation.kind == "count" else earlier
