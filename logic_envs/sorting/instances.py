"""Sample random instances, and validate user-supplied ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from logic_envs.core.options import check_fits, check_keys, whole_numbers
from logic_envs.core.sampling import uniform
from logic_envs.core.task import Generators
from logic_envs.sorting.dynamics import encode_states, get_values


def sample_states(rngs: Generators, size: int, capacity: int) -> np.ndarray:
    """The values are a uniform permutation."""
    return encode_states(uniform(rngs, size).argsort(axis=1), capacity)


def from_options(options: Mapping[str, Any], capacity: int) -> np.ndarray:
    """`start` lists distinct integers; the observation holds their ranks."""
    check_keys(options, ("start",))
    start = whole_numbers("start", options["start"])
    check_fits(len(start), capacity)
    distinct, ranks, counts = np.unique(start, return_inverse=True, return_counts=True)
    if len(distinct) < len(start):
        raise ValueError(f"start contains {distinct[counts.argmax()]} more than once.")
    return encode_states(ranks[None], capacity)[0]


def to_options(state: np.ndarray) -> dict[str, Any]:
    return {"start": get_values(state)[: state[0]].tolist()}
