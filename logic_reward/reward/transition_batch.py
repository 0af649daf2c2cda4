"""The transitions that a reward is recovered from, with their cached features and split."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from logic_envs import Facts
from logic_reward.data.choice_sets import ChoiceSets, build_choice_sets
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.reward.anchor import Anchor
from logic_reward.rules.rule import list_atoms
from logic_reward.selection.significance import is_significant_gain


@dataclass(frozen=True, eq=False)
class Choices:
    """N states, each with one legal action."""

    facts: Facts
    actions: np.ndarray

    @cached_property
    def sets(self) -> ChoiceSets:
        """One choice set per state, over all atoms including the numeric ones."""
        vocabulary = self.facts.vocabulary
        group = DecisionBatch.from_transitions(self.facts, self.actions)
        atoms = list_atoms(vocabulary, numeric=True)
        return build_choice_sets(DecisionDataset(vocabulary, (group,)), atoms)


@dataclass(frozen=True, eq=False)
class TransitionBatch:
    """N transitions with one observation shape, and any anchor and the discount factor."""

    group: DecisionBatch
    anchor: Anchor | None
    gamma: float
    seed: int

    def __len__(self) -> int:
        return len(self.group)

    @cached_property
    def decisions(self) -> DecisionDataset:
        """The transitions as a dataset, whose folds every stage shares."""
        dataset = DecisionDataset(self.group.facts.vocabulary, (self.group,))
        return dataset.assign_folds(seed=self.seed)

    @cached_property
    def held_out(self) -> np.ndarray:
        return self.decisions.folds.fold == 0

    @cached_property
    def is_non_anchor(self) -> np.ndarray:
        """The `[N]` mask of the steps whose reward is unknown."""
        return self.group.actions != self.get_anchor().select_actions(self.group.facts)

    @cached_property
    def anchor_schema(self) -> int | None:
        """The anchor's schema, or None if the anchor differs by state."""
        action = self.get_anchor().action
        return None if callable(action) else int(self.group.facts.layout.schema[action])

    @property
    def action_names(self) -> list[str]:
        return [schema.name for schema in self.group.facts.vocabulary.schemas]

    def get_anchor(self) -> Anchor:
        if self.anchor is None:
            raise RuntimeError("PQR needs a batch with an anchor.")
        return self.anchor

    @cached_property
    def choices(self) -> Choices:
        return Choices(self.group.facts, self.group.actions)

    def has_significant_gain(self, gains: np.ndarray, rows: np.ndarray) -> bool:
        """Test paired `[N]` gains on the steps in the mask `rows`, clustered as in the split."""
        return is_significant_gain(gains[rows], self.decisions.folds.cluster[rows])

    def iter_bootstrap_weights(self, count: int) -> Iterator[np.ndarray]:
        """Yield `[N]` Bayesian bootstrap weights, which never drop a rare action."""
        cluster, rng = self.decisions.folds.cluster, np.random.default_rng(self.seed)
        return (rng.exponential(size=cluster.max() + 1)[cluster] for _ in range(count))
