"""Intervals, numeric scores and the boosting baseline."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax
from sklearn import metrics

from logic_envs import Vocabulary
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.deadline import limit_time
from logic_reward.metrics.assessment import assess_numeric_predictions, compute_mean_interval
from logic_reward.metrics.boosting import predict_with_boosting
from logic_reward.rules.distributions import Gaussian
from logic_reward.rules.predicates.columns import CHOOSE, EACH_ALTERNATIVE, Column, ColumnTest


def make_dataset(columns, actions, schemas=("a", "b", "c"), **fields):
    vocabulary = Vocabulary("table", actions=schemas or ())
    vocabulary.schemas += [] if schemas else [CHOOSE]
    for name in (name for name in columns if not name.startswith("__")):
        column = Column(name, (name,), EACH_ALTERNATIVE if name.endswith("(X)") else 0)
        vocabulary.add_predicate(ColumnTest(column, "amount").predicate())
    batch = DecisionBatch.from_transitions(vocabulary.facts(columns), actions)
    return DecisionDataset(vocabulary, (batch,), **fields).assign_folds()


def test_interval_is_t_interval_of_equal_clusters():
    means = np.random.default_rng(0).normal(size=12)
    interval = compute_mean_interval(means.repeat(7), np.arange(12).repeat(7), np.ones(84))
    assert interval == pytest.approx(stats.ttest_1samp(means, 0).confidence_interval())
    assert compute_mean_interval(means, np.zeros(12), np.ones(12)) is None


def test_numeric_scores_match_scikit_learn():
    rng = np.random.default_rng(0)
    actions, predicted, other = rng.normal(size=(3, 50, 1))
    dataset = make_dataset({"x": actions[:, 0]}, actions, ["dose"])
    predictions = {"rules": predicted, "mean action": other}
    paired = stats.ttest_rel(abs(other - actions)[:, 0], abs(predicted - actions)[:, 0])
    scores = assess_numeric_predictions(predictions, dataset, "rows").overall
    assert scores["mean action"].difference_interval == pytest.approx(paired.confidence_interval())

    weights = rng.integers(1, 5, 50)
    dataset = replace(dataset, batches=(replace(dataset.batches[0], sample_weight=weights),))
    score = assess_numeric_predictions(predictions, dataset, "rows").overall["rules"]
    assert (score.loss, score.right) == pytest.approx(
        [
            compute(actions, predicted, sample_weight=weights)
            for compute in (metrics.mean_absolute_error, metrics.r2_score)
        ]
    )


def test_boosting_approaches_true_probabilities_and_respects_bans():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1500)
    actions = (rng.random(1500) < expit(3 * x)) * 1
    actions[0] = 2  # Four folds lack this action, or cannot validate it.
    dataset = make_dataset({"x": x, "empty": x * np.nan, "noise": rng.random(1500)}, actions)
    probabilities = predict_with_boosting(dataset)
    assert np.abs(probabilities[:, 1] - expit(3 * x)).mean() < 0.07
    assert 0 < probabilities[0, 2] < 0.01
    # Predictions for its own training rows would fit the noise.
    assert metrics.log_loss(actions, predict_with_boosting(dataset, {"x"})) > 0.69


def test_boosting_is_skipped_after_time_limit():
    dataset = make_dataset({"x": np.arange(100.0)}, np.arange(100) % 3)
    with limit_time(1e-9):
        assert predict_with_boosting(dataset) is None


def test_boosting_predicts_numeric_actions():
    x = np.random.default_rng(0).uniform(size=300)
    distribution = Gaussian((-np.inf,), (np.inf,), (1.0,))
    dataset = make_dataset({"x": x}, 10.0 * (x[:, None] > 0.5), ["dose"], distribution=distribution)
    assert np.median(abs(predict_with_boosting(dataset)[:, 0] - 10 * (x > 0.5))) < 0.1


def test_boosting_compares_available_alternatives():
    rng = np.random.default_rng(0)
    prices, is_available = rng.normal(size=(900, 3)), rng.random((900, 3)) < [1, 1, 0.5]
    scores = np.where(is_available, -2 * prices, -np.inf)
    columns = {"price(X)": np.where(is_available, prices, np.nan), "__available__": is_available}
    actions = (scores + rng.gumbel(size=(900, 3))).argmax(axis=1)
    probabilities = predict_with_boosting(make_dataset(columns, actions, None))
    assert not probabilities[~is_available].any()
    assert np.abs(probabilities - softmax(scores, axis=1)).mean() < 0.07
