"""Comparisons and thresholds are derived for integer features, and only where they can matter."""

import numpy as np
from gymnasium import spaces

from logic_reward.data.derived import MAX_COMPARED_PAIRS, derive_vocabulary
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.text.parsing import parse_rules


def derive_from_samples(space, feature_names=None):
    space.seed(0)
    observations = np.array([space.sample() for _ in range(200)])
    return derive_vocabulary(space, 2, observations, feature_names)


def list_comparisons(vocabulary):
    return [item.name for item in vocabulary.offered if isinstance(item.label, ColumnComparison)]


def test_only_features_of_similar_range_are_compared():
    space = spaces.MultiDiscrete([5, 2, 50, 4, 2])
    vocabulary = derive_from_samples(space, ["a", "flag", "time", "b", "other_flag"])
    assert list_comparisons(vocabulary) == ["a = b", "a < b", "a > b"]
    facts = vocabulary.facts(np.array([[1, 0, 0, 2, 0], [2, 0, 0, 2, 0], [3, 0, 0, 2, 0]]))
    assert [facts[f"a {sign} b"].tolist() for sign in "<=>"] == np.eye(3, dtype=bool).tolist()


def test_negated_comparisons_parse_as_printed():
    vocabulary = derive_from_samples(spaces.MultiDiscrete([5, 5]), ["a", "b"])
    for condition in ("a != b", "a >= b", "a <= b", "a <= 2"):
        (rule,) = parse_rules(f"action_0, {condition}", vocabulary)
        assert not rule.literals[0].positive
        assert str(rule) == f"action_0, {condition}"


def test_continuous_features_are_not_compared():
    assert not list_comparisons(derive_from_samples(spaces.Box(0, 5, (3,))))


def test_numeric_feature_names_do_not_collide_with_categories():
    assert not list_comparisons(derive_from_samples(spaces.MultiDiscrete([5, 5]), ["0", "1"]))


def test_comparison_count_is_bounded():
    vocabulary = derive_from_samples(spaces.Box(0, 9, (40,), np.int64))
    assert len(list_comparisons(vocabulary)) == 3 * MAX_COMPARED_PAIRS


def test_factors_get_thresholds_and_state_indices_do_not():
    factors = derive_from_samples(spaces.MultiDiscrete([6, 3]), ["a", "b"])
    thresholds = [name for name in factors.predicates if " > " in name and name[-1].isdigit()]
    assert thresholds == ["a > 1", "a > 2", "a > 3"]
    assert len(derive_from_samples(spaces.Discrete(6)).predicates) == 6
