"""Fit a real target per decision, such as a reward or a continuous action, with signed rules."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.base import Fit, Objective, estimate_newton_gains
from logic_reward.objectives.newton import Expansion, minimize_batch
from logic_reward.rules.distributions import Gaussian, expand_normal
from logic_reward.rules.evaluate import score_patterns
from logic_reward.rules.tree import Tree

# The weight of censored targets in the least-squares fit that starts Newton's method.
_CENSORED_WEIGHT = 1e-3
_TINY = 1e-12


class _Targets(NamedTuple):
    """The `[D]` values, their units, and their censoring as in `Gaussian.find_censoring`."""

    values: np.ndarray
    scale: np.ndarray
    censoring: np.ndarray


@dataclass(frozen=True, eq=False)
class Regression(Objective):
    """Fits the chosen action's score to `[N]` `values` by Gaussian loss. Weights are signed.

    Attributes:
        values: The targets.
        outputs: For each schema, the bounds at which a target is censored, and the unit in which
            the fitted standard deviation is shared. By default there are no bounds and the unit
            is 1.
        min_relative_std: The residual standard deviation is at least this fraction of the
            targets'. Without a lower bound, the search would add rules to fit rounding errors.
    """

    values: np.ndarray
    outputs: Gaussian | None = None
    min_relative_std: float = 1e-3
    per_unit = True

    def build_targets(self, dataset: DecisionDataset) -> np.ndarray:
        values = np.asarray(self.values, dtype=float)
        if values.shape != (len(dataset),) or not np.isfinite(values).all():
            raise ValueError(
                f"values must be {len(dataset)} finite numbers, one per decision, got shape "
                f"{values.shape} with {np.count_nonzero(~np.isfinite(values))} non-finite."
            )
        return values[:, None]

    def fit(self, choice_sets: ChoiceSets, features: np.ndarray, start: Fit | None = None) -> Fit:
        values, scale, censoring = self._read_targets(choice_sets)
        values, weight = values / scale, choice_sets.sample_weight
        design = features[:, choice_sets.chosen] / scale[:, None]
        initial_weight = weight * np.where(censoring, _CENSORED_WEIGHT, 1)
        coefficients = _solve_least_squares(design, values, initial_weight)
        residuals = (design @ coefficients[..., None])[..., 0] - values
        squared_error = np.where(censoring * residuals > 0, 0, residuals**2) @ weight
        std = self._estimate_std(choice_sets, squared_error)
        if censoring.any():
            min_std = float(self._estimate_std(choice_sets, np.zeros(())))
            for index, matrix in enumerate(design):
                coefficients[index], std[index] = _fit_censored(
                    matrix, values, censoring, weight, coefficients[index], std[index], min_std
                )
        return Fit(coefficients, std)

    def apply_noise(self, tree: Tree, noise: float) -> Tree:
        outputs = self._get_outputs(len(tree.intercepts))
        std = tuple(noise * scale for scale in outputs.std)
        return replace(tree, distribution=replace(outputs, std=std))

    def compute_tree_losses(self, tree: Tree, choice_sets: ChoiceSets) -> np.ndarray:
        if not isinstance(tree.distribution, Gaussian):
            raise TypeError(f"Regression needs a Gaussian tree, got {tree.distribution}.")
        scores, objective = (
            score_patterns(tree, choice_sets.patterns),
            replace(self, outputs=tree.distribution),
        )
        return objective.compute_losses(choice_sets, scores[None], np.ones(1))[0]

    def compute_losses(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        values, scale, censoring = self._read_targets(choice_sets)
        means = scores[:, choice_sets.chosen]
        return -expand_normal(means, values, noise[:, None] * scale, censoring)[0]

    def screen_candidates(
        self,
        choice_sets: ChoiceSets,
        scores: np.ndarray,
        noise: float,
        candidates: np.ndarray,
        trial_weight: float,
    ) -> np.ndarray:
        """Return the loss, up to a constant, after least squares on the current residuals.

        A censored target counts only while the score is on the wrong side of its bound.
        """
        values, scale, censoring = self._read_targets(choice_sets)
        schema, weight = choice_sets.patterns.schema[choice_sets.chosen], choice_sets.sample_weight
        residuals = values - scores[choice_sets.chosen]
        precision = (censoring * residuals >= 0) / scale**2
        totals = np.bincount(schema, weight * precision)
        residuals -= (np.bincount(schema, weight * precision * residuals) / (totals + _TINY))[
            schema
        ]
        slope = precision * residuals
        gains = estimate_newton_gains(choice_sets, candidates, slope, precision, _TINY)
        squared_error = (slope * residuals) @ weight - 2 * gains
        return weight.sum() * np.log(self._estimate_std(choice_sets, squared_error))

    def _get_outputs(self, count: int) -> Gaussian:
        return self.outputs or Gaussian((-np.inf,) * count, (np.inf,) * count, (1.0,) * count)

    def _read_targets(self, choice_sets: ChoiceSets) -> _Targets:
        outputs, values = (
            self._get_outputs(len(choice_sets.patterns.actions)),
            choice_sets.targets[:, 0],
        )
        schema = choice_sets.patterns.schema[choice_sets.chosen]
        low, high, scale = (
            np.take(row, schema) for row in (outputs.low, outputs.high, outputs.std)
        )
        return _Targets(values, scale, (values >= high).astype(int) - (values <= low))

    def _estimate_std(self, choice_sets: ChoiceSets, squared_error: np.ndarray) -> np.ndarray:
        unit = 1.0 if self.outputs else choice_sets.targets[:, 0].std() or 1.0
        variance = squared_error / choice_sets.sample_weight.sum()
        return np.sqrt(np.maximum(variance, (self.min_relative_std * unit) ** 2))


def _solve_least_squares(design: np.ndarray, values: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return the `[B, K]` solutions for `[B, D, K]` design matrices. An empty column gets 0."""
    weighted = design.transpose(0, 2, 1) * weight
    gram = weighted @ design
    # Per-unit features have arbitrary scales, so the columns are normalised to unit length.
    norms = np.sqrt(gram.diagonal(axis1=1, axis2=2))
    scale = np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
    inverse = np.linalg.pinv(gram * scale[:, None] * scale[..., None], _TINY, hermitian=True)
    return (inverse @ (weighted @ values * scale)[..., None])[..., 0] * scale


