"""Ground atoms for legal actions, and group the actions whose values are equal.

Thousands of (state, action) pairs share a few hundred patterns of truth values, so all later code
scores each pattern once.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from logic_envs import Facts
from logic_reward.rules.rule import Atom, Literal, list_actions

_MAX_ROW_CODE = 2**62


@dataclass(frozen=True, eq=False)
class Patterns:
    """P distinct pairs of an action schema and a context, which is a vector of atom values.

    Actions without arguments all see their state's context, so V contexts are stored once.
    """

    actions: tuple[Atom, ...]
    atoms: tuple[Atom, ...]
    schema: np.ndarray
    """`[P]`: the index of each pattern's action in `actions`."""
    context_values: np.ndarray
    """`[atoms, V]`: 0 or 1, or a numeric atom's value; 0 if the action lacks its variables."""
    context: np.ndarray | slice = field(default_factory=lambda: slice(None))
    """`[P]`: each pattern's column in `context_values`. By default V = P."""

    def __len__(self) -> int:
        return len(self.schema)

    @cached_property
    def values(self) -> np.ndarray:
        """`[atoms, P]`: the atom values of each pattern."""
        return self.context_values[:, self.context]

    @cached_property
    def context_indices(self) -> np.ndarray:
        """`context` as a `[P]` array."""
        return np.arange(self.context_values.shape[1])[self.context]

    @cached_property
    def atom_indices(self) -> dict[Atom, int]:
        return {atom: index for index, atom in enumerate(self.atoms)}

    @cached_property
    def _indices_by_action(self) -> dict[Atom, tuple[np.ndarray, np.ndarray]]:
        return {}

    def get_action_indices(self, action: Atom) -> tuple[np.ndarray, np.ndarray]:
        """Return the indices of one schema's patterns, and those of their contexts."""
        if action not in self._indices_by_action:
            indices = np.flatnonzero(self.mask_action(action))
            self._indices_by_action[action] = indices, self.context_indices[indices]
        return self._indices_by_action[action]

    def take(self, indices: np.ndarray) -> Patterns:
        values = self.context_values[:, self.context_indices[indices]]
        return Patterns(self.actions, self.atoms, self.schema[indices], values)

    def mask_action(self, action: Atom) -> np.ndarray:
        """Return the `[P]` mask of one schema's patterns."""
        return self.schema == self.actions.index(action)

    def evaluate_literal(self, literal: Literal) -> np.ndarray:
        """Return the `[P]` values of one literal."""
        return self.evaluate_in_contexts(literal)[self.context]

    def evaluate_in_contexts(self, literal: Literal) -> np.ndarray:
        """Return the `[V]` values of one literal."""
        values = self.context_values[self.atom_indices[literal.atom]]
        return values if literal.positive else 1 - values


@dataclass(frozen=True, eq=False)
class GroundActions:
    """The R legal (state, action) pairs of N states, in order, each with its pattern."""

    patterns: Patterns
    state: np.ndarray
    action: np.ndarray
    pattern: np.ndarray
    shape: tuple[int, int]
    """(N, the size of the dense action index)"""

    def locate_pairs(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the indices of some pairs. An illegal pair gets the index of an adjacent one."""
        pairs = self.state * self.shape[1] + self.action
        return np.minimum(np.searchsorted(pairs, states * self.shape[1] + actions), len(pairs) - 1)

    def find_actions(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For one action per state, return the index of its pair (or 0) and whether it is legal."""
        pairs = np.flatnonzero(self.action == actions[self.state])
        indices, is_legal = np.zeros(self.shape[0], np.intp), np.zeros(self.shape[0], bool)
        indices[self.state[pairs]], is_legal[self.state[pairs]] = pairs, True
        return indices, is_legal

    def to_dense_scores(self, pattern_scores: np.ndarray) -> np.ndarray:
        """Return `[N, actions]` scores from `[P]` scores, with -inf for illegal actions."""
        scores = np.full(self.shape, -np.inf)
        scores[self.state, self.action] = pattern_scores[self.pattern]
        return scores


def ground_atoms(facts: Facts, atoms: Sequence[Atom], *, compact: bool = False) -> GroundActions:
    """Evaluate `atoms` for every legal action. With `compact`, a truth value takes one byte."""
    legal, actions = facts.list_legal_actions(), list_actions(facts.vocabulary)
    state, schema, arities = legal.state, legal.schema, np.array(legal.layout.arities)

    def iter_atom_values(pairs: np.ndarray | slice) -> Iterable[np.ndarray]:
        states, objects = state[pairs], legal.arguments[pairs].T
        is_bound = [arities[schema[pairs]] > variable for variable in range(arities.max())]
        for atom in atoms:
            values = facts[atom.name][(states, *(objects[index] for index in atom.arguments))]
            yield values * is_bound[max(atom.arguments)] if atom.arguments else values

    context: np.ndarray | slice = slice(None)
    if atoms and not arities.any():
        state_context, states = find_distinct_rows(facts[atom.name] for atom in atoms)
        pattern, examples = _factorize_rows(state_context[state] * len(actions) + schema)
        context = state_context[state[examples]]
        columns, context_count = [facts[atom.name][states] for atom in atoms], len(states)
    else:
        pattern, examples = find_distinct_rows(chain([schema], iter_atom_values(slice(None))))
        columns, context_count = list(iter_atom_values(examples)), len(examples)
    dtype = np.int8 if compact and not any(atom.numeric for atom in atoms) else np.float32
    values = np.array(columns, dtype=dtype).reshape(len(atoms), context_count)
    patterns = Patterns(actions, tuple(atoms), schema[examples], values, context)
    return GroundActions(patterns, state, legal.action, pattern, (len(facts), legal.layout.size))


def merge_patterns(parts: Sequence[Patterns]) -> tuple[Patterns, list[np.ndarray]]:
    """Return the union of several sets of patterns, and each part's indices in it."""
    if len(parts) == 1:
        return parts[0], [np.arange(len(parts[0]))]
    schema = np.concatenate([part.schema for part in parts])
    values = np.concatenate([part.values for part in parts], axis=1)
    indices, examples = find_distinct_rows([schema, *values])
    merged = Patterns(parts[0].actions, parts[0].atoms, schema[examples], values[:, examples])
    return merged, np.split(indices, np.cumsum([len(part) for part in parts])[:-1])


def find_distinct_rows(columns: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Number a table's distinct rows. Return each row's number and one example row per number.

    The columns are read one at a time, so the whole table is never in memory.
    """
    codes, code_count = np.zeros((), dtype=np.int64), 1
    for column in columns:
        digits, base = _encode_column(column)
        if code_count * base > _MAX_ROW_CODE:
            codes, code_count = _factorize_values(codes)
        codes, code_count = codes * base + digits, code_count * base
    return _factorize_rows(codes)


def _factorize_rows(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers, count = _factorize_values(codes)
    examples = np.empty(count, dtype=np.intp)
    examples[numbers] = np.arange(len(numbers))
    return numbers, examples


def _encode_column(column: np.ndarray) -> tuple[np.ndarray, int]:
    """Return small integers that identify the column's values, and an exclusive upper bound."""
    if column.dtype == bool:
        return column, 2
    if np.array_equal(truths := column != 0, column):
        return truths, 2
    return _factorize_values(column)


def _factorize_values(values: np.ndarray) -> tuple[np.ndarray, int]:
    import pandas as pd  # The import is slow, and `show` does not need it.

    numbers, distinct = pd.factorize(values, use_na_sentinel=False)
    return numbers, len(distinct)
