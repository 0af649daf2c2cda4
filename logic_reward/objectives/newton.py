"""Projected Newton steps on a batch of small, independent problems.

SciPy's minimisers take one problem per call, and a search fits thousands.
"""

from collections.abc import Callable

import numpy as np

Expansion = tuple[np.ndarray, np.ndarray, Callable[[], np.ndarray]]
"""B losses, their gradients, and a function that computes their Hessians."""
Quadratic = Callable[[np.ndarray, np.ndarray], Expansion]
"""Maps the indices of B problems and their `[B, K]` points to the expansions there."""

_MAX_ITERATIONS = 40
_MAX_STEP_LENGTH = 4.0
_TOLERANCE = 0.02
_BACKTRACKING_FACTOR = 0.25
_MIN_CURVATURE = 1e-3
# After steps shorter than this, the previous Hessians are accurate enough.
_MAX_STEP_FOR_REUSE = 0.5


def minimize_batch(
    quadratic: Quadratic, initial: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `[B, K]` minimisers within `[K]` bounds, and the inverse Hessians' diagonals."""
    points, steps = initial.clip(lower, upper), np.zeros_like(initial)
    losses, variances = np.full(len(initial), np.inf), np.ones_like(initial)
    active = np.arange(len(initial))
    hessians = np.empty((*initial.shape, initial.shape[1]))
    for iteration in range(_MAX_ITERATIONS):
        trial = (points[active] + steps[active]).clip(lower, upper)
        loss, gradient, compute_hessian = quadratic(active, trial)
        if not iteration or np.abs(steps[active]).max() > _MAX_STEP_FOR_REUSE:
            hessians[active] = compute_hessian()
        gain = losses[active] - loss
        is_better = gain > 0
        is_blocked = ((trial <= lower) & (gradient > 0)) | ((trial >= upper) & (gradient < 0))
        points[active[is_better]], losses[active[is_better]] = trial[is_better], loss[is_better]
        step, variance = _compute_newton_step(gradient, hessians[active], is_blocked)
        variances[active[is_better]] = variance[is_better]
        steps[active] = np.where(is_better[:, None], step, _BACKTRACKING_FACTOR * steps[active])
        has_converged = is_better & (-(gradient * step).sum(axis=1) < _TOLERANCE)
        # So short a step needs no check.
        points[active[has_converged]] += step[has_converged] * (
            np.abs(step[has_converged]) < _MAX_STEP_FOR_REUSE
        )
        active = active[(np.abs(gain) > _TOLERANCE) & ~has_converged]
        if not len(active):
            break
    return points.clip(lower, upper), variances


def _compute_newton_step(
    gradient: np.ndarray, hessian: np.ndarray, is_blocked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    is_free = ~is_blocked
    system = np.where(is_free[:, :, None] & is_free[:, None, :], hessian, np.eye(is_free.shape[1]))
    # The loss need not be convex. Absolute eigenvalues give a descent direction everywhere.
    eigenvalues, axes = np.linalg.eigh(system)
    curvatures = np.maximum(np.abs(eigenvalues), _MIN_CURVATURE)
    lengths = ((gradient * is_free)[:, None] @ axes)[:, 0] / curvatures
    step = (
        -(axes @ lengths.clip(-_MAX_STEP_LENGTH, _MAX_STEP_LENGTH)[:, :, None])[:, :, 0] * is_free
    )
    return step, (axes**2 / curvatures[:, None]).sum(axis=2)
