"""Choose the number of rules by grouped cross-validation of the whole search."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from logic_envs import Vocabulary
from logic_reward.data.splits import Split
from logic_reward.parallel import map_in_parallel
from logic_reward.rules.tree import Tree
from logic_reward.search.evaluator import (
    CandidateEvaluator,
    FittedRuleSet,
    RuleSet,
    RuleSetEvaluator,
)
from logic_reward.search.local_search import fit_smaller_sizes, search_rules
from logic_reward.selection.significance import is_significant_gain

_MAX_RELATIVE_LOSS = 0.02

Evaluator = TypeVar("Evaluator", bound=RuleSetEvaluator)
SearchFunction = Callable[[np.ndarray, Sequence[RuleSet]], Evaluator]
"""Searches the decisions in an `[N]` mask from some rule sets, and returns its evaluator."""


@dataclass(frozen=True, eq=False)
class FoldResult:
    """The result of a search that saw none of one fold."""

    rows: np.ndarray
    """The indices of the fold's decisions."""
    vocabulary: Vocabulary
    path: dict[int, Tree]
    """The best tree of each size."""
    best_size: int
    """The size of lowest MDL score."""
    losses: dict[int, np.ndarray]
    """Of each size, on `rows`."""

    def clip_size(self, size: int) -> int:
        """Return the size on this fold's path that stands for `size`."""
        return max((known for known in self.path if known <= size), default=min(self.path))


@dataclass(frozen=True, eq=False)
class Selection(Generic[Evaluator]):
    """A search of all folds, and the size that cross-validation selected."""

    evaluator: Evaluator
    size: int
    folds: tuple[FoldResult, ...]

    @property
    def fitted(self) -> FittedRuleSet:
        return self.evaluator.best_by_size[self.size]

    @property
    def tree(self) -> Tree:
        return self.evaluator.to_tree(self.fitted)

    @property
    def path(self) -> dict[int, Tree]:
        """The best tree of each size, by ascending size."""
        return _get_path(self.evaluator, self.size)

    def get_fold_tree(self, fold: FoldResult) -> Tree:
        """Return the tree that the fit would have given without this fold."""
        return fold.path[self._find_fold_size(fold, self.size)]

    def compute_losses(self, size: int) -> np.ndarray:
        """Return the validation losses that the fit would have had at `size`, fold by fold."""
        return np.concatenate([f.losses[self._find_fold_size(f, size)] for f in self.folds])

    def _find_fold_size(self, fold: FoldResult, size: int) -> int:
        """Up to the size of lowest MDL score, each fold stops at its own such size."""
        return fold.clip_size(
            size if size > len(self.evaluator.best) else min(size, fold.best_size)
        )


def select_by_validation(
    run_search: SearchFunction[Evaluator],
    split: Split,
    is_training: np.ndarray | None = None,
    *,
    max_folds: int | None = None,
    slack: float = 0.0,
    n_jobs: int | None = 1,
) -> Selection[Evaluator]:
    """Search without each fold in turn, then on all of them, and select a size.

    The size is that of lowest MDL score, unless a smaller one is significantly better on the
    validation folds. If all folds validate, the rules must also be significantly better than none.

    Args:
        run_search: The search. The last call starts from the best rule sets of the folds.
        split: The folds.
        is_training: `[N]`: the decisions that may be used; by default all.
        max_folds: Validate on only this many folds, where a search is slow.
        slack: For a search that continues past the lowest MDL score, the rise in that score which
            each further rule may cause. These rules are selected, all together, if they are better
            on the validation folds by one standard error.
        n_jobs: The folds that joblib searches at once. Their searches must share no random state.
    """
    if is_training is None:
        is_training = np.ones(len(split.fold), dtype=bool)
    indices = np.unique(split.fold[is_training]).tolist()

    def validate_fold(index: int) -> FoldResult:
        evaluator = run_search(is_training & (split.fold != index), ())
        fit_smaller_sizes(evaluator, skip_sizes=True)
        path = _get_path(evaluator, _find_max_size(evaluator, slack))
        rows = np.flatnonzero(is_training & (split.fold == index))
        losses = dict(zip(path, evaluator.compute_tree_losses([*path.values()], rows), strict=True))
        return FoldResult(rows, evaluator.dataset.vocabulary, path, len(evaluator.best), losses)

    folds = map_in_parallel(validate_fold, indices[:max_folds] if len(indices) > 1 else (), n_jobs)
    evaluator = run_search(is_training, [(), *(fold.path[fold.best_size].rules for fold in folds)])
    fit_smaller_sizes(evaluator)
    selection = Selection(evaluator, len(evaluator.best), tuple(folds))
    if folds:
        size = _select_size(selection, split, max_folds is None, slack)
        return replace(selection, size=size)
    return selection


def search_and_validate(
    base: CandidateEvaluator, split: Split, is_training: np.ndarray | None = None
) -> Selection:
    """Run the default search and validate it on one fold, where no stability is reported."""

    def run_search(is_fitted: np.ndarray, start: Sequence[RuleSet]) -> CandidateEvaluator:
        evaluator = base.copy_with_weights(is_fitted)
        search_rules(evaluator, start=start, proposers=())
        return evaluator

    return select_by_validation(run_search, split, is_training, max_folds=1)


def _find_max_size(evaluator: RuleSetEvaluator, slack: float) -> int:
    scores = {size: fitted.mdl_score for size, fitted in evaluator.best_by_size.items()}
    size = len(evaluator.best)
    while scores.get(size + 1, np.inf) < scores[size] + slack:
        size += 1
    return size


def _get_path(evaluator: RuleSetEvaluator, min_size: int) -> dict[int, Tree]:
    """Past `min_size`, sets of more than one rule beyond the best are omitted as incidental."""
    max_size = max(len(evaluator.best) + 1, min_size)
    sizes = (size for size in sorted(evaluator.best_by_size) if size <= max_size)
    return {size: evaluator.to_tree(evaluator.best_by_size[size]) for size in sizes}


def _select_size(selection: Selection, split: Split, has_all_folds: bool, slack: float) -> int:
    folds, max_size = selection.folds, _find_max_size(selection.evaluator, slack)
    sizes = [size for size in sorted(selection.evaluator.best_by_size) if size <= selection.size]
    clusters = np.concatenate([split.cluster[fold.rows] for fold in folds])
    losses = {s: np.concatenate([f.losses[f.clip_size(s)] for f in folds]) for s in sizes}
    best = min(losses.values(), key=np.sum)
    # One fold, or blocks of a few episodes, can refute a rule but may be too small to confirm it.
    can_confirm = has_all_folds and split.has_whole_groups
    if can_confirm and not is_significant_gain(losses[sizes[0]] - best, clusters):
        return sizes[0]
    if slack:
        # A rule that fails badly on one group is never significantly worse.
        sizes = [
            s for s in sizes if (losses[s] - best).sum() <= _MAX_RELATIVE_LOSS * abs(best.sum())
        ]
    size = max(size for size in sizes if not is_significant_gain(losses[size] - best, clusters))
    if can_confirm and size == selection.size:
        gains = selection.compute_losses(size) - selection.compute_losses(max_size)
        return max_size if is_significant_gain(gains, clusters, 1) else size
    return size
