"""Connect the trees' output distributions to torch and to SB3's distributions."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from stable_baselines3.common import distributions as sb3
from torch import Tensor

from logic_reward.nets.tensors import to_numpy
from logic_reward.rules.distributions import Categorical, Gaussian, OutputDistribution


def compute_log_prob(
    distribution: OutputDistribution, scores: Tensor, actions: np.ndarray
) -> Tensor:
    """Return `distribution.log_prob`, differentiable in the `[N, outputs]` scores."""
    values = to_numpy(scores).astype(float)
    log_prob = scores.new_tensor(distribution.log_prob(values, actions))
    if not scores.requires_grad:
        return log_prob
    gradient = scores.new_tensor(distribution.compute_gradient(values, actions))
    return log_prob + ((scores - scores.detach()) * gradient).sum(dim=1)


def scale_means(distribution: Gaussian, outputs: Tensor) -> Tensor:
    """Map a network's outputs to means, so that [-1, 1] spans a bounded dimension."""
    centres = [
        (low + high) / 2 if np.isfinite(high - low) else np.clip(0, low, high)
        for low, high in zip(distribution.low, distribution.high, strict=True)
    ]
    return outputs.new_tensor(centres) + outputs.new_tensor(distribution.std) * outputs


def build_sb3_distribution(
    distribution: OutputDistribution, scores: Tensor, log_std: Tensor | None
) -> sb3.Distribution:
    """Return SB3's distribution over encoded actions. `log_std` is relative to a Gaussian's std."""
    if isinstance(distribution, Gaussian):
        offsets = scores.new_tensor(distribution.std).log()
        gaussian = sb3.DiagGaussianDistribution(scores.shape[1])
        return gaussian.proba_distribution(
            scores, offsets if log_std is None else offsets + log_std
        )
    if not isinstance(distribution, Categorical):
        return sb3.BernoulliDistribution(scores.shape[1]).proba_distribution(scores)
    if distribution.sizes:
        return sb3.MultiCategoricalDistribution([*distribution.sizes]).proba_distribution(scores)
    categorical = sb3.CategoricalDistribution(scores.shape[1])
    categorical.distribution = torch.distributions.Categorical(None, scores, False)
    return categorical


def read_sb3_distribution(
    template: OutputDistribution, source: Any
) -> tuple[OutputDistribution, np.ndarray]:
    """Invert `build_sb3_distribution`: return `template` with the std of `source`, and scores."""
    inner = source.distribution
    if isinstance(template, Gaussian):
        std = tuple(inner.stddev.mean(dim=0).tolist())
        return replace(template, std=std), to_numpy(inner.mean)
    parts = inner if isinstance(inner, list) else [inner]
    return template, to_numpy(torch.cat([part.logits for part in parts], dim=1))
