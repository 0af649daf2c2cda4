"""The losses of a table's dense `[A, D]` scores: A outputs in D distinct rows."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import k1

_INITIAL_NOISE, _MAX_NOISE = 0.01, 0.9
_TINY = 1e-30
_SMOOTHING = 1.0
_LOG_NORMALIZER = float(np.log(2 * _SMOOTHING * k1(_SMOOTHING)))
# Printed weights are rounded, so a smaller scale would be rounding error.
_MIN_LOG_SCALE = float(np.log(1e-3))


class Derivatives(NamedTuple):
    """The log-likelihood's gradient and the Fisher information, in the scores and the noise."""

    slope: np.ndarray
    """`[A, D]`"""
    curvature: np.ndarray
    """`[A, D]`: c, where a row's information is diag(c), minus c c' / sum(c) under a softmax."""
    noise_slope: float
    noise_curvature: float
    cross_curvature: np.ndarray
    """`[A, D]`"""


class TableLoss(ABC):
    """A negative log-likelihood of the scores and of one dispersion parameter, the noise."""

    is_softmax: ClassVar[bool]
    noise_ridge: ClassVar[float] = 0.0
    """The precision of a normal prior with mean 0 on the noise."""

    @property
    @abstractmethod
    def noise_bounds(self) -> tuple[float, float]: ...

    @abstractmethod
    def estimate_intercepts_and_noise(self) -> np.ndarray:
        """Return the `[A + 1]` values from which a fit starts."""

    @abstractmethod
    def compute_losses(self, scores: np.ndarray, noise: float) -> np.ndarray:
        """Return the `[D]` weighted losses."""

    @abstractmethod
    def compute_derivatives(self, scores: np.ndarray, noise: float) -> Derivatives: ...

    def compute_total(self, scores: np.ndarray, noise: float) -> float:
        return float(self.compute_losses(scores, noise).sum(dtype=float))

    def compute_residuals(self, scores: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the `[A, D]` slope and curvature by which new rules are ranked."""
        return self.compute_derivatives(scores, noise)[:2]


@dataclass(frozen=True, eq=False)
class SoftmaxLoss(TableLoss):
    """A softmax, mixed with a share `noise` of uniformly random choices."""

    counts: np.ndarray
    """`[A, D]`: the weight of the decisions that chose each output."""
    uniform: np.ndarray
    """`[A, D]`: the probabilities of a random choice, which are 0 for an unavailable output."""
    is_softmax = True
    # Unless rules are strong, more noise with larger weights fits as well as neither.
    noise_ridge = 200.0

    @cached_property
    def _totals(self) -> np.ndarray:
        return self.counts.sum(axis=0)

    @cached_property
    def _offsets(self) -> np.ndarray | float:
        return 0.0 if self.uniform.all() else np.where(self.uniform > 0, 0, -np.float32(np.inf))

    @property
    def noise_bounds(self) -> tuple[float, float]:
        return 0.5 / (self._totals.sum() + 1), _MAX_NOISE

    def estimate_intercepts_and_noise(self) -> np.ndarray:
        log_counts = np.log(self.counts.sum(axis=1) + 0.5)
        return np.append(log_counts - log_counts.mean(), _INITIAL_NOISE)

    def compute_losses(self, scores: np.ndarray, noise: float) -> np.ndarray:
        return -(self.counts * np.log(self._compute_probabilities(scores, noise)[1])).sum(axis=0)

    def compute_derivatives(self, scores: np.ndarray, noise: float) -> Derivatives:
        softmax, mixed = self._compute_probabilities(scores, noise)
        posterior, noise_effect = (1 - noise) * softmax / mixed, self.uniform - softmax
        deliberate, cross = self.counts * posterior, self._totals * posterior * noise_effect
        return Derivatives(
            slope=deliberate - softmax * deliberate.sum(axis=0),
            curvature=(1 - noise) * self._totals * posterior * softmax,
            noise_slope=float((self.counts * noise_effect / mixed).sum()),
            noise_curvature=float((noise_effect**2 / mixed).sum(axis=0) @ self._totals),
            cross_curvature=cross - softmax * cross.sum(axis=0),
        )

    def compute_residuals(self, scores: np.ndarray, noise: float) -> tuple[np.ndarray, np.ndarray]:
        """The true gradient vanishes where a strong rule errs, since noise explains those rows."""
        expected = self._totals * self._compute_probabilities(scores, noise)[1]
        return self.counts - expected, expected

    def _compute_probabilities(
        self, scores: np.ndarray, noise: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the softmax, and its mixture with the noise."""
        softmax = scores + self._offsets
        softmax -= softmax.max(axis=0)
        np.exp(softmax, out=softmax)
        softmax /= softmax.sum(axis=0)
        return softmax, (1 - noise) * softmax + (noise * self.uniform + _TINY)


@dataclass(frozen=True, eq=False)
class RobustLoss(TableLoss):
    """The hyperbolic density, whose loss is quadratic near 0 and linear for an outlier.

    There is one output, and `noise` is the logarithm of the scale.
    """

    values: np.ndarray
    """`[D]`: the standardised targets."""
    weight: np.ndarray
    """`[D]`"""
    is_softmax = False

    @property
    def noise_bounds(self) -> tuple[float, float]:
        return _MIN_LOG_SCALE, np.inf

    def estimate_intercepts_and_noise(self) -> np.ndarray:
        return np.zeros(2)

    def compute_losses(self, scores: np.ndarray, noise: float) -> np.ndarray:
        errors = (self.values - scores[0]) * math.exp(-noise)
        return self.weight * (np.sqrt(errors**2 + _SMOOTHING**2) + (noise + _LOG_NORMALIZER))

    def compute_derivatives(self, scores: np.ndarray, noise: float) -> Derivatives:
        """The curvature is that of iteratively reweighted least squares, an upper bound."""
        errors = self.values - scores
        curvature = self.weight * math.exp(-2 * noise)
        curvature = curvature / np.sqrt(errors**2 * math.exp(-2 * noise) + _SMOOTHING**2)
        slope, total = curvature * errors, float(self.weight.sum())
        spread = float((slope * errors).sum())
        return Derivatives(slope, curvature, spread - total, spread + total / 2, 0 * slope)
