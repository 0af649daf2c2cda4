"""Demonstrations that mix strategies: a latent tree per episode, fitted by EM around the search."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp, softmax

from logic_reward.data.dataset import DecisionDataset
from logic_reward.metrics.episodes import compute_strategy_probabilities, sum_by_episode
from logic_reward.objectives.likelihood import make_likelihood
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.tree import Tree
from logic_reward.search.config import MAX_RULES, MAX_STRATEGIES, Constraints
from logic_reward.search.evaluator import (
    CandidateEvaluator,
    FittedRuleSet,
    RuleSet,
    validate_constraints,
)
from logic_reward.search.local_search import search_rules
from logic_reward.selection.significance import is_significant_gain

# In nats per validation choice. No tree fits an expert exactly, so a second always gains a little.
_MIN_GAIN = 0.03
_MIN_PRIOR = 0.05
_MAX_EPISODES, _MAX_CHOICES = 250, 2000
_RANDOM_SPLIT_COUNT, _WEIGHT_ITERATIONS, _SEARCH_ITERATIONS = 2, 6, 2
_MIN_RELATIVE_WEIGHT = 1e-3
_VALIDATION_FOLD = 1


@dataclass(frozen=True, eq=False)
class Mixture:
    """K trees, and the share of the episodes that follow each."""

    priors: np.ndarray
    trees: tuple[Tree, ...]
    fits: tuple[FittedRuleSet, ...]
    """The same rules as `trees`, whose parameters initialise the next fits."""

    def __len__(self) -> int:
        return len(self.trees)

    @property
    def rule_sets(self) -> list[RuleSet]:
        return [tree.rules for tree in self.trees]

    def average_noise(self) -> Mixture:
        """Give all trees one noise rate, since a different rate alone is not a strategy."""
        noise = float(self.priors @ [tree.noise for tree in self.trees])
        return replace(self, trees=tuple(replace(tree, noise=noise) for tree in self.trees))


def split_by_strategy(
    dataset: DecisionDataset, constraints: Constraints, count: int | None = None, seed: int = 0
) -> list[tuple[float, DecisionDataset]]:
    """Return each strategy's share of the episodes and its decisions, the most common first.

    Args:
        dataset: The demonstrations. The held-out ones are assigned, but not fitted.
        constraints: The limits on each strategy's tree.
        count: The number of strategies; by default it is chosen on a validation fold.
        seed: Fixes every random draw.
    """
    validate_constraints(constraints, dataset, make_likelihood(dataset))
    dataset, rng = dataset.assign_folds(), np.random.default_rng([seed, 1])
    # Continuous residuals are correlated within an episode, which a second tree always exploits.
    can_select = dataset.folds.has_whole_groups and not isinstance(dataset.distribution, Gaussian)
    if count == 1 or not (count or can_select):
        return [(1.0, dataset)]
    sample = _sample_choices(dataset, rng)
    episode_count = len(np.unique(sample.episode)) if sample.batches else 0
    if count and count > episode_count:
        raise ValueError(f"{count} strategies need as many episodes; there are {episode_count}.")
    is_validation = (sample.folds.fold == _VALIDATION_FOLD) & (count is None)
    if not count and (is_validation.all() or not is_validation.any()):
        return [(1.0, dataset)]
    em = _ExpectationMaximization(sample, is_validation, constraints, rng)
    mixture = em.fit_mixture(count) if count else em.select_mixture()
    if len(mixture) == 1:
        return [(1.0, dataset)]
    strategies = list(zip(mixture.priors, mixture.trees, strict=True))
    return _assign_episodes(dataset, compute_strategy_probabilities(strategies, dataset), rng)


class _ExpectationMaximization:
    """Fits mixtures to one sample. Arrays over episodes are `[E]`, or `[K, E]` by strategy."""

    def __init__(
        self,
        dataset: DecisionDataset,
        is_validation: np.ndarray,
        constraints: Constraints,
        rng: np.random.Generator,
    ) -> None:
        objective, is_validation = (
            make_likelihood(dataset),
            np.tile(is_validation, len(dataset.distribution.groups)),
        )
        dataset = dataset.split_components()
        self._evaluator = CandidateEvaluator(dataset, objective, constraints, ~is_validation)
        self._rng, self._episode = rng, np.unique(dataset.episode, return_inverse=True)[1]
        self._lengths = np.bincount(self._episode)
        self._is_training = np.bincount(self._episode, is_validation) == 0

    def select_mixture(self) -> Mixture:
        """Add strategies while that is significantly better on the validation episodes."""
        mixture = self._fit_single_tree([])
        while len(mixture) < MAX_STRATEGIES:
            larger = self._split_best_strategy(mixture)
            # Searching is slow, and rarely helps a split that gains nothing with the same rules.
            if self._compute_mean_gain(larger, mixture, self._is_training) < _MIN_GAIN / 2:
                break
            larger = self._refine_rules(larger)
            if len(mixture) == 1:
                # The single tree may use the rules of both, so that two do not win by search alone.
                mixture = self._fit_single_tree([*larger.rule_sets, sum(larger.rule_sets, ())])
            if not self._is_better(larger, mixture):
                break
            mixture = larger
        return mixture

    def fit_mixture(self, count: int) -> Mixture:
        mixture = self._fit_single_tree([])
        while len(mixture) < count:
            mixture = self._refine_rules(self._split_best_strategy(mixture))
        return mixture

    def _fit_single_tree(self, start: Sequence[RuleSet]) -> Mixture:
        """A tree that competes with two, whose rules are in `start`, may be twice as large."""
        evaluator = self._evaluator
        if start:
            max_rules = min(2 * evaluator.constraints.max_rules, MAX_RULES)
            constraints = replace(evaluator.constraints, max_rules=max_rules)
            evaluator = evaluator.copy_with_weights(evaluator.sample_weight, constraints)
        fitted = search_rules(evaluator, start=start, proposers=())
        return Mixture(np.ones(1), (evaluator.to_tree(fitted),), (fitted,))

    def _split_best_strategy(self, mixture: Mixture) -> Mixture:
        """Return the mixture with one more strategy, which has the rules of an existing one."""
        candidates = []
        for responsibilities, fits in self._iter_initial_splits(mixture):
            for _ in range(_WEIGHT_ITERATIONS):
                larger = self._run_m_step(responsibilities, fits, run_search=False)
                responsibilities, fits = self._run_e_step(larger), larger.fits
            candidates.append(larger)
        return max(candidates, key=lambda m: self._compute_mean_gain(m, mixture, self._is_training))

    def _iter_initial_splits(
        self, mixture: Mixture
    ) -> Iterator[tuple[np.ndarray, Sequence[FittedRuleSet]]]:
        """Divide each strategy's episodes by their loss, and at random."""
        responsibilities = self._run_e_step(mixture)
        for index, losses in enumerate(self._compute_losses(mixture) / self._lengths):
            is_worse = losses > np.average(losses, weights=responsibilities[index])
            for half in (is_worse, *(self._rng.random((_RANDOM_SPLIT_COUNT, len(losses))) < 0.5)):
                moved = responsibilities[index] * np.where(half, 0.9, 0.1)
                divided = np.vstack([responsibilities, moved])
                divided[index] -= moved
                yield divided, [*mixture.fits, mixture.fits[index]]

    def _refine_rules(self, mixture: Mixture) -> Mixture:
        for _ in range(_SEARCH_ITERATIONS):
            mixture = self._run_m_step(self._run_e_step(mixture), mixture.fits, run_search=True)
        return mixture

    def _run_e_step(self, mixture: Mixture) -> np.ndarray:
        """The floor leaves every strategy some weight to be fitted on."""
        return softmax(self._compute_log_joint(mixture), axis=0).clip(min=1e-9)

    def _run_m_step(
        self, responsibilities: np.ndarray, starts: Sequence[FittedRuleSet], *, run_search: bool
    ) -> Mixture:
        trees, fits = [], []
        for episode_weights, start in zip(responsibilities, starts, strict=True):
            weights = (episode_weights * self._is_training)[self._episode]
            evaluator = self._evaluator.copy_with_weights(
                weights * (weights > _MIN_RELATIVE_WEIGHT * weights.max())
            )
            (fitted,) = evaluator.fit([start.rules], start)
            fits.append(search_rules(evaluator, proposers=()) if run_search else fitted)
            trees.append(evaluator.to_tree(fits[-1]))
        return Mixture(
            responsibilities[:, self._is_training].mean(axis=1), tuple(trees), tuple(fits)
        )

    def _compute_losses(self, mixture: Mixture) -> np.ndarray:
        losses = self._evaluator.compute_tree_losses(mixture.trees, np.arange(len(self._episode)))
        return sum_by_episode(losses, self._evaluator.dataset)

    def _compute_log_joint(self, mixture: Mixture) -> np.ndarray:
        return np.log(mixture.priors)[:, None] - self._compute_losses(mixture)

    def _compute_gains(self, new: Mixture, old: Mixture) -> np.ndarray:
        after, before = (
            logsumexp(self._compute_log_joint(m.average_noise()), 0) for m in (new, old)
        )
        return after - before

    def _compute_mean_gain(self, new: Mixture, old: Mixture, episodes: np.ndarray) -> float:
        """Return the gain in nats per choice, on an `[E]` mask."""
        return float(self._compute_gains(new, old)[episodes].sum() / self._lengths[episodes].sum())

    def _is_better(self, new: Mixture, old: Mixture) -> bool:
        return bool(
            new.priors.min() >= _MIN_PRIOR
            and self._compute_mean_gain(new, old, ~self._is_training) >= _MIN_GAIN
            and is_significant_gain(self._compute_gains(new, old)[~self._is_training])
        )


