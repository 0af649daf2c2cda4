"""The batches, output layer and training loop of the neural diagnosis baselines."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from scipy import sparse
from scipy.special import logit
from torch import Tensor, nn
from torch.nn import functional

from logic_reward.applications.diagnoses.metrics import compute_ranking_metrics, select_top_codes
from logic_reward.applications.diagnoses.visits import Visits

N_ITER_NO_CHANGE = 2
WARM_UP_STEPS = 80
MAX_VISITS = 20
_LEARNING_RATE_DECAY = 0.3
# With Adam's default of 1e-8, rare and common codes would get updates of the same magnitude.
_EPSILON = 1e-3
_MIN_STEPS_PER_EPOCH, _MIN_BATCH_SIZE = 16, 8


@dataclass(frozen=True)
class Batch:
    """A batch of B histories with T visits each, so that visits need no padding."""

    histories: Visits

    @cached_property
    def _rows(self) -> np.ndarray:
        return np.flatnonzero(self.histories.age < MAX_VISITS).reshape(len(self.histories), -1)

    @cached_property
    def coded(self) -> sparse.csr_array:
        """The `[B * T, C]` indicators of each visit's codes."""
        return self.histories.code_matrix[self._rows.ravel()]

    @cached_property
    def codes(self) -> Tensor:
        """The `[B, T, M]` code indices, padded with -1."""
        sizes = np.diff(self.coded.indptr)
        padded = np.full((len(sizes), sizes.max()), -1)
        padded[np.arange(sizes.max()) < sizes[:, None]] = self.coded.indices
        return torch.from_numpy(padded).unflatten(0, self._rows.shape)

    @cached_property
    def days(self) -> Tensor:
        """The `[B, T, 1]` days from each visit to the latest visit of its history."""
        times = self.histories.times[self._rows]
        return torch.tensor((times[:, -1:] - times) / np.timedelta64(1, "D")).float()[..., None]

    def sum_embeddings(self, embeddings: Tensor) -> Tensor:
        """Sum `[C, E]` embeddings over each visit's codes, giving `[B, T, E]`."""
        return multiply_sparse(self.coded, embeddings).unflatten(0, self._rows.shape)


class VisitNet(nn.Module):
    """A network that maps a `Batch` to `[B, C]` logits."""

    batch_size = 128
    learning_rates = (3e-3, 1e-2)
    """The learning rates to tune over. `--quick` uses only the first."""

    def select_training_patients(self, training: Visits) -> Visits:
        """Return the patients that the weights are fitted on."""
        return training

    def compute_loss(self, batch: Batch, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(self(batch), targets, reduction="sum")

    @torch.no_grad()
    def rank(self, histories: Visits, top: int) -> np.ndarray:
        self.eval()
        ranked = np.empty((len(histories), min(top, len(histories.codes))), int)
        for rows in _iter_batches(histories, np.arange(len(histories)), 2 * self.batch_size):
            ranked[rows] = select_top_codes(self(Batch(histories.take(rows))).numpy(), top)
        return ranked


class Pooling(nn.Module):
    """Location-based attention that pools `[B, T, H]` to `[B, H]`."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.score = nn.Sequential(nn.Linear(width, 32), nn.Linear(32, 1, bias=False))

    def forward(self, states: Tensor) -> Tensor:
        return (self.score(states).softmax(dim=1) * states).sum(dim=1)


def make_output_layer(width: int, training: Visits, dropout: float) -> nn.Module:
    """Make an output layer that is initialised to predict the base rates."""
    outcomes = training.code_matrix[training.returns]
    rates = (outcomes.sum(axis=0) + 0.5) / (outcomes.shape[0] + 1)
    layer = nn.Linear(width, len(rates))
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor(logit(rates), dtype=torch.float32)
    return nn.Sequential(nn.Dropout(dropout), layer)


def make_embedding(count: int, width: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(count, width)))


class _SparseProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, dense: Tensor) -> Tensor:
        context.matrix = matrix
        return torch.from_numpy(matrix @ dense.detach().numpy()).float()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.matrix.T @ gradients[0].numpy()).float()


def multiply_sparse(matrix: sparse.csr_array, dense: Tensor) -> Tensor:
    """Multiply a constant sparse matrix by a tensor, using SciPy for its zero-copy transpose."""
    return _SparseProduct.apply(matrix, dense)


def normalize_rows(matrix: sparse.csr_array) -> sparse.csr_array:
    """Scale each non-empty row to sum to 1."""
    return (sparse.diags_array(1 / matrix.sum(axis=1).clip(min=1e-9)) @ matrix).tocsr()


def train_network(
    net: VisitNet, training: Visits, validation: Visits, learning_rate: float, epochs: int
) -> dict[str, float]:
    """Train on every visit after the first, and keep the epoch with the best validation R@20.

    After the warm-up, each epoch without improvement lowers the learning rate, and training stops
    after `N_ITER_NO_CHANGE` consecutive such epochs.
    """
    training = net.select_training_patients(training)
    histories, outcomes = (
        training.get_histories(training.returns),
        training.code_matrix[training.returns],
    )
    batch_size = int(
        np.clip(len(histories) // _MIN_STEPS_PER_EPOCH, _MIN_BATCH_SIZE, net.batch_size)
    )
    optimiser = torch.optim.Adam(net.parameters(), learning_rate, eps=_EPSILON, fused=True)
    validation_histories = validation.get_histories(validation.ends - 1)
    best_recall, epochs_without_improvement, weights = -1.0, 0, {}
    for epoch in range(1, epochs + 1):
        net.train()
        batches = list(_iter_batches(histories, torch.randperm(len(histories)).numpy(), batch_size))
        for rows in (batches[index] for index in torch.randperm(len(batches))):
            targets = torch.from_numpy(outcomes[rows].toarray())
            optimiser.zero_grad()
            (net.compute_loss(Batch(histories.take(rows)), targets) / batch_size).backward()
            optimiser.step()
        if (
            recall := compute_ranking_metrics(net.rank(validation_histories, 20), validation.last)[
                "R@20"
            ]
        ) > best_recall:
            best_recall, epochs_without_improvement, weights = (
                recall,
                0,
                copy.deepcopy(net.state_dict()),
            )
        elif epoch * len(batches) > WARM_UP_STEPS:
            epochs_without_improvement += 1
            optimiser.param_groups[0]["lr"] *= _LEARNING_RATE_DECAY
        if epochs_without_improvement == N_ITER_NO_CHANGE:
            break
    net.load_state_dict(weights)
    return {"validation R@20": best_recall, "learning rate": learning_rate, "epochs": epoch}


def _iter_batches(histories: Visits, order: np.ndarray, batch_size: int) -> Iterator[np.ndarray]:
    lengths = histories.lengths[order].clip(max=MAX_VISITS)
    for length in np.unique(lengths):
        rows = order[lengths == length]
        yield from np.split(rows, range(batch_size, len(rows), batch_size))
