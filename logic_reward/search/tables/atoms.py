"""Sum statistics over the rows where each of many atoms holds, in one matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from logic_reward.rules.patterns import find_distinct_rows
from logic_reward.rules.rule import Atom


@dataclass(frozen=True, eq=False)
class AtomMatrix:
    """L atoms, as their values on B cells, followed by the constant 1.

    For the atoms of a row, a cell is a bin of one column, as in histogram-based boosting, so the
    cost of a sum does not grow with the number of thresholds. For those of an alternative, the
    cells are the A * D pairs of an alternative and a row.
    """

    atoms: tuple[Atom, ...]
    values: Any
    """`[L + 1, B]`, which is sparse if there are `bins`."""
    squares: Any
    bins: sparse.csr_array | None
    """`[D, B]`: the bins of each row."""
    offsets: np.ndarray
    """The index of the first of each column's tests, and of the first of its terms."""
    is_term: np.ndarray
    """`[L]`"""
    knot_counts: np.ndarray
    """`[L]`: the thresholds, bounds and offsets that each atom prints."""
    is_barred: np.ndarray | bool = False
    """`[L]`: the atoms that one search must not use."""

    def take_rows(self, rows: np.ndarray, row_count: int) -> AtomMatrix:
        if self.bins is not None:
            return replace(self, bins=self.bins[rows])
        values = self.values.reshape(len(self.values), -1, row_count).take(rows, axis=2)
        values = values.reshape(len(values), -1)
        return replace(self, values=values, squares=values**2)

    def sum_by_cell(self, statistics: np.ndarray) -> np.ndarray:
        """Return the `[S, B]` sums of `[S, D]` statistics, or of `[S, A, D]` ones."""
        if self.bins is None:
            return statistics.reshape(len(statistics), -1)
        return (self.bins.T @ (statistics.sum(axis=1) if statistics.ndim > 2 else statistics).T).T

    def sum_by_literal(self, cell_sums: np.ndarray, *, squared: bool = False) -> np.ndarray:
        """Return `[S, 2, L]`: the `[S, B]` sums times each atom, and times its negation."""
        sums = ((self.squares if squared else self.values) @ cell_sums.T).T
        return np.stack([sums[:, :-1], sums[:, -1:] - sums[:, :-1]], axis=1)


class AtomMatrixBuilder:
    """Collects one column's atoms at a time, so that their values on all rows are never stored."""

    def __init__(self) -> None:
        self._atoms: list[Atom] = []
        self._offsets: list[int] = []
        self._tables: list[np.ndarray] = []
        self._codes: list[np.ndarray] = []

    def add_column(self, atoms: Sequence[Atom], values: Sequence[np.ndarray]) -> None:
        """Add some tests and then some terms, with the `[D]` or `[A, D]` values of each."""
        test_count = sum(not atom.numeric for atom in atoms)
        self._offsets += sorted({len(self._atoms) + i for i in (0, test_count % len(atoms))})
        self._atoms += atoms
        if values[0].ndim > 1:
            self._tables.append(np.array(values, np.float32).reshape(len(atoms), -1))
            return
        # The tests define the bins, in which a term is approximated by its mean.
        codes, examples = find_distinct_rows(values[:test_count] or values)
        order = np.argsort(-(counts := np.bincount(codes)), kind="stable")
        table = [row[examples] for row in values[:test_count]]
        table += [np.bincount(codes, row) / counts for row in values[test_count:]]
        self._tables.append(np.array(table, np.float32)[:, order])
        self._codes.append(np.argsort(order).astype(np.int32)[codes])

    def build_matrix(self, knot_counts: dict[Atom, int]) -> AtomMatrix:
        if self._codes:
            values, squares = (self._stack_tables(power) for power in (1, 2))
            codes = np.column_stack([*self._codes, np.ones_like(self._codes[0])])
            starts = np.cumsum([0, *(table.shape[1] - 1 for table in self._tables)], dtype=np.int32)
            indices = (codes + (starts - 1))[codes > 0]
            pointers = np.cumsum([0, *(codes > 0).sum(axis=1)], dtype=np.int32)
            bins = sparse.csr_array((np.ones(len(indices), np.float32), indices, pointers))
        else:
            values = np.vstack([*self._tables, np.ones_like(self._tables[0][0])])
            squares, bins = values**2, None
        is_term = np.array([atom.numeric for atom in self._atoms])
        knots = np.array([knot_counts[atom] for atom in self._atoms], np.float32)
        offsets = np.array(self._offsets)
        return AtomMatrix(tuple(self._atoms), values, squares, bins, offsets, is_term, knots)

    def _stack_tables(self, power: int) -> sparse.csr_array:
        """Each column's largest bin is omitted. The last cell holds every row, and replaces it."""
        tables = [table**power for table in self._tables]
        differences = sparse.block_diag(
            [sparse.coo_array(table[:, 1:] - table[:, :1]) for table in tables]
        )
        first = sparse.coo_array(np.vstack([table[:, :1] for table in tables]))
        blocks = [[differences, first], [None, sparse.coo_array([[1]])]]
        return sparse.csr_array(sparse.block_array(blocks), dtype=np.float32)
