"""Predict a table's actions with a mixture of strategies, without reading later rows."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import softmax

from logic_envs import Facts
from logic_reward.rules.evaluate import compute_action_probabilities
from logic_reward.rules.tree import Tree


def compute_mixture_probabilities(
    strategies: Sequence[tuple[float, Tree]], facts: Facts, actions: np.ndarray, episode: np.ndarray
) -> np.ndarray:
    """Return `[N, actions]`: the trees' mean, weighted by their posterior given earlier rows.

    Args:
        strategies: The (prior, tree) pairs.
        facts: The N rows, sorted by episode and time.
        actions: `[N]` action indices. That of an episode's last row has no effect, and may be -1.
        episode: `[N]` episode indices.
    """
    priors, trees = zip(*strategies, strict=True)
    by_tree = [compute_action_probabilities(tree, facts) for tree in trees]
    if len(trees) == 1:
        return by_tree[0]
    taken = np.column_stack([values[np.arange(len(actions)), actions] for values in by_tree])
    # Edited rules can give an action probability 0 under every strategy.
    log_likelihoods = pd.DataFrame(np.log(taken.clip(min=np.finfo(float).tiny)))
    earlier = log_likelihoods.groupby(episode).shift(fill_value=0.0).groupby(episode).cumsum()
    return np.einsum("nk,kna->na", softmax(np.log(priors) + earlier.to_numpy(), axis=1), by_tree)
