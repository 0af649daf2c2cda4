"""Objectives on the reward of each pattern, and the evaluator through which the search fits them.

Under the soft Bellman equation a reward changes the choices in other states, so no loss is a sum
over independent rows. The search therefore sees one row per pattern instead of one per step.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, sparse

from logic_envs.core.vocabulary import Schema
from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.base import Fit, GainStatistics, Objective
from logic_reward.rules.evaluate import score_patterns
from logic_reward.rules.patterns import Patterns
from logic_reward.rules.tree import Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator

# A prior standard deviation of about 30, which keeps the weight of a separating term finite.
_RIDGE = 1e-3
# The rank of the random projection that estimates the curvature along every literal at once.
_SKETCH_RANK = 32
_MAX_CACHED_VALUES = 20_000_000


@dataclass(eq=False)
class RewardObjective(Objective):
    """A loss of the scores of P patterns."""

    patterns: Patterns
    per_unit = True

    @abstractmethod
    def compute_total_losses(self, scores: np.ndarray) -> np.ndarray:
        """Return the `[B]` losses of `[B, P]` scores."""

    def compute_losses(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        totals = self.compute_total_losses(scores[:, get_pattern_order(choice_sets)])
        return np.outer(totals / choice_sets.sample_weight.sum(), np.ones(len(choice_sets)))


@dataclass(eq=False)
class LeastSquaresLoss(RewardObjective):
    """The loss |jacobian @ scores - targets|² / 2, under which a fit is one solve."""

    jacobian: Any
    """`[M, P]`: an array, a sparse array or a `LinearOperator`."""
    targets: np.ndarray
    features: np.ndarray
    """`[P, K]`: what screening refits with a candidate, besides the scale of the scores."""
    ridge_scale: float = 1.0

    def __post_init__(self) -> None:
        rng = np.random.default_rng(0)
        self._salts = rng.integers(2**62, size=len(self.patterns)).astype(np.uint64)
        self._probes = rng.normal(size=(len(self.targets), _SKETCH_RANK)) / np.sqrt(_SKETCH_RANK)
        self._products: dict[int, np.ndarray] = {}
        self._projection: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    def fit(self, choice_sets: ChoiceSets, features: np.ndarray, start: Fit | None = None) -> Fit:
        # The rule sets of a batch, and of successive batches, share most of their columns.
        order, columns = get_pattern_order(choice_sets), features.transpose(0, 2, 1)
        salts = np.zeros(features.shape[1], np.uint64)
        np.add.at(salts, order, self._salts)
        hashes = columns.astype(np.float32).view(np.uint32).astype(np.uint64) @ salts
        keys, examples, indices = np.unique(hashes, return_index=True, return_inverse=True)
        distinct = columns.reshape(-1, features.shape[1])[examples][:, order]
        products = self._multiply_columns(keys.tolist(), distinct)
        gram = products @ products.T
        indices = indices.reshape(hashes.shape)
        ridge = self.ridge_scale * compute_ridge(distinct.T)[indices]
        system = gram[indices[:, :, None], indices[:, None, :]]
        system += (ridge + 1e-12 * gram.diagonal()[indices])[:, :, None] * np.eye(ridge.shape[1])
        inverse = np.linalg.inv(system)
        weights = np.linalg.solve(system, (products @ self.targets)[indices][:, :, None])[:, :, 0]
        return Fit(weights, np.zeros(len(features)), np.abs(np.einsum("bkk->bk", inverse)))

    def fit_weights(self, features: np.ndarray) -> np.ndarray:
        """Return the `[K]` weights of `[P, K]` features."""
        products = self.jacobian @ features
        system = products.T @ products + np.diag(self.ridge_scale * compute_ridge(features))
        return np.linalg.solve(system, self.targets @ products)

    def compute_total_losses(self, scores: np.ndarray) -> np.ndarray:
        residuals = self.jacobian @ scores.T - self.targets[:, None]
        return (residuals**2).sum(axis=0) / 2

    def compute_gain_statistics(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float, trial_weight: float
    ) -> GainStatistics:
        """Rank rules by a score test, whose variance a random projection estimates."""
        span, residual = self._project_targets(scores)
        probes = self._probes - span @ (span.T @ self._probes)
        statistics = (self.jacobian.T @ np.column_stack([residual, probes])).T
        ridge = _RIDGE * self.ridge_scale
        return GainStatistics(
            lambda action: statistics[:, self.patterns.get_action_indices(action)[0]],
            lambda sums: sums[0] ** 2 / ((sums[1:] ** 2).sum(axis=0) + ridge),
        )

    def screen_candidates(
        self,
        choice_sets: ChoiceSets,
        scores: np.ndarray,
        noise: float,
        candidates: np.ndarray,
        trial_weight: float,
    ) -> np.ndarray:
        span, residual = self._project_targets(scores)
        added = self.jacobian @ candidates.astype(float)
        length = (added**2).sum(axis=0)
        curvature = np.maximum(length - ((span.T @ added) ** 2).sum(axis=0), 1e-9 * length)
        gains = (residual @ added) ** 2 / (curvature + _RIDGE * self.ridge_scale)
        return (residual @ residual - gains) / 2

    def _multiply_columns(self, keys: list[int], columns: np.ndarray) -> np.ndarray:
        """Return the `[C, M]` products of the Jacobian with `[C, P]` columns, cached by `keys`."""
        if len(self._products) * len(self.targets) > _MAX_CACHED_VALUES:
            self._products.clear()
        if missing := [index for index, key in enumerate(keys) if key not in self._products]:
            products = np.ascontiguousarray((self.jacobian @ columns[missing].T).T)
            self._products.update(zip((keys[index] for index in missing), products, strict=True))
        return np.array([self._products[key] for key in keys])

    def _project_targets(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return an orthonormal basis of the refitted features, and the targets' residual."""
        if self._projection is None or not np.array_equal(self._projection[0], scores):
            products = self.jacobian @ np.column_stack([self.features, scores])
            norms = np.linalg.norm(products, axis=0)
            span = linalg.orth(products / np.maximum(norms, 1e-6 * norms.max() + 1e-12), 1e-6)
            self._projection = scores, span, self.targets - span @ (self.targets @ span)
        return self._projection[1:]


