"""Output distributions agree with SciPy, with finite differences and with their own samples."""

import numpy as np
import pytest
from scipy import stats

from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian

GAUSSIAN = Gaussian((-1.0, -np.inf, 0.0), (1.0, np.inf, np.inf), (0.5, 2.0, 1.0))
CASES = [(Categorical(), 4), (Categorical((2, 3)), 5), (GAUSSIAN, 3), (Bernoulli(3), 3)]


def test_log_prob_equals_scipy():
    scores = np.array([[0.5, 3.0, -1.0]])
    expected = (
        stats.norm.logsf(1, 0.5, 0.5) + stats.norm.logpdf(2, 3, 2) + stats.norm.logcdf(0, -1, 1)
    )
    assert GAUSSIAN.log_prob(scores, np.array([[1.0, 2.0, 0.0]])) == pytest.approx(expected)
    expected = stats.bernoulli.logpmf([1, 0, 0], 1 / (1 + np.exp(-scores))).sum()
    assert Bernoulli(3).log_prob(scores, np.array([[1, 0, 0]])) == pytest.approx(expected)
    log_prob = Categorical((2, 3)).log_prob(np.log([[1, 3, 2, 2, 4]]), np.array([[1, 2]]))
    assert log_prob == pytest.approx(np.log(3 / 4 * 4 / 8))


@pytest.mark.parametrize(("distribution", "output_count"), CASES)
def test_derivatives_equal_finite_differences(distribution, output_count):
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(50, output_count))
    actions = distribution.sample(scores, rng)
    for function, derivative in [
        (distribution.log_prob, distribution.compute_gradient),
        (distribution.compute_gradient, distribution.compute_hessian),
    ]:
        differences = [
            (function(scores + step, actions) - function(scores - step, actions)) / 2e-5
            for step in 1e-5 * np.eye(output_count)
        ]
        expected = np.stack(differences, axis=-1)
        np.testing.assert_allclose(derivative(scores, actions), expected, atol=1e-6)


@pytest.mark.parametrize(("distribution", "output_count"), CASES)
def test_mean_gradient_of_samples_is_zero(distribution, output_count):
    rng = np.random.default_rng(0)
    scores = np.tile(rng.normal(size=output_count), (20_000, 1))
    gradient = distribution.compute_gradient(scores, distribution.sample(scores, rng))
    np.testing.assert_allclose(gradient.mean(axis=0), 0, atol=0.04)


@pytest.mark.parametrize(("distribution", "output_count"), CASES)
def test_extreme_scores_give_finite_values(distribution, output_count):
    scores = 1000 * np.random.default_rng(0).normal(size=(20, output_count))
    actions = distribution.mode(-scores)
    assert np.isfinite(distribution.log_prob(scores, actions)).all()
    assert np.isfinite(distribution.compute_hessian(scores, actions)).all()


def test_encoding_applies_starts_and_bounds():
    categorical = Categorical((2, 3), (5, -1))
    assert categorical.encode_actions(np.array([[6, -1]])).tolist() == [[1, 0]]
    assert categorical.decode_actions(np.array([[1, 0]])).tolist() == [[6, -1]]
    bound = float(np.float32(0.4))
    gaussian = Gaussian((-bound,), (bound,), (1.0,))
    actions = gaussian.encode_actions(np.array([0.4, 0.1, -7.0]))
    assert gaussian.find_censoring(actions).ravel().tolist() == [1, 0, -1]
