"""Convert observations to one array with a row for each."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np


def as_batch(observations: Any) -> np.ndarray:
    """Return an array with one row per observation; a dict becomes a structured array.

    So does a tuple of batches, with NumPy's default field names f0, f1 and so on.
    """
    if isinstance(observations, tuple):
        observations = name_entries(observations)
    if not isinstance(observations, Mapping):
        return np.asarray(observations)
    fields = {key: as_batch(observations[key]) for key in sorted(observations)}
    dtype = [(key, values.dtype, values.shape[1:]) for key, values in fields.items()]
    batch = np.empty(len(next(iter(fields.values()))), dtype=dtype)
    for key, values in fields.items():
        batch[key] = values
    return batch


def name_entries(entries: Iterable[Any]) -> dict[str, Any]:
    """Key the entries of a `Tuple` space or observation by their field names."""
    return {f"f{index}": entry for index, entry in enumerate(entries)}
