"""A table's distinct rows, and the values of its conditions and terms on them."""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np
from numpy.lib.recfunctions import repack_fields

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.tables.decisions import find_predicate_columns
from logic_reward.data.tables.predicates import extend_vocabulary
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.patterns import find_distinct_rows
from logic_reward.rules.predicates.columns import Column, ColumnTest, get_threshold_tests
from logic_reward.rules.predicates.linear import LinearCondition, LinearForm, LinearTerm
from logic_reward.rules.rule import Atom, Literal
from logic_reward.search.config import Constraints
from logic_reward.search.tables.atoms import AtomMatrix, AtomMatrixBuilder
from logic_reward.search.tables.terms import iter_terms

Conditions = tuple[Literal, ...]
"""The literals of a rule, of which at most one is a term."""

_MAX_FULL_GRID = 12


class TableFeatures:
    """Evaluates atoms on the D distinct rows of a table. All searches of a fit share one.

    Rows lie on the last axis. An atom of an alternative has `[A, D]` values, and any other `[D]`.
    """

    def __init__(self, dataset: DecisionDataset, constraints: Constraints) -> None:
        self.dataset, self._constraints = dataset, constraints
        (batch,), vocabulary = dataset.batches, dataset.vocabulary
        self.predicates = dict(vocabulary.predicates)
        """The vocabulary's predicates, and the terms and thresholds that the searches have made."""
        self.has_alternatives = vocabulary.schemas[0].arity > 0
        weight = dataset.sample_weight
        self.sample_weight = weight / min(1, weight[weight > 0].mean())
        """`[N]`: frequencies. A row that is present counts as at least one, on average."""
        columns = find_predicate_columns((item.name for item in vocabulary.offered), vocabulary)
        inputs = [column.read(batch.facts.observations) for column in sorted(columns, key=repr)]
        inputs += [batch.facts.legal] if self.has_alternatives else [np.zeros(len(batch), bool)]
        self._inputs = [column for array in inputs for column in array.reshape(len(batch), -1).T]
        self.input_indices, examples = find_distinct_rows(self._inputs)
        """`[N]`: equal where all inputs are equal."""
        self.row_indices = self.input_indices
        """`[N]`: the distinct row of each decision. A numeric action is part of the row."""
        if isinstance(dataset.distribution, Gaussian):
            self.row_indices, examples = find_distinct_rows([self.input_indices, *batch.actions.T])
        self.facts = batch.facts.take(examples)
        self._values: dict[Atom, tuple[np.ndarray, float]] = {}
        self._complements: dict[Atom, Atom] = {}
        self._fields: dict[str, Facts] = {}
        self._levels: dict[Column, tuple[np.ndarray, np.ndarray]] = {}

    @property
    def has_only_true_duplicates(self) -> bool:
        """Whether chance alone would make no two rows equal in every input."""
        counts = (np.bincount(find_distinct_rows([column])[0]) for column in self._inputs)
        collision_rate = np.prod([((count / count.sum()) ** 2).sum() for count in counts])
        return bool(collision_rate * len(self.dataset) ** 2 < 1)

    def add_predicate(self, predicate: Predicate) -> Atom:
        """Return the atom of `predicate`, which `build_vocabulary` can then include."""
        predicate = self.predicates.setdefault(predicate.name, predicate)
        variables = tuple(range(predicate.arity))
        return Atom(predicate.name, variables, predicate.numeric, predicate.negation)

    def build_vocabulary(self, atoms: Iterable[Atom]) -> Vocabulary:
        """Return the table's vocabulary, with the predicates of `atoms` added."""
        predicates = (self.predicates[atom.name] for atom in atoms)
        return extend_vocabulary(self.dataset.vocabulary, predicates)

    def evaluate_atom(self, atom: Atom) -> tuple[np.ndarray, float]:
        """Return the atom's values divided by a scale, and the scale, which is a term's range."""
        if atom not in self._values:
            column = _get_column(predicate := self.predicates[atom.name])
            values, scale = predicate.label(self._get_facts(column)).T, 1.0
            if atom.numeric:
                scale = float(np.ptp(values)) or 1.0
                values = (values / scale).astype(np.float32)
            self._values[atom] = np.ascontiguousarray(values), scale
        return self._values[atom]

    def compute_activations(self, conditions: Conditions) -> np.ndarray:
        """Return the `[D]` product of the literals, or `[A, D]` if one reads an alternative."""
        factors = ((self.evaluate_atom(item.atom)[0], item.positive) for item in conditions)
        literals = (values if positive else ~values for values, positive in factors)
        return reduce(np.multiply, literals, np.ones(len(self.facts), dtype=bool))

    def get_scale(self, conditions: Conditions) -> float:
        """Return the unit of `compute_activations`: the range of the term, or else 1."""
        return math.prod(self.evaluate_atom(literal.atom)[1] for literal in conditions)

    def mask_banned_atoms(self, atoms: Sequence[Atom], bans: frozenset[str]) -> np.ndarray | bool:
        """Return the mask of the `atoms` that `bans` names, or whose column it names."""
        if bans <= self._constraints.bans:
            return False
        columns = (_get_column(self.predicates[atom.name]) or atom for atom in atoms)
        return np.array(
            [not bans.isdisjoint((a.name, c.name)) for a, c in zip(atoms, columns, strict=True)]
        )

    def complement_literal(self, literal: Literal) -> Literal:
        """Return `x = b` for `x != a`, if those are the only values of x, and else `literal`."""
        complement = self._complements.get(literal.atom)
        return Literal(complement) if complement and not literal.positive else literal

    def count_literals(self, conditions: Conditions) -> int:
        """Return a rule's length. To name an alternative is like naming an action, and is free."""
        return max(sum(item.atom not in self.identities for item in conditions), 1)

    def count_knots(self, atom: Atom) -> int:
        """Return how many thresholds, bounds and offsets an atom prints."""
        label = self.predicates[atom.name].label
        return label.count_numbers() if isinstance(label, LinearTerm) else _is_threshold(label)

    def find_unclipped_term(self, atom: Atom) -> tuple[Literal, float] | None:
        """Return a ramp's own column as a term, if it is one, and the ratio of their weights."""
        if not isinstance(label := self.predicates[atom.name].label, LinearTerm):
            return None
        column, sign = label.form.coefficients[0]
        plain = Atom(column.name, atom.arguments, numeric=True)
        if not any(plain in matrix.atoms for matrix in self.matrices):
            return None
        return Literal(plain), sign * self.evaluate_atom(plain)[1] / self.evaluate_atom(atom)[1]

    def convert_term(self, atom: Atom) -> Literal | None:
        """Return the threshold at the middle of a ramp, or None if the term is not a ramp."""
        label = self.predicates[atom.name].label
        if not isinstance(label, LinearTerm) or math.isinf(label.high):
            return None
        predicate = LinearCondition(
            replace(label.form, offset=0), label.high / 2 - label.form.offset
        ).to_predicate(complete=False)
        return (
            None
            if predicate.name in self._constraints.bans
            else Literal(self.add_predicate(predicate))
        )

    def get_levels(self, column: Column) -> tuple[np.ndarray, np.ndarray]:
        """Return a column's sorted distinct values, with NaN last, and each row's index in them."""
        if column not in self._levels:
            values = column.read(self._get_facts(column).observations).T
            self._levels[column] = np.unique(values, return_inverse=True)
        return self._levels[column]

    @cached_property
    def matrices(self) -> list[AtomMatrix]:
        """The atoms that a search may add to rules, except constant and repeated ones."""
        builders = defaultdict[int, AtomMatrixBuilder](AtomMatrixBuilder)
        hashes, knots = dict[bytes, Atom](), dict[Atom, int]()
        for predicates in self._iter_columns():
            atoms, columns = [], []
            for atom in map(self.add_predicate, predicates):
                values = self.evaluate_atom(atom)[0]
                is_first = values == values.flat[0]
                data = np.ascontiguousarray(values) if atom.numeric else np.packbits(is_first)
                key = hashlib.sha1(data.data, usedforsecurity=False).digest()
                if (twin := hashes.setdefault(key, atom)) in atoms and twin != atom:
                    if _is_category(self.predicates[atom.name].label):
                        self._complements[twin] = atom
                elif twin == atom and not is_first.all():
                    knots[atom] = self.count_knots(atom)
                    atoms.append(atom)
                    columns.append(values)
            if atoms:
                builders[columns[0].ndim].add_column(atoms, columns)
            self._values.clear()
        return [builder.build_matrix(knots) for builder in builders.values()]

    @cached_property
    def identities(self) -> list[Atom]:
        """The tests that name one alternative."""
        is_legal, found = self.facts.legal.T, list[Atom]()
        expected = np.diag(is_legal.sum(axis=1))
        for matrix in (matrix for matrix in self.matrices if matrix.bins is None):
            counts = np.einsum("lad,ad->la", matrix.values.reshape(-1, *is_legal.shape), is_legal)
            for atom, row in zip(matrix.atoms, counts, strict=False):
                if not atom.numeric and (row == expected).all(axis=1).any():
                    found.append(atom)
        return found

    def _iter_columns(self) -> Iterator[list[Predicate]]:
        """Yield the allowed tests and terms of each column. Any other predicate is on its own."""
        vocabulary, bans = self.dataset.vocabulary, self._constraints.bans
        # A column without thresholds gets no term, since a user's predicate stands for it.
        thresholded = {test.column for test in get_threshold_tests(vocabulary).values()}
        by_column = defaultdict[object, list[Predicate]](list)
        for predicate in vocabulary.offered:
            if predicate.name not in bans:
                by_column[_get_column(predicate) or predicate.name].append(predicate)
        for column, predicates in by_column.items():
            grid = [item for item in predicates if _is_threshold(item.label)]
            # Thresholds are refined afterwards, so half of a dense grid suffices.
            skipped = {item.name for item in grid[1::2] if len(grid) > _MAX_FULL_GRID}
            found = [item for item in predicates if not item.numeric and item.name not in skipped]
            amounts = [p for p in predicates if p.numeric and isinstance(p.label, ColumnTest)]
            if amounts and self._constraints.linear and column in thresholded:
                values = column.read(self._get_facts(column).observations)
                found += (p for p in iter_terms(amounts[0], column, values) if p.name not in bans)
            yield found

    def _get_facts(self, column: Column | None) -> Facts:
        """Return facts that hold `column`. One packed field is much faster to read than a row."""
        if column is None:
            return self.facts
        if (key := column.keys[0]) not in self._fields:
            field = repack_fields(self.facts.observations[[key]])
            self._fields[key] = self.dataset.vocabulary.facts(field)
        return self._fields[key]


def _is_category(label: object) -> bool:
    return isinstance(label, ColumnTest) and label.kind == "equals"


def _is_threshold(label: object) -> bool:
    return isinstance(label, ColumnTest) and label.kind in ("above", "below")


def _get_column(predicate: Predicate) -> Column | None:
    """Return the column of a test or of a term of one column, or None for any other predicate."""
    match predicate.label:
        case ColumnTest(column) | LinearTerm(LinearForm(((column, _),))):
            return column
    return None
