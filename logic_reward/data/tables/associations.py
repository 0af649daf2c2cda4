"""Measure how columns relate to the action: compared pairs, and signs of an outcome."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from logic_reward.data.logs.log import Log
from logic_reward.data.logs.names import split_words
from logic_reward.data.tables.predicates import is_flag

MAX_PAIRS = 10
_SAMPLE_SIZE, _BIN_COUNT = 3_000, 20
# A pair is one of up to a million, so its chi-squared statistic must be far beyond chance.
_MIN_STATISTIC, _MIN_GAIN_RATIO = 40, 1.25
_MIN_EXPLAINED_SHARE, _MIN_ROWS_PER_BIN = 0.95, 10
_MIN_SWITCH_COUNT, _MIN_CORRELATION_GAP, _MIN_Z_SCORE = 100, 0.2, 5
_OUTCOME_NAME = re.compile(r"\b(reward|payoff|outcome|result|success|gained|feedback|rt)\b")
_EARLIER_NAME = re.compile(r"\b(prev|previous|last|prior|past|lag|mean|average|expected|total)")


def find_compared_pairs(log: Log, names: Sequence[str]) -> list[tuple[str, str]]:
    """Return the pairs whose order splits the actions better than a threshold on either does."""
    rows = _sample_rows(log)
    names = [
        name
        for name in names
        if isinstance(values := log.columns[name], np.ndarray) and not is_flag(values)
    ]
    if len(names) < 2 or not len(rows):
        return []
    targets, is_scored = _encode_targets(log, rows)
    columns = np.array([_select_values(log, name, rows)[is_scored] for name in names])
    variance = (targets**2).sum(axis=1).mean()

    def compute_gains(splits: np.ndarray) -> np.ndarray:
        sizes = splits.sum(axis=1)
        sums = splits.astype(np.float32) @ targets
        return (sums**2).sum(axis=1) / np.maximum(sizes * (1 - sizes / len(targets)), 1)

    levels = np.linspace(0, 1, _BIN_COUNT + 1)
    own_gains = np.array(
        [
            compute_gains(values > pd.Series(values).quantile(levels).to_numpy()[:, None]).max()
            for values in columns
        ]
    )
    found = []
    for index, values in enumerate(columns[:-1]):
        gains = compute_gains(values > columns[index + 1 :])
        floor = _MIN_GAIN_RATIO * np.maximum(own_gains[index], own_gains[index + 1 :])
        for other in np.flatnonzero(gains > np.maximum(floor, _MIN_STATISTIC * variance)):
            found.append((-gains[other], names[index], names[index + 1 + other]))
    return [(left, right) for _, left, right in sorted(found)[:MAX_PAIRS]]


def describe_outcome_evidence(log: Log, name: str) -> str | None:
    """Return why the column `name` may be recorded after the decision, or None."""
    words = split_words(name)
    if _OUTCOME_NAME.search(words) and not _EARLIER_NAME.search(words):
        return "it is named like an outcome"
    if _compute_explained_share(log, name) > _MIN_EXPLAINED_SHARE:
        return "it alone almost determines the action"
    values = log.columns[name]
    if isinstance(values, np.ndarray) and not log.slots and _is_following_action(log, values):
        return "its value follows the action of its own row"
    return None


def _sample_rows(log: Log) -> np.ndarray:
    rows = log.order[log.action.notna()[log.order]]
    if len(rows) <= _SAMPLE_SIZE:
        return rows
    return np.random.default_rng(0).choice(rows, _SAMPLE_SIZE, replace=False)


def _encode_targets(log: Log, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray | slice]:
    """Return `[n, k]` centred actions, and which rows or (row, slot) pairs they describe."""
    codes = log.action.codes[rows]
    if log.slots:
        is_available = log.slots.is_available[rows]
        is_chosen = codes[:, None] == np.arange(is_available.shape[1])
        excess = is_chosen - 1 / is_available.sum(axis=1, keepdims=True)
        return excess[is_available][:, None].astype(np.float32), is_available.ravel()
    if log.amounts is None:
        targets = codes[:, None] == np.arange(len(log.action.categories))
    else:
        targets = pd.Series(log.amounts[rows]).rank(pct=True).to_numpy()[:, None]
    return (targets - targets.mean(axis=0)).astype(np.float32), slice(None)


def _select_values(log: Log, name: str, rows: np.ndarray) -> np.ndarray:
    column = log.columns[name]
    values = (column if isinstance(column, np.ndarray) else column.codes).reshape(
        len(log.order), -1
    )
    width = log.slots.is_available.shape[1] if log.slots else 1
    return np.broadcast_to(values[rows], (len(rows), width)).ravel()


def _compute_explained_share(log: Log, name: str) -> float:
    """Return the share of the actions' variance that the percentiles of column `name` explain."""
    rows = _sample_rows(log)
    encoded, is_scored = _encode_targets(log, rows)
    percentiles = pd.Series(_select_values(log, name, rows)[is_scored]).rank(pct=True).round(2)
    targets = pd.DataFrame(encoded)
    groups = targets.groupby(percentiles.fillna(-1))
    if len(targets) < _MIN_ROWS_PER_BIN * groups.ngroups or not (total := targets.var().sum()):
        return 0.0
    return float(1 - (targets - groups.transform("mean")).var().sum() / total)


def _is_following_action(log: Log, values: np.ndarray) -> bool:
    """Return whether, after a switch, `values` resembles the last row with the new action.

    A measurement resembles the row just before at least as much, whatever the action is.
    """
    rows = log.order[(log.action.notna() & ~np.isnan(values))[log.order]]
    frame = pd.DataFrame({"own": values[rows], "action": log.action.codes[rows]})
    episode = log.episode[rows]
    frame["same"] = frame["own"].groupby([episode, frame["action"]]).shift()
    frame[["recent", "previous"]] = frame[["own", "action"]].groupby(episode).shift()
    switches = frame[frame["action"] != frame["previous"]].dropna()
    if len(switches) < _MIN_SWITCH_COUNT:
        return False
    groups = switches.groupby(["action", "previous"])[["own", "same", "recent"]]
    correlations = groups.rank(pct=True).corr()["own"]
    gap = correlations["same"] - abs(correlations["recent"])
    return bool(gap > max(_MIN_CORRELATION_GAP, _MIN_Z_SCORE * np.sqrt(2 / len(switches))))
