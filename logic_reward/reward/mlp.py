"""The MLP behind each learned function of Deep PQR, and its inputs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.nets.tensors import load_weights, to_numpy
from logic_reward.reward.config import CONFIG
from logic_reward.rules.patterns import Patterns, find_distinct_rows

_WIDTH, _LEARNING_RATE = 32, 0.01
_MAX_STEPS, _N_ITER_NO_CHANGE = 300, 25
_RIDGE = 1.0


class MLP(nn.Module):
    """An MLP with two hidden layers and a linear skip connection from the standardised inputs."""

    mean: Tensor
    scale: Tensor

    def __init__(self, sample: np.ndarray, outputs: int = 1) -> None:
        super().__init__()
        inputs, deviation = sample.shape[1], sample.std(axis=0)
        self.register_buffer("mean", to_tensor(sample.mean(axis=0)))
        self.register_buffer("scale", to_tensor(np.where(deviation > 1e-6, deviation, 1)))
        self.body = nn.Sequential(
            nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()
        )
        self.skip, self.head = nn.Linear(inputs, outputs), nn.Linear(_WIDTH, outputs)
        for parameter in (*self.skip.parameters(), *self.head.parameters()):
            nn.init.zeros_(parameter)

    @classmethod
    def from_weights(cls, weights: Mapping[str, np.ndarray]) -> MLP:
        outputs, inputs = weights["skip.weight"].shape
        with torch.random.fork_rng(devices=[]):
            network = cls(np.zeros((1, inputs)), outputs)
        load_weights(network, weights)
        return network

    def forward(self, inputs: Tensor) -> Tensor:
        standard = (inputs - self.mean) / self.scale
        return self.skip(standard) + self.head(self.body(standard))

    @torch.no_grad()
    def predict(self, inputs: np.ndarray) -> np.ndarray:
        return to_numpy(self(to_tensor(inputs))).astype(float)

    @torch.no_grad()
    def compute_basis(self, inputs: np.ndarray) -> np.ndarray:
        """Return the features that the output is linear in: the inputs and last hidden layer."""
        standard = (to_tensor(inputs) - self.mean) / self.scale
        return to_numpy(torch.cat([standard, self.body(standard)], dim=1)).astype(float)


def to_tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def train_module(module: nn.Module, compute_losses: Callable[[], tuple[Tensor, Tensor]]) -> None:
    """Minimise the first (training) loss, with early stopping on the second (validation) loss."""
    optimizer = torch.optim.AdamW(
        module.parameters(), _LEARNING_RATE, weight_decay=CONFIG.weight_decay
    )
    best_loss, best, stale_step_count = np.inf, module.state_dict(), 0
    for _ in range(_MAX_STEPS):
        training_loss, held_out = compute_losses()
        stale_step_count += 1
        if held_out.item() < best_loss:
            best_loss = held_out.item()
            best = copy.deepcopy(module.state_dict())
            stale_step_count = 0
        if stale_step_count >= _N_ITER_NO_CHANGE:
            break
        optimizer.zero_grad()
        training_loss.backward()
        optimizer.step()
    module.load_state_dict(best)


def fit_regressor(inputs: np.ndarray, targets: np.ndarray, held_out: np.ndarray) -> MLP:
    """Fit a network to the conditional mean of `[N]` targets, starting from ridge regression."""
    # With no validation rows, early stopping keeps the ridge regression.
    held_out = held_out & ~held_out.all()
    network, scale = MLP(inputs), float(targets.std()) or 1.0
    linear = np.insert(network.compute_basis(inputs[~held_out])[:, :-_WIDTH], 0, 1, axis=1)
    ridge = _RIDGE * np.diag(np.arange(linear.shape[1]) > 0)
    coefficients = np.linalg.solve(linear.T @ linear + ridge, targets[~held_out] @ linear / scale)
    network.skip.load_state_dict(
        {"bias": to_tensor(coefficients[:1]), "weight": to_tensor(coefficients[None, 1:])}
    )

    # Rows with equal inputs are merged into one weighted row with their mean target.
    row, examples = find_distinct_rows(
        [held_out, inputs @ np.random.default_rng(0).random(len(coefficients) - 1)]
    )
    row_counts = np.bincount(row)
    means = to_tensor(np.bincount(row, targets / scale) / row_counts)
    unique_inputs = to_tensor(inputs[examples])
    loss_weights = to_tensor(np.stack([~held_out, held_out])[:, examples] * row_counts / len(row))

    def compute_losses() -> tuple[Tensor, Tensor]:
        training_loss, validation_loss = loss_weights @ (network(unique_inputs)[:, 0] - means) ** 2
        return training_loss, validation_loss

    train_module(network, compute_losses)
    for parameter in (*network.skip.parameters(), *network.head.parameters()):
        parameter.data *= scale
    return network


def compute_pattern_inputs(patterns: Patterns) -> np.ndarray:
    """Return the `[P, F]` one-hot schema and atom values of each pattern."""
    return np.hstack([np.eye(len(patterns.actions))[patterns.schema], patterns.values.T])


def compute_state_inputs(choice_sets: ChoiceSets) -> np.ndarray:
    """Return `[D, F + 1]` inputs: the legal actions' mean features, and the log of their count."""
    means = (
        choice_sets.pattern_counts
        @ compute_pattern_inputs(choice_sets.patterns)
        / choice_sets.action_counts[:, None]
    )
    return np.column_stack([means, np.log(choice_sets.action_counts)])
