"""A rule with weights for several actions is scored, printed, edited and exported as one rule."""

from dataclasses import replace

import numpy as np
import pytest

from logic_envs import Vocabulary
from logic_reward.data.tables.layout import Layout
from logic_reward.explain.program import format_logic_program, ground_facts
from logic_reward.explain.python_source import format_python_module
from logic_reward.rules.complexity import count_numbers
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.text.parsing import parse_rules, parse_tree
from logic_reward.rules.text.spans import RuleSyntaxError
from logic_reward.rules.tree import Node, Tree
from logic_reward.storage.errors import InvalidContentError
from logic_reward.storage.trees import deserialize_tree, serialize_tree
from tests.logic_reward.explain.test_export import run_clingo

VOCABULARY = Vocabulary("table", actions=["fluids", "a, b 1", "none", "stop"])
PREDICATE = ColumnTest(Column("x", ("x",)), "above", 2).predicate()
VOCABULARY.add_predicate(PREDICATE)
RULE = Rule(Atom("fluids"), [Literal(Atom(PREDICATE.name, negation=PREDICATE.negation))])
TREE = Tree(
    (Node(RULE, 1.5, other_weights=(("a, b 1", 0.5), ("stop", -2.0))),),
    (("fluids", 0.0), ("a, b 1", 0.0), ("none", 1.0), ("stop", 0.0)),
    from_log=True,
)
FACTS = VOCABULARY.facts(np.array([(1.0,), (3.0,)], dtype=[("x", float)]))
EXPECTED_SCORES = [[0, 0, 1, 0], [1.5, 0.5, 1, -2]]


def test_other_weights_are_scored_and_counted():
    assert score_actions(TREE, FACTS).tolist() == EXPECTED_SCORES
    assert (len(TREE), count_numbers(TREE, VOCABULARY)) == (1, 5)


def test_text_and_json_round_trip():
    assert 'fluids, x > 2   weight 1.5  also "a, b 1" 0.5, stop -2\n' in str(TREE)
    assert parse_tree(str(TREE), VOCABULARY, replace(TREE, nodes=()))[0] == TREE
    assert deserialize_tree(serialize_tree(TREE)) == TREE
    assert parse_rules("fluids, x > 2 weight 1 also stop 2 # comment", VOCABULARY) == (RULE,)


def test_edit_replaces_other_weights():
    def parse_weights(text):
        return parse_tree(text, VOCABULARY, TREE)[0].nodes[0].weights

    assert parse_weights("fluids, x > 2 weight 1 also none 3") == {"fluids": 1, "none": 3}
    assert parse_weights("fluids, x > 2 weight 1") == {"fluids": 1}


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("fluids 1", "already has a weight"),
        ("stop 1, stop 2", "already has a weight"),
        ("stpo 1", "Did you mean `stop`"),
        ("stop x", "expected a number"),
        ("stop 1000", "not between"),
    ],
)
def test_invalid_other_weight_raises(suffix, message):
    with pytest.raises(RuleSyntaxError, match=message):
        parse_tree(f"fluids, x > 2 weight 1 also {suffix}", VOCABULARY, TREE)


def test_stored_weight_of_unknown_action_raises():
    stored = serialize_tree(TREE)
    stored["rules"][0]["other_weights"] = [["rest", 1]]
    with pytest.raises(InvalidContentError, match="unknown action 'rest'"):
        deserialize_tree(stored)


def test_exports_cover_every_action():
    module = {}
    layout = Layout("stay", "hour", "treatment", None, {"x": False}, {}, [])
    exec(format_python_module(TREE, VOCABULARY, layout), module)
    assert [module["compute_scores"]({"x": x}) for x in (1, 3)] == EXPECTED_SCORES
    program = format_logic_program(TREE)
    assert run_clingo(program + ground_facts(TREE, FACTS)) == {(1, 0, 0), (1, 1, 0), (1, 3, 0)}
    assert 'weight(0,"stop","-2").' in program
