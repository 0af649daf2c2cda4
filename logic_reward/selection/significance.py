"""The one test of whether a model predicts better than another."""

import numpy as np

from logic_reward.selection.config import VALIDATION_CONFIG


def is_significant_gain(
    gains: np.ndarray,
    clusters: np.ndarray | None = None,
    standard_errors: float = VALIDATION_CONFIG.min_standard_errors,
) -> bool:
    """Return whether paired `[N]` gains have a mean above so many `standard_errors`.

    The rows of one cluster are correlated, so each cluster's sum counts as one observation.
    """
    if clusters is not None:
        gains = np.bincount(np.unique(clusters, return_inverse=True)[1], gains)
    if len(gains) < 2:
        return False
    standard_error = gains.std(ddof=1) / np.sqrt(len(gains))
    return bool(gains.mean() > standard_errors * standard_error)
