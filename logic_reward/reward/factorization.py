"""Factorise I - γP for many policies of one MDP, whose matrices share a sparsity pattern."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg.lapack import dgbtrf, dgbtrs
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

Solver = Callable[[np.ndarray, bool], np.ndarray]
"""Solves a factorised linear system, or its transpose if the flag is true."""

# If the band has at most this many cells per entry, as on a grid, LAPACK is faster than SuperLU.
_MAX_BAND_RATIO = 20


class PolicyFactorizer:
    """Assembles and factorises the systems, given `[R, S]` transitions and each pair's state."""

    def __init__(self, transitions: sparse.csr_array, state: np.ndarray) -> None:
        entries, self._size = transitions.tocoo(), transitions.shape[1]
        cells = state[entries.row].astype(np.int64) * self._size + entries.col
        diagonal = np.arange(self._size) * (self._size + 1)
        cells, indices = np.unique(np.append(cells, diagonal), return_inverse=True)
        self._rows, self._columns = np.divmod(cells, self._size)
        self._assembly = sparse.csr_array(
            (entries.data, (indices[: entries.nnz], entries.row)), shape=(len(cells), len(state))
        )
        self._identity = (self._rows == self._columns) * 1.0
        self._order = reverse_cuthill_mckee(self._build_matrix(np.ones(len(cells))))
        self._rank = np.argsort(self._order)
        self._offsets = self._rank[self._rows] - self._rank[self._columns]
        self._bandwidth = int(np.abs(self._offsets).max())

    def factorize(self, policy: np.ndarray, gamma: float) -> Solver:
        """Return a solver for the system of `[R]` action probabilities."""
        # Negligible probabilities would cause fill-in, and slow subnormal arithmetic.
        values = self._identity - gamma * (self._assembly @ np.where(policy > 1e-16, policy, 0))
        if self._size * self._bandwidth <= _MAX_BAND_RATIO * len(values):
            return self._factorize_band(values)
        system = self._build_matrix(values)
        system.eliminate_zeros()
        # The system is diagonally dominant, so it needs no pivoting.
        factors = splu(system, "MMD_AT_PLUS_A", diag_pivot_thresh=0)
        return lambda targets, transpose: factors.solve(targets, "T" if transpose else "N")

    def _factorize_band(self, values: np.ndarray) -> Solver:
        width = self._bandwidth
        band = np.zeros((3 * width + 1, self._size), order="F")
        band[2 * width + self._offsets, self._rank[self._columns]] = values
        factors, pivots, _ = dgbtrf(band, width, width, overwrite_ab=True)

        def solve(targets: np.ndarray, transpose: bool) -> np.ndarray:
            ordered = targets[self._order]
            return dgbtrs(factors, width, width, ordered, pivots, int(transpose))[0][self._rank]

        return solve

    def _build_matrix(self, values: np.ndarray) -> sparse.csc_matrix:
        return sparse.csc_matrix((values, (self._rows, self._columns)), (self._size, self._size))
