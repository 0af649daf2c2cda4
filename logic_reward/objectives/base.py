"""The interface between a search and the loss that it minimises."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.rules.evaluate import score_patterns
from logic_reward.rules.rule import Atom
from logic_reward.rules.tree import Tree


@dataclass(frozen=True)
class GainStatistics:
    """Per-pattern statistics whose sums rank rules, so that thousands take one matrix product."""

    get_statistics: Callable[[Atom], np.ndarray]
    """Maps an action to the `[T, p]` statistics of its own patterns."""
    compute_priority: Callable[[np.ndarray], np.ndarray]
    """Maps the `[T, L]` sums of L rules to their priorities."""
    is_exact: bool = False
    """Whether a priority equals the fall in loss that `screen_candidates` would find."""


@dataclass(frozen=True)
class Fit:
    """The fitted parameters of B rule sets."""

    coefficients: np.ndarray
    """`[B, K]`: an intercept per schema, then a weight per rule."""
    noise: np.ndarray
    """`[B]`: the objective's dispersion parameter, which `apply_noise` stores in a tree."""
    variances: np.ndarray | None = None
    """`[B, K]`: the diagonal of the inverse Hessian, if the solver computes it."""


class Objective(ABC):
    """Fits weights to activations, and gives losses in nats. Every method takes a batch."""

    per_unit = False
    """Whether a rule's weight may multiply a numeric predicate."""
    can_merge_actions = False
    """Whether actions without rules may share one intercept during a search."""

    def build_targets(self, dataset: DecisionDataset) -> np.ndarray:
        """Return the `[N, T]` values that the other methods read from the choice sets."""
        return np.empty((len(dataset), 0))

    def mask_positive_examples(self, choice_sets: ChoiceSets) -> np.ndarray:
        """Return the `[D]` mask of the positive examples."""
        return np.ones(len(choice_sets), dtype=bool)

    def compute_gain_statistics(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float, trial_weight: float
    ) -> GainStatistics | None:
        """Return statistics that rank rules faster than `screen_candidates`, if there are any."""
        return None

    def compute_hessian_sketch(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float, rng: np.random.Generator
    ) -> sparse.csc_array | None:
        """Return `[1 + S, P]`: the gradient in the scores, then a square root of the Hessian.

        An objective that returns None is searched without the k-swap neighbourhood.
        """
        return None

    def apply_noise(self, tree: Tree, noise: float) -> Tree:
        """Return `tree` with the fitted dispersion, by default as its share of uniform choices."""
        return replace(tree, noise=noise)

    def compute_tree_losses(self, tree: Tree, choice_sets: ChoiceSets) -> np.ndarray:
        """Return the unweighted `[D]` losses of one tree."""
        scores = score_patterns(tree, choice_sets.patterns)
        return self.compute_losses(choice_sets, scores[None], np.array([tree.noise]))[0]

    @abstractmethod
    def fit(self, choice_sets: ChoiceSets, features: np.ndarray, start: Fit | None = None) -> Fit:
        """Fit `[B, P, K]` features: an indicator per schema, then each rule's activations.

        `start` initialises an iterative solver.
        """

    @abstractmethod
    def compute_losses(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        """Return the unweighted `[B, D]` losses of `[B, P]` pattern scores."""

    @abstractmethod
    def screen_candidates(
        self,
        choice_sets: ChoiceSets,
        scores: np.ndarray,
        noise: float,
        candidates: np.ndarray,
        trial_weight: float,
    ) -> np.ndarray:
        """Estimate the `[C]` total losses after adding each of `[P, C]` activations to `scores`.

        A line search includes `trial_weight` among the weights that it tries.
        """


def estimate_newton_gains(
    choice_sets: ChoiceSets,
    candidates: np.ndarray,
    slope: np.ndarray,
    curvature: np.ndarray,
    ridge: float,
) -> np.ndarray:
    """Return the `[C]` falls in loss from one Newton step on each of `[P, C]` activations.

    The intercepts are projected out. The loss must depend only on the chosen pattern's score.

    Args:
        choice_sets: The decisions.
        candidates: The activations.
        slope: `[D]`: the negated first derivative of each decision's loss in that score.
        curvature: `[D]`: the second derivative.
        ridge: The penalty on the squared weight, times 2.
    """
    schema = choice_sets.patterns.schema
    slope, curvature = (
        np.bincount(choice_sets.chosen, values * choice_sets.sample_weight, len(schema))
        for values in (slope, curvature)
    )
    # A rule is active on the patterns of one schema only.
    is_active = np.bincount(schema, candidates.any(axis=1), len(choice_sets.patterns.actions)) > 0
    covariance, variance = np.zeros((2, candidates.shape[1]))
    for rows in (np.flatnonzero(schema == index) for index in np.flatnonzero(is_active)):
        columns, weights = candidates.T[:, rows].astype(float), curvature[rows]
        columns -= (columns @ weights / (weights.sum() + ridge))[:, None]
        covariance += columns @ slope[rows]
        variance += np.square(columns, out=columns) @ weights
    return covariance**2 / (2 * (variance + ridge))
