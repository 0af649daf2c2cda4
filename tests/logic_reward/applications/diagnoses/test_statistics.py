from collections import Counter, defaultdict

import numpy as np
import pytest

from logic_reward.applications.diagnoses.statistics import Statistics
from tests.logic_reward.applications.diagnoses.records import build_visits


def test_pair_totals_match_brute_force_suppression():
    rng = np.random.default_rng(0)
    patients = [
        [set(rng.choice(list("ABCDEFGH"), 2)) for _ in range(rng.integers(1, 12))]
        for _ in range(12)
    ]
    totals, contributors = Counter(), defaultdict(set)
    for patient, visits in enumerate(patients):
        for index, visit in enumerate(visits):
            for pair in ((a, b) for earlier in visits[:index] for a in earlier for b in visit):
                totals[pair] += 1 / index
                contributors[pair].add(patient)
    expected = {
        pair: total for pair, total in totals.items() if min(total, len(contributors[pair])) >= 5
    }
    statistics = Statistics.from_visits(
        build_visits(*("|".join(map(" ".join, row)) for row in patients))
    )
    matrix, codes = statistics.followed.toarray() + np.diag(statistics.recurred), statistics.codes
    actual = {(codes[a], codes[b]): matrix[a, b] for a, b in np.argwhere(matrix)}
    assert 0 < len(expected) < len(totals)
    assert actual == pytest.approx(expected)


def test_pair_in_reverse_order_does_not_count_towards_minimum():
    statistics = Statistics.from_visits(build_visits("A" + " | A B" * 9, *["C | B | A | C"] * 9))
    assert statistics.followed[0, 1] == 0
    assert statistics.recurred[0] == 0


def test_many_visits_of_few_patients_are_suppressed():
    statistics = Statistics.from_visits(build_visits(*["A | A"] * 5, *["B | B | B | B"] * 4))
    for totals in (statistics.in_returns, statistics.exposure, statistics.recurred):
        assert totals.tolist() == [5, 0]
    assert statistics.profiles.axes.any(axis=1).tolist() == [True, False]
    assert statistics.drop_suppressed_codes().codes == ("A",)


def test_small_counts_cannot_be_recovered_by_subtraction():
    # A is in one first visit and five returns, and B is in five first visits and one return.
    statistics = Statistics.from_visits(build_visits(*["B | A"] * 5, "A | B"))
    assert statistics.in_visits.tolist() == [5, 6]
    assert statistics.in_returns.tolist() == [5, 0]


def test_axes_do_not_depend_on_rare_pairs():
    common = ["A B | A B"] * 7 + ["C D | C D"] * 9
    axes = [
        Statistics.from_visits(build_visits(*common, *patients)).profiles.axes
        for patients in (["A C", "B", "D"], ["A D", "B", "C"])
    ]
    np.testing.assert_array_equal(*axes)
