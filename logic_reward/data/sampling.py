"""Subsample a long table, so that the time and memory of a fit are bounded."""

import numpy as np

from logic_reward.data.dataset import DecisionDataset

MAX_SEARCH_ROWS = 30_000
_MAX_SEARCH_PAIRS, _MAX_FIT_PAIRS = 10_000_000, 1_000_000
_MIN_ROWS_PER_ACTION = 300


def sample_rows(
    dataset: DecisionDataset, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Return `[N]` masks of the rows to search, and of the rows to fit weights on.

    The second sample is uniform. The first also keeps the rows of rare actions, which biases only
    its intercepts.
    """
    (batch,) = dataset.batches
    action_count = batch.facts.layout.size
    actions = batch.actions if action_count > 1 else np.zeros(len(batch), dtype=int)
    search_count = min(MAX_SEARCH_ROWS, _MAX_SEARCH_PAIRS // action_count)
    rank = rng.permutation(len(dataset))
    order = np.lexsort([rank, actions])
    rank_in_action = np.empty_like(rank)
    rank_in_action[order] = np.arange(len(order)) - np.searchsorted(actions[order], actions[order])
    is_kept_for_action = rank_in_action < min(_MIN_ROWS_PER_ACTION, search_count // action_count)
    fit_count = max(search_count, _MAX_FIT_PAIRS // action_count)
    return (rank < search_count) | is_kept_for_action, rank < fit_count
