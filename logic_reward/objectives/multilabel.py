"""Predict independent binary labels, such as a visit's diagnoses or the bits of an action."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.base import Fit, Objective, estimate_newton_gains
from logic_reward.objectives.newton import Expansion, minimize_batch

# Without a ridge penalty, a rule that separates the labels would get an infinite weight.
_RIDGE = 0.1
_MAX_WEIGHT = 50.0
# Newton's method converges on a subsample of about this size before it runs on all decisions.
_SUBSAMPLE_SIZE = 4000


@dataclass(frozen=True, eq=False)
class MultiLabel(Objective):
    """Fits an action's score as the log-odds of its label by logistic loss. Weights are signed.

    Attributes:
        labels: `[N]`: whether each decision's action applies.
        sampling_probabilities: `[N]`: the probability of sampling each decision if its label is
            false. All positives are sampled, so the sample odds are the population odds divided
            by this probability.
    """

    labels: np.ndarray
    sampling_probabilities: np.ndarray
    per_unit = True

    def build_targets(self, dataset: DecisionDataset) -> np.ndarray:
        if not self.labels.shape == self.sampling_probabilities.shape == (len(dataset),):
            raise ValueError(
                f"labels and sampling_probabilities must have shape ({len(dataset)},), got "
                f"{self.labels.shape} and {self.sampling_probabilities.shape}."
            )
        is_valid = (self.sampling_probabilities > 0) & (self.sampling_probabilities <= 1)
        if not is_valid.all():
            invalid = self.sampling_probabilities[~is_valid][0]
            raise ValueError(f"sampling_probabilities must be in (0, 1], got {invalid}.")
        return np.column_stack(
            [np.where(self.labels, 1.0, -1.0), -np.log(self.sampling_probabilities)]
        )

    def fit(self, choice_sets: ChoiceSets, features: np.ndarray, start: Fit | None = None) -> Fit:
        problem = _LogisticProblem.from_choice_sets(choice_sets)
        subproblem = problem.take_subsample()
        designs = (np.ascontiguousarray(matrix[choice_sets.chosen].T) for matrix in features)
        coefficients = [
            problem.fit(design, subproblem.fit(design[:, :: problem.stride], np.zeros(len(design))))
            for design in designs
        ]
        return Fit(np.array(coefficients), np.zeros(len(features)))

    def compute_losses(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        problem = _LogisticProblem.from_choice_sets(choice_sets)
        return problem.compute_losses(scores[:, choice_sets.chosen])[0]

    def screen_candidates(
        self,
        choice_sets: ChoiceSets,
        scores: np.ndarray,
        noise: float,
        candidates: np.ndarray,
        trial_weight: float,
    ) -> np.ndarray:
        """Return the loss after one Newton step on the new weight and the intercepts."""
        problem, scores = _LogisticProblem.from_choice_sets(choice_sets), scores[choice_sets.chosen]
        problem = _LogisticProblem(problem.signs, problem.offsets + scores, problem.sample_weight)
        # Removing a per-unit rule from the scores leaves the intercept far from its optimum.
        schema, count = (
            choice_sets.patterns.schema[choice_sets.chosen],
            len(choice_sets.patterns.actions),
        )
        indicators = 1.0 * (schema[:: problem.stride] == np.arange(count)[:, None])
        shifts = problem.take_subsample().fit(indicators, np.zeros(count))
        losses, error_probabilities = problem.compute_losses(shifts[schema])
        slope, curvature = (
            problem.signs * error_probabilities,
            error_probabilities * (1 - error_probabilities),
        )
        gains = estimate_newton_gains(choice_sets, candidates, slope, curvature, _RIDGE)
        return losses @ problem.sample_weight - gains


@dataclass(frozen=True)
class _LogisticProblem:
    """Holds D labels as 1 or -1, with the score offset and the sample weight of each."""

    signs: np.ndarray
    offsets: np.ndarray
    sample_weight: np.ndarray

    @classmethod
    def from_choice_sets(cls, choice_sets: ChoiceSets) -> "_LogisticProblem":
        signs, offsets = np.ascontiguousarray(choice_sets.targets.T)
        return cls(signs, offsets, choice_sets.sample_weight)

    @property
    def stride(self) -> int:
        return max(1, len(self.signs) // _SUBSAMPLE_SIZE)

    def take_subsample(self) -> "_LogisticProblem":
        rows = slice(None, None, self.stride)
        return _LogisticProblem(self.signs[rows], self.offsets[rows], self.sample_weight[rows])

    def compute_losses(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the losses of `[..., D]` scores, and the probabilities of the incorrect labels."""
        # The operations are in place, because this method dominates the search time.
        odds = scores + self.offsets
        odds *= -self.signs
        np.exp(odds.clip(max=500, out=odds), out=odds)
        total = 1 + odds
        odds /= total
        return np.log(total, out=total), odds

    def fit(self, design: np.ndarray, initial_weights: np.ndarray) -> np.ndarray:
        """Return the optimal `[K]` weights for the `[K, D]` design matrix."""

        def compute_expansion(_: Any, points: np.ndarray) -> Expansion:
            losses, error_probabilities = self.compute_losses(points @ design)
            loss = losses @ self.sample_weight + _RIDGE / 2 * (points**2).sum()
            gradient = (
                _RIDGE * points - (self.sample_weight * self.signs * error_probabilities) @ design.T
            )
            curvature = self.sample_weight * error_probabilities * (1 - error_probabilities)
            ridge = _RIDGE * np.eye(len(design))
            return loss, gradient, lambda: ((design * curvature) @ design.T + ridge)[None]

        bound = np.full(len(initial_weights), _MAX_WEIGHT)
        return minimize_batch(compute_expansion, initial_weights[None], -bound, bound)[0][0]
