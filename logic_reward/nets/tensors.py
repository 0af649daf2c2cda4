"""Conversion between the trainers' torch tensors and the NumPy arrays that predicates read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import Space

from logic_envs import Facts, Vocabulary
from logic_reward.data.spaces import restore_batch
from logic_reward.rules.patterns import GroundActions

# Finite, so that an entropy's 0 × log 0 is 0. sb3-contrib masks with the same value.
ILLEGAL_LOGIT = -1e8


def compute_facts(vocabulary: Vocabulary, space: Space, observations: Any) -> Facts:
    """Return the facts of a batch given as a tensor or a dict of tensors."""
    return vocabulary.facts(restore_batch(space, to_numpy(observations)))


def to_numpy(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: to_numpy(item) for key, item in value.items()}
    return value.numpy(force=True) if isinstance(value, torch.Tensor) else value


def expand_logits(legal: GroundActions, pattern_scores: torch.Tensor) -> torch.Tensor:
    """Return differentiable `[N, actions]` logits from `[P]` scores, as `GroundActions.spread`."""
    device, (state_count, action_count) = pattern_scores.device, legal.shape
    indices = torch.as_tensor(legal.state * action_count + legal.action, device=device)
    scores = pattern_scores.index_select(0, torch.as_tensor(legal.pattern, device=device))
    logits = pattern_scores.new_full((state_count * action_count,), ILLEGAL_LOGIT)
    return logits.index_copy_(0, indices, scores).view(state_count, action_count)


def get_weights(module: torch.nn.Module) -> dict[str, np.ndarray]:
    return {name: to_numpy(tensor).copy() for name, tensor in module.state_dict().items()}


def load_weights(module: torch.nn.Module, weights: Mapping[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
