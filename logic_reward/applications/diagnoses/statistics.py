"""Aggregate statistics of each code, with small counts suppressed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from logic_reward.applications.diagnoses.profiles import Profiles
from logic_reward.applications.diagnoses.visits import Visits, build_code_mapping

MIN_PATIENTS = 5
"""The default minimum number of patients behind any total."""
# First visits differ from later ones, so their weight in a rate is capped at this many visits.
_MAX_PRIOR_VISITS = 1000
_FAMILY_PREFIX_LENGTH = 3


@dataclass(frozen=True, eq=False)
class Statistics:
    """Totals over patients for C codes. A return is any visit but a patient's first.

    Attributes:
        codes: [C] The text of each code.
        visits: The number of visits.
        returns: The number of returns.
        min_patients: A total is stored as 0 if it, or its number of patients, is below this.
        mean_visit_size: The mean number of codes in a visit, including suppressed codes.
        in_visits: [C] The number of visits with each code.
        in_returns: [C] The number of returns with each code.
        exposure: [C] The returns, each weighted by the share of earlier visits that had the code.
        recurred: [C] The part of `exposure` in which the code recurred.
        followed: [C, C] The part of a row's `exposure` in which the column's code followed.
        profiles: A low-rank regression from a history to the next visit.
    """

    codes: tuple[str, ...]
    visits: int
    returns: int
    min_patients: int
    mean_visit_size: float
    in_visits: np.ndarray
    in_returns: np.ndarray
    exposure: np.ndarray
    recurred: np.ndarray
    followed: sparse.csr_array
    profiles: Profiles

    @classmethod
    def from_visits(cls, visits: Visits, min_patients: int = MIN_PATIENTS) -> Statistics:
        """Compute the statistics of `visits`, suppressing totals below `min_patients`."""

        def sum_by_code(visit_weights: np.ndarray) -> np.ndarray:
            by_patient = visits.sum_by_patient(visit_weights)
            return by_patient.sum(axis=0) * (by_patient.sign().sum(axis=0) >= min_patients)

        is_first = visits.age == visits.lengths[visits.patient_indices] - 1
        in_visits, in_returns = sum_by_code(np.ones(len(is_first))), sum_by_code(~is_first)
        # The difference between the two totals would disclose a small count of first visits.
        is_disclosive = (in_returns > 0) & (sum_by_code(is_first) == 0)
        in_visits = np.where(is_disclosive, in_returns, in_visits)

        histories, outcomes = (
            visits.get_histories(visits.returns),
            visits.code_matrix[visits.returns],
        )
        exposure = histories.shares.sum(axis=0)
        exposure *= (exposure >= min_patients) & (sum_by_code(visits.age > 0) > 0)
        followed = (histories.shares.T @ outcomes).tocsr()
        followed = followed.multiply(followed >= min_patients).multiply(
            _count_patients_by_sequence(visits, histories) >= min_patients
        )
        recurred = followed.diagonal()
        return cls(
            codes=visits.codes,
            visits=len(visits.patient_indices),
            returns=len(histories),
            min_patients=min_patients,
            # The exact mean would disclose the number of suppressed diagnoses.
            mean_visit_size=float(f"{visits.code_matrix.nnz / len(visits.patient_indices):.2g}"),
            in_visits=in_visits,
            in_returns=in_returns,
            exposure=exposure,
            recurred=recurred,
            followed=(followed - sparse.diags_array(recurred)).tocsr(),
            profiles=Profiles.fit(visits, histories, in_visits, min_patients),
        )

    @cached_property
    def rate(self) -> np.ndarray:
        """[C] The smoothed probability of each code at a return, which is never 0 or 1."""
        prior_weight = min(self.visits, _MAX_PRIOR_VISITS)
        prior_rate = (self.in_visits + 0.5) / (self.visits + 1)
        return (self.in_returns + prior_weight * prior_rate) / (self.returns + prior_weight)

    @cached_property
    def families(self) -> sparse.csr_array:
        """[C, F] The membership of each code in the F families of codes with a common prefix."""
        prefixes = [code[:_FAMILY_PREFIX_LENGTH] for code in self.codes]
        return build_code_mapping(prefixes, sorted(set(prefixes)))

    def reindex_codes(self, codes: Sequence[str]) -> Statistics:
        """Return the statistics of `codes`, with zeros for those that are not in `self.codes`."""
        mapping = build_code_mapping(self.codes, codes)
        return replace(
            self,
            codes=tuple(codes),
            in_visits=self.in_visits @ mapping,
            in_returns=self.in_returns @ mapping,
            exposure=self.exposure @ mapping,
            recurred=self.recurred @ mapping,
            followed=(mapping.T @ self.followed @ mapping).tocsr(),
            profiles=replace(self.profiles, axes=mapping.T @ self.profiles.axes),
        )

    def drop_suppressed_codes(self) -> Statistics:
        """Return the statistics without the codes, and so the names, that have no total."""
        return self.reindex_codes([self.codes[index] for index in np.flatnonzero(self.in_visits)])


def _count_patients_by_sequence(visits: Visits, histories: Visits) -> sparse.csr_array:
    """Return `[C, C]` counts of patients who had the row's code before the column's code."""
    # Each patient is counted once, at the last visit that has the column's code.
    rows, columns = visits.code_matrix.nonzero()
    keys = visits.patient_indices[rows] * len(visits.codes) + columns
    last = len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]
    entries = np.ones(len(last), np.float32), (rows[last], columns[last])
    last_occurrences = sparse.csr_array(entries, shape=visits.code_matrix.shape)
    return histories.counts.sign().T @ last_occurrences[visits.returns]
