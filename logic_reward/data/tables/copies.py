"""Detect table columns that are recorded after the decision, and so copy the action."""

from __future__ import annotations

import math
import re

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from logic_reward.data.logs.log import Log, Values
from logic_reward.data.logs.names import split_words
from logic_reward.data.tables.decisions import shift_within_episodes
from logic_reward.data.tables.placeholders import (
    find_amounts,
    find_missing_labels,
    remove_missing_labels,
)
from logic_reward.data.tables.predicates import find_common_categories

# A column copies the action if they disagree on at most this share of the smaller side.
_MAX_DISAGREEMENT = 0.02
# An implication in one direction is weaker evidence, so it is allowed fewer exceptions.
_MAX_EXCEPTION_SHARE, _MAX_P_VALUE = 0.005, 1e-4
_MIN_ROWS, _MIN_AMOUNT_LEVELS = 10, 20
# Values belong to separate clusters if the gap between them spans this share of their range.
_MIN_GAP = 0.05
# Names decide only where the values could come either before or after the decision.
_MEASURING_ACTION = re.compile(r"\b(order|request|(re)?(measure|test|check)|draw|sample|labs?)\b")
_ACTION_DETAIL_NAME = re.compile(
    r"\b(dose|dosage|amount|quantity|volume|given|route|drug|infusion|bolus|note|ml|mg)[s\d]?\b"
)


class CopyDetector:
    """Tests the columns of one log against its action column.

    Args:
        log: The table.
        idle: The action that means doing nothing, if there is one.
    """

    def __init__(self, log: Log, idle: str | None) -> None:
        labels, episode = list(log.action.categories), log.episode[log.order]
        actions = log.action.codes[log.order].astype(np.intp)
        previous = shift_within_episodes(actions, episode)
        missing_labels = [label for label in find_missing_labels(log.action) if label != idle]
        self._is_unrecorded = (log.action.isin(missing_labels) | log.is_unknown).astype(np.intp)
        is_recorded = self._is_unrecorded[log.order] == 0
        self._is_measuring = np.array(
            [bool(_MEASURING_ACTION.search(split_words(label))) for label in labels]
        )
        self._rows, self._group = log.order[is_recorded], log.group
        self._actions, self._previous = actions[is_recorded], previous[is_recorded]
        self._run = np.cumsum(previous != actions)[is_recorded]
        self._action_counts = np.bincount(self._actions, minlength=len(labels))
        self._idle = None if idle is None else labels.index(idle)
        # Where actions rarely change, a column of the previous action agrees with them too.
        has_previous = self._previous >= 0
        lag_disagreement = min(
            _compute_disagreement(self._previous + 1, self._actions),
            _compute_disagreement(self._previous[has_previous], self._actions[has_previous]),
        )
        self._threshold = min(_MAX_DISAGREEMENT, lag_disagreement / 2)

    def is_copy(self, name: str, values: Values) -> bool:
        """Return whether the `[N]` column `values`, in the log's row order, copies the action."""
        values = remove_missing_labels(values)
        recorded, clusters = values[self._rows], _assign_clusters(values, self._group)[self._rows]
        is_filled = clusters > 0
        if not is_filled.any() or self._is_matched(clusters[is_filled], self._actions[is_filled]):
            return True
        has_detail_name = _ACTION_DETAIL_NAME.search(split_words(name)) is not None
        if has_detail_name or len(pd.unique(values)) > _MIN_AMOUNT_LEVELS:
            is_given = find_amounts(recorded)
            if (is_given != is_filled).any() and self._is_action_specific(is_given):
                # An amount that comes only with the idle action is a state, such as a cooldown.
                return bool(self._count_actions(is_given).argmax() != self._idle)
        is_missing_with_action = (
            _compute_disagreement(pd.isna(values).astype(np.intp), self._is_unrecorded)
            <= _MAX_DISAGREEMENT
        )
        if is_missing_with_action or self._is_matched(clusters, self._actions):
            return not self._is_measurement(recorded, is_missing_with_action, has_detail_name)
        return self._is_action_specific(is_filled)

    def _is_matched(self, clusters: np.ndarray, actions: np.ndarray) -> bool:
        return _compute_disagreement(clusters, actions) <= self._threshold

    def _is_measurement(
        self, values: Values, is_missing_with_action: bool, has_detail_name: bool
    ) -> bool:
        """Return whether a column that is missing exactly for some actions precedes the decision.

        The details of an action are empty when nothing is done. A measurement is filled then.
        """
        is_filled = ~pd.isna(values)
        is_empty_for = 2 * self._count_actions(is_filled) < self._action_counts
        if self._idle is not None and is_empty_for[self._idle]:
            return False
        if is_empty_for.any() and self._is_measuring[is_empty_for].all():
            return True
        is_predictive = _is_associated(values[is_filled], self._actions[is_filled])
        if self._idle is None:
            # `NA` may then mean that nothing was done.
            return is_missing_with_action and is_predictive and not has_detail_name
        if is_missing_with_action:
            return bool(np.count_nonzero(self._action_counts) > 1)
        return bool(is_empty_for.any()) and is_predictive

    def _is_action_specific(self, is_filled: np.ndarray) -> bool:
        """Return whether the marked rows have only some of the actions, beyond chance."""
        filled_counts, filled_count = self._count_actions(is_filled), int(is_filled.sum())
        if filled_count < _MIN_ROWS:
            return False
        is_included = filled_counts > _MAX_DISAGREEMENT * is_filled.mean() * self._action_counts
        exception_count = filled_counts[~is_included].sum()
        # If the previous action explains the column as well, it may describe that action.
        previous = self._previous[is_filled]
        lag_exception_count = ((previous < 0) | ~is_included[previous]).sum()
        if exception_count > _MAX_EXCEPTION_SHARE * filled_count:
            return False
        if lag_exception_count <= exception_count:
            return False
        if is_included.sum() > 1 and is_included[self._get_default_action()]:
            return False
        # The rows in a run of one action are one observation, and any subset could be included.
        run_count = len(np.unique(self._run[is_filled]))
        share = self._action_counts[is_included].sum() / len(self._actions)
        subset_count = math.comb(len(is_included), int(is_included.sum()))
        return run_count * math.log(share) + math.log(subset_count) < math.log(_MAX_P_VALUE)

    def _get_default_action(self) -> int:
        return int(self._action_counts.argmax()) if self._idle is None else self._idle

    def _count_actions(self, mask: np.ndarray) -> np.ndarray:
        return np.bincount(self._actions[mask], minlength=len(self._action_counts))


