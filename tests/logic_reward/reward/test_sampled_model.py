import gymnasium as gym
import numpy as np
import pytest

from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.sampled import sample_transitions

SUCCESSORS = np.array([[0, 3], [2, 0], [1, 1], [3, 2]])


class DeterministicEnv(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2)

    def __init__(self, successors):
        self.successors, self.state = successors, 0

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return self.state, {}

    def step(self, action):
        self.state = int(self.successors[self.state, action])
        return self.state, 0.0, False, False, {}


@pytest.fixture(scope="module")
def batch():
    """The log has no decision in states 1 and 2."""
    rng = np.random.default_rng(0)
    states, actions = rng.choice([0, 3], 200), rng.integers(2, size=200)
    log = {"obs": states, "acts": actions, "next_obs": SUCCESSORS[states, actions]}
    prepared = prepare_inputs(DeterministicEnv(SUCCESSORS), log | {"dones": np.zeros(200, bool)})
    return TransitionBatch(prepared.decisions.batches[0], None, 0.9, seed=0)


def test_samples_supply_the_transitions_that_the_log_lacks(batch):
    mdp = sample_transitions(batch, DeterministicEnv(SUCCESSORS)).mdp
    states = mdp.facts.observations
    expected = SUCCESSORS[states[mdp.legal.state], mdp.legal.action][:, None] == states
    assert expected.shape == (8, 4)
    assert mdp.transitions.toarray() == pytest.approx(expected.astype(float), abs=1e-3)


def test_samples_of_other_dynamics_are_discarded(batch):
    assert sample_transitions(batch, DeterministicEnv(SUCCESSORS[:, ::-1])) is None
