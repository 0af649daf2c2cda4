"""The interface of a transition model, one learned as in Deep PQR, and PQR's steps 2 to 4.

With α = 1 and u(s) = r(s, a0) - log π(a0|s), a state's value is V = u + Q0, for
Q0(s) = γ E[V(s') | s, a0]. Eq. 13 then reads r(s, a) = log π(a|s) + V(s) - γ E[V(s') | s, a].
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logic_reward.reward.mlp import compute_state_inputs, fit_regressor
from logic_reward.reward.policy import Policy
from logic_reward.reward.recovered import Estimate, NetworkEstimate
from logic_reward.reward.transition_batch import Choices, TransitionBatch

_RIDGE = 10.0


@dataclass(frozen=True, eq=False)
class TransitionModel(ABC):
    """The dynamics behind a batch of N transitions."""

    batch: TransitionBatch

    @abstractmethod
    def compute_rewards(self, policy: Policy, sample_weight: np.ndarray) -> np.ndarray:
        """Return Eq. 13 for the `[N]` observed steps, or unbiased samples of it; NaN if unknown.

        `sample_weight` weights the transitions in any function that is fitted to them.
        """

    def build_estimate(self, policy: Policy, rewards: np.ndarray) -> Estimate:
        """Extend the `[N]` result of `compute_rewards` to other states and actions."""
        return NetworkEstimate.fit(self.batch, policy, rewards)


class LearnedModel(TransitionModel):
    """Fits Q0 by Q-iteration, and uses each observed successor as a sample of the expectation."""

    @cached_property
    def _successors(self) -> Choices:
        facts = self.batch.group.successors
        return Choices(facts, self.batch.get_anchor().select_actions(facts))

    def compute_rewards(self, policy: Policy, sample_weight: np.ndarray) -> np.ndarray:
        batch, group, known = self.batch, self.batch.group, self.batch.get_anchor()
        schemas = known.select_schemas(group.facts)
        chosen, anchor = policy.compute_log_probabilities(batch.choices, schemas)
        # These are -u(s) and -u(s').
        anchor = anchor - known.compute_rewards(group.facts)
        next_anchor = policy.score_choices(self._successors)
        next_anchor = next_anchor - known.compute_rewards(group.successors)
        # The successor's value is 0 after a termination, but not after a truncation.
        discount = batch.gamma * ~group.terminated
        next_anchor = np.where(group.terminated, 0, next_anchor)
        inputs = np.column_stack([compute_state_inputs(batch.choices.sets), anchor])
        next_inputs = np.column_stack([compute_state_inputs(self._successors.sets), next_anchor])
        rows = ~batch.is_non_anchor & group.has_successor

        # The first round of fitted Q-iteration trains the hidden layers. With those fixed the
        # rounds are linear, so their limit takes one solve instead of thousands as γ nears 1.
        first_targets = -discount * next_anchor
        network = fit_regressor(inputs[rows], first_targets[rows], batch.held_out[rows])
        basis, next_basis = (
            np.column_stack([np.ones(len(batch)), matrix[:, -1], network.compute_basis(matrix)])
            for matrix in (inputs, next_inputs)
        )
        weighted = basis[rows].T * sample_weight[rows]
        ridge = np.diag(np.where(np.arange(len(weighted)) < 2, 1e-9, _RIDGE))
        system = weighted @ (basis - discount[:, None] * next_basis)[rows] + ridge
        weights = np.linalg.solve(system, weighted @ first_targets[rows])

        values, next_values = basis @ weights - anchor, next_basis @ weights - next_anchor
        return np.where(group.has_successor, chosen + values - discount * next_values, np.nan)
