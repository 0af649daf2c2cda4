"""Gymnasium wrappers for the envs of this suite."""

import gymnasium as gym
import numpy as np

from logic_envs.core.atoms import mask_padding
from logic_envs.core.simulator import Simulator, get_setup
from logic_envs.core.task import vocabulary
from logic_envs.core.vocabulary import format_term


class PredicateObservation(gym.ObservationWrapper, gym.utils.RecordConstructorArgs):
    """Observe a binary vector with one entry per ground atom. Atoms over padding are 0.

    Args:
        env: An env of this suite, without other observation wrappers.
        predicates: `"full"` or `"primitive"`.
    """

    def __init__(self, env: gym.Env, predicates: str = "full") -> None:
        gym.utils.RecordConstructorArgs.__init__(self, predicates=predicates)
        gym.ObservationWrapper.__init__(self, env)
        self._vocabulary = vocabulary(env, predicates)
        if env.observation_space != env.unwrapped.observation_space:
            raise ValueError("Apply PredicateObservation before other observation wrappers.")
        self._object_count = self._vocabulary.facts(
            Simulator(get_setup(env), []).states
        ).object_count
        length = sum(self._object_count**predicate.arity for predicate in self._vocabulary.offered)
        self.observation_space = gym.spaces.MultiBinary(length)

    @property
    def atoms(self) -> list[str]:
        """The ground atom of each entry of the observation."""
        return [
            format_term(predicate.name, arguments)
            for predicate in self._vocabulary.offered
            for arguments in np.ndindex((self._object_count,) * predicate.arity)
        ]

    def observation(self, observation: np.ndarray) -> np.ndarray:
        facts = self._vocabulary.facts(observation[None])
        values = [mask_padding(facts, predicate).ravel() for predicate in self._vocabulary.offered]
        return np.concatenate(values, dtype=np.int8)
