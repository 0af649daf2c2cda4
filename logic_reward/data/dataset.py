"""The learner's input: the action chosen in each state, among the legal ones, and its successor."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_reward.data.splits import Split, split_by_group
from logic_reward.rules.distributions import Categorical, OutputDistribution

_MIN_GOAL_RATE = 0.9


@dataclass(frozen=True, eq=False)
class DecisionBatch:
    """N decisions whose observations have one shape. Every array has N rows."""

    facts: Facts
    """The states, with their legal actions."""
    actions: np.ndarray
    """Encoded as the dataset's distribution defines."""
    episode: np.ndarray
    step: np.ndarray
    successors: Facts
    has_successor: np.ndarray
    """False where the next state was not recorded. `successors` is a placeholder there."""
    terminated: np.ndarray
    """True where the successor is known to be terminal, and not a truncation."""
    outputs: slice | None = None
    """After `split_components`, the schemas of this batch's component. No other is legal."""
    sample_weight: np.ndarray | None = None
    """For a table, the number of decisions that each row counts as. The default is 1."""

    @classmethod
    def from_transitions(
        cls, facts: Facts, actions: np.ndarray, successors: np.ndarray | None = None
    ) -> DecisionBatch:
        """Return independent transitions, each as an episode of one step."""
        count = len(actions)
        return cls(
            facts=facts,
            actions=actions,
            episode=np.arange(count),
            step=np.zeros(count, dtype=int),
            successors=facts if successors is None else facts.vocabulary.facts(successors),
            has_successor=np.full(count, successors is not None),
            terminated=np.zeros(count, dtype=bool),
        )

    def __len__(self) -> int:
        return len(self.actions)

    def take(self, rows: np.ndarray) -> DecisionBatch:
        facts = self.facts.take(rows)
        return DecisionBatch(
            facts,
            self.actions[rows],
            self.episode[rows],
            self.step[rows],
            facts if self.successors is self.facts else self.successors.take(rows),
            self.has_successor[rows],
            self.terminated[rows],
            self.outputs,
            None if self.sample_weight is None else self.sample_weight[rows],
        )


@dataclass(frozen=True, eq=False)
class DecisionDataset:
    """Decisions of any mix of problem sizes. An `[N]` array lists the batches in order."""

    vocabulary: Vocabulary
    batches: tuple[DecisionBatch, ...]
    assigned_folds: Split | None = None
    """The split, once it has been made. Every subset of the dataset inherits it."""
    distribution: OutputDistribution = Categorical()  # noqa: RUF009
    """The distribution of trees that are fitted to these decisions."""

    def __len__(self) -> int:
        return sum(map(len, self.batches))

    @cached_property
    def episode(self) -> np.ndarray:
        return np.concatenate([batch.episode for batch in self.batches])

    @cached_property
    def step(self) -> np.ndarray:
        return np.concatenate([batch.step for batch in self.batches])

    @cached_property
    def sample_weight(self) -> np.ndarray:
        return np.concatenate(
            [
                np.ones(len(batch)) if batch.sample_weight is None else batch.sample_weight
                for batch in self.batches
            ]
        )

    @property
    def folds(self) -> Split:
        if self.assigned_folds is None:
            raise RuntimeError("The dataset has no folds. Call assign_folds() first.")
        return self.assigned_folds

    def assign_folds(self, groups: np.ndarray | None = None, seed: int = 0) -> DecisionDataset:
        """Return the dataset split by `[N]` groups, by default episodes, unless it is split."""
        if self.assigned_folds is not None:
            return self
        folds = split_by_group(self.episode if groups is None else groups, seed)
        return replace(self, assigned_folds=folds)

    @cached_property
    def success_rate(self) -> float:
        """The share of the episodes that reach the goal; 0 if the vocabulary has none."""
        if (goal := self.vocabulary.goal) is None:
            return 0.0
        is_at_goal = [batch.successors[goal] & batch.has_successor for batch in self.batches]
        return len(set(self.episode[np.concatenate(is_at_goal)])) / len(set(self.episode))

    @property
    def is_goal_directed(self) -> bool:
        """Whether the episodes reach the goal too often for chance."""
        return self.success_rate >= _MIN_GOAL_RATE

    def split_by_batch(self, values: np.ndarray) -> Iterator[tuple[DecisionBatch, np.ndarray]]:
        """Yield each batch with its part of an `[N]` array."""
        ends = np.cumsum([len(batch) for batch in self.batches])
        return zip(self.batches, np.split(values, ends[:-1]), strict=True)

    def replace_vocabulary(self, vocabulary: Vocabulary) -> DecisionDataset:
        """Return the same decisions with the facts of another vocabulary over the same actions."""
        batches = (
            replace(
                batch,
                facts=_restrict_outputs(vocabulary, batch.outputs).facts(batch.facts.observations),
                successors=vocabulary.facts(batch.successors.observations),
            )
            for batch in self.batches
        )
        return replace(self, vocabulary=vocabulary, batches=tuple(batches))

    def select_rows(self, mask: np.ndarray) -> DecisionDataset:
        """Return the decisions in an `[N]` mask."""
        if mask.all():
            return self
        batches = (batch.take(part) for batch, part in self.split_by_batch(mask) if part.any())
        folds = self.assigned_folds and self.assigned_folds.take(mask)
        return replace(self, batches=tuple(batches), assigned_folds=folds)

    def split_components(self) -> DecisionDataset:
        """Return a decision for each component of each action, which chooses one of its outputs.

        The components are independent, so their losses add up to that of the action. All decisions
        of the first component come first.
        """
        if self.distribution.is_single_choice:
            return self
        groups, index_outputs = self.distribution.groups, self.distribution.index_outputs
        batches = tuple(
            replace(batch, actions=index_outputs(batch.actions)[:, component], outputs=group)
            for component, group in enumerate(groups)
            for batch in self.batches
        )
        rows = np.tile(np.arange(len(self)), len(groups))
        folds = self.assigned_folds and self.assigned_folds.take(rows)
        components = replace(self, batches=batches, assigned_folds=folds)
        return components.replace_vocabulary(self.vocabulary)


def _restrict_outputs(vocabulary: Vocabulary, outputs: slice | None) -> Vocabulary:
    """Return a view of `vocabulary` in which only the schemas in `outputs` are ever legal."""
    if outputs is None:
        return vocabulary
    restricted = copy.copy(vocabulary)
    restricted.schemas = [replace(schema, legal=_mask_no_state) for schema in vocabulary.schemas]
    restricted.schemas[outputs] = vocabulary.schemas[outputs]
    return restricted


def _mask_no_state(facts: Facts) -> np.ndarray:
    return np.zeros(len(facts), dtype=bool)
