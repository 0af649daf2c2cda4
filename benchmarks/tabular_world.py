"""Exact planning in a small state space, to measure how well a reward or a policy transfers."""

from collections.abc import Callable

import gymnasium as gym
import numpy as np

from logic_envs.core.simulator import get_setup
from logic_envs.core.soft import MAX_TRANSITION_VALUES
from logic_envs.core.state_space import list_states
from logic_envs.core.task import WAIT

_ITERATIONS = 100


class TabularWorld:
    """The reachable states of a few instances.

    Policies and rewards are `[R]` arrays over the legal state-action pairs.
    """

    def __init__(self, env: gym.Env, instances: int, gamma: float, seed: int) -> None:
        setup = get_setup(env)
        starts = np.array([env.reset(seed=seed + index)[0] for index in range(instances)])
        self.space = list_states(setup.task, starts, MAX_TRANSITION_VALUES)
        self.facts = setup.task.vocabulary.facts(self.space.states)
        self._action_noise, self._gamma = setup.slip, gamma
        self._state_offsets = np.flatnonzero(self.space.action == WAIT)

    def gather_pairs(self, table: np.ndarray) -> np.ndarray:
        return table[self.space.state, self.space.action]

    def compute_optimal_policy(self, rewards: np.ndarray) -> np.ndarray:
        return self.make_greedy_policy(
            self._compute_q_values(rewards, lambda q: np.maximum.reduceat(q, self._state_offsets))
        )

    def make_greedy_policy(self, scores: np.ndarray) -> np.ndarray:
        max_scores = np.maximum.reduceat(scores, self._state_offsets)[self.space.state]
        return self.normalize_policy((scores >= max_scores - 1e-9).astype(float))

    def normalize_policy(self, weights: np.ndarray) -> np.ndarray:
        return weights / np.add.reduceat(weights, self._state_offsets)[self.space.state]

    def evaluate_policy(
        self, policy: np.ndarray, rewards: np.ndarray, gamma: float | None = None
    ) -> float:
        """Return the return, by default discounted, averaged uniformly over all start states."""
        q = self._compute_q_values(
            rewards, lambda q: np.add.reduceat(policy * q, self._state_offsets), gamma
        )
        return float(policy @ q / len(self._state_offsets))

    def _compute_q_values(
        self,
        rewards: np.ndarray,
        value_function: Callable[[np.ndarray], np.ndarray],
        gamma: float | None = None,
    ) -> np.ndarray:
        q, space = rewards, self.space
        for _ in range(_ITERATIONS):
            values = (gamma or self._gamma) * value_function(q)
            q = (
                rewards
                + (1 - self._action_noise) * values[space.successor]
                + self._action_noise * values[space.state]
            )
        return q
