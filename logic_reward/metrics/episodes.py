"""The likelihood of whole episodes under fitted trees."""

from collections.abc import Sequence

import numpy as np
from scipy.special import softmax

from logic_reward.data.dataset import DecisionDataset
from logic_reward.rules.evaluate import compute_log_likelihoods
from logic_reward.rules.tree import Tree


def compute_decision_likelihoods(tree: Tree, dataset: DecisionDataset) -> np.ndarray:
    """Return the `[N]` log-likelihoods of the decisions."""
    return np.concatenate(
        [compute_log_likelihoods(tree, batch.facts, batch.actions) for batch in dataset.batches]
    )


def sum_by_episode(values: np.ndarray, dataset: DecisionDataset) -> np.ndarray:
    """Return `[K, E]` sums of `[K, N]` values, by ascending episode number."""
    episode = np.unique(dataset.episode, return_inverse=True)[1]
    return np.array([np.bincount(episode, row) for row in values])


def compute_strategy_probabilities(
    strategies: Sequence[tuple[float, Tree]], dataset: DecisionDataset
) -> np.ndarray:
    """Return the `[E, K]` posterior probabilities that each episode follows each (prior, tree)."""
    priors, trees = zip(*strategies, strict=True)
    losses = -np.array([compute_decision_likelihoods(tree, dataset) for tree in trees])
    return softmax(np.log(priors) - sum_by_episode(losses, dataset).T, axis=1)
