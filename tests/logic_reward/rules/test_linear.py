import json
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from logic_reward.rules.complexity import count_numbers
from logic_reward.rules.distributions import Bernoulli, Categorical, Gaussian
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.predicates.conditions import find_numeric_columns
from logic_reward.rules.text.parsing import parse_tree
from logic_reward.rules.text.spans import RuleSyntaxError
from logic_reward.search.pins import add_pinned_predicates, parse_bans, parse_pins
from logic_reward.storage.trees import deserialize_tree, serialize_tree
from logic_reward.storage.vocabularies import deserialize_vocabulary, serialize_vocabulary
from tests.logic_reward.linear_rules import (
    make_empty_tree,
    make_numeric_vocabulary,
    sample_linear_tree,
    sample_observations,
)
from tests.logic_reward.odd_names import ODD_NAMES

ACTIONS = ["left", "right"]
FEATURES = ["x", "y", "pole angle", "obs[3]", "cart-pos", "speed (m/s)"]


def parse_text(text, *, complete=True, distribution=Categorical()):  # noqa: B008
    vocabulary, _ = make_numeric_vocabulary(FEATURES, ACTIONS, complete=complete)
    return parse_tree(text, vocabulary, make_empty_tree(ACTIONS, distribution))


def evaluate_literal(text, rows, *, complete=True):
    """Return the printed form of the literal `text`, and its values on (x, y) `rows`."""
    tree, vocabulary = parse_text(f"left, {text} weight 1", complete=complete)
    observations = np.pad(np.array(rows, dtype=float), ((0, 0), (0, len(FEATURES) - 2)))
    values = score_actions(tree, vocabulary.facts(observations))[:, 0]
    return str(tree.rules[0].literals[0]), values.tolist()


@pytest.mark.parametrize(
    ("typed", "printed", "expected"),
    [
        ("2*x-y>0", "2 * x - y > 0", [0, 1, 0]),
        ("x < y", "x - y < 0", [1, 0, 1]),
        ("x+y<=3", "x + y <= 3", [1, 0, 1]),
        ("3 <= x + y", "x + y >= 3", [1, 1, 0]),
        ("not -x - y > -3", "x + y >= 3", [1, 1, 0]),
        ("x*2 + -1e-3*y > y/4 + 1", "2 * x - 0.251 * y > 1", [1, 1, 0]),
        ("-x > -2", "x < 2", [1, 0, 1]),
        ("per x", "per x", [1, 3, -2]),
        ("per -x + .5*y + 1", "per (-x + 0.5 * y + 1)", [1, -1.5, 3]),
        ("per clip(x - y, -1.5, 1)", "per clip(x - y, -1.5, 1)", [-1, 1, -1.5]),
        ("per clip(x, 0, inf)", "per max(x, 0)", [1, 3, 0]),
        ("per min(2*x, 4)", "per min(2 * x, 4)", [2, 4, -4]),
        ("x + pole  angle - obs[3] > 2", "x + pole angle - obs[3] > 2", [0, 1, 0]),
        ("x - cart-pos > speed (m/s)", 'x - "cart-pos" - "speed (m/s)" > 0', [1, 1, 0]),
    ],
)
def test_typed_form_is_normalized_and_evaluated(typed, printed, expected):
    assert evaluate_literal(typed, [(1, 2), (3, 1), (-2, 0)]) == (printed, expected)


@pytest.mark.parametrize(
    ("typed", "printed", "expected"),
    [
        ("x + y > 3", "x + y > 3", [0, 1, 0]),
        ("x + y <= 3", "x + y ≤ 3", [1, 0, 0]),
        ("not x + y > 3", "x + y <= 3 or not measured", [1, 0, 1]),
        ("x + y > 3 or not measured", "x + y > 3 or not measured", [0, 1, 1]),
        ("per clip(x + y, 1, 5)", "per clip(x + y, 1, 5)", [3, 4, 0]),
    ],
)
def test_missing_value_fails_condition_and_zeroes_term(typed, printed, expected):
    rows = [(1, 2), (3, 1), (9, math.nan)]
    assert evaluate_literal(typed, rows, complete=False) == (printed, expected)


def test_single_feature_condition_is_column_test():
    tree, vocabulary = parse_text("left, 1*x > 0.5 weight 1")
    assert vocabulary.predicates[tree.atoms[0].name].label == ColumnTest(
        find_numeric_columns(vocabulary)[0], "above", 0.5
    )


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("left, x + pole angel > 1 weight 1", 11, "Did you mean `pole angle`"),
        ("left, x * y > 1 weight 1", 11, "expected a comparison"),
        ("left, x - x > 1 weight 1", 7, "reads 0"),
        ("left, x / 0 + y > 1 weight 1", 11, "division by zero"),
        ("left, 1e999 * x + y > 1 weight 1", 7, "not between"),
        ("left, per clip(x, 2, 1) weight 1", 7, "low below high"),
        ("left, per max(x, 1, 2) weight 1", 7, "low below high"),
        ("left, per x, per (y) weight 1", 14, "only one `per`"),
        ("left, x > y,\nintercepts: left 1", 12, "expected a condition after"),
        ("left, x > y weight 101", 20, "not between -100 and 100"),
    ],
)
def test_invalid_form_reports_position(line, column, message):
    with pytest.raises(RuleSyntaxError, match=f"^line 1, column {column}: .*{message}"):
        parse_text(line)


