"""The generator's network: a Transformer over the options of one decoding step."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from logic_reward.search.generator.features import FEATURE_COUNT

WEIGHTS_PATH = Path(__file__).with_name("weights.safetensors")
"""`python -m pretraining` writes this file."""

_WIDTH, _HEAD_COUNT, _LAYER_COUNT = 48, 4, 2


class TreeNetwork(nn.Module):
    """Computes the factors of Eq. 6. Each option attends to the others, in no order."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Sequential(
            nn.Linear(FEATURE_COUNT, _WIDTH), nn.GELU(), nn.Linear(_WIDTH, _WIDTH)
        )
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(
                _WIDTH, _HEAD_COUNT, 2 * _WIDTH, dropout=0, batch_first=True, norm_first=True
            )
            for _ in range(_LAYER_COUNT)
        )
        self.output = nn.Linear(_WIDTH, 1)

    def forward(self, features: Tensor, is_padding: Tensor | None = None) -> Tensor:
        """Return `[steps, options]` log-probabilities of `[steps, options, FEATURE_COUNT]`."""
        states = self.embedding(features)
        for layer in self.layers:
            states = layer(states, src_key_padding_mask=is_padding)
        logits = self.output(states)[..., 0]
        if is_padding is not None:
            logits = logits.masked_fill(is_padding, -torch.inf)
        return logits.log_softmax(dim=-1)

    def compute_log_likelihoods(
        self, features: Sequence[np.ndarray], masks: Sequence[np.ndarray]
    ) -> Tensor:
        """Return, for each step, the log-probability of selecting an option in its mask."""
        padded_features, padded_masks, is_option = (
            pad_sequence([torch.from_numpy(array) for array in arrays], batch_first=True)
            for arrays in (features, masks, [np.ones_like(mask) for mask in masks])
        )
        log_probabilities = self(padded_features, ~is_option)
        return log_probabilities.masked_fill(~padded_masks, -torch.inf).logsumexp(dim=1)
