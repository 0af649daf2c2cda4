import numpy as np
import pytest
from scipy.special import expit

from benchmarks.cohorts import generate_visits
from logic_reward.applications.diagnoses.evidence import VOCABULARY, Evidence
from logic_reward.applications.diagnoses.examples import iter_out_of_fold_evidence, sample_examples
from logic_reward.applications.diagnoses.statistics import Statistics
from tests.logic_reward.applications.diagnoses.records import build_visits, read_table


def build_evidence(history, *others):
    statistics, histories = Statistics.from_visits(build_visits(*others)), build_visits(history)
    codes = sorted({*statistics.codes, *histories.codes})
    return Evidence(histories.reindex_codes(codes), statistics.reindex_codes(codes))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("had", [1, 0, 1, 1, 0]),
        ("had_last", [1, 0, 0, 1, 0]),
        ("had_twice", [1, 0, 0, 0, 0]),
        ("had_related", [0, 1, 0, 0, 0]),
        ("share", [2 / 3, 0, 1 / 3, 1 / 3, 0]),
        ("recency", [1.25, 0, 0.5, 1, 0]),
        ("visit_size", [np.log(4 / 3)] * 5),
    ],
)
def test_history_predicates_match_expected_values(name, expected):
    evidence = build_evidence("2500 | 401 | 2500 428", "2501 | V30")
    assert evidence.histories.codes == ("2500", "2501", "401", "428", "V30")
    assert evidence.compute_values(name)[0] == pytest.approx(expected, abs=1e-6)


def test_statistical_predicates_match_expected_values():
    evidence = build_evidence("A", *["A | B"] * 30, *["C | C"] * 10)
    # 40 returns, and 80 visits at the overall rate.
    rate = (np.array([0, 30, 10]) + 80 * np.array([30.5, 30.5, 20.5]) / 81) / 120
    assert expit(evidence.compute_values("base_rate")[0]) == pytest.approx(rate)
    followed = (np.array([0, 30, 0]) + 10 * rate) / 40
    assert np.exp(evidence.association()[0]) == pytest.approx((followed + 0.25) / (rate + 0.25))
    # A recurs in 0 of 30 returns, and the average code recurs at odds of 11 to 31.
    assert np.exp(evidence.persistence()[0]) == pytest.approx([110 / 1570 * 31 / 11, 1, 1])


def test_profile_ranks_codes_of_planted_illness_first():
    statistics = Statistics.from_visits(read_table(generate_visits(300)))
    # These are numbers 0, 6, 12, 18 and 24 of the 120, so they belong to the first illness.
    history = build_visits("0000 0012 0030 0042 0060").reindex_codes(statistics.codes)
    profile = Evidence(history, statistics).profile()[0]
    assert set(np.argsort(-profile)[:20]) == set(range(0, 120, 6))


def test_out_of_fold_evidence_excludes_own_outcome():
    def compute_values(table):
        visits = read_table(table)
        actual = {}
        for rows, evidence in iter_out_of_fold_evidence(
            visits, visits.returns, np.random.default_rng(0), 5
        ):
            planes = np.stack(
                [evidence.compute_values(name) for name in VOCABULARY.predicates], axis=1
            )
            actual |= dict(zip(rows.tolist(), planes, strict=True))
        return np.array([actual[row] for row in visits.returns]), visits.patient_indices[
            visits.returns
        ]

    table = generate_visits(40)
    before, owners = compute_values(table)
    last = (table["patient"] == 0) & (table["visit"] == (owners == 0).sum())
    after, _ = compute_values(table.assign(code=table["code"].mask(last, "0000")))
    assert np.array_equal(before[owners == 0], after[owners == 0])
    assert not np.array_equal(before[owners != 0], after[owners != 0])


def test_code_unique_to_target_visit_is_not_sampled():
    visits = build_visits(*(f"A | A RARE{patient}" for patient in range(10)))
    examples = sample_examples(visits, np.random.default_rng(0), 5)
    assert examples.decisions.batches[0].facts["had"][examples.labels].tolist() == [[True]] * 10