def test_long_rule_wraps_after_comma():
    tree, _ = parse_text(
        "left, pole angle - 0.5 * x + 0.25 * obs[3] > 0.1, per (-y - 0.3 * x + 0.1) weight 120\n"
        "left, x > 0 weight 2"
    )
    assert str(tree).splitlines() == [
        "left",
        "├─ left, pole angle - 0.5 * x + 0.25 * obs[3] > 0.1,",
        "│      per (-y - 0.3 * x + 0.1)   weight 120",
        "└─ left, x > 0                    weight 2",
        "intercepts: left 0, right 0",
    ]


def test_count_numbers_counts_printed_numbers():
    tree, vocabulary = parse_text(
        "left, x - 0.5 * y > 0, per clip(2 * x + 1, -1, 1) weight 3\n"  # 2 + 4 + 1
        "right, x - 0.5 * y <= 0, y > 7, per x weight 1\n"  # 2 + 1 + 1
        "intercepts: left 0, right -2"  # 1
    )
    assert count_numbers(tree, vocabulary) == 12


@pytest.mark.parametrize("complete", [True, False])
def test_random_linear_trees_round_trip_through_text_and_json(complete):
    rng, observations = random.Random(0), sample_observations(30, 3, complete=complete)
    for _ in range(60):
        names = [*ODD_NAMES, *FEATURES, "or", "max", "inf", "a - b", "2 * x", "e", "1e"]
        base, columns = make_numeric_vocabulary(rng.sample(names, 3), ACTIONS, complete=complete)
        tree, vocabulary = sample_linear_tree(base, columns, rng, complete=complete)
        expected = score_actions(tree, vocabulary.facts(observations))
        assert parse_tree(str(tree), vocabulary, tree)[0] == tree
        description = json.dumps(serialize_vocabulary(vocabulary, None)[0], allow_nan=False)
        loaded, _ = deserialize_vocabulary(json.loads(description), {}, None)
        assert loaded.offered == vocabulary.offered
        # In `base`, each predicate has to be rebuilt from its text.
        parsed, extended = parse_tree(str(tree), base, make_empty_tree(ACTIONS))
        assert set(parsed) == set(tree), str(tree)
        np.testing.assert_allclose(score_actions(parsed, extended.facts(observations)), expected)


@pytest.mark.parametrize(
    ("distribution", "sentence"),
    [
        (Gaussian((-2.0, -math.inf), (2.0, math.inf), (0.1, 3.0)), "clipped to [-2, 2]"),
        (Bernoulli(2), "log-odds"),
        (Categorical((1, 1), (0, 5)), "wins among right"),
    ],
)
def test_distribution_is_printed_parsed_and_stored(distribution, sentence):
    tree, vocabulary = parse_text("left, per (x - y) weight -300", distribution=distribution)
    assert sentence in str(tree)
    assert parse_tree(str(tree), vocabulary, tree)[0] == tree
    content = json.loads(json.dumps(serialize_tree(tree), allow_nan=False))
    assert deserialize_tree(content) == tree
    with pytest.raises(Exception, match="does not have 1 outputs"):
        deserialize_tree(serialize_tree(replace(tree, intercepts=tree.intercepts[:1])))


def test_pin_adds_its_predicates_and_ban_covers_them():
    base, columns = make_numeric_vocabulary(FEATURES, ACTIONS)
    pin = "left, x < 2*y, per max(pole angle - y, 0)"
    vocabulary = add_pinned_predicates(pin, base)
    (rule,) = parse_pins(pin, vocabulary)
    assert str(rule) == "left, x - 2 * y < 0, per max(pole angle - y, 0)"
    assert parse_pins(rule, add_pinned_predicates(rule, base)) == (rule,)
    with pytest.raises(ValueError, match="found `tpyo`"):
        add_pinned_predicates("left, x < y, tpyo", base)
    assert parse_bans("x", vocabulary) == {"x", "x - 2 * y < 0"}
    bans = parse_bans("y", vocabulary)
    assert bans == {"y", "x - 2 * y < 0", "max(pole angle - y, 0)"}
    assert find_numeric_columns(vocabulary, bans) == [columns[0], *columns[2:]]