def _sample_choices(dataset: DecisionDataset, rng: np.random.Generator) -> DecisionDataset:
    """Return a bounded number of the training decisions that had several legal actions."""
    is_choice = np.concatenate([batch.facts.legal_counts > 1 for batch in dataset.batches])
    is_choice |= not dataset.distribution.is_single_choice
    is_choice &= ~dataset.folds.is_held_out
    episodes = rng.permutation(np.unique(dataset.episode[is_choice]))[:_MAX_EPISODES]
    rows = rng.permutation(np.flatnonzero(is_choice & np.isin(dataset.episode, episodes)))
    return dataset.select_rows(
        np.isin(np.arange(len(dataset)), rows[: _MAX_CHOICES // len(dataset.distribution.groups)])
    )


def _assign_episodes(
    dataset: DecisionDataset, probabilities: np.ndarray, rng: np.random.Generator
) -> list[tuple[float, DecisionDataset]]:
    """Sample each episode's strategy from `[E, K]` probabilities, and leave no strategy empty.

    The argmax would give a narrow strategy all the episodes of a broad one that resemble its own.
    """
    draws = rng.random((len(probabilities), 1))
    assigned = (draws > probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    seed_episodes, strategies = linear_sum_assignment(probabilities, maximize=True)
    assigned[seed_episodes] = strategies
    shares = np.bincount(assigned) / len(assigned)
    by_decision = assigned[np.unique(dataset.episode, return_inverse=True)[1]]
    order = np.argsort(-shares, kind="stable")
    return [(float(shares[index]), dataset.select_rows(by_decision == index)) for index in order]