def _fit_censored(
    design: np.ndarray,
    values: np.ndarray,
    censoring: np.ndarray,
    weight: np.ndarray,
    coefficients: np.ndarray,
    std: float,
    min_std: float,
) -> tuple[np.ndarray, float]:
    """Maximise the Tobit likelihood, from initial `coefficients` and `std`.

    The loss is convex in coefficients / std and 1 / std (Olsen, 1978). These are scaled to about 1.
    """
    scale = np.sqrt((design**2).mean(axis=0))
    scale[scale == 0] = np.inf
    columns = np.vstack([design.T / scale[:, None], -values]) / std
    # One more uncensored target keeps the deviation finite if every target is at a bound.
    count = weight @ (censoring == 0) + 1

    def compute_expansion(_: Any, points: np.ndarray) -> Expansion:
        (point,) = points
        log_probability, slope, curvature = expand_normal(
            point @ columns, np.zeros(()), 1.0, censoring
        )
        loss = -log_probability @ weight - count * np.log(point[-1])
        gradient = -columns @ (slope * weight)
        gradient[-1] -= count / point[-1]

        def compute_hessian() -> np.ndarray:
            hessian = (columns * (-curvature * weight)) @ columns.T
            hessian[-1, -1] += count / point[-1] ** 2
            return hessian[None]

        return np.array([loss]), gradient[None], compute_hessian

    bound = np.full(len(scale), np.inf)
    initial = np.append(coefficients * np.nan_to_num(scale, posinf=0), 1)
    lower, upper = np.append(-bound, min_std), np.append(bound, std / min_std)
    point = minimize_batch(compute_expansion, initial[None], lower, upper)[0][0]
    return point[:-1] / scale / point[-1], std / point[-1]
