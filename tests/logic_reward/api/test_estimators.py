"""The scikit-learn estimators."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import logic_reward
from benchmarks.snippets import read_python_blocks, run_blocks
from logic_reward import LogicRuleClassifier, LogicRuleRegressor

pytestmark = pytest.mark.filterwarnings("error::logic_reward.LogWarning")


@pytest.fixture(scope="module")
def table():
    """Return features with categories and missing values, and a target that they determine."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "distance": rng.integers(0, 10, 400).astype(float),
            "surface": rng.choice(["grass", "clay", None], 400),
            "player_id": pd.Categorical(rng.choice([10, 20, 30], 400)),
        },
        index=rng.permutation(400) // 2,
    )
    X.iloc[::9, 0] = np.nan
    return X, ((X.distance > 4) & (X.surface == "clay")) | (X.player_id == 20)


@pytest.mark.parametrize("estimator_class", [LogicRuleClassifier, LogicRuleRegressor])
@pytest.mark.slow
def test_estimator_passes_scikit_learn_checks(estimator_class):
    results = check_estimator(estimator_class(max_rules=2, max_literals=1), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 45


@pytest.mark.parametrize("classes", [(False, True), ("10", "2"), ("Yes", "yes")])
def test_classifier_recovers_rules_with_any_labels(table, classes):
    X, is_positive = table
    y = np.array(classes)[is_positive.astype(int)]
    classifier = LogicRuleClassifier(max_rules=4).fit(X, y)
    np.testing.assert_array_equal(classifier.predict(X), y, strict=True)
    assert "surface" in str(classifier.rules_)
    assert "player_id" in str(classifier.rules_)


def test_fitted_model_is_saved_and_predicts_alike(table, tmp_path):
    X, y = table[0].assign(empty=np.nan), table[1]
    classifier = LogicRuleClassifier(max_rules=2).fit(X, y.rename("Distance"))
    classifier.model_.save(tmp_path / "run")
    probabilities = logic_reward.load(tmp_path / "run").predict_proba(X)
    np.testing.assert_allclose(classifier.predict_proba(X), probabilities)
    assert len(classifier.rules_.to_frame()) == len(classifier.rules_) == 2
    assert classifier.predict_proba(X[:1].assign(distance=np.nan, surface=None)).shape == (1, 2)


def test_estimators_work_in_pipeline_and_grouped_search():
    rng = np.random.default_rng(1)
    X, groups = rng.uniform(0, 10, (300, 2)), np.arange(300) // 5
    y = 3 * X[:, 0] + 10 * (X[:, 1] > 5) + rng.normal(size=300)
    pipeline = make_pipeline(SimpleImputer(), LogicRuleRegressor(max_rules=3))
    scores = cross_val_score(pipeline, X, y, groups=groups, cv=GroupKFold(2))
    assert scores.min() > 0.95
    search = GridSearchCV(LogicRuleRegressor(), {"max_rules": [1, 2]}, cv=GroupKFold(2))
    assert search.fit(X, y, groups=groups).best_params_ == {"max_rules": 2}


def test_groups_keep_duplicates_out_of_validation():
    rng = np.random.default_rng(2)
    groups = np.arange(24).repeat(20)
    X, y = rng.normal(size=(24, 4))[groups], rng.integers(0, 2, 24)[groups]
    assert len(LogicRuleClassifier(max_rules=3).fit(X, y, groups=groups).rules_) == 0


def test_sample_weight_sets_class_rates():
    X, y = np.random.default_rng(3).normal(size=(200, 1)), np.arange(200) % 2
    classifier = LogicRuleClassifier().fit(X, y, sample_weight=1 + 2 * y)
    assert classifier.predict_proba(X)[:, 1].mean() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("classes", [(0, 1), ("10", "2")])
def test_monotone_constraint_refers_to_second_class(classes):
    rng = np.random.default_rng(4)
    X, grid = rng.uniform(-2, 3, (600, 1)), np.linspace(-2, 3, 50)[:, None]
    y = np.array(classes)[(rng.random(600) < expit(2 * X[:, 0] ** 2 - 4)) * 1]
    free, constrained = (
        LogicRuleClassifier(3, monotone=monotone).fit(X, y).predict_proba(grid)[:, 1]
        for monotone in (None, {0: 1})
    )
    assert free[0] > free[20] + 0.5
    assert np.diff(constrained).min() >= 0
    assert constrained[-1] > constrained[0] + 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": {"speed": 1}}, "monotone lists 'speed'"),
        ({"monotone": [1, 0, 0]}, "must be a dict"),
        ({"categorical": [3]}, "index from 0 to 2"),
        ({"max_rules": -1}, "max_rules"),
    ],
)
def test_invalid_parameter_is_named(table, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        LogicRuleClassifier(**options).fit(*table)


def test_estimators_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_blocks(read_python_blocks("docs/estimators.md"))
    assert namespace["scores"].mean() > 0.75
