"""A softmax over each state's legal actions, computed on their patterns.

Most actions are illegal and the rest share few patterns, so one sparse product replaces several
passes over an `[N, actions]` array.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from logic_reward.nets.tensors import ILLEGAL_LOGIT
from logic_reward.rules.patterns import GroundActions

# All states share one shift. In float64, `exp` of a logit this far below the maximum is nonzero.
_MIN_LOGIT = -300.0
_MIN_TOTAL = 1e-140


class LegalSoftmax:
    """The distributions over the legal actions of N states. Sums are computed on the CPU.

    Args:
        legal: The legal (state, action) pairs.
        outputs: The `[P, 1 + F]` logit and features of each pattern.

    Attributes:
        pooled: The `[N, 2F]` mean of the features over the legal actions, and under the softmax.
            It propagates no gradient to the logits.
    """

    def __init__(self, legal: GroundActions, outputs: Tensor) -> None:
        self._legal, self._outputs = legal, outputs
        self._starts = np.searchsorted(legal.state, np.arange(legal.shape[0] + 1))
        width = outputs.shape[1] - 1
        logits, features = outputs.to("cpu", torch.float64).split_with_sizes([1, width], dim=1)
        shift = logits.detach().max() if len(logits) else 0
        self._logits = logits = (logits - shift).clamp(min=_MIN_LOGIT)
        odds = logits.exp()
        entries = np.ones(len(legal.pattern)), legal.pattern, self._starts
        pattern_counts = sparse.csr_array(entries, shape=(legal.shape[0], len(outputs)))
        terms = torch.cat([odds, odds * logits, features, odds.detach() * features], dim=1)
        sums = _SparseProduct.apply(pattern_counts, terms).split_with_sizes(
            [1, 1, width, width], dim=1
        )
        # A state with no legal action, such as a terminal state, still needs a value.
        self._totals = totals = sums[0].clamp(min=_MIN_TOTAL)
        counts = torch.from_numpy(np.maximum(np.diff(self._starts), 1)[:, None])
        self._weighted_logits = sums[1]
        self.pooled = torch.cat([sums[2] / counts, sums[3] / totals.detach()], dim=1).to(outputs)

    @property
    def entropy(self) -> Tensor:
        """The `[N]` entropies."""
        return (self._totals.log() - self._weighted_logits / self._totals)[:, 0].to(self._outputs)

    def compute_log_probabilities(self, actions: np.ndarray) -> Tensor:
        """Return the `[N]` log-probabilities of one action per state."""
        pairs, is_legal = self._legal.find_actions(actions)
        chosen = self._logits.index_select(0, torch.from_numpy(self._legal.pattern[pairs]))
        values = (chosen - self._totals.log())[:, 0].to(self._outputs)
        return values.masked_fill(torch.as_tensor(~is_legal, device=values.device), ILLEGAL_LOGIT)

    def sample(self) -> np.ndarray:
        """Sample `[N]` actions with torch's global generator, which SB3 seeds."""
        legal, state_count = self._legal, self._legal.shape[0]
        odds = np.exp(self._logits.numpy(force=True)[legal.pattern, 0])
        probabilities = odds / self._totals.numpy(force=True)[legal.state, 0]
        cumulative = np.concatenate([[0], probabilities.cumsum()])
        draws = cumulative[self._starts[:-1]] + torch.rand(state_count, dtype=torch.float64).numpy()
        pairs = np.searchsorted(cumulative, draws, side="right")
        return legal.action[np.minimum(pairs, self._starts[1:]) - 1]


class _SparseProduct(torch.autograd.Function):
    """A SciPy product. Torch's sparse products and `embedding_bag` sort in the backward pass."""

    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, values: Tensor) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ values.numpy(force=True))

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.matrix.T @ gradients[0].numpy(force=True))
