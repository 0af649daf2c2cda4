"""The predicates of a code X, given a patient's earlier visits. None names a particular code."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse
from scipy.special import logit

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import Predicate, Schema
from logic_reward.applications.diagnoses.statistics import Statistics
from logic_reward.applications.diagnoses.visits import Visits
from logic_reward.rules.patterns import Patterns
from logic_reward.rules.rule import Atom, list_actions

BOOLEAN_PREDICATES = ("had", "had_last", "had_twice", "had_related")
NUMERIC_PREDICATES = (
    "base_rate",
    "share",
    "recency",
    "persistence",
    "association",
    "profile",
    "visit_size",
)

_PAIRS_PER_BATCH = 500_000
# A pseudo-count of returns at the base rate, which shrinks the estimates from few returns.
_PRIOR_RETURNS = 10
_MIN_RATIO = 0.25


@dataclass(frozen=True, eq=False)
class Evidence:
    """N histories, and statistics of other patients over the same C codes.

    Each predicate is a method with the predicate's name, whose result broadcasts to `[N, C]`. Its
    docstring is the definition that a model prints.
    """

    histories: Visits
    statistics: Statistics

    def had(self) -> np.ndarray:
        """an earlier visit had X"""
        return self._counts > 0

    def had_last(self) -> np.ndarray:
        """the latest visit had X"""
        return self.histories.last.astype(bool).toarray()

    def had_twice(self) -> np.ndarray:
        """two or more earlier visits had X"""
        return self._counts > 1

    def had_related(self) -> np.ndarray:
        """an earlier visit had another code that starts with the same three characters"""
        families = self.statistics.families
        return (self.histories.counts @ families @ families.T).toarray() > self._counts

    def base_rate(self) -> np.ndarray:
        """the log-odds of X at other patients' next visits"""
        return logit(self.statistics.rate)

    def share(self) -> np.ndarray:
        """the share of earlier visits that had X"""
        return self.histories.shares.toarray()

    def recency(self) -> np.ndarray:
        """1 if the latest visit had X, plus 1/2 if the one before did, and so on"""
        return self.histories.sum_by_patient(0.5**self.histories.age).toarray()

    def persistence(self) -> np.ndarray:
        """if the patient had X, by how much its log-odds of recurring exceed the average code's"""
        recurred, exposure = self.statistics.recurred, self.statistics.exposure
        mean_rate = (recurred.sum() + 1) / (exposure.sum() + 2)
        code_rate = (recurred + _PRIOR_RETURNS * mean_rate) / (exposure + _PRIOR_RETURNS)
        return self.had() * (logit(code_rate) - logit(mean_rate))

    def association(self) -> np.ndarray:
        """the log of how many times as often as usual X followed the patient's other codes"""
        statistics, shares = self.statistics, self.histories.shares
        normalization = sparse.diags_array(1 / shares.sum(axis=1))
        weights = (
            normalization @ shares @ sparse.diags_array(1 / (statistics.exposure + _PRIOR_RETURNS))
        )
        prior_counts = _PRIOR_RETURNS * weights.sum(axis=1)[:, None] * statistics.rate
        # Rates below this are estimated from too few returns.
        floor = _PRIOR_RETURNS / statistics.returns
        followed = (weights @ statistics.followed).toarray() + prior_counts
        return np.log((followed + floor) / (statistics.rate + floor))

    def profile(self) -> np.ndarray:
        """the log of how many times as often X follows histories with this mix of codes"""
        return np.log(
            (1 + self.statistics.profiles.predict_relative_change(self.histories)).clip(
                min=_MIN_RATIO
            )
        )

    def visit_size(self) -> np.ndarray:
        """the log of the patient's codes per visit, over the average patient's"""
        return np.log(self.histories.shares.sum(axis=1) / self.statistics.mean_visit_size)[:, None]

    @cached_property
    def candidates(self) -> np.ndarray:
        """The `[N, C]` mask of predictable codes: the patient's own, and those with statistics."""
        return self.had() | (self.statistics.in_visits > 0)

    def compute_values(self, name: str) -> np.ndarray:
        """Return the `[N, C]` values of the predicate `name`."""
        return np.broadcast_to(getattr(self, name)(), self._counts.shape)

    def build_patterns(self, atoms: Sequence[Atom]) -> Patterns:
        """Return one pattern per (history, code) pair. Too few are equal to deduplicate them."""
        values = np.empty((len(atoms), *self._counts.shape), np.float32)
        for atom_values, atom in zip(values, atoms, strict=True):
            atom_values[:] = self.compute_values(atom.name)
        schema = np.zeros(self._counts.size, np.int8)
        flat_values = values.reshape(len(atoms), len(schema))
        return Patterns(list_actions(VOCABULARY), tuple(atoms), schema, flat_values)

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.histories.counts.toarray()


def iter_evidence_batches(
    histories: Visits, statistics: Statistics
) -> Iterator[tuple[np.ndarray, Evidence]]:
    """Yield batches of indices into `histories`, with their evidence."""
    batch_size = max(1, _PAIRS_PER_BATCH // len(histories.codes))
    for start in range(0, len(histories), batch_size):
        rows = np.arange(start, min(start + batch_size, len(histories)))
        yield rows, Evidence(histories.take(rows), statistics)


def _get_observation(name: str, facts: Facts) -> np.ndarray:
    return facts.observations[name]


def _build_vocabulary() -> Vocabulary:
    """Build the vocabulary whose objects are codes. An observation holds each predicate's value."""
    vocabulary = Vocabulary("diagnoses")
    vocabulary.add_schema(Schema("diagnose", 1, lambda facts: np.ones_like(facts["had"])))
    for name in (*BOOLEAN_PREDICATES, *NUMERIC_PREDICATES):
        doc = inspect.getdoc(getattr(Evidence, name)) or ""
        vocabulary.add_predicate(
            Predicate(name, 1, partial(_get_observation, name), doc, name in NUMERIC_PREDICATES)
        )
    return vocabulary


VOCABULARY = _build_vocabulary()
