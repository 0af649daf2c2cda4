import io
import random
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.definitions import add_definitions, list_definitions
from logic_reward.rules.predicates.expressions import Expression, build_expression
from logic_reward.rules.text.parsing import parse_rules, parse_tree
from logic_reward.rules.text.spans import RuleSyntaxError
from logic_reward.rules.tree import Effect, Head, Node, Tree
from tests.logic_reward.examples import BUILD, GN1, UNSTACK, make_rule
from tests.logic_reward.odd_names import ODD_NAMES, make_flat_vocabulary, sample_tree

BLOCKS = logic_envs.vocabulary(gym.make("LogicBlocksWorld-v0"))
MEASURED = replace(
    GN1,
    nodes=(
        Node(BUILD, 7.1, 0.612, Effect(Head("placed", (0,)), 1.0, 0.6)),
        Node(UNSTACK, 4.25, 0.35, Effect(Head("clear", (0,), role="under"), 0.98, 0.5), parent=0),
    ),
    noise=0.07,
)
NO_RULES = replace(GN1, nodes=())


def parse_text(text, original=MEASURED, vocabulary=BLOCKS):
    return parse_tree(text, vocabulary, original)[0]


def get_weights(tree):
    return {node.rule: node.weight for node in tree}, tree.intercepts


@pytest.mark.parametrize("tree", [MEASURED, GN1, NO_RULES])
def test_printed_tree_round_trips(tree):
    assert parse_text(str(tree), tree) == tree
    other = replace(
        GN1, nodes=(Node(make_rule("wait", "solved"), 1),), intercepts=(("wait", 9), ("move", 9))
    )
    assert get_weights(parse_text(str(tree), other)) == get_weights(tree)


def test_ascii_tree_round_trips(monkeypatch):
    tree = replace(MEASURED, nodes=(*MEASURED.nodes, Node(make_rule("wait"), 1)))
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(tree, flush=True)
    text = sys.stdout.buffer.getvalue().decode("ascii")
    assert [line.split("  weight")[0].rstrip() for line in text.splitlines()[:4]] == [
        "solved",
        "|- placed(X) <- move(X,Y), goal_on(X,Y), placed(Y)",
        "|  `- clear(under X) <- move(X,Y), table(Y), not placed(X)",
        "`- wait",
    ]
    assert parse_text(text, tree) == tree


def test_random_trees_with_special_names_round_trip():
    rng = random.Random(0)
    for _ in range(150):
        pieces = ["".join(rng.choices(ODD_NAMES, k=rng.randint(1, 2))) for _ in range(7)]
        vocabulary = make_flat_vocabulary(pieces[:4], pieces[4:])
        tree = sample_tree(vocabulary, rng)
        blank = Tree((), tuple((name, 0.0) for name, _ in tree.intercepts))
        assert get_weights(parse_text(str(tree), blank, vocabulary)) == get_weights(tree), str(tree)
        assert parse_text(str(tree), tree, vocabulary) == tree


def test_edit_drops_only_edited_rule_statistics():
    text = (
        str(MEASURED).replace("table(Y), not placed(X)", "table(Y)").replace("7.1 ", "7.12345678")
    )
    tree = parse_text(text)
    assert tree.nodes == (
        replace(MEASURED.nodes[0], weight=7.12345678),
        Node(make_rule("move(X,Y)", "table(Y)"), 4.25),
    )
    assert "weight 7.12345678" in str(tree)
    orphaned = parse_text(str(MEASURED).replace("├─", "#").replace("└─ placed", "# placed"))
    assert orphaned.nodes == (Node(UNSTACK, 4.25, 0.35),)


def test_rules_parse_without_branch_glyphs():
    text = "\ufeffmove(X, Y),placed( Y ),\tgoal_on(X,Y) weight 6 # build\r\n\r\nintercepts: wait -1"
    assert get_weights(parse_text(text)) == ({BUILD: 6}, (("wait", -1), ("move", 0.5)))
    assert parse_rules("\n".join(str(MEASURED).splitlines()[1:3]), BLOCKS) == (BUILD, UNSTACK)


@pytest.mark.parametrize(
    ("line", "column", "message"),
    [
        ("move(X,Y), plaiced(Y) weight 1", 12, r"Did you mean `placed\(Y\)`"),
        ("  fly(X) weight 1", 3, "expected an action"),
        ("move(X,Y), , table(Y) weight 1", 12, "expected a condition"),
        ("wait, placed(X) weight 1", 7, "lacks a variable"),
        ("move(X,Y), table(Y), not table(Y) weight 1", 22, "already tests"),
        ("move(X,Y), table(Y)", 20, "expected a weight"),
        ("wait", 5, "expected a weight"),
        ("move(X,Y), table(Y)   weight 1,5", 30, "expected a number"),
        ("move(X,Y), table(Y) weight 1e999", 28, "not between"),
        ("move(X,Y) weight 1 table(Y)", 20, "Conditions go before"),
        ("solved ← move(X,Y), goal_on(X,Y), placed(Y) weight 1", 1, "heads are measured"),
        ("wait weight 2", 1, "already in the tree"),
        ("intercepts: wait 0, jump 1", 21, "expected an action's name"),
        ("intercepts: wait 0, wait 1", 21, "already has an intercept"),
        ("where p1(X) := table(X)", 7, "defines no"),
    ],
)
def test_syntax_error_reports_line_and_column(line, column, message):
    with pytest.raises(RuleSyntaxError, match=f"^line 3, column {column}: .*{message}"):
        parse_text(f"solved\nwait weight 1\n{line}\n")


def test_empty_text_is_rejected():
    with pytest.raises(RuleSyntaxError, match="no rule here"):
        parse_text("\n# nothing\n")


def test_edited_threshold_extends_vocabulary():
    vocabulary = make_flat_vocabulary(["angle"], ["left", "right"])
    blank = Tree((), (("left", 0.0), ("right", 0.0)))
    assert parse_tree("left, angle<=0.010 weight 1", vocabulary, blank)[1] is vocabulary
    tree, wider = parse_tree("left, angle <= 0.25 weight 2", vocabulary, blank)
    scores = score_actions(tree, wider.facts(np.array([[0.2], [0.25], [0.3]])))
    assert scores.tolist() == [[2, 0], [2, 0], [0, 0]]
    assert "angle > 0.25" not in vocabulary.predicates
    with pytest.raises(RuleSyntaxError, match=r"Did you mean `angle <= 0\.01`"):
        parse_rules("left, angle <= 0.25", vocabulary)


def test_definitions_are_preserved_and_read_only():
    vocabulary = add_definitions(BLOCKS, [build_expression("closure", Expression("on", 2))])
    nodes = (Node(make_rule("move(X,Y)", "p1(X,Y)"), 1.0),)
    tree = replace(GN1, nodes=nodes, definitions=list_definitions(["p1"], vocabulary))
    *lines, where = str(tree).splitlines()
    assert where.startswith("where p1(X,Y) := ")
    assert (
        parse_text(str(tree), tree, vocabulary)
        == parse_text("\n".join(lines), GN1, vocabulary)
        == tree
    )
    with pytest.raises(RuleSyntaxError, match=f"^line 4, column {where.index('on') + 1}: def"):
        parse_text("\n".join([*lines, where.replace("on", "goal_on", 1)]), tree, vocabulary)
