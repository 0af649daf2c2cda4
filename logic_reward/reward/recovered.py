"""A recovered reward: its rules, and PQR's estimate as a storable function of state and action."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from logic_envs import Facts
from logic_reward.data.spaces import flatten_fields
from logic_reward.reward.anchor import Anchor
from logic_reward.reward.mlp import MLP, compute_pattern_inputs, compute_state_inputs, fit_regressor
from logic_reward.reward.policy import Policy
from logic_reward.reward.transition_batch import Choices, TransitionBatch
from logic_reward.rules.patterns import find_distinct_rows
from logic_reward.rules.reward_rules import RewardRules


class Estimate(Protocol):
    def __call__(self, facts: Facts, actions: np.ndarray) -> np.ndarray:
        """Return `[N]` rewards of one legal action per state; NaN where there is no estimate."""


@dataclass(frozen=True, eq=False)
class TabularEstimate:
    """A table of rewards for the enumerated states."""

    states: np.ndarray
    rewards: np.ndarray
    """`[S, actions]`"""

    def __call__(self, facts: Facts, actions: np.ndarray) -> np.ndarray:
        rewards = self._look_up_rewards(facts, actions, np.float64)
        # A buffer may have rounded the observations to float32.
        if (is_missing := np.isnan(rewards)).any():
            rewards[is_missing] = self._look_up_rewards(facts, actions, np.float32)[is_missing]
        return rewards

    def _look_up_rewards(self, facts: Facts, actions: np.ndarray, precision: type) -> np.ndarray:
        pairs = zip(split_columns(self.states), split_columns(facts.observations), strict=True)
        columns = (
            column.astype(precision) if column.dtype.kind == "f" else column
            for column in map(np.concatenate, pairs)
        )
        indices, state_count = find_distinct_rows(columns)[0], len(self.states)
        table = np.full((indices.max() + 1, self.rewards.shape[1]), np.nan)
        table[indices[:state_count]] = self.rewards
        return table[indices[state_count:], actions]


@dataclass(frozen=True, eq=False)
class NetworkEstimate:
    """A regression of the rewards of the observed steps, as in Deep PQR."""

    network: MLP
    policy: Policy | None
    """Its log-probabilities are among the network's inputs. A user's code is not stored."""
    anchor_schema: int

    @classmethod
    def fit(cls, batch: TransitionBatch, policy: Policy, rewards: np.ndarray) -> NetworkEstimate:
        """Fit to `[N]` rewards whose mean given (s, a) is Eq. 13."""
        schema = batch.anchor_schema
        stored = policy if policy.is_fitted and schema is not None else None
        rows = np.isfinite(rewards) & batch.is_non_anchor
        inputs = _build_inputs(batch.choices, stored, schema or 0)[rows]
        network = fit_regressor(inputs, rewards[rows], batch.held_out[rows])
        return cls(network, stored, schema or 0)

    def __call__(self, facts: Facts, actions: np.ndarray) -> np.ndarray:
        inputs = _build_inputs(Choices(facts, actions), self.policy, self.anchor_schema)
        return self.network.predict(inputs)[:, 0]


def split_columns(observations: np.ndarray) -> list[np.ndarray]:
    """Return each entry of the observations as a column, after a constant column."""
    fields = (field.reshape(len(field), -1) for field in flatten_fields(observations).values())
    return [np.zeros(len(observations)), *(column for field in fields for column in field.T)]


def _build_inputs(choices: Choices, policy: Policy | None, anchor_schema: int) -> np.ndarray:
    policy_inputs = policy.compute_log_probabilities(choices, anchor_schema) if policy else ()
    action_inputs = compute_pattern_inputs(choices.sets.patterns)[choices.sets.chosen]
    return np.column_stack([action_inputs, compute_state_inputs(choices.sets), *policy_inputs])


@dataclass(frozen=True, eq=False)
class RecoveredReward:
    """A reward as rules, as PQR's estimate, or both. The estimate takes precedence."""

    anchor: Anchor | None
    gamma: float
    rules: RewardRules | None
    estimate: Estimate | None = None
    placeholders: Mapping[str, float] = field(default_factory=dict)
    """The reward returned for each action schema that has no estimate."""
    notes: tuple[str, ...] = ()
    """Sentences that state the assumptions and omissions. They are printed and saved."""
