"""A conditional logit with uniform action noise, and a heavy-tailed prior on its weights.

The norm of the weights is the expert's inverse temperature. The prior's penalty grows only with
its logarithm, so an optimal expert is fitted by large weights, and not by further rules.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from logic_reward.reward.mdp import normalize_logits

TOLERANCE = 2e-3
"""In nats. The last step is then under a twentieth of a standard error."""
_MAX_STEPS, _MAX_HALVINGS = 60, 30
_MIN_NOISE = 1e-6


@dataclass(frozen=True, eq=False)
class Solution:
    """Fitted `[K]` weights, with their log-probabilities before noise, and the penalised loss."""

    weights: np.ndarray
    log_policy: np.ndarray
    noise: float
    loss: float


@dataclass(frozen=True, eq=False)
class ChoiceCounts:
    """The counts of V pairs, sorted by their state."""

    counts: np.ndarray
    state: np.ndarray
    """`[V]`: consecutive state indices from 0."""
    max_noise: float
    """The upper bound on the share of uniformly random choices."""

    @cached_property
    def starts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.state, prepend=-1))

    @cached_property
    def uniform_policy(self) -> np.ndarray:
        return 1 / self.sum_by_state(np.ones(len(self.state)))

    def sum_by_state(self, values: np.ndarray) -> np.ndarray:
        """Return, for each pair, the sum of `[V, ...]` values over the pairs of its state."""
        return np.add.reduceat(values, self.starts)[self.state]

    def fit_noise(self, log_policy: np.ndarray) -> tuple[float, float]:
        """Return the most likely noise for `[V]` log-probabilities, and the loss with it."""
        rows, noise = np.flatnonzero(self.counts), 0.0
        counts, uniform = self.counts[rows], self.uniform_policy[rows]
        if self.max_noise:
            policy = np.exp(log_policy[rows])

            def compute_slope(noise: float) -> float:
                return counts @ ((uniform - policy) / (policy + noise * (uniform - policy)))

            if compute_slope(_MIN_NOISE) <= 0:
                noise = _MIN_NOISE
            elif compute_slope(self.max_noise) >= 0:
                noise = self.max_noise
            else:
                noise = brentq(compute_slope, _MIN_NOISE, self.max_noise, rtol=1e-4)
        return noise, float(-counts @ add_noise(log_policy[rows], uniform, noise))

    def compute_responsibilities(self, log_policy: np.ndarray, noise: float) -> np.ndarray:
        """Return the `[V]` probabilities that a choice of each pair is not noise."""
        return (1 - noise) * np.exp(log_policy - add_noise(log_policy, self.uniform_policy, noise))


@dataclass(frozen=True, eq=False)
class ConditionalLogit:
    """The likelihood of choices whose logits are `features @ weights + offset`."""

    choices: ChoiceCounts
    features: np.ndarray
    offset: np.ndarray
    ridge: np.ndarray
    """`[K]`: the prior's precision near the origin."""

    def evaluate_weights(self, weights: np.ndarray) -> Solution:
        choices = self.choices
        logits = self.features @ weights + self.offset
        log_policy = normalize_logits(logits, choices.starts, choices.state)
        noise, loss = choices.fit_noise(log_policy)
        return Solution(weights, log_policy, noise, loss + compute_penalty(self.ridge, weights))

    def fit(self, weights: np.ndarray, tolerance: float = TOLERANCE) -> Solution:
        """Minimise the penalised loss by Fisher scoring, starting from `weights`."""
        best = self.evaluate_weights(weights)
        for _ in range(_MAX_STEPS):
            gradient, information = self.compute_derivatives(best)
            step = np.linalg.lstsq(information, gradient, rcond=1e-15)[0]
            if step @ gradient < tolerance:
                break
            trials = (
                self.evaluate_weights(best.weights + step / 2**power)
                for power in range(_MAX_HALVINGS)
            )
            if not (better := next((trial for trial in trials if trial.loss < best.loss), None)):
                break
            best = better
        return best

    def fit_from_origin(self, tolerance: float) -> Solution:
        """Fit without a start. Noise makes the loss non-convex, so the convex fit is tried too."""
        origin = np.zeros(len(self.ridge))
        solution = self.fit(origin, tolerance)
        if solution.noise <= _MIN_NOISE:
            return solution
        convex = replace(self, choices=replace(self.choices, max_noise=0.0)).fit(origin, tolerance)
        return min(solution, self.fit(convex.weights, tolerance), key=lambda fit: fit.loss)

    def compute_derivatives(self, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
        """Return the log-posterior's gradient in the weights, and the Fisher information."""
        choices, policy = self.choices, np.exp(solution.log_policy)
        shares = choices.compute_responsibilities(solution.log_policy, solution.noise)
        centred = self.features - choices.sum_by_state(policy[:, None] * self.features)
        expected = choices.sum_by_state(choices.counts) * (1 - solution.noise) * policy * shares
        ridge = self.ridge * compute_ridge_scale(self.ridge, solution.weights)
        return (
            (choices.counts * shares) @ centred - ridge * solution.weights,
            centred.T @ (centred * expected[:, None]) + np.diag(ridge),
        )

    def compute_prior_sensitivity(self, solution: Solution) -> np.ndarray:
        """Return the `[K]` absolute derivatives of the weights by the log of the penalty."""
        slope = self.ridge * compute_ridge_scale(self.ridge, solution.weights) * solution.weights
        return np.abs(np.linalg.solve(self.compute_derivatives(solution)[1], slope))


def add_noise(log_policy: np.ndarray, uniform_policy: np.ndarray, noise: float) -> np.ndarray:
    """Return the log-probabilities of a policy that is mixed with the uniform one."""
    if not noise:
        return log_policy
    return np.logaddexp(np.log1p(-noise) + log_policy, np.log(noise * uniform_policy))


def compute_penalty(ridge: np.ndarray, weights: np.ndarray) -> float:
    """Return the negative log-prior, which near the origin is the ridge penalty."""
    return float(np.log1p(ridge @ weights**2) / 2)


def compute_ridge_scale(ridge: np.ndarray, weights: np.ndarray) -> float:
    """Return the multiple of `ridge` whose penalty has the prior's gradient at `weights`."""
    return float(1 / (1 + ridge @ weights**2))
