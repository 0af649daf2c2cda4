"""Objectives on the probability of the chosen action: the likelihood and the adversarial loss.

The model is p(a|s) = (1 - noise) softmax(score)(a) + noise / |legal actions|. Without the noise
term, a random action would be evidence for whichever rule is active on it.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import sparse
from scipy.special import expit, logit

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.base import Fit, GainStatistics, Objective
from logic_reward.objectives.newton import Expansion, minimize_batch
from logic_reward.rules.rule import Atom

# A rule that the expert never violates would otherwise get an infinite weight.
_RIDGE = 0.02
_MAX_NOISE = 0.9
_INITIAL_WEIGHT, _INITIAL_NOISE = 4.0, 0.05
_LINE_SEARCH_WEIGHTS = (0.7, 2.0, 5.0)
# Keeps exp(weight) within single precision.
_MAX_WEIGHT = 70.0
_SKETCH_SIZE = 256
# Within this range of scores, exp(score - the largest score) is nonzero in double precision.
_MAX_SCORE_RANGE = 600.0
_MAX_FLOAT32_WEIGHT = 20_000


class ChoiceLikelihood(Objective):
    """The negative log-probability of each chosen action. Rule weights are non-negative."""

    can_merge_actions = True
    shrinkage = 0.0
    """The precision of a normal prior with mean 0 on each rule's weight."""

    def __init__(self, shrinkage: float = 0.0) -> None:
        self.shrinkage = shrinkage

    def apply_link(self, choice_sets: ChoiceSets, log_probability: np.ndarray) -> np.ndarray:
        """Return the losses of `[..., D]` log-probabilities."""
        return -log_probability

    def compute_link_derivatives(
        self, choice_sets: ChoiceSets, log_probability: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the negated first derivative of `apply_link`, and the second derivative."""
        return np.ones(1), np.zeros(1)

    def compute_losses(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: np.ndarray
    ) -> np.ndarray:
        if _has_wide_range(scores):
            return self.apply_link(
                choice_sets, _compute_log_probabilities(choice_sets, scores, noise)
            )
        odds = _compute_odds(scores)
        softmax = odds[:, choice_sets.chosen] / (choice_sets.pattern_counts @ odds.T).T
        probability = _add_noise(softmax, noise[:, None], choice_sets.action_counts)
        return self.apply_link(choice_sets, np.log(probability))

    def fit(self, choice_sets: ChoiceSets, features: np.ndarray, start: Fit | None = None) -> Fit:
        count, _, width = features.shape
        is_weight = np.arange(width) >= len(choice_sets.patterns.actions)
        start = start or Fit(
            np.where(is_weight & features.any(axis=1), _INITIAL_WEIGHT, 0.0),
            np.full(count, _INITIAL_NOISE),
        )
        min_noise = 0.5 / (choice_sets.sample_weight.sum() + 1)
        best, variances = minimize_batch(
            lambda rows, points: self._compute_quadratic(choice_sets, features[rows], points),
            np.column_stack([start.coefficients, logit(start.noise)]),
            lower=np.append(np.where(is_weight, 0.0, -np.inf), logit(min_noise)),
            upper=np.append(np.full(width, _MAX_WEIGHT), logit(_MAX_NOISE)),
        )
        return Fit(best[:, :-1], expit(best[:, -1]), variances[:, :-1])

    def _compute_quadratic(
        self, choice_sets: ChoiceSets, features: np.ndarray, points: np.ndarray
    ) -> Expansion:
        """Return the loss, gradient and Hessian at `[B, K + 1]` coefficients and noise logits."""
        coefficients, noise = points[:, :-1], expit(points[:, -1:])
        scores = (features @ coefficients[:, :, None])[:, :, 0]
        if _has_wide_range(scores):
            features = features[:, choice_sets.pattern_counts.indices]
            choice_sets, scores = _shift_by_choice_set(choice_sets, scores)
        count, pattern_count, width = features.shape
        counts, chosen, odds = choice_sets.pattern_counts, choice_sets.chosen, _compute_odds(scores)
        totals = (counts @ odds.T).T
        softmax = odds[:, chosen] / totals
        probability = _add_noise(softmax, noise, choice_sets.action_counts)
        log_probability = np.log(probability)
        derivatives = self.compute_link_derivatives(choice_sets, log_probability)
        slope, curvature = (derivative * choice_sets.sample_weight for derivative in derivatives)
        # The posterior probability that the choice came from the softmax and not from the noise.
        posterior = (1 - noise) * softmax / probability
        softmax_slope = slope * posterior
        noise_residual = 1 - posterior - noise

        ridge = _RIDGE + self.shrinkage * (np.arange(width) >= len(choice_sets.patterns.actions))
        expected = (counts.T @ (softmax_slope / totals).T).T * odds
        observed = np.array([np.bincount(chosen, row, pattern_count) for row in softmax_slope])
        gradient = ridge * coefficients + ((expected - observed)[:, None] @ features)[:, 0]
        loss = self.apply_link(choice_sets, log_probability) @ choice_sets.sample_weight
        loss += coefficients**2 @ ridge / 2

        def compute_hessian() -> np.ndarray:
            # Single precision halves the time, and a ridge well above its error keeps steps stable.
            dtype = np.float32 if choice_sets.sample_weight.sum() < _MAX_FLOAT32_WEIGHT else float
            # The gradient of log softmax is the chosen action's features minus their expectation.
            weighted = (features * odds[:, :, None]).transpose(1, 0, 2).reshape(pattern_count, -1)
            sums = (counts @ weighted).reshape(-1, count, width).transpose(1, 0, 2)
            means = np.divide(sums, totals[:, :, None], out=np.empty(sums.shape, dtype))
            residuals = features.astype(dtype)[:, chosen] - means
            hessian = np.empty((count, width + 1, width + 1))
            hessian[:, :-1, :-1] = (
                _sum_outer(features, expected)
                - _sum_outer(means, softmax_slope)
                + _sum_outer(residuals, curvature * posterior**2 - softmax_slope * (1 - posterior))
                + np.diag(ridge)
            )
            cross_terms = (curvature * noise_residual + slope * (1 - posterior)) * posterior
            hessian[:, -1, :-1] = hessian[:, :-1, -1] = (
                cross_terms[:, None].astype(dtype) @ residuals
            )[:, 0]
            variance = noise * (1 - noise) - posterior * (1 - posterior)
            hessian[:, -1, -1] = (curvature * noise_residual**2 + slope * variance).sum(axis=1)
            return hessian

        noise_gradient = -(slope * noise_residual).sum(axis=1)
        return loss, np.column_stack([gradient, noise_gradient]), compute_hessian

    def compute_gain_statistics(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float, trial_weight: float
    ) -> GainStatistics:
        if any(action.arguments for action in choice_sets.patterns.actions):
            return self._compute_count_statistics(choice_sets, scores, noise)
        return self._compute_loss_statistics(choice_sets, scores, noise, trial_weight)

    def _compute_count_statistics(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float
    ) -> GainStatistics:
        """Rank a rule by how often its actions were chosen, against the expected count."""
        counts, odds = choice_sets.pattern_counts, _compute_odds(scores)
        weight = choice_sets.sample_weight * self.mask_positive_examples(choice_sets)
        uniform = counts.T @ (weight / choice_sets.action_counts)
        expected = (1 - noise) * odds * (counts.T @ (weight / (counts @ odds))) + noise * uniform
        chosen = np.bincount(choice_sets.chosen, weight, len(odds))
        statistics = np.array([chosen, expected, uniform], dtype=np.float32)

        def compute_deviance(sums: np.ndarray) -> np.ndarray:
            observed, expected, uniform = sums.clip(min=0) + 1e-3
            # Without the floor, a rule that must override a strong one would seem never to err.
            expected = np.maximum(expected, _INITIAL_NOISE * uniform)
            deviance = observed * np.log(observed / expected) - observed + expected
            return np.sign(observed - expected) * deviance

        get_indices = choice_sets.patterns.get_action_indices
        return GainStatistics(
            lambda action: statistics[:, get_indices(action)[0]], compute_deviance
        )

    def _compute_loss_statistics(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float, trial_weight: float
    ) -> GainStatistics:
        """A rule without arguments is active at most once per choice set, so its gains add up."""
        odds = _compute_odds(scores)
        totals = choice_sets.pattern_counts @ odds
        softmax = (odds[choice_sets.chosen] / totals).astype(np.float32)
        boosts = np.expm1([0, *_list_line_search_weights(trial_weight)], dtype=np.float32)[:, None]
        lengths, weight = choice_sets.action_counts.astype(np.float32), choice_sets.sample_weight

        def compute_gains(action: Atom) -> np.ndarray:
            indices = choice_sets.patterns.get_action_indices(action)[0]
            rows, local = choice_sets.get_action_rows(action)
            pattern = np.zeros(len(choice_sets), dtype=np.intp)
            is_legal = np.zeros(len(choice_sets), dtype=bool)
            pattern[rows], is_legal[rows] = local, True
            is_chosen = is_legal & (indices[pattern] == choice_sets.chosen)
            mass = (is_legal * odds[indices[pattern]] / totals).astype(np.float32)
            boosted = softmax * (1 + boosts * is_chosen) / (1 + boosts * mass)
            losses = self.apply_link(choice_sets, np.log(_add_noise(boosted, noise, lengths)))
            gains = (losses[0] - losses[1:]) * weight
            return np.array([np.bincount(pattern, row, len(indices)) for row in gains], np.float32)

        return GainStatistics(cache(compute_gains), lambda sums: sums.max(axis=0), is_exact=True)

    def screen_candidates(
        self,
        choice_sets: ChoiceSets,
        scores: np.ndarray,
        noise: float,
        candidates: np.ndarray,
        trial_weight: float,
    ) -> np.ndarray:
        # Eq. 7 without the hinge gives negative activations, which this estimate treats as 0.
        counts, odds, candidates = (
            choice_sets.pattern_counts,
            _compute_odds(scores),
            candidates.clip(0),
        )
        totals = counts @ odds
        mass = (counts @ (candidates * odds[:, None]) / totals[:, None]).T
        mass = np.ascontiguousarray(mass, dtype=np.float32)
        is_chosen = np.ascontiguousarray(candidates[choice_sets.chosen].T)
        softmax, lengths, sample_weight = (
            values.astype(np.float32)
            for values in (
                odds[choice_sets.chosen] / totals,
                choice_sets.action_counts,
                choice_sets.sample_weight,
            )
        )
        best = np.full(candidates.shape[1], np.inf)
        for weight in _list_line_search_weights(trial_weight):
            boost = float(np.expm1(weight))
            boosted = softmax * (1 + boost * is_chosen) / (1 + boost * mass)
            losses = self.apply_link(choice_sets, np.log(_add_noise(boosted, noise, lengths)))
            best = np.minimum(best, losses @ sample_weight)
        return best

    def compute_hessian_sketch(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float, rng: np.random.Generator
    ) -> sparse.csc_array | None:
        """The Fisher information is a sum of squares, one for each pattern of each choice set.

        With random signs they add up to a few rows that keep any curvature to about 10%.
        """
        counts, odds = choice_sets.pattern_counts, _compute_odds(scores)
        row, pattern = (
            np.repeat(np.arange(len(choice_sets)), np.diff(counts.indptr)),
            counts.indices,
        )
        totals = counts @ odds
        mass = counts.data * odds[pattern] / totals[row]

        def compute_posterior(row: np.ndarray, pattern: np.ndarray) -> np.ndarray:
            from_softmax = (1 - noise) * odds[pattern] / totals[row]
            return from_softmax / (from_softmax + noise / choice_sets.action_counts[row])

        weight = choice_sets.sample_weight * compute_posterior(
            np.arange(len(totals)), choice_sets.chosen
        )
        gradient = np.bincount(pattern, mass * weight[row], len(odds))
        gradient -= np.bincount(choice_sets.chosen, weight, len(odds))
        information = (
            (1 - noise) * choice_sets.sample_weight[row] * mass * compute_posterior(row, pattern)
        )
        roots = np.sqrt(information) * rng.choice([-1, 1], len(row))
        roots -= mass * np.bincount(row, roots)[row]
        sketch = sparse.coo_array((roots, (row % _SKETCH_SIZE, pattern)), (_SKETCH_SIZE, len(odds)))
        return sparse.vstack(
            [sparse.coo_array(gradient[None]), sketch], format="csc", dtype=np.float32
        )


@dataclass(frozen=True, eq=False)
class Adversarial(ChoiceLikelihood):
    """The discriminator's loss (Eq. 9, 10), with logit log p(a|s) - log π(a|s).

    Attributes:
        is_expert: `[N]`: whether each decision is the expert's or the policy's.
        log_policy: `[N]`: the log-probability that the policy gives each chosen action.
    """

    is_expert: np.ndarray
    log_policy: np.ndarray
    can_merge_actions = False

    def build_targets(self, dataset: DecisionDataset) -> np.ndarray:
        return np.column_stack([np.where(self.is_expert, 1.0, -1.0), self.log_policy])

    def mask_positive_examples(self, choice_sets: ChoiceSets) -> np.ndarray:
        return choice_sets.targets[:, 0] > 0

    def apply_link(self, choice_sets: ChoiceSets, log_probability: np.ndarray) -> np.ndarray:
        margin = _compute_margin(choice_sets, log_probability)
        return np.maximum(-margin, 0) + np.log(1 + np.exp(-np.abs(margin)))

    def compute_link_derivatives(
        self, choice_sets: ChoiceSets, log_probability: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        error = expit(-_compute_margin(choice_sets, log_probability))
        return choice_sets.targets[:, 0] * error, error * (1 - error)

    def compute_hessian_sketch(
        self, choice_sets: ChoiceSets, scores: np.ndarray, noise: float, rng: np.random.Generator
    ) -> None:
        return None


def _list_line_search_weights(trial_weight: float) -> tuple[float, ...]:
    return *_LINE_SEARCH_WEIGHTS, min(trial_weight, _MAX_WEIGHT)


def _compute_margin(choice_sets: ChoiceSets, log_probability: np.ndarray) -> np.ndarray:
    sign, log_policy = np.ascontiguousarray(choice_sets.targets.T, dtype=log_probability.dtype)
    return sign * (log_probability - log_policy)


def _sum_outer(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the `[B, K, K]` weighted sums of the outer products of `[B, n, K]` vectors."""
    return vectors.transpose(0, 2, 1) @ (vectors * weights[:, :, None].astype(vectors.dtype))


def _has_wide_range(scores: np.ndarray) -> bool:
    """Per-unit rules can give scores that one shift for all choice sets would underflow."""
    return bool(np.ptp(scores, axis=-1).max() > _MAX_SCORE_RANGE)


def _shift_by_choice_set(
    choice_sets: ChoiceSets, scores: np.ndarray
) -> tuple[ChoiceSets, np.ndarray]:
    """Give each choice set its own copy of its patterns, with 0 as their largest score."""
    counts = choice_sets.pattern_counts
    row = np.repeat(np.arange(len(choice_sets)), np.diff(counts.indptr))
    entries = counts.data, np.arange(len(row)), counts.indptr
    separated = replace(
        choice_sets,
        patterns=choice_sets.patterns.take(counts.indices),
        pattern_counts=sparse.csr_array(entries, shape=(len(choice_sets), len(row))),
        chosen=np.flatnonzero(counts.indices == choice_sets.chosen[row]),
    )
    copies = scores[:, counts.indices]
    return separated, copies - np.maximum.reduceat(copies, counts.indptr[:-1], axis=1)[:, row]


def _compute_log_probabilities(
    choice_sets: ChoiceSets, scores: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """Return the `[B, D]` log-probabilities of the choices, for scores of any range."""
    separated, shifted = _shift_by_choice_set(choice_sets, scores)
    totals = (separated.pattern_counts @ np.exp(shifted).T).T
    log_softmax = shifted[:, separated.chosen] - np.log(totals)
    with np.errstate(divide="ignore"):
        log_uniform = np.log(noise[:, None] / choice_sets.action_counts)
    return np.logaddexp(np.log1p(-noise[:, None]) + log_softmax, log_uniform)


def _compute_odds(scores: np.ndarray) -> np.ndarray:
    return np.exp(scores - scores.max(axis=-1, keepdims=True))


def _add_noise(softmax: np.ndarray, noise: np.ndarray | float, lengths: np.ndarray) -> np.ndarray:
    return (1 - noise) * softmax + noise / lengths
