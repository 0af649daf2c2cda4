"""Recognise the labels and numbers that stand for an empty cell."""

import numpy as np
import pandas as pd

from logic_reward.data.logs.labels import match_labels
from logic_reward.data.logs.log import Values

_MISSING_LABELS = [
    *("na", "n/a", "#n/a", "n.a", "<na>", "nan", "null", "(null)", "-", "--", "?", "."),
    *("missing", "unknown", "not recorded", "not available", "not measured", "no data"),
]


def find_missing_labels(values: pd.Categorical) -> list[str]:
    """Return the categories of `values` that mean a missing value, such as `NA` and `unknown`."""
    return list(match_labels(list(values.categories), _MISSING_LABELS))


def remove_missing_labels(values: Values) -> Values:
    """Return `values` with a missing value for each label such as `NA`, if it has other labels."""
    if not isinstance(values, pd.Categorical):
        return values
    labels = find_missing_labels(values)
    return values if len(labels) == len(values.categories) else values.remove_categories(labels)


def find_amounts(values: Values) -> np.ndarray:
    """Return the `[N]` mask of the values that are not missing, `none`, 0 or a code like -999."""
    is_filled = ~pd.isna(values)
    if isinstance(values, pd.Categorical):
        return is_filled & ~values.isin([*match_labels(list(values.categories), ["none"])])
    is_sentinel = len(np.unique(values[values < 0])) == 1
    return values > 0 if is_sentinel else is_filled & (values != 0)
