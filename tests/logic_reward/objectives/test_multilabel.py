import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from logic_envs import Vocabulary
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.objectives.multilabel import MultiLabel
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules


def make_dataset(rows):
    vocabulary = Vocabulary("sets", actions=["pick"])
    for index, (name, kind) in enumerate({"a": "flag", "b": "flag", "x": "amount"}.items()):
        vocabulary.add_predicate(ColumnTest(Column(name, index=index), kind).predicate())
    batch = DecisionBatch.from_transitions(vocabulary.facts(rows), np.zeros(len(rows), int))
    return DecisionDataset(vocabulary, (batch,))


def sample_examples(count):
    rng = np.random.default_rng(0)
    a, b, x = *(rng.random((2, count)) < 0.5), rng.normal(size=count)
    labels = rng.random(count) < expit(-2 - 1.5 * (a & ~b) + x)
    return np.column_stack([a, b, x]), labels


def fit_weights(rows, labels, sampling_probabilities):
    evaluator = CandidateEvaluator(make_dataset(rows), MultiLabel(labels, sampling_probabilities))
    tree = evaluator.to_tree(search_rules(evaluator))
    return dict(tree.intercepts) | {str(node.rule): node.weight for node in tree}


def test_signed_weights_match_logistic_regression():
    rows, labels = sample_examples(10_000)
    features = np.column_stack([rows[:, 0] * (1 - rows[:, 1]), rows[:, 2]])
    reference = LogisticRegression(C=np.inf).fit(features, labels)
    names = "pick", "pick, a, not b", "pick, per x"
    expected = dict(zip(names, [*reference.intercept_, *reference.coef_[0]], strict=True))
    assert fit_weights(rows, labels, np.ones(len(rows))) == pytest.approx(expected, abs=0.01)


def test_sampling_probabilities_correct_sampling_bias():
    rows, labels = sample_examples(40_000)
    sampling_probabilities = np.where(rows[:, 0] > 0, 0.05, 0.4)
    is_sampled = labels | (np.random.default_rng(1).random(len(rows)) < sampling_probabilities)
    assert fit_weights(
        rows[is_sampled], labels[is_sampled], sampling_probabilities[is_sampled]
    ) == pytest.approx({"pick": -2, "pick, a, not b": -1.5, "pick, per x": 1}, abs=0.15)


@pytest.mark.parametrize(
    ("sampling_probabilities", "message"),
    [([1], r"shape \(20,\)"), ([0] * 20, r"in \(0, 1\], got 0")],
)
def test_invalid_sampling_probabilities_raise(sampling_probabilities, message):
    with pytest.raises(ValueError, match=message):
        fit_weights(*sample_examples(20), np.array(sampling_probabilities))
