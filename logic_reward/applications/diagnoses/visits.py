"""Patients as sequences of visits, each a set of codes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse


@dataclass(frozen=True, eq=False)
class Visits:
    """The V visits of N patients, over C codes. A patient's are contiguous, earliest first.

    Attributes:
        codes: [C] The text of each code, sorted.
        patients: [N] The patient ids, as in the source table.
        lengths: [N] The number of visits of each patient.
        times: [V] The time of each visit, as in the source table.
        time_column: The name of the column that `times` came from.
        coded: [V, C] 1 where a visit has a code.
    """

    codes: tuple[str, ...]
    patients: np.ndarray
    lengths: np.ndarray
    times: np.ndarray
    time_column: str
    code_matrix: sparse.csr_array

    def __len__(self) -> int:
        return len(self.patients)

    @cached_property
    def ends(self) -> np.ndarray:
        """[N] The index after each patient's last visit."""
        return np.cumsum(self.lengths)

    @cached_property
    def patient_indices(self) -> np.ndarray:
        """[V] The index of each visit's patient."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def age(self) -> np.ndarray:
        """[V] The number of later visits of the same patient."""
        return self.ends[self.patient_indices] - 1 - np.arange(len(self.patient_indices))

    @property
    def last(self) -> sparse.csr_array:
        """[N, C] Each patient's last visit."""
        return self.code_matrix[self.ends - 1]

    def sum_by_patient(self, weights: np.ndarray) -> sparse.csr_array:
        """Return the `[N, C]` sum of each patient's visits, weighted by `[V]` `weights`."""
        rows = np.arange(len(self.patient_indices))
        entries = weights.astype(np.float32), rows, np.append(0, self.ends)
        return sparse.csr_array(entries, shape=(len(self), len(rows))) @ self.code_matrix

    @cached_property
    def counts(self) -> sparse.csr_array:
        """[N, C] The number of each patient's visits that have each code."""
        return self.sum_by_patient(np.ones(len(self.patient_indices)))

    @cached_property
    def shares(self) -> sparse.csr_array:
        """[N, C] The share of each patient's visits that have each code."""
        return self.sum_by_patient(1 / self.lengths[self.patient_indices])

    def take(self, patients: np.ndarray, lengths: np.ndarray | None = None) -> Visits:
        """Select `patients` by mask or index, and truncate their visits to `lengths` if given."""
        lengths = self.lengths[patients] if lengths is None else lengths
        offsets = (self.ends - self.lengths)[patients] - (np.cumsum(lengths) - lengths)
        rows = np.repeat(offsets, lengths) + np.arange(lengths.sum())
        return replace(
            self,
            patients=self.patients[patients],
            lengths=lengths,
            times=self.times[rows],
            code_matrix=self.code_matrix[rows],
        )

    @cached_property
    def returns(self) -> np.ndarray:
        """The rows of the visits that follow another of the same patient."""
        return np.delete(np.arange(len(self.patient_indices)), self.ends - self.lengths)

    def get_histories(self, rows: np.ndarray) -> Visits:
        """Return one history for each visit in `rows`: that patient's earlier visits."""
        owners = self.patient_indices[rows]
        return self.take(owners, self.lengths[owners] - 1 - self.age[rows])

    def reindex_codes(self, codes: Sequence[str]) -> Visits:
        """Return the same visits indexed by `codes`. Other codes are dropped."""
        return replace(
            self,
            codes=tuple(codes),
            code_matrix=self.code_matrix @ build_code_mapping(self.codes, codes),
        )


def build_code_mapping(old: Sequence[str], new: Sequence[str]) -> sparse.csr_array:
    """Return an `[old, new]` matrix with 1 where the two lists hold the same code."""
    indices = pd.Index(new).get_indexer(pd.Index(old))
    (matched,) = np.nonzero(indices >= 0)
    entries = np.ones(len(matched), np.float32), (matched, indices[matched])
    return sparse.csr_array(entries, shape=(len(old), len(new)))
