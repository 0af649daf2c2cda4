import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import f1_score

from logic_reward.applications.diagnoses.metrics import compute_ranking_metrics, select_top_codes


def test_metrics_match_expected_values():
    truth = np.zeros((2, 25))
    truth[0, [0, 12, 24]] = truth[1, [0, 1]] = 1
    scores = compute_ranking_metrics(np.tile(np.arange(20), (2, 1)), sparse.csr_array(truth))
    # Code 0 has F1 = 1 and two cases, code 1 has F1 = 2/3 and one, and two cases are missed.
    expected = {"w-F1": (2 + 2 / 3) / 5, "R@10": (1 / 3 + 1) / 2, "R@20": (2 / 3 + 1) / 2}
    assert scores == pytest.approx({name: 100 * item for name, item in expected.items()})


def test_padding_index_is_not_counted_as_hit():
    scores = compute_ranking_metrics(np.array([[0, -1, -1]]), sparse.csr_array([[1, 0, 1]]))
    assert scores == {"w-F1": 50, "R@10": 50, "R@20": 50}


def test_ranking_and_f1_match_numpy_and_sklearn():
    rng = np.random.default_rng(0)
    scores, truth = rng.integers(6, size=(60, 40)), rng.random((60, 40)) < 0.3
    order = np.argsort(-scores, kind="stable")
    assert np.array_equal(select_top_codes(scores, 25), order[:, :25])
    assert np.array_equal(select_top_codes(scores, 99), order)
    predicted = order.argsort() < truth.sum(axis=1, keepdims=True)
    assert compute_ranking_metrics(order, sparse.csr_array(truth * 1))["w-F1"] == pytest.approx(
        100 * f1_score(truth, predicted, average="weighted")
    )
