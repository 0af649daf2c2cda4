"""The inputs of every method in Table 1, and the training loop with early stopping."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import gymnasium as gym
import numpy as np
import torch
from imitation.data.types import Trajectory
from torch import Tensor, nn

import logic_reward
from benchmarks.instances import Instances
from logic_envs import Episode, Facts, Vocabulary
from logic_envs.core.task import Actor

_EXPERT_LEVEL_ROUNDS, _TOLERANCE = 2, 1.02
# This batch size keeps a network's activations within the CPU cache.
_PAIRS_PER_BATCH = 20_000


@dataclass(frozen=True)
class TrainingResult:
    act: Actor
    """The deterministic policy."""
    rounds: int | None = None
    """The training round of the selected weights."""
    excluded_seconds: float = 0.0
    """The CPU seconds spent on validation and on rounds after the selected one."""


@dataclass(frozen=True)
class TrainingSetup:
    env: gym.Env
    demonstrations: Sequence[Episode]
    vocabulary: Vocabulary
    seed: int
    validation: Sequence[Instances]
    """The validation instances, easiest first. They are disjoint from the test instances."""
    max_rounds: int | None = None
    """An upper bound on every method's number of training rounds."""

    @cached_property
    def steps(self) -> tuple[np.ndarray, np.ndarray]:
        return concatenate_steps(self.demonstrations)

    def make_trajectories(self, min_steps: int) -> list[Trajectory]:
        """Repeat the demonstrations up to `min_steps`, since `imitation` requires a full batch."""
        copy_count = math.ceil(min_steps / len(self.steps[1]))
        return list(logic_reward.as_trajectories(self.demonstrations)) * copy_count

    def limit_rounds(self, rounds: int) -> int:
        return min(rounds, self.max_rounds or rounds)

    def train_network(
        self, network: nn.Module, act: Actor, train_round: Callable[[], object], rounds: int
    ) -> TrainingResult:
        """Train, and restore the weights with the best validation score; the latest wins ties.

        Training stops early after the second round whose validation score matches the expert's.
        """
        best, expert_level_rounds, training_seconds, start = (
            (math.inf, math.inf),
            0,
            0.0,
            time.process_time(),
        )
        for round_number in range(1, self.limit_rounds(rounds) + 1):
            round_start = time.process_time()
            train_round()
            training_seconds += time.process_time() - round_start
            score = self._score_actor(act, max_failures=best[0])
            if score <= best:
                best, checkpoint = (
                    score,
                    (copy.deepcopy(network.state_dict()), round_number, training_seconds),
                )
            expert_level_rounds += score <= (0, self._expert_move_count * _TOLERANCE)
            if expert_level_rounds == _EXPERT_LEVEL_ROUNDS:
                break
        weights, round_number, training_seconds = checkpoint
        network.load_state_dict(weights)
        return TrainingResult(act, round_number, time.process_time() - start - training_seconds)

    @cached_property
    def _expert_move_count(self) -> float:
        return sum(instances.count_expert_moves().sum() for instances in self.validation)

    def _score_actor(self, act: Actor, max_failures: float) -> tuple[float, float]:
        """Return the failure count and the total moves on the validation instances.

        The remaining sets count as failures without a rollout once a set's success rate is below
        50% or the failure count exceeds `max_failures`.
        """
        remaining, failures, total = sum(instances.count for instances in self.validation), 0, 0.0
        for instances in self.validation:
            move_counts = instances.count_moves(act)
            solved = np.isfinite(move_counts)
            remaining, failures = remaining - instances.count, failures + (~solved).sum()
            total += move_counts[solved].sum()
            if solved.mean() < 0.5 or failures > max_failures:
                break
        return failures + remaining, total


def concatenate_steps(episodes: Sequence[Episode]) -> tuple[np.ndarray, np.ndarray]:
    """Return the concatenated states and actions of `episodes`, without the final states."""
    states = np.concatenate([episode.obs[:-1] for episode in episodes])
    return states, np.concatenate([episode.acts for episode in episodes])


@torch.no_grad()
def compute_logits(logits: Callable[[Facts], Tensor], facts: Facts) -> Tensor:
    """Compute the logits of `facts` in batches."""
    batch_size = max(1, _PAIRS_PER_BATCH // facts.take(slice(1)).object_count ** 2)
    batches = (
        facts.take(slice(start, start + batch_size)) for start in range(0, len(facts), batch_size)
    )
    return torch.cat([logits(batch) for batch in batches])


def make_greedy_actor(logits: Callable[[Facts], Tensor], vocabulary: Vocabulary) -> Actor:
    return lambda states: compute_logits(logits, vocabulary.facts(states)).argmax(dim=1).numpy()
