"""Augment observations with the registers of temporal predicates. This does not import SB3."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from gymnasium import Space, spaces

from logic_envs import Facts, Vocabulary
from logic_envs.core.batches import as_batch
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.rules.predicates.columns import OBSERVATION, REGISTERS
from logic_reward.rules.predicates.temporal import NO_ACTION, Temporal, list_temporal

REGISTER_DTYPE = np.int32


class MemoryState(NamedTuple):
    """The memory of N episodes. It is a tuple of arrays, like SB3's recurrent `state`."""

    registers: np.ndarray
    """`[N, temporal predicates]`"""
    previous_actions: np.ndarray
    """`[N]` action indices, which only a `Discrete` action space has."""

    @classmethod
    def create_initial(cls, episode_count: int, register_count: int) -> MemoryState:
        registers = np.zeros((episode_count, register_count), REGISTER_DTYPE)
        return cls(registers, np.full(episode_count, NO_ACTION))

    def reset_rows(self, mask: np.ndarray) -> MemoryState:
        """Return the state in which the episodes of an `[N]` mask start again."""
        return MemoryState(
            np.where(mask[:, None], 0, self.registers).astype(REGISTER_DTYPE),
            np.where(mask, NO_ACTION, self.previous_actions),
        )

    def read_facts(self, labels: Sequence[Temporal], facts: Facts) -> MemoryState:
        """Return the state after each episode's next observation."""
        registers = np.empty_like(self.registers)
        for index, label in enumerate(labels):
            registers[:, index] = label.update_register(
                self.registers[:, index], facts, self.previous_actions
            )
        return self._replace(registers=registers)

    def record_actions(self, actions: np.ndarray) -> MemoryState:
        """Return the state after encoded `actions`. Only action indices have one axis."""
        return self._replace(previous_actions=actions) if actions.ndim == 1 else self


def augment_space(space: Space, vocabulary: Vocabulary) -> spaces.Dict:
    """Return the space of the results of `augment_batch`."""
    limits = np.array([label.accepting_value for label in list_temporal(vocabulary)])
    registers = spaces.Box(np.zeros_like(limits), limits, dtype=REGISTER_DTYPE)
    return spaces.Dict({OBSERVATION: space, REGISTERS: registers})


def augment_batch(observations: np.ndarray, registers: np.ndarray) -> np.ndarray:
    """Return a batch that holds N observations and their `[N, temporal predicates]` registers."""
    return as_batch({OBSERVATION: observations, REGISTERS: registers})


def scan_registers(
    labels: Sequence[Temporal], batch: DecisionBatch
) -> tuple[np.ndarray, np.ndarray]:
    """Return the registers at each decision and at its successor. Episodes must be whole."""
    state = MemoryState.create_initial(len(batch), len(labels))
    order = np.argsort(batch.step, kind="stable")
    for step, rows in enumerate(np.split(order, np.cumsum(np.bincount(batch.step))[:-1])):
        before = MemoryState.create_initial(len(rows), len(labels))
        if step:
            before = before._replace(registers=state.registers[rows - 1])
            before = before.record_actions(batch.actions[rows - 1])
        state.registers[rows] = before.read_facts(labels, batch.facts.take(rows)).registers
    following = state.record_actions(batch.actions).read_facts(labels, batch.successors)
    return state.registers, following.registers


def augment_decisions(decisions: DecisionDataset, vocabulary: Vocabulary) -> DecisionDataset:
    """Return decisions of whole episodes in `vocabulary`, which has temporal predicates."""
    batches = []
    for batch in decisions.batches:
        current, following = scan_registers(list_temporal(vocabulary), batch)
        facts = vocabulary.facts(augment_batch(batch.facts.observations, current))
        successors = vocabulary.facts(augment_batch(batch.successors.observations, following))
        batches.append(replace(batch, facts=facts, successors=successors))
    return replace(decisions, vocabulary=vocabulary, batches=tuple(batches))


def remove_temporal(vocabulary: Vocabulary) -> Vocabulary:
    """Return a copy of `vocabulary` that offers only predicates of the current observation."""
    return vocabulary.only(
        item.name for item in vocabulary.offered if not isinstance(item.label, Temporal)
    )
