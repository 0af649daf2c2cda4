"""An expert that samples uniformly from a set of acceptable actions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logic_envs.core.sampling import sample_columns
from logic_envs.core.task import Actor
from logic_envs.core.vocabulary import Facts, Vocabulary


@dataclass(frozen=True)
class UniformExpert:
    """Sample uniformly from the legal actions that `acceptable` marks, or wait if there is none.

    Attributes:
        acceptable: Maps facts to a mask with one row per state, in action index order.
    """

    vocabulary: Vocabulary
    acceptable: Callable[[Facts], np.ndarray]

    def __call__(self, rng: np.random.Generator) -> Actor:
        def select_actions(states: np.ndarray) -> np.ndarray:
            facts = self.vocabulary.facts(states)
            allowed = self.acceptable(facts).reshape(len(states), -1) & facts.legal
            return sample_columns(allowed, rng.random(len(states)))

        return select_actions
