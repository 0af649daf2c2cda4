"""Detect a table of choices among alternatives that was not declared as one."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from logic_reward.data.logs.log import Log
from logic_reward.data.logs.names import split_words
from logic_reward.data.tables.predicates import is_flag

_MIN_DECISIONS, _MIN_BLOCKS = 10, 30
_MIN_MATCHED_SHARE = 0.95
_AVAILABILITY_NAME = re.compile(r"\b(av|avail|available|availability)\d*\b")


def reject_long_format(log: Log) -> None:
    """Raise if some columns divide the rows into sets, in each of which one row is chosen.

    As a sequence of yes and no, the rows before would give the answer away.
    """
    if len(log.action.categories) != 2:
        return
    codes = log.action.codes[log.order]
    for code in (1, 0):
        is_chosen = codes == code
        if not _MIN_DECISIONS <= is_chosen.sum() <= len(codes) / 2:
            continue
        for description, sets in _iter_row_sets(log, is_chosen):
            if _has_one_choice_per_set(pd.factorize(sets)[0], is_chosen, log):
                raise ValueError(
                    f"Column {log.roles.action!r} is {log.action.categories[code]!r} in one row of "
                    f"each {description}, so this looks like a long table with "
                    "a row for each alternative. Give the column that names the alternatives as "
                    "alternative, and identify each choice by episode, or by episode and time. If "
                    "the rows are successive decisions, give action_type='categorical'."
                )


def find_availability_columns(log: Log) -> list[str]:
    """Return the flags with a name like `car_av`, where some action never occurs with a 0."""
    return [
        name
        for name, values in log.columns.items()
        if _AVAILABILITY_NAME.search(split_words(name)) and is_flag(values)
        if 0 < log.action[values == 0].dropna().unique().size < len(log.action.categories)
    ]


def _iter_row_sets(log: Log, is_chosen: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a description of what may identify a choice, and each sorted row's key."""
    outer_names = list(log.roles.episode) or list(filter(None, [log.roles.group]))
    outer = np.zeros(len(log.order), dtype=int)
    if outer_names:
        outer = (log.episode if log.roles.episode else log.group)[log.order]
        # The rows of one choice have no times of their own, but they may be numbered.
        if log.times is None or log.times.kind in ("number", None):
            yield _join_names(outer_names), outer
    times = {str(log.roles.time): log.times.keys} if log.times else {}
    for name, values in (times | log.columns).items():
        keys = outer * (len(outer) + 1) + pd.factorize(values)[0][log.order] + 1
        if len(pd.unique(keys[is_chosen])) >= _MIN_MATCHED_SHARE * is_chosen.sum():
            yield _join_names([*outer_names, name]), keys
    # The column that identifies a choice may be ignored, but its rows are still adjacent.
    size, remainder = divmod(len(outer), int(is_chosen.sum()))
    if not remainder and is_chosen.sum() >= _MIN_BLOCKS and np.ptp(log.order[is_chosen] % size):
        yield f"block of {size} rows", log.order // size


def _join_names(names: list[str]) -> str:
    return " and ".join(map(repr, names))


def _has_one_choice_per_set(sets: np.ndarray, is_chosen: np.ndarray, log: Log) -> bool:
    is_match = (np.bincount(sets, is_chosen) == 1) & (np.bincount(sets) > 1)
    last_rows = len(sets) - 1 - np.unique(sets[::-1], return_index=True)[1]
    # An episode that ends with its one action, such as a purchase, is a sequence.
    is_stopping = bool(log.roles.episode) and is_chosen[last_rows].mean() >= _MIN_MATCHED_SHARE
    return bool(is_match.mean() >= _MIN_MATCHED_SHARE and not is_stopping)
