"""Ranking metrics for predicted codes, under the protocol of Chet (Lu et al. 2022)."""

import numpy as np
from scipy import sparse

RECALL_CUTOFFS = (10, 20)


def select_top_codes(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the indices of the `count` highest of `[N, C]` scores. Ties go to the lower index."""
    count = min(count, scores.shape[1])
    rows, columns = np.nonzero(scores >= np.partition(scores, -count)[:, -count, None])
    order = np.lexsort((-scores[rows, columns], rows))
    return columns[order][np.searchsorted(rows, np.arange(len(scores)))[:, None] + np.arange(count)]


def get_required_depth(truth: sparse.csr_array) -> int:
    """Return the ranking length that the metrics need for the `[N, C]` labels `truth`."""
    return max(*RECALL_CUTOFFS, int(truth.sum(axis=1).max()))


def compute_ranking_metrics(ranked: np.ndarray, truth: sparse.csr_array) -> dict[str, float]:
    """Return weighted F1, R@10 and R@20, in percent, of `[N, depth]` codes padded with -1.

    R@k is a patient's hits among the first k over their true codes, averaged over patients. F1
    predicts as many codes as a patient truly has, and weights each code by its true count.
    """
    sizes, support = truth.sum(axis=1, dtype=float), truth.sum(axis=0, dtype=float)
    hits = _mark_hits(ranked, truth)
    predicted = (np.arange(ranked.shape[1]) < sizes[:, None]) & (ranked >= 0)
    true_positives, predicted_counts = (
        np.bincount(ranked[mask], minlength=len(support)) for mask in (predicted & hits, predicted)
    )
    f1 = 2 * true_positives / np.maximum(predicted_counts + support, 1)
    recall_scores = {
        f"R@{cutoff}": 100 * float(compute_recalls(ranked, truth, cutoff).mean())
        for cutoff in RECALL_CUTOFFS
    }
    return {"w-F1": 100 * float(np.average(f1, weights=support)), **recall_scores}


def compute_recalls(ranked: np.ndarray, truth: sparse.csr_array, cutoff: int) -> np.ndarray:
    """Return the `[N]` share of each patient's true codes among the first `cutoff` ranked."""
    return _mark_hits(ranked[:, :cutoff], truth).sum(axis=1) / truth.sum(axis=1)


def _mark_hits(ranked: np.ndarray, truth: sparse.csr_array) -> np.ndarray:
    return (truth[np.arange(len(ranked))[:, None], ranked].toarray() > 0) & (ranked >= 0)
