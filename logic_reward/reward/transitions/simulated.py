"""A transition model from a task's batched dynamics, which apply to any state and action."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from gymnasium.envs.registration import load_env_creator
from scipy import sparse

from logic_envs import Facts
from logic_envs.core.state_space import TooManyStatesError, compute_successors, list_states
from logic_envs.core.task import STATE_DTYPE, WAIT, Task
from logic_envs.registration import ENTRY_POINTS
from logic_reward.reward.anchor import Anchor
from logic_reward.reward.mdp import TabularMDP, TerminalStates, ground_pairs
from logic_reward.reward.policy import Policy
from logic_reward.reward.recovered import Estimate
from logic_reward.reward.transition_batch import Choices, TransitionBatch
from logic_reward.reward.transitions.base import TransitionModel
from logic_reward.reward.transitions.tabular import TabularModel

_MAX_STATE_ENTRIES = 30_000_000


@dataclass(frozen=True, eq=False)
class SimulatedEstimate:
    """Computes Eq. 13 from the task's dynamics. `wait` is a self-loop, so V = u / (1 - γ)."""

    policy: Policy
    env_id: str
    slip: float
    gamma: float

    def __call__(self, facts: Facts, actions: np.ndarray) -> np.ndarray:
        choices = Choices(facts, actions)
        return self.compute_rewards(choices, _simulate_successors(self.env_id, choices))

    def compute_rewards(self, choices: Choices, successors: Choices) -> np.ndarray:
        # Only `wait` is legal at the goal, so the value there comes out as 0.
        chosen, anchor = self.policy.compute_log_probabilities(choices, WAIT)
        next_anchor = self.policy.compute_log_probabilities(successors, WAIT)[1]
        expected_next = (1 - self.slip) * next_anchor + self.slip * anchor
        return chosen - (anchor - self.gamma * expected_next) / (1 - self.gamma)


@dataclass(frozen=True, eq=False)
class SimulatedModel(TransitionModel):
    """A `logic_envs` task in which an action has no effect with probability `slip`."""

    env_id: str
    slip: float
    successors: Choices
    """The result of each observed action without action noise."""

    @classmethod
    def fit(cls, batch: TransitionBatch, env_id: str | None) -> SimulatedModel | None:
        """Estimate `slip`, or return None if a transition contradicts the task's dynamics."""
        if env_id not in ENTRY_POINTS:
            return None
        successors = _simulate_successors(env_id, batch.choices)
        moved, stayed = (
            (batch.group.successors.observations == facts.observations).all(axis=1)
            for facts in (successors.facts, batch.group.facts)
        )
        slip = float((~moved).sum() / max((moved != stayed).sum(), 1))
        return cls(batch, env_id, slip, successors) if (moved | stayed).all() else None

    @property
    def supports_anchor(self) -> bool:
        """Whether the anchor is `wait` with reward 0, as `compute_rewards` assumes."""
        return self.batch.anchor == Anchor(WAIT)

    @cached_property
    def tabular_model(self) -> TabularModel | None:
        """The dynamics of all reachable states as a table, or None if they are too many."""
        group = self.batch.group
        observed = group.facts.observations.astype(STATE_DTYPE)
        try:
            space = list_states(_load_task(self.env_id), observed, _MAX_STATE_ENTRIES)
        except TooManyStatesError:
            return None
        facts = group.facts.vocabulary.facts(space.states)
        legal = ground_pairs(facts)
        if not np.array_equal(legal.action, space.action):
            return None
        count, targets = len(space.state), np.concatenate([space.successor, space.state])
        probabilities = np.repeat([1 - self.slip, self.slip], count)
        indices, is_terminal = (np.tile(np.arange(count), 2), targets), space.solved[targets]
        transitions, terminating = (
            sparse.csr_array((probabilities * mask, indices), shape=(count, len(facts)))
            for mask in (~is_terminal, is_terminal)
        )
        transitions.eliminate_zeros()
        goals = np.flatnonzero(space.solved)
        terminal = TerminalStates(facts.take(goals), terminating[:, goals]) if len(goals) else None
        taken = legal.locate_pairs(space.find_states(observed), group.actions)
        mdp = TabularMDP(facts, legal, transitions, taken, terminal)
        description = f"those of {self.env_id}, with {self.slip:.0%} action noise"
        return TabularModel(self.batch, mdp, description, is_complete=True)

    def compute_rewards(self, policy: Policy, sample_weight: np.ndarray) -> np.ndarray:
        estimate = SimulatedEstimate(policy, self.env_id, self.slip, self.batch.gamma)
        return estimate.compute_rewards(self.batch.choices, self.successors)

    def build_estimate(self, policy: Policy, rewards: np.ndarray) -> Estimate:
        if policy.is_fitted:
            return SimulatedEstimate(policy, self.env_id, self.slip, self.batch.gamma)
        return super().build_estimate(policy, rewards)


def _load_task(env_id: str) -> Task:
    return load_env_creator(ENTRY_POINTS[env_id]).task  # type: ignore[union-attr]


def _simulate_successors(env_id: str, choices: Choices) -> Choices:
    states = choices.facts.observations.astype(STATE_DTYPE)
    successors = compute_successors(_load_task(env_id), states, choices.actions)
    return Choices(choices.facts.vocabulary.facts(successors), np.full(len(states), WAIT))
