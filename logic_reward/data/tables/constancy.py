"""Detect table columns that are constant within episodes. Missing values are skipped."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from logic_reward.data.logs import Log
from logic_reward.data.tables.decisions import is_last, shift_within_episodes
from logic_reward.data.tables.placeholders import remove_missing_labels

# A few typing errors or handovers do not make a per-episode attribute a time-varying one.
_MAX_VARYING_EPISODE_SHARE, _MAX_VARYING_OUTCOME_SHARE = 0.05, 0.25
_MIN_CONSTANT_ROWS, _MIN_FINAL_CHANGES = 50, 5


@dataclass(frozen=True)
class _Changes:
    """`[n]` arrays over the non-missing values of one column, sorted by episode and time."""

    episode: np.ndarray
    is_first_row: np.ndarray
    is_last_row: np.ndarray
    has_previous: np.ndarray
    """Whether the episode has an earlier non-missing value."""
    is_changed: np.ndarray
    """Whether the value differs from that earlier value."""

    @property
    def is_dense(self) -> bool:
        """False for sparse events, which rarely change only because they rarely recur."""
        return 2 * int(self.has_previous.sum()) >= int((~self.is_first_row).sum())

    @property
    def is_final(self) -> bool:
        """Whether the value is the same in every row of an episode, except perhaps the last."""
        is_recorded = self.is_dense or self.is_last_row.all()
        return bool(is_recorded and not self.is_changed[~self.is_last_row].any())


def is_episode_constant(log: Log, name: str) -> bool:
    """Return whether column `name` has one value per episode, in nearly all episodes."""
    changes = _find_changes(log, name)
    varying_count = len(np.unique(changes.episode[changes.is_changed]))
    compared_count = len(np.unique(changes.episode[changes.has_previous]))
    return changes.is_dense and varying_count <= _MAX_VARYING_EPISODE_SHARE * compared_count


def is_copied_outcome(log: Log, name: str) -> bool:
    """Return whether column `name` is constant in most episodes that have an unusual value.

    A rare event also leaves most episodes constant, but not those in which it happens.
    """
    changes, values = _find_changes(log, name), pd.Series(log.columns[name][log.order]).dropna()
    episode = log.episode[log.order][values.index]
    unusual = episode[values != values.mode().iloc[0]] if len(values) else episode
    compared = np.intersect1d(unusual, changes.episode[changes.has_previous])
    varying_count = np.isin(compared, changes.episode[changes.is_changed]).sum()
    return bool(varying_count < _MAX_VARYING_OUTCOME_SHARE * len(compared))


def is_final(log: Log, name: str) -> bool:
    """Return whether column `name` is constant within episodes, except perhaps in the last row."""
    return _find_changes(log, name).is_final


def is_set_in_last_row(log: Log, name: str) -> bool:
    """Return whether column `name` changes or is filled only in the last row of episodes."""
    changes, episode = _find_changes(log, name), log.episode[log.order]
    middle_row_count = ((shift_within_episodes(episode, episode) >= 0) & ~is_last(episode)).sum()
    is_set = ~changes.is_first_row if changes.is_last_row.all() else changes.is_changed
    return bool(
        changes.is_final
        and middle_row_count >= _MIN_CONSTANT_ROWS
        and is_set.sum() >= _MIN_FINAL_CHANGES
    )


def _find_changes(log: Log, name: str) -> _Changes:
    codes = pd.factorize(remove_missing_labels(log.columns[name]))[0][log.order]
    episode = log.episode[log.order]
    is_present = codes >= 0
    previous = shift_within_episodes(codes[is_present], episode[is_present])
    return _Changes(
        episode=episode[is_present],
        is_first_row=(shift_within_episodes(episode, episode) < 0)[is_present],
        is_last_row=is_last(episode)[is_present],
        has_previous=previous >= 0,
        is_changed=(previous >= 0) & (previous != codes[is_present]),
    )
