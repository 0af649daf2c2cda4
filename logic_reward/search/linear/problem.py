"""The loss of linear rules on a sample of decisions, and its minimisation."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logic_reward.rules.distributions import Gaussian
from logic_reward.search.linear.config import LINEAR
from logic_reward.search.linear.model import CONDITION, TERM, LinearRules

_MIN_GAIN, _MIN_RELATIVE_GAIN = 0.1, 2e-3
_MIN_DAMPING, _MAX_DAMPING = 1e-4, 1e2
# Without a floor, an exactly linear expert would justify a rule for every rounding error.
_MIN_RELATIVE_STD = 0.02


@dataclass(frozen=True, eq=False)
class LinearProblem:
    """N decisions to which linear rules are fitted."""

    features: np.ndarray
    """`[N, F]`: the scaled columns, the activations of the pinned rules, and a constant 1."""
    actions: np.ndarray
    is_readable: np.ndarray
    """`[F]`: the features that a new rule may read."""

    @cached_property
    def _feature_rows(self) -> np.ndarray:
        return self.features.T.astype(np.float32, order="C")

    def compute_losses(self, rules: LinearRules, scores: np.ndarray) -> np.ndarray:
        """Return the `[N]` negative log-probabilities of the actions."""
        log_probability = rules.distribution.log_prob(scores, self.actions)
        if not rules.noise:
            return -log_probability
        uniform = rules.noise / rules.output_count
        return -np.log((1 - rules.noise) * np.exp(log_probability) + uniform)

    def compute_loss(self, rules: LinearRules, temperature: float = 0.0) -> float:
        losses = self.compute_losses(rules, rules.compute_scores(self.features, temperature))
        return float(losses.sum() + LINEAR.ridge * (rules.coefficients[:, TERM] ** 2).sum() / 2)

    def expand_in_scores(
        self, rules: LinearRules, scores: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return each loss's gradient in the scores, and a positive semi-definite Hessian."""
        weights = -self._compute_posterior(rules, scores)
        gradients = rules.distribution.compute_gradient(scores, self.actions) * weights[:, None]
        hessians = rules.distribution.compute_hessian(scores, self.actions) * weights[:, None, None]
        # Matrix products are very slow on subnormal numbers.
        return tuple(  # type: ignore[return-value]
            np.where(np.abs(values) < 1e-12, 0, values).astype(np.float32)
            for values in (gradients, hessians)
        )

    def expand_loss(
        self, rules: LinearRules, temperature: float, is_free: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Gauss-Newton Hessian in the coefficients of `is_free`."""
        terms, activations, scores = rules.compute_parts(self.features, temperature)
        slopes = terms * ((activations > 0) & (activations < 1)) / (temperature or 1)
        row, part, feature = np.nonzero(is_free)
        factors = np.array([activations.T, slopes.T], dtype=np.float32)
        jacobian = factors[part, row] * self._feature_rows[feature]
        score_gradients, score_hessians = self.expand_in_scores(rules, scores)
        score_hessians = np.ascontiguousarray(score_hessians.transpose(1, 2, 0))
        output, gradient, hessian = rules.outputs[row], np.empty(len(row)), np.empty([len(row)] * 2)
        for index in np.unique(output):
            block = jacobian[is_own := output == index]
            gradient[is_own] = block @ score_gradients[:, index]
            hessian[is_own] = block @ (jacobian * score_hessians[index][output]).T
        gradient += LINEAR.ridge * (part == TERM) * rules.coefficients[is_free]
        # The relative term exceeds the error of single precision.
        return gradient, hessian + np.diag(LINEAR.ridge + 1e-6 * hessian.diagonal())

    def fit(
        self, rules: LinearRules, temperature: float, max_iterations: int, softening: float = 1.0
    ) -> LinearRules:
        """Minimise the loss by Levenberg-Marquardt steps. Temperature 0 fixes the conditions.

        The last rule's condition is `softening` times as wide as the others.
        """
        coefficients = rules.coefficients.copy()
        std = (self.features @ coefficients[:, CONDITION].T).std(axis=0)
        coefficients[:, CONDITION] /= np.maximum(std, 1e-6)[:, None]
        coefficients[-1, CONDITION] /= softening
        rules = replace(rules, coefficients=coefficients)
        is_free = rules.is_free
        is_free[:, CONDITION] &= temperature > 0
        loss, damping = self.compute_loss(rules, temperature), 10 * _MIN_DAMPING
        for _ in range(max_iterations):
            gradient, hessian = self.expand_loss(rules, temperature, is_free)
            gain = 0.0
            while gain <= 0 and damping <= _MAX_DAMPING:
                coefficients = rules.coefficients.copy()
                system = hessian + damping * np.diag(hessian.diagonal())
                coefficients[is_free] -= np.linalg.solve(system, gradient)
                trial = replace(rules, coefficients=coefficients)
                gain = loss - self.compute_loss(trial, temperature)
                damping = damping / 10 if gain > 0 else max(damping * 10, _MIN_DAMPING)
            if gain > 0:
                rules, loss = trial, loss - gain
            if gain < max(_MIN_GAIN, _MIN_RELATIVE_GAIN * min(abs(loss), len(self.actions))):
                break
        rules = self._fit_dispersion(rules, rules.compute_scores(self.features, temperature))
        return replace(rules, loss=self.compute_loss(rules, temperature))

    def _compute_posterior(self, rules: LinearRules, scores: np.ndarray) -> np.ndarray:
        """Return the `[N]` probabilities that an action came from the scores, not the noise."""
        if not rules.noise:
            return np.ones(len(scores))
        uniform = rules.noise / rules.output_count
        return (1 - uniform * np.exp(self.compute_losses(rules, scores))).clip(min=0)

    def _fit_dispersion(self, rules: LinearRules, scores: np.ndarray) -> LinearRules:
        distribution = rules.distribution
        if isinstance(distribution, Gaussian):
            variance = ((distribution.mode(scores) - self.actions) ** 2).mean(axis=0)
            floor = _MIN_RELATIVE_STD * self.actions.std(axis=0) + 1e-9
            std = tuple(np.maximum(np.sqrt(variance), floor).tolist())
            return replace(rules, distribution=replace(distribution, std=std))
        if not rules.noise:
            return rules
        noise = 1 - self._compute_posterior(rules, scores).mean()
        return replace(rules, noise=float(max(noise, 0.5 / len(scores))))
