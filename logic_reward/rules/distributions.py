"""Map a tree's `[N, outputs]` scores to a distribution over actions.

An output is one action schema of the tree: a discrete action, a (dimension, value) pair of a
`MultiDiscrete` action, a dimension of a `Box`, or a bit of a `MultiBinary`. An encoded action is
an `[N]` index if there is a single choice, and otherwise `[N, components]`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

ScalarExpansion = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Elementwise log-probabilities, and their first and second derivatives in the score."""

# A float64 action of 0.4 is at the float32 bound 0.4000000059.
_BOUND_TOLERANCE = 1e-6
_LOG_SQRT_TWO_PI = float(np.log(2 * np.pi) / 2)


class OutputDistribution(ABC):
    """A distribution over actions whose components are independent, given the scores."""

    @property
    @abstractmethod
    def groups(self) -> tuple[slice, ...]:
        """The outputs of each component of an action."""

    @property
    def is_single_choice(self) -> bool:
        """Whether an action is one of the outputs, as in a `Discrete` space or a log."""
        return False

    @abstractmethod
    def log_prob(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the `[N]` log-probabilities of encoded actions."""

    @abstractmethod
    def compute_gradient(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the `[N, outputs]` gradients of `log_prob` in the scores."""

    @abstractmethod
    def compute_hessian(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the `[N, outputs, outputs]` Hessians of `log_prob` in the scores."""

    @abstractmethod
    def mode(self, scores: np.ndarray) -> np.ndarray:
        """Return the encoded greedy actions. Ties go to the lowest value."""

    @abstractmethod
    def sample(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Return one encoded action for each row of `scores`."""

    @abstractmethod
    def index_outputs(self, actions: np.ndarray) -> np.ndarray:
        """Return the `[N, components]` output that scores each component of encoded actions."""

    @abstractmethod
    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        """Encode a batch of the env's actions."""

    def decode_actions(self, actions: np.ndarray) -> np.ndarray:
        """Return the env's values of encoded actions, in the same shape."""
        return actions


@dataclass(frozen=True)
class Categorical(OutputDistribution):
    """A softmax within each group of outputs. An illegal output has the score -inf."""

    sizes: tuple[int, ...] = ()
    """The number of values of each `MultiDiscrete` dimension; empty for a single choice."""
    starts: tuple[int, ...] = ()
    """The env's value for index 0 in each group; empty if all are 0."""

    @property
    def groups(self) -> tuple[slice, ...]:
        ends = tuple(accumulate(self.sizes))
        return tuple(map(slice, (0, *ends), ends)) or (slice(0, None),)

    @property
    def is_single_choice(self) -> bool:
        return not self.sizes

    def compute_log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Return the `[N, outputs]` log-softmax within each group."""
        return np.hstack([_compute_log_softmax(scores[:, group]) for group in self.groups])

    def compute_probabilities(self, scores: np.ndarray, noise: float = 0.0) -> np.ndarray:
        """Return `[N, outputs]` probabilities, if a share `noise` of the choices is uniform."""
        softmax = np.exp(self.compute_log_probabilities(scores))
        if not noise:
            return softmax
        uniform = self.compute_probabilities(np.where(scores > -np.inf, 0.0, scores))
        return (1 - noise) * softmax + noise * uniform

    def log_prob(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        log_probabilities = self.compute_log_probabilities(scores)
        return np.take_along_axis(log_probabilities, self.index_outputs(actions), 1).sum(axis=1)

    def compute_gradient(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        gradient = -self.compute_probabilities(scores)
        gradient[np.arange(len(scores))[:, None], self.index_outputs(actions)] += 1
        return gradient

    def compute_hessian(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        probabilities = self.compute_probabilities(scores)
        hessian = -_build_diagonal(probabilities)
        for group in self.groups:
            block = probabilities[:, group]
            hessian[:, group, group] += block[:, :, None] * block[:, None, :]
        return hessian

    def mode(self, scores: np.ndarray) -> np.ndarray:
        if self.is_single_choice:
            return scores.argmax(axis=1)
        return np.column_stack([scores[:, group].argmax(axis=1) for group in self.groups])

    def sample(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.mode(scores + rng.gumbel(size=scores.shape))

    def index_outputs(self, actions: np.ndarray) -> np.ndarray:
        offsets = [group.start for group in self.groups]
        return actions.reshape(-1, len(offsets)) + np.array(offsets)

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        shape = (-1, len(self.sizes)) if self.sizes else (-1,)
        return actions.reshape(shape).astype(np.int64) - np.array(self.starts or 0)

    def decode_actions(self, actions: np.ndarray) -> np.ndarray:
        return actions + np.array(self.starts or 0)


class ElementwiseDistribution(OutputDistribution):
    """A distribution with one output for each component of an action."""

    @abstractmethod
    def expand_log_prob(self, scores: np.ndarray, actions: np.ndarray) -> ScalarExpansion:
        """Return each output's log-probability and its derivatives, all `[N, outputs]`."""

    def log_prob(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.expand_log_prob(scores, actions)[0].sum(axis=1)

    def compute_gradient(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.expand_log_prob(scores, actions)[1]

    def compute_hessian(self, scores: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return _build_diagonal(self.expand_log_prob(scores, actions)[2])

    def index_outputs(self, actions: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.arange(actions.shape[1]), actions.shape)


@dataclass(frozen=True)
class Gaussian(ElementwiseDistribution):
    """A normal variable with the score as its mean, clipped to bounds that may be infinite.

    An action at a bound is censored: its probability is the mass beyond that bound.
    """

    low: tuple[float, ...]
    high: tuple[float, ...]
    std: tuple[float, ...]

    @property
    def groups(self) -> tuple[slice, ...]:
        return _list_unit_slices(len(self.std))

    def find_censoring(self, actions: np.ndarray) -> np.ndarray:
        """Return 1 for a component at its upper bound, -1 at its lower bound, and otherwise 0."""
        return (actions >= self.high).astype(int) - (actions <= self.low)

    def expand_log_prob(self, scores: np.ndarray, actions: np.ndarray) -> ScalarExpansion:
        return expand_normal(scores, actions, np.array(self.std), self.find_censoring(actions))

    def mode(self, scores: np.ndarray) -> np.ndarray:
        return scores.clip(self.low, self.high)

    def sample(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.mode(rng.normal(scores, self.std))

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        values = actions.reshape(-1, len(self.std)).astype(float).clip(self.low, self.high)
        for bound in (self.low, self.high):
            values = np.where(np.isclose(values, bound, _BOUND_TOLERANCE, 0), bound, values)
        return values


@dataclass(frozen=True)
class Bernoulli(ElementwiseDistribution):
    """Independent bits, each with its score as the log-odds of 1."""

    size: int

    @property
    def groups(self) -> tuple[slice, ...]:
        return _list_unit_slices(self.size)

    def expand_log_prob(self, scores: np.ndarray, actions: np.ndarray) -> ScalarExpansion:
        return expand_logistic(scores, 2.0 * actions - 1)

    def mode(self, scores: np.ndarray) -> np.ndarray:
        return (scores > 0).astype(np.int64)

    def sample(self, scores: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.mode(rng.logistic(scores))

    def encode_actions(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(-1, self.size).astype(np.int64)


def expand_normal(
    means: np.ndarray, values: np.ndarray, std: np.ndarray | float, censoring: np.ndarray
) -> ScalarExpansion:
    """Expand the normal log-density, or the log of the tail mass where `censoring` is 1 or -1."""
    errors = (means - values) / std
    log_probability = errors**2 / -2 - (np.log(std) + _LOG_SQRT_TWO_PI)
    slope, curvature = -errors, np.ones_like(errors)
    if censoring.any():
        from scipy import special  # The import is slow, and `show` does not need it.

        signs = np.broadcast_to(censoring, errors.shape)
        is_censored = signs != 0
        margins = signs[is_censored] * errors[is_censored]
        log_probability[is_censored] = special.log_ndtr(margins)
        # The inverse Mills ratio, in a form that is accurate in both tails.
        ratio = np.sqrt(2 / np.pi) / special.erfcx(margins / -np.sqrt(2))
        slope[is_censored] = signs[is_censored] * ratio
        curvature[is_censored] = (ratio * (ratio + margins)).clip(0, 1)
    return log_probability, slope / std, curvature / -(std**2)


def expand_logistic(log_odds: np.ndarray, signs: np.ndarray) -> ScalarExpansion:
    """Expand the log-probability of binary labels, which `signs` gives as 1 or -1."""
    margins = signs * log_odds
    odds = np.exp(-np.abs(margins))
    total = 1 + odds
    error_probability = np.where(margins > 0, odds, 1) / total
    return np.minimum(margins, 0) - np.log(total), signs * error_probability, -odds / total**2


def _compute_log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def _build_diagonal(values: np.ndarray) -> np.ndarray:
    # With the states on the last axis in memory, later operations run over long rows.
    return (np.eye(values.shape[1])[:, :, None] * np.ascontiguousarray(values.T)).transpose(2, 0, 1)


def _list_unit_slices(count: int) -> tuple[slice, ...]:
    return tuple(slice(index, index + 1) for index in range(count))
