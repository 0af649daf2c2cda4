"""Two experts that both use the minimum number of swaps, in different orders."""

import numpy as np

from logic_envs.core.experts import UniformExpert
from logic_envs.core.task import Experts, Preferences
from logic_envs.core.vocabulary import Facts
from logic_envs.sorting.predicates import VOCABULARY


def mask_optimal_swaps(facts: Facts) -> np.ndarray:
    """Swap any misplaced value into its final position."""
    return facts["same_rank"] & ~facts["placed"][:, :, None]


def mask_selection_swaps(facts: Facts) -> np.ndarray:
    """Selection sort: fill the final positions from left to right."""
    return mask_optimal_swaps(facts) & facts["left_placed"][:, None, :]


def compute_rewards(facts: Facts) -> np.ndarray:
    """The reward is -3 per swap, +5 if it places X's value, and -4 per placed value that moves."""
    placed = facts["placed"]
    return 5 * facts["same_rank"] - 4 * placed[:, :, None] - 4 * placed[:, None, :] - 3


EXPERTS = Experts(
    {
        "optimal": UniformExpert(VOCABULARY, mask_optimal_swaps),
        "selection": UniformExpert(VOCABULARY, mask_selection_swaps),
    },
    soft=Preferences(compute_rewards, max_exact_size=7),
)
