"""A linear model of a table's scores, and its fit by Fisher scoring."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logic_reward.objectives.tabular import TableLoss

DesignColumn = tuple[int | None, np.ndarray]
"""One weight's output and its `[D]` activations, or None and `[A, D]` activations on all."""

NEW_WEIGHT_PRECISION = 1.0
"""The precision of the normal prior under which a weight is tested, before it has a size."""
# A normal prior of this precision on every weight and intercept keeps them finite.
_RIDGE = 0.002
_PRIOR_VARIANCE = 0.25
_MAX_ITERATIONS, _MAX_STEPS_BEHIND = 30, 10
_MAX_STEP_LENGTH = 6.0
_TOLERANCE = 0.05
# After a step that gains fewer nats, the previous information is accurate enough.
_MAX_GAIN_FOR_REUSE = 2.0
_TINY = 1e-30
# The information is a difference of sums in single precision, and must stay positive definite.
_RELATIVE_JITTER = 1e-5


class Design:
    """K weights, stored as one dense block for each output, so that the cost is linear in A."""

    def __init__(self, columns: Sequence[DesignColumn], shape: tuple[int, int]) -> None:
        self._shape, self._width = shape, len(columns)
        self._blocks = []
        for output in range(shape[0]):
            indices = [index for index, (own, _) in enumerate(columns) if own in (output, None)]
            rows = [columns[index][1] for index in indices]
            block = np.array(
                [row[output] if row.ndim > 1 else row for row in rows], dtype=np.float32
            )
            self._blocks.append((np.array(indices, np.intp), block.reshape(len(rows), shape[1])))

    def compute_scores(self, weights: np.ndarray) -> np.ndarray:
        """Return the `[A, D]` scores of `[K]` weights."""
        weights = weights.astype(np.float32)
        return np.array([weights[indices] @ block for indices, block in self._blocks])

    def compute_gradient(self, slope: np.ndarray) -> np.ndarray:
        """Return the `[K]` gradient in the weights, given the `[A, D]` gradient in the scores."""
        gradient = np.zeros(self._width)
        for (indices, block), row in zip(self._blocks, slope, strict=True):
            gradient[indices] += block @ row
        return gradient

    def compute_information(self, curvature: np.ndarray, is_softmax: bool) -> np.ndarray:
        """Return the `[K, K]` Fisher information, given `Derivatives.curvature`."""
        information = np.zeros((self._width, self._width))
        means = np.zeros((self._width * is_softmax, self._shape[1]), np.float32)
        scale = 1 / np.sqrt(curvature.sum(axis=0) + _TINY)
        for (indices, block), root in zip(self._blocks, np.sqrt(curvature), strict=True):
            weighted = block * root
            information[indices[:, None], indices] += weighted @ weighted.T
            if is_softmax:
                weighted *= root * scale
                means[indices] += weighted
        information += np.diag(_RELATIVE_JITTER * information.diagonal())
        return information - means @ means.T if is_softmax else information


class Estimate(NamedTuple):
    point: np.ndarray
    """`[K + 1]`: the weights, then the noise."""
    loss: float
    """The loss, without the penalty."""
    information: np.ndarray
    """`[K + 1, K + 1]`, with the precision of the prior."""


def compute_precision(weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the precision of the normal prior that has the prior's slope at `weights`.

    `prior` is `[2, K]`: the precision of a normal factor, and the strength s of a heavy-tailed one,
    whose penalty is s log|w| for a large weight. As in the James-Stein estimator, the latter
    shrinks a weight of z-score z by a share of s / z².
    """
    return _RIDGE + prior[0] + prior[1] / (weights**2 + _PRIOR_VARIANCE)


def fit_design(
    design: Design,
    loss: TableLoss,
    initial: np.ndarray,
    prior: np.ndarray,
    signs: np.ndarray,
    max_loss: float = np.inf,
) -> Estimate:
    """Minimise the loss plus the penalty of the prior.

    Args:
        design: The K columns.
        loss: Defines the loss of their scores.
        initial: `[K + 1]`: the weights, then the noise.
        prior: `[2, K]`: as in `compute_precision`.
        signs: `[K]`: 1 for a weight that may not be negative, -1 for the reverse, and otherwise 0.
        max_loss: Stop early if the loss, at the rate at which it falls, would stay above this.
    """
    lower = np.append(np.where(signs > 0, 0, -np.inf), loss.noise_bounds[0])
    upper = np.append(np.where(signs < 0, 0, np.inf), loss.noise_bounds[1])

    def compute_penalty(point: np.ndarray) -> float:
        squares = point[:-1] ** 2
        penalty = (_RIDGE + prior[0]) @ squares + prior[1] @ np.log1p(squares / _PRIOR_VARIANCE)
        return float(penalty + loss.noise_ridge * point[-1] ** 2) / 2

    def evaluate_point(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = design.compute_scores(point[:-1])
        return loss.compute_total(scores, float(point[-1])) + compute_penalty(point), scores

    point = initial.clip(lower, upper)
    (value, scores), previous = evaluate_point(point), np.inf
    for _ in range(_MAX_ITERATIONS):
        derivatives = loss.compute_derivatives(scores, float(point[-1]))
        ridge = np.append(compute_precision(point[:-1], prior), loss.noise_ridge)
        if previous - value > _MAX_GAIN_FOR_REUSE:
            information = np.diag(ridge)
            information[:-1, :-1] += design.compute_information(
                derivatives.curvature, loss.is_softmax
            )
            cross = design.compute_gradient(derivatives.cross_curvature)
            information[-1, :-1] = information[:-1, -1] = cross
            information[-1, -1] += derivatives.noise_curvature
        gradient = np.append(design.compute_gradient(derivatives.slope), derivatives.noise_slope)
        gradient -= ridge * point
        step = _solve_within_bounds(information, gradient, lower - point, upper - point)
        step /= max(1, np.abs(step).max() / _MAX_STEP_LENGTH)
        previous = value
        while abs(gradient @ step) > _TOLERANCE and value == previous:
            if (trial := evaluate_point(point + step))[0] < value:
                point, (value, scores) = point + step, trial
            step /= 3
        excess = value - compute_penalty(point) - max_loss
        if previous - value < max(_TOLERANCE, excess / _MAX_STEPS_BEHIND):
            break
    return Estimate(point, value - compute_penalty(point), information)


def _solve_within_bounds(
    information: np.ndarray, gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Return the Newton step, with each coordinate that would cross a bound fixed at that bound."""
    is_free = ~((lower >= 0) & (gradient < 0) | (upper <= 0) & (gradient > 0))
    step = np.zeros(len(gradient))
    while True:
        remainder = gradient - information @ np.where(is_free, 0, step)
        step[is_free] = np.linalg.solve(information[np.ix_(is_free, is_free)], remainder[is_free])
        if not (is_outside := (step < lower) | (step > upper)).any():
            return step
        step, is_free = step.clip(lower, upper), is_free & ~is_outside