def _is_associated(values: Values, actions: np.ndarray) -> bool:
    """Return whether a chi-squared test rejects that `values` and `actions` are independent."""
    if not isinstance(values, pd.Categorical):
        values = np.searchsorted(np.quantile(values, np.linspace(0, 1, 11)), values)
    counts = pd.crosstab(np.asarray(values), actions).to_numpy()
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    degrees_of_freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
    statistic = ((counts - expected) ** 2 / expected).sum()
    return bool(degrees_of_freedom and chdtrc(degrees_of_freedom, statistic) < _MAX_P_VALUE)


def _assign_clusters(values: Values, group: np.ndarray) -> np.ndarray:
    """Return `[N]` indices of the categories, or of the ranges between wide gaps. Missing is 0.

    A feature that decides the action at a threshold has no gap there, so it is never classified
    as a copy of the action.
    """
    if isinstance(values, pd.Categorical):
        is_rare = values.notna() & ~values.isin(find_common_categories(values, group))
        return np.where(is_rare, len(values.categories), values.codes.astype(np.intp)) + 1
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    is_border = np.diff(distinct) > _MIN_GAP * (distinct[-1] - distinct[0])
    # A dose is exactly zero whenever nothing was given, however small the other doses are.
    if counts[mode_index := counts.argmax()] > _MIN_GAP * len(values):
        is_border[max(mode_index - 1, 0) : mode_index + 1] = True
    clusters = np.searchsorted(distinct[1:][is_border], values, "right") + 1
    return np.where(np.isnan(values), 0, clusters)


def _compute_disagreement(clusters: np.ndarray, actions: np.ndarray) -> float:
    """Return the lowest error rate of any cluster as an indicator of a set of actions."""
    width = actions.max(initial=0) + 1
    cells = np.bincount(clusters * width + actions, minlength=(clusters.max(initial=0) + 1) * width)
    inside = cells.reshape(-1, width)
    outside = inside.sum(axis=0) - inside
    smaller_side = np.minimum(inside.sum(axis=1), outside.sum(axis=1))
    error_rates = np.minimum(inside, outside).sum(axis=1) / np.maximum(smaller_side, 1)
    return float(error_rates[smaller_side >= _MIN_ROWS].min(initial=np.inf))
