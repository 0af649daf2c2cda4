import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.wrappers import PredicateObservation


@pytest.mark.parametrize("predicates", ["full", "primitive"])
def test_predicate_observation_matches_true_atoms(env_id, predicates):
    unwrapped = gym.make(env_id, size=(3, 6))
    wrapped = PredicateObservation(gym.make(env_id, size=(3, 6)), predicates)
    atoms = np.array(wrapped.atoms)
    for seed in range(8):
        state, bits = unwrapped.reset(seed=seed)[0], wrapped.reset(seed=seed)[0]
        assert bits in wrapped.observation_space
        assert list(atoms[bits == 1]) == logic_envs.true_atoms(unwrapped, state, predicates)


def test_spec_recreates_wrapper(env_id):
    wrapped = PredicateObservation(gym.make(env_id, size=4), "primitive")
    assert gym.make(wrapped.spec).observation_space == wrapped.observation_space


def test_wrapper_rejects_other_envs_and_wrapped_observations(env_id):
    with pytest.raises(TypeError, match="logic_envs suite"):
        PredicateObservation(gym.make("CartPole-v1"))
    with pytest.raises(ValueError, match="before other observation wrappers"):
        PredicateObservation(PredicateObservation(gym.make(env_id)))
