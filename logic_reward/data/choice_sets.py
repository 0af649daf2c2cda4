"""Decisions reduced to what a score can depend on: the number of legal actions of each pattern."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from logic_reward.data.dataset import DecisionDataset
from logic_reward.rules.evaluate import compute_activations, iter_action_activations
from logic_reward.rules.patterns import Patterns, find_distinct_rows, ground_atoms, merge_patterns
from logic_reward.rules.rule import Atom, Rule


@dataclass(frozen=True, eq=False)
class ChoiceSets:
    """D choice sets over P patterns, with the pattern that was chosen from each."""

    patterns: Patterns
    pattern_counts: sparse.csr_array
    """`[D, P]`: the number of legal actions of each pattern."""
    chosen: np.ndarray
    """`[D]` pattern indices."""
    targets: np.ndarray
    """`[D, T]`: any other values that the objective reads for each decision."""
    sample_weight: np.ndarray
    """`[D]`: the number of decisions that each choice set represents."""

    def __len__(self) -> int:
        return len(self.chosen)

    @cached_property
    def action_counts(self) -> np.ndarray:
        """`[D]`: the number of legal actions."""
        return self.pattern_counts.sum(axis=1)

    def get_action_rows(self, action: Atom) -> tuple[np.ndarray, np.ndarray]:
        """For an action without arguments, return where it is legal and its pattern there.

        Returns:
            The indices of the choice sets, and of their patterns among those of the action.
        """
        if action not in self._rows_by_action:
            indices = self.patterns.get_action_indices(action)[0]
            entries = self._counts_by_column[:, indices].tocoo()
            self._rows_by_action[action] = entries.row.astype(np.intp), entries.col.astype(np.intp)
        return self._rows_by_action[action]

    @cached_property
    def _rows_by_action(self) -> dict[Atom, tuple[np.ndarray, np.ndarray]]:
        return {}

    @cached_property
    def _counts_by_column(self) -> sparse.csc_array:
        return self.pattern_counts.tocsc()

    def take(self, rows: np.ndarray) -> ChoiceSets:
        return ChoiceSets(
            self.patterns,
            self.pattern_counts[rows],
            self.chosen[rows],
            self.targets[rows],
            self.sample_weight[rows],
        )

    def map_patterns(self, new_indices: np.ndarray, patterns: Patterns) -> ChoiceSets:
        """Replace pattern `p` by `patterns[new_indices[p]]`, adding the counts of merged ones."""
        entries = np.ones(len(new_indices)), new_indices, np.arange(len(new_indices) + 1)
        indicators = sparse.csr_array(entries, shape=(len(new_indices), len(patterns)))
        counts = self.pattern_counts @ indicators
        return ChoiceSets(
            patterns, counts, new_indices[self.chosen], self.targets, self.sample_weight
        )

    def project_onto_rules(
        self, rules: Sequence[Rule], hinge: bool = True
    ) -> tuple[ChoiceSets, np.ndarray]:
        """Merge the patterns, and then the choice sets, that `rules` cannot distinguish.

        Returns:
            The merged choice sets, and the `[P, rules]` activations of their patterns.
        """
        patterns, columns = self.patterns, defaultdict(list)
        local = iter_action_activations(rules, patterns, hinge=hinge)
        for rule, values in zip(rules, local, strict=True):
            columns[rule.action].append(values)
        new_indices, examples = np.empty(len(patterns), dtype=np.intp), list[int]()
        for action in patterns.actions:
            indices = patterns.get_action_indices(action)[0]
            numbers, rows = find_distinct_rows([np.zeros(len(indices), bool), *columns[action]])
            new_indices[indices] = numbers + len(examples)
            examples += indices[rows].tolist()
        merged = replace(
            patterns, schema=patterns.schema[examples], context=patterns.context_indices[examples]
        )
        merged_sets = self._merge_rows(new_indices).map_patterns(new_indices, merged)
        return merged_sets, compute_activations(rules, merged, hinge=hinge)

    def merge_duplicates(self) -> ChoiceSets:
        """Return each distinct choice set once, with the sum of its sample weights."""
        return self._merge_rows(np.arange(len(self.patterns)))

    def _merge_rows(self, pattern_classes: np.ndarray) -> ChoiceSets:
        # Integer sums are exact even when they overflow, so equal choice sets get equal hashes.
        salts = np.random.default_rng(0).integers(2**62, size=pattern_classes.max(initial=0) + 1)
        hashes = self._integer_counts @ salts[pattern_classes]
        numbers, examples = find_distinct_rows(
            [pattern_classes[self.chosen], hashes, *self.targets.T]
        )
        return replace(self.take(examples), sample_weight=np.bincount(numbers, self.sample_weight))

    @cached_property
    def _integer_counts(self) -> sparse.csr_array:
        counts = self.pattern_counts
        entries = counts.data.astype(np.int64), counts.indices, counts.indptr
        return sparse.csr_array(entries, shape=counts.shape)


def build_choice_sets(
    dataset: DecisionDataset, atoms: Sequence[Atom], targets: np.ndarray | None = None
) -> ChoiceSets:
    """Return one choice set per decision, in the order of `dataset`."""
    grounded = [ground_atoms(batch.facts, atoms, compact=True) for batch in dataset.batches]
    patterns, index_maps = merge_patterns([legal.patterns for legal in grounded])
    counts, chosen = [], []
    for batch, legal, index_map in zip(dataset.batches, grounded, index_maps, strict=True):
        pattern = index_map[legal.pattern]
        entries = (np.ones(len(pattern)), (legal.state, pattern))
        counts.append(sparse.csr_array(entries, shape=(len(batch), len(patterns))))
        chosen.append(pattern[legal.find_actions(batch.actions)[0]])
    return ChoiceSets(
        patterns,
        sparse.vstack(counts, format="csr"),
        np.concatenate(chosen),
        np.empty((len(dataset), 0)) if targets is None else targets,
        np.ones(len(dataset)),
    )
