"""Fit rules to demonstrations by likelihood, before any policy exists."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.likelihood import make_likelihood
from logic_reward.rules.distributions import Categorical
from logic_reward.rules.tree import Tree, average_trees
from logic_reward.search.config import RuleSettings
from logic_reward.search.evaluator import CandidateEvaluator, RuleSet
from logic_reward.search.exchanges import propose_exchanges
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.local_search import search_rules
from logic_reward.selection.cross_validation import Selection, select_by_validation
from logic_reward.selection.rollout import select_by_rollout
from logic_reward.selection.rollout_evaluator import RolloutEvaluator

_N_ITER_NO_CHANGE_WITHOUT_POLISH = 3
# Decisions with numeric predicates never merge, so the time of a search grows with their number.
_MAX_COMPONENTS = 8000


@dataclass(frozen=True, eq=False)
class WarmStart:
    """The tree to start from, and the cross-validated search behind it."""

    tree: Tree
    selection: Selection


def make_training_evaluator(
    demonstrations: DecisionDataset, settings: RuleSettings
) -> CandidateEvaluator:
    """Return an evaluator of the likelihood that gives no weight to the held-out episodes."""
    if not demonstrations.distribution.is_single_choice:
        share = _MAX_COMPONENTS / len(demonstrations) / len(demonstrations.distribution.groups)
        demonstrations = demonstrations.select_rows(
            np.random.default_rng(0).random(len(demonstrations)) < share
        )
    components, objective = demonstrations.split_components(), make_likelihood(demonstrations)
    return CandidateEvaluator(components, objective, settings, ~components.folds.is_held_out)


def run_warm_start(
    base: CandidateEvaluator,
    settings: RuleSettings,
    tree_generator: TreeGenerator,
    rollouts: RolloutEvaluator,
    rng: np.random.Generator,
    n_jobs: int | None = 1,
) -> WarmStart:
    """Select a size by cross-validation on the training episodes, then check it by rollouts."""
    fold_seed = int(rng.integers(2**32))

    def run_search(is_training: np.ndarray, start: Sequence[RuleSet]) -> CandidateEvaluator:
        evaluator = base.copy_with_weights(is_training)
        # Only the last search has `start`. The folds share neither fine-tuning nor random state.
        fold_rng = np.random.default_rng([fold_seed, int(is_training.sum())])
        if start:
            search_with_generator(evaluator, settings, tree_generator, rng, start)
        elif settings.polish:
            search_rules(evaluator, fold_rng, size_radius=0)
        else:
            search_with_generator(evaluator, settings, TreeGenerator(), fold_rng)
        return evaluator

    is_training = base.sample_weight > 0
    selection = select_by_validation(run_search, base.dataset.folds, is_training, n_jobs=n_jobs)
    if isinstance(base.dataset.distribution, Categorical):
        tree = select_by_rollout(
            selection.evaluator, selection.fitted, rollouts, rng, settings.max_rules_if_failing
        )
    else:
        tree = selection.evaluator.arrange_tree(selection.tree)
    averaged = average_top_trees(tree, selection.evaluator, settings.top_k, tree_generator)
    return WarmStart(averaged, selection)


def search_with_generator(
    evaluator: CandidateEvaluator,
    settings: RuleSettings,
    tree_generator: TreeGenerator,
    rng: np.random.Generator,
    start: Sequence[RuleSet] = (),
) -> None:
    """Search from `start` and the generator's likeliest tree, with its samples as perturbations.

    Without `settings.polish`, only those samples improve on the first trees.
    """
    search_rules(
        evaluator,
        rng,
        start=[*start, tree_generator.predict_tree(evaluator).rules],
        proposers=[*[propose_exchanges] * settings.polish, tree_generator.propose_trees],
        n_iter_no_change=1 if settings.polish else _N_ITER_NO_CHANGE_WITHOUT_POLISH,
        polish=settings.polish,
    )


def average_top_trees(
    tree: Tree, evaluator: CandidateEvaluator, top_k: int, tree_generator: TreeGenerator
) -> Tree:
    """Return the mean of `tree` and the next best, weighted by the generator (Eq. 8)."""
    if top_k == 1:
        return tree
    others = [other for other in evaluator.rank_rule_sets() if set(other.rules) != set(tree.rules)]
    trees = [
        tree,
        *(evaluator.arrange_tree(evaluator.to_tree(other)) for other in others[: top_k - 1]),
    ]
    return evaluator.arrange_tree(
        average_trees(trees, tree_generator.compute_tree_probabilities(evaluator, trees))
    )
