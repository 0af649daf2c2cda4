import numpy as np
import pytest
from scipy.stats import binomtest

from logic_reward.metrics.rule_statistics import compare_matched, compute_rate_interval
from logic_reward.rules.tree import MatchedComparison


def test_interval_is_exact_binomial_for_independent_rows():
    hits = np.arange(2000) < 300
    assert compute_rate_interval(hits, np.arange(2000)) == pytest.approx(
        binomtest(300, 2000).proportion_ci(), abs=1e-4
    )


@pytest.mark.parametrize("taken", [0, 300, 2000])
def test_interval_is_invariant_to_duplicated_rows(taken):
    hits, units = np.arange(2000) < taken, np.arange(2000)
    assert compute_rate_interval(hits.repeat(9), units.repeat(9)) == pytest.approx(
        compute_rate_interval(hits, units)
    )


def test_interval_has_nominal_coverage_under_clustering():
    rng, units, covered = np.random.default_rng(0), np.arange(40).repeat(25), 0
    for _ in range(400):
        low, high = compute_rate_interval(rng.random(1000) < rng.beta(1, 3, 40)[units], units)
        covered += low <= 0.25 <= high
    assert 0.93 <= covered / 400 <= 0.98


def test_interval_contains_estimate():
    rng = np.random.default_rng(0)
    for row_count in rng.integers(1, 60, 500):
        hits, units = rng.random(row_count) < rng.random(), rng.integers(0, 4, row_count)
        low, high = compute_rate_interval(hits, units)
        assert low <= hits.mean() <= high


def test_matched_comparison_omits_strata_without_controls():
    active = np.array([[1, 1], [1, 0], [1, 0], [0, 0], [0, 0]], dtype=bool)
    is_taken, counts = np.array([1, 1, 0, 1, 0], dtype=bool), np.array([50, 3, 7, 1, 19])
    assert compare_matched(active, 0, is_taken, counts) == MatchedComparison(10, 0.3, 0.05)
    duplicated = active[:, [0, 1, 0]]
    assert compare_matched(duplicated, 0, is_taken, counts) == MatchedComparison(10, 0.3, 0.05)
    assert compare_matched(active[:3], 0, is_taken[:3], counts[:3]) is None
