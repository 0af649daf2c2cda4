"""The one split of a fit. Every stage reads its folds, so held-out rows are the same for all."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from logic_reward.rules.patterns import find_distinct_rows

FOLD_COUNT = 5
MIN_GROUP_COUNT = 10
_BLOCK_COUNT = 30


@dataclass(frozen=True, eq=False)
class Split:
    """An assignment of N decisions to clusters, and of whole clusters to folds."""

    cluster: np.ndarray
    """`[N]`: the group or, with fewer than `MIN_GROUP_COUNT` groups, a block of adjacent rows."""
    fold: np.ndarray
    """`[N]`"""
    has_whole_groups: bool
    """Whether folds keep groups whole. Only then is a fold's loss reported as held out."""

    @property
    def is_held_out(self) -> np.ndarray:
        """`[N]`: the first fold, on which no stage of a fit in an env trains."""
        return (self.fold == 0) & self.has_whole_groups & self.fold.any()

    def take(self, rows: np.ndarray) -> Split:
        return Split(self.cluster[rows], self.fold[rows], self.has_whole_groups)


def split_by_group(groups: np.ndarray, seed: int = 0) -> Split:
    """Assign `[N]` group numbers to folds at random."""
    from sklearn.model_selection import GroupKFold  # The import takes half a second.

    cluster = np.unique(groups, return_inverse=True)[1]
    has_whole_groups = bool(cluster.max() + 1 >= MIN_GROUP_COUNT)
    if not has_whole_groups:
        cluster = find_distinct_rows(
            [cluster, np.arange(len(groups)) * _BLOCK_COUNT // len(groups)]
        )[0]
    clusters = np.arange(cluster.max() + 1)
    fold = np.zeros_like(clusters)
    if len(clusters) > 1:
        folds = GroupKFold(min(FOLD_COUNT, len(clusters)), shuffle=True, random_state=seed % 2**32)
        for index, (_, validation) in enumerate(folds.split(clusters, groups=clusters)):
            fold[validation] = index
    return Split(cluster, fold[cluster], has_whole_groups)
