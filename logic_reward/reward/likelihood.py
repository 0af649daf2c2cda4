"""The maximum causal entropy likelihood: that of choices under a reward's soft-optimal policy."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from logic_reward.reward.linear import RewardBasis, build_indicators
from logic_reward.reward.logit import (
    TOLERANCE,
    ChoiceCounts,
    ConditionalLogit,
    Solution,
    add_noise,
    compute_penalty,
)
from logic_reward.reward.mdp import TabularMDP
from logic_reward.reward.objectives import compute_ridge

_MAX_STEPS, _MAX_HALVINGS = 15, 6
_PRIOR_COUNT = 0.1
_MIN_CURVATURE = 1e-9


@dataclass(frozen=True, eq=False)
class SoftBellman:
    """The likelihood of the MDP's observed decisions, for rewards that are linear in features."""

    mdp: TabularMDP
    basis: RewardBasis
    sample_weight: np.ndarray
    """`[N]`"""
    gamma: float
    max_noise: float = 0.0

    @cached_property
    def rows(self) -> np.ndarray:
        """The indices of the V pairs whose state has a decision."""
        state = self.mdp.legal.state
        return np.flatnonzero(np.isin(state, state[self.mdp.taken[self.sample_weight > 0]]))

    @cached_property
    def choices(self) -> ChoiceCounts:
        state = np.unique(self.mdp.legal.state[self.rows], return_inverse=True)[1]
        return ChoiceCounts(self.count_pairs(self.sample_weight)[self.rows], state, self.max_noise)

    @cached_property
    def _temporal_differences(self) -> sparse.csr_array:
        """The `[V, S]` map from values to γ E[V(s')] - V(s)."""
        current = build_indicators(self.mdp.legal.state[self.rows], len(self.mdp.facts))
        return self.gamma * self.mdp.transitions[self.rows] - current

    def count_pairs(self, sample_weight: np.ndarray) -> np.ndarray:
        return np.bincount(self.mdp.taken, sample_weight, len(self.mdp.legal.state))

    def compute_step_losses(self, log_policy: np.ndarray, noise: float) -> np.ndarray:
        """Return the unweighted `[N]` losses of `[R]` log-probabilities."""
        return -add_noise(log_policy, self.mdp.uniform_policy, noise)[self.mdp.taken]

    def fit(
        self,
        features: np.ndarray,
        log_policy: np.ndarray | None = None,
        tolerance: float = TOLERANCE,
        initial_weights: np.ndarray | None = None,
    ) -> Solution:
        """Fit `[R, K]` features by nested pseudo-likelihood (Aguirregabiria and Mira 2002).

        Each step holds the future policy fixed, at first at `log_policy` or the observed
        frequencies. That makes the likelihood a conditional logit with the same gradient. The
        iteration stops at a gain of `tolerance` nats.
        """
        if log_policy is None:
            counts = self.count_pairs(self.sample_weight) + _PRIOR_COUNT
            log_policy = np.log(self.mdp.normalize_policy(counts))
        ridge = compute_ridge(features)

        def evaluate_weights(weights: np.ndarray, start: np.ndarray) -> Solution:
            solved = self.mdp.solve_policy(
                features @ weights + self.basis.offset, self.gamma, start
            )
            noise, loss = self.choices.fit_noise(solved[self.rows])
            return Solution(weights, solved, noise, loss + compute_penalty(ridge, weights))

        logit = self.linearize(features, log_policy)
        if initial_weights is None:
            first = logit.fit_from_origin(tolerance)
        else:
            first = logit.fit(initial_weights, tolerance)
        best = evaluate_weights(first.weights, log_policy)
        # A policy unlike the assumed one may be confidently wrong, where the loss is flat.
        while best.loss > first.loss + 1:
            if (softer := evaluate_weights(best.weights / 3, best.log_policy)).loss > best.loss - 1:
                break
            best = softer
        for _ in range(_MAX_STEPS):
            target = self.linearize(features, best.log_policy).fit(best.weights, tolerance)
            if best.loss - target.loss < tolerance:
                break
            trials = (
                evaluate_weights(
                    best.weights + (target.weights - best.weights) / 2**power, best.log_policy
                )
                for power in range(_MAX_HALVINGS)
            )
            previous, best = best, next((trial for trial in trials if trial.loss < best.loss), best)
            if previous.loss - best.loss < tolerance:
                break
        return best

    def linearize(self, features: np.ndarray, log_policy: np.ndarray) -> ConditionalLogit:
        """Return the likelihood if later actions follow `log_policy`, whatever the weights."""
        columns = np.column_stack([features, self.basis.offset - log_policy])
        values = self.mdp.evaluate_policy(np.exp(log_policy), columns, self.gamma)
        advantages = columns[self.rows] + self._temporal_differences @ values
        offset = advantages[:, -1] + log_policy[self.rows]
        return ConditionalLogit(self.choices, advantages[:, :-1], offset, compute_ridge(features))

    def expand_loss(
        self, log_policy: np.ndarray, noise: float
    ) -> tuple[LinearOperator, np.ndarray]:
        """Return J and y such that |J d - y|² / 2 is the Gauss-Newton loss of a step d in scores.

        An action taken far more often than the policy predicts has a large gradient and almost no
        Fisher information, which would overstate gains. The curvature therefore averages the
        expected counts with the observed ones.
        """
        policy, choices, matrix = np.exp(log_policy), self.choices, self.basis.matrix
        observed = choices.counts * choices.compute_responsibilities(log_policy[self.rows], noise)
        expected = choices.sum_by_state(observed) * policy[self.rows]
        kept = np.flatnonzero(observed + expected > _MIN_CURVATURE)
        scale = np.sqrt((observed + expected)[kept] / 2)
        scaling = build_indicators(kept, len(observed), scale)
        immediate, future = scaling @ matrix[self.rows], scaling @ self._temporal_differences
        means = self.mdp.build_policy_matrix(policy) @ matrix
        solve = self.mdp.factorizer.factorize(policy, self.gamma)

        # The derivative of log π by a score is the advantage of that pattern's indicator.
        def multiply(scores: np.ndarray) -> np.ndarray:
            return immediate @ scores + future @ solve(means @ scores, False)

        def multiply_transposed(values: np.ndarray) -> np.ndarray:
            return immediate.T @ values + means.T @ solve(future.T @ values, True)

        jacobian = LinearOperator(
            immediate.shape, multiply, multiply_transposed, multiply, float, multiply_transposed
        )
        return jacobian, (observed - expected)[kept] / scale
