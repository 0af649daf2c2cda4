"""Batched random sampling."""

import numpy as np

from logic_envs.core.task import Generators


def uniform(rngs: Generators, *shape: int) -> np.ndarray:
    """Sample `[N, *shape]` uniform numbers, each row from its own generator.

    An instance therefore depends only on its env's seed, not on the rest of the batch.
    """
    draws = np.empty((len(rngs), *shape))
    for rng, row in zip(rngs, draws, strict=True):
        rng.random(out=row)
    return draws


def sample_columns(allowed: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Select one true column per row of the `[N, K]` mask, using uniform `draws`.

    A row with no true entry returns column 0.
    """
    cumulative = allowed.cumsum(axis=1, dtype=np.int32)
    return (cumulative > (draws * cumulative[:, -1]).astype(np.int32)[:, None]).argmax(axis=1)
