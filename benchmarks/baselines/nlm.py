"""Neural Logic Machines (Dong et al. 2019) of breadth 2, with residual connections.

Each layer computes new soft predicates of each arity from all earlier predicates of that arity, the
expanded predicates of the arity below, and the reduced predicates of the arity above.
"""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from benchmarks.baselines.relational import (
    LikelihoodTrainer,
    build_relation_tensors,
    compute_action_logits,
    count_channels,
)
from benchmarks.baselines.training import (
    TrainingResult,
    TrainingSetup,
    compute_logits,
    make_greedy_actor,
)
from logic_envs import Facts, Vocabulary

ROUNDS, UPDATES, BATCH_SIZE, LEARNING_RATE, DECAY = 20, 100, 32, 0.02, 0.95
_CHANNELS_PER_LAYER = 8
_CALIBRATED_LEARNING_RATE = 0.1


class LogicMachine(nn.Module):
    def __init__(self, vocabulary: Vocabulary, depth: int) -> None:
        super().__init__()
        input_channels = np.array(count_channels(vocabulary))
        self.layers = nn.ModuleList(
            _Layer(input_channels + _CHANNELS_PER_LAYER * index, _CHANNELS_PER_LAYER)
            for index in range(depth)
        )
        self.head = _Layer(input_channels + _CHANNELS_PER_LAYER * depth, 1)

    def forward(self, facts: Facts) -> Tensor:
        present = torch.from_numpy(facts.present)
        others = present[:, None, :] & ~torch.eye(present.shape[1], dtype=torch.bool)
        masks = present[:, None].float(), others[:, None].float()
        predicates = _append_reductions(build_relation_tensors(facts), masks)
        for layer in self.layers:
            new = _append_reductions([logits.sigmoid() for logits in layer(*predicates)], masks)
            predicates = [torch.cat(pair, dim=1) for pair in zip(predicates, new, strict=True)]
        return compute_action_logits(facts, [logits[:, 0] for logits in self.head(*predicates)])


class _Layer(nn.Module):
    """A layer's linear map, applied before expansion and permutation, which is cheaper."""

    def __init__(self, input_channels: np.ndarray, outputs: int) -> None:
        super().__init__()
        nullary, unary, binary = input_channels.tolist()
        self.outputs = outputs
        self.nullary_linear = nn.Linear(nullary + 2 * unary, 2 * outputs)
        self.unary_linear = nn.Linear(unary + 2 * binary, 3 * outputs, bias=False)
        self.binary_linear = nn.Linear(binary, 2 * outputs, bias=False)
        self.bias = nn.Parameter(torch.zeros(outputs, 1))

    def forward(self, nullary: Tensor, unary: Tensor, binary: Tensor) -> list[Tensor]:
        nullary_output, expanded = self.nullary_linear(nullary).split(self.outputs, dim=1)
        unary_output, as_x, as_y = _apply_linear(self.unary_linear, unary).split(
            self.outputs, dim=1
        )
        direct, swapped = _apply_linear(self.binary_linear, binary).split(self.outputs, dim=1)
        pairs = direct + swapped.mT + (as_x + self.bias)[..., None] + as_y[:, :, None]
        return [nullary_output, unary_output + expanded[..., None], pairs]


def _apply_linear(linear: nn.Linear, predicates: Tensor) -> Tensor:
    """Apply `linear` to the channels at every tuple of objects."""
    weights = linear.weight.expand(len(predicates), -1, -1)
    return weights.bmm(predicates.flatten(2)).unflatten(2, predicates.shape[2:])


def _append_reductions(predicates: list[Tensor], masks: tuple[Tensor, Tensor]) -> list[Tensor]:
    """Append to each arity the next arity's ∃ and ∀ reductions over its last variable."""
    joined = []
    for lower, higher, mask in zip(predicates[:2], predicates[1:], masks, strict=True):
        masked = higher * mask
        joined.append(torch.cat([lower, masked.amax(-1), (masked + (1 - mask)).amin(-1)], dim=1))
    return [*joined, predicates[2]]


def train_policy(setup: TrainingSetup, depth: int, pretraining_rounds: int = 0) -> TrainingResult:
    """Train by maximum likelihood.

    If `pretraining_rounds` is positive, only those rounds maximise the log-likelihood. The rest
    maximise the mean probability, at half the learning rate.
    """
    torch.manual_seed(setup.seed)
    machine, (states, actions) = LogicMachine(setup.vocabulary, depth), setup.steps
    trainer = LikelihoodTrainer(
        machine, setup.vocabulary.facts(states), actions, LEARNING_RATE, BATCH_SIZE
    )
    if pretraining_rounds:
        trainer.run_updates(setup.limit_rounds(pretraining_rounds) * UPDATES)
        trainer.optimiser.param_groups[0]["lr"] /= 2
    schedule = torch.optim.lr_scheduler.ExponentialLR(trainer.optimiser, DECAY)

    def train_round() -> None:
        trainer.run_updates(UPDATES, sharpening=bool(pretraining_rounds))
        schedule.step()

    return setup.train_network(
        machine, make_greedy_actor(machine, setup.vocabulary), train_round, ROUNDS
    )


def fit_calibrated_machine(
    facts: Facts, actions: np.ndarray, rounds: int, seed: int
) -> LogicMachine:
    """Fit a calibrated depth-1 machine, selected by its loss on the last 10% of the steps."""
    torch.manual_seed(seed)
    machine, split = LogicMachine(facts.vocabulary, depth=1), len(actions) * 9 // 10
    training, held_out = facts.take(slice(split)), facts.take(slice(split, None))
    trainer = LikelihoodTrainer(
        machine, training, actions[:split], _CALIBRATED_LEARNING_RATE, BATCH_SIZE
    )
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(trainer.optimiser, rounds)
    candidates = []
    for _ in range(rounds):
        trainer.run_updates(UPDATES)
        schedule.step()
        loss = cross_entropy(compute_logits(machine, held_out), torch.from_numpy(actions[split:]))
        candidates.append((float(loss), copy.deepcopy(machine)))
    return min(candidates, key=lambda candidate: candidate[0])[1]