class RewardEvaluator(CandidateEvaluator):
    """Fits rule sets on one row per pattern, and validates them on the observed steps.

    Args:
        decisions: The transitions.
        objective: The loss.
        constraints: The limits on rule sets.
        compute_step_losses: Maps `[P]` scores to the `[N]` losses of all steps.
    """

    def __init__(
        self,
        decisions: DecisionDataset,
        objective: RewardObjective,
        constraints: Constraints,
        compute_step_losses: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        patterns, indices = objective.patterns, np.arange(len(objective.patterns))
        # The description length of a weight depends on the total, which is the number of steps.
        sample_weight = np.full(len(indices), len(decisions) / len(indices))
        counts = sparse.csr_array(sparse.identity(len(indices)))
        rows = ChoiceSets(patterns, counts, indices, indices[:, None], sample_weight)
        vocabulary = decisions.vocabulary.only(())
        for pseudo_action in patterns.actions[len(vocabulary.schemas) :]:
            vocabulary.add_schema(Schema(pseudo_action.name))
        dataset = replace(decisions, vocabulary=vocabulary)
        super().__init__(dataset, objective, constraints, sample_weight, decision_choice_sets=rows)
        self.compute_step_losses = compute_step_losses

    def compute_tree_losses(self, trees: Sequence[Tree], rows: np.ndarray) -> np.ndarray:
        scores = (score_patterns(tree, self.decision_choice_sets.patterns) for tree in trees)
        return np.array([self.compute_step_losses(values)[rows] for values in scores])


def get_pattern_order(choice_sets: ChoiceSets) -> np.ndarray:
    """Return each pattern's index in `choice_sets`, where the evaluator has merged some."""
    return choice_sets.chosen[np.argsort(choice_sets.targets[:, 0])]


def compute_ridge(features: np.ndarray) -> np.ndarray:
    """Return penalties proportional to each feature's mean square, for invariance to units."""
    squares = (features**2).sum(axis=-2) / np.maximum((features != 0).sum(axis=-2), 1)
    return _RIDGE * np.where(squares > 0, squares, 1)
