"""Soft-optimal experts, whose rewards are known: the ground truth for reward recovery.

Such an expert maximises discounted reward plus entropy. The reward is 0 for `wait` and at the goal.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from logic_envs.core.options import check_probability
from logic_envs.core.simulator import Setup, get_setup
from logic_envs.core.state_space import StateSpace, compute_successors, list_states
from logic_envs.core.task import WAIT, Actor, RewardFunction

if TYPE_CHECKING:
    import gymnasium as gym

GAMMA = 0.9
MAX_TRANSITION_VALUES = 500_000_000
_TOLERANCE = 1e-11


def soft_expert(
    env: gym.Env, reward: RewardFunction | None = None, gamma: float = GAMMA
) -> SoftExpert:
    """Return the expert that `demonstrate(env, expert="soft")` uses.

    Args:
        env: An env of this suite.
        reward: Maps facts to `[N, actions]` or `[N, m, m]` rewards; the reward of `wait` is always
            0. The MDP is solved exactly, which requires a small size. The default is the task's
            own function, used as the reward if the size allows, and otherwise as logits.
        gamma: The discount factor.
    """
    setup, gamma = get_setup(env), check_gamma(gamma)
    if reward is not None:
        return SolvedExpert(setup, reward, gamma)
    preferences = getattr(setup.task.experts, "soft", None)
    if preferences is None:
        raise ValueError(f"{setup.task.vocabulary.name} has no default reward; pass reward=.")
    expert_class = SolvedExpert if setup.capacity <= preferences.max_exact_size else DerivedExpert
    return expert_class(setup, preferences.score_actions, gamma)


def check_gamma(gamma: Any) -> float:
    if check_probability("gamma", gamma) == 1:
        raise ValueError(f"gamma must be in [0, 1), got {gamma}.")
    return float(gamma)


class SoftExpert(ABC):
    """A policy, and the reward for which it is soft-optimal."""

    def __init__(self, setup: Setup, score_actions: RewardFunction, gamma: float) -> None:
        self.setup, self.gamma, self._score_actions = setup, gamma, score_actions

    @abstractmethod
    def log_policy(self, states: np.ndarray) -> np.ndarray:
        """Return `[N, actions]` log-probabilities, with -inf for illegal actions."""

    @abstractmethod
    def reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the `[N]` rewards of one legal action per state."""

    def make_actor(self, rng: np.random.Generator) -> Actor:
        def select_actions(states: np.ndarray) -> np.ndarray:
            log_policy = self.log_policy(states)
            return (log_policy + rng.gumbel(size=log_policy.shape)).argmax(axis=1)

        return select_actions

    def _compute_scores(self, states: np.ndarray) -> np.ndarray:
        """Return `[N, actions]` scores, with 0 for `wait` and -inf for illegal actions."""
        facts = self.setup.task.vocabulary.facts(states)
        table = np.array(self._score_actions(facts), dtype=float)
        if table.size != facts.legal.size or len(table) != len(states):
            raise ValueError(
                f"reward must return a number per state and action, shape {facts.legal.shape}, "
                f"got shape {table.shape}."
            )
        table = table.reshape(facts.legal.shape)
        table[:, WAIT] = 0
        if not np.isfinite(table[facts.legal]).all():
            raise ValueError("reward returned a value that is not finite for a legal action.")
        return np.where(facts.legal, table, -np.inf)


class SolvedExpert(SoftExpert):
    """An expert computed by exact soft value iteration over all reachable states."""

    _solution: tuple[StateSpace, np.ndarray] | None = None

    def log_policy(self, states: np.ndarray) -> np.ndarray:
        if self._solution is None or (self._solution[0].find_states(states) < 0).any():
            self._solution = self._solve_mdp(states)
        space, log_policy = self._solution
        return log_policy[space.find_states(states)]

    def reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self._compute_scores(states)[np.arange(len(states)), actions]

    def _solve_mdp(self, starts: np.ndarray) -> tuple[StateSpace, np.ndarray]:
        space, slip = list_states(self.setup.task, starts, MAX_TRANSITION_VALUES), self.setup.slip
        table = self._compute_scores(space.states)
        rewards = table[space.state, space.action]
        offsets = np.flatnonzero(space.action == WAIT)
        # Only `wait` is legal at the goal, so its value stays 0.
        values, change = np.zeros(len(offsets)), np.inf
        while change > _TOLERANCE * max(1, values.max()):
            next_values = (1 - slip) * values[space.successor] + slip * values[space.state]
            q = rewards + self.gamma * next_values
            max_q = np.maximum.reduceat(q, offsets)
            updated = max_q + np.log(np.add.reduceat(np.exp(q - max_q[space.state]), offsets))
            values, change = updated, np.abs(updated - values).max()
        table[space.state, space.action] = q - values[space.state]
        return space, table


class DerivedExpert(SoftExpert):
    """A softmax policy over the scores, with the unique reward for which it is soft-optimal.

    `wait` is a no-op, so V(s) = -log π(wait|s) / (1 - γ), and the soft Bellman equation
    gives r(s, a) = log π(a|s) + V(s) - γ E V(s'). No state enumeration is needed.
    """

    def log_policy(self, states: np.ndarray) -> np.ndarray:
        table = self._compute_scores(states)
        table -= table.max(axis=1, keepdims=True)
        return table - np.log(np.exp(table).sum(axis=1, keepdims=True))

    def reward(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        log_policy, slip = self.log_policy(states), self.setup.slip
        next_log_policy = self.log_policy(compute_successors(self.setup.task, states, actions))
        values, successor_values = (
            -table[:, WAIT] / (1 - self.gamma) for table in (log_policy, next_log_policy)
        )
        next_values = (1 - slip) * successor_values + slip * values
        return log_policy[np.arange(len(states)), actions] + values - self.gamma * next_values
