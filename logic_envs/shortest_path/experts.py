"""The experts, which break their ties at random."""

import numpy as np

from logic_envs.core.experts import UniformExpert
from logic_envs.core.task import Experts, Preferences
from logic_envs.core.vocabulary import Facts
from logic_envs.shortest_path.predicates import VOCABULARY


def mask_shortest_path_moves(facts: Facts) -> np.ndarray:
    """Follow a shortest path, found by breadth-first search from the target."""
    return np.pad(facts["closer"], ((0, 0), (1, 0)))


def compute_rewards(facts: Facts) -> np.ndarray:
    """The reward is -3 per step, +4 for moving closer, and +3 more for reaching the target."""
    return np.pad(4 * facts["closer"] + 3 * facts["target"] - 3, ((0, 0), (1, 0)))


EXPERTS = Experts(
    dict.fromkeys(
        ("breadth-first", "optimal"), UniformExpert(VOCABULARY, mask_shortest_path_moves)
    ),
    soft=Preferences(compute_rewards, max_exact_size=12),
)
