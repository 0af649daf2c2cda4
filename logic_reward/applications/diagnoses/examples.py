"""Build the training examples: for a visit and a code, whether the code was diagnosed.

There are too many (visit, code) pairs to keep, and nearly all are easy negatives. So a sample of
visits keeps all its positives and a few negatives. The loss corrects for the sampling probability.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logic_reward.applications.diagnoses.evidence import VOCABULARY, Evidence, iter_evidence_batches
from logic_reward.applications.diagnoses.statistics import Statistics
from logic_reward.applications.diagnoses.visits import Visits
from logic_reward.data.dataset import DecisionBatch, DecisionDataset

FOLD_COUNT = 5
# The expected number of sampled positives. The statistics still count every visit.
_MAX_POSITIVES = 60_000
_MAX_NEGATIVES_PER_POSITIVE = 5
# A code that the patient had is a hard negative however rare it is, so it is oversampled.
_OWN_CODE_PROBABILITY = 0.2


@dataclass(frozen=True)
class Examples:
    """N examples, each about one code at one visit. A patient is an episode.

    Attributes:
        decisions: The predicate values of each example.
        labels: [N] Whether the visit had the code.
        sampling_probabilities: [N] The probability of sampling the pair, had it been a negative.
    """

    decisions: DecisionDataset
    labels: np.ndarray
    sampling_probabilities: np.ndarray


def sample_examples(visits: Visits, rng: np.random.Generator, min_patients: int) -> Examples:
    """Sample examples from the return visits, with out-of-fold predicate values.

    With in-sample statistics, the visit that has a rare code would leak into its own predicates.
    """
    sampling_rate = _MAX_POSITIVES / visits.code_matrix[visits.returns].nnz
    sampled_rows = visits.returns[rng.random(len(visits.returns)) < sampling_rate]
    negative_ratio = float(np.clip(sampling_rate, 1, _MAX_NEGATIVES_PER_POSITIVE))
    batches = [
        _sample_pairs(
            evidence, visits.code_matrix[rows], visits.patient_indices[rows], negative_ratio, rng
        )
        for rows, evidence in iter_out_of_fold_evidence(visits, sampled_rows, rng, min_patients)
    ]
    table = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    facts = VOCABULARY.facts({name: table[name][:, None] for name in VOCABULARY.predicates})
    group = replace(
        DecisionBatch.from_transitions(facts, np.zeros(len(facts), int)), episode=table["patient"]
    )
    return Examples(DecisionDataset(VOCABULARY, (group,)), table["label"], table["probability"])


def iter_out_of_fold_evidence(
    visits: Visits, rows: np.ndarray, rng: np.random.Generator, min_patients: int
) -> Iterator[tuple[np.ndarray, Evidence]]:
    """Yield batches of the visit `rows`, with evidence from the patients of the other folds."""
    # scikit-learn is slow to import, and prediction does not need it.
    from sklearn.model_selection import KFold

    returning_patients = np.flatnonzero(visits.lengths > 1)
    splitter = KFold(FOLD_COUNT, shuffle=True, random_state=int(rng.integers(2**32)))
    for _, test_indices in splitter.split(returning_patients):
        is_held_out = np.isin(np.arange(len(visits)), returning_patients[test_indices])
        fold_rows = rows[is_held_out[visits.patient_indices[rows]]]
        statistics = Statistics.from_visits(visits.take(~is_held_out), min_patients)
        for batch, evidence in iter_evidence_batches(visits.get_histories(fold_rows), statistics):
            yield fold_rows[batch], evidence


def _sample_pairs(
    evidence: Evidence,
    outcomes: sparse.csr_array,
    patients: np.ndarray,
    negative_ratio: float,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    labels = outcomes.astype(bool).toarray()
    probabilities = negative_ratio * (
        evidence.statistics.rate + np.float32(_OWN_CODE_PROBABILITY) * evidence.had()
    )
    is_drawn = rng.random(probabilities.shape, np.float32) < probabilities
    indices = np.nonzero((labels | is_drawn) & evidence.candidates)
    return {
        "patient": patients[indices[0]],
        "label": labels[indices],
        "probability": probabilities[indices].clip(max=1),
        **{name: evidence.compute_values(name)[indices] for name in VOCABULARY.predicates},
    }
