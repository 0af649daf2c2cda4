from dataclasses import replace

from logic_reward.rules.tree import Effect, Head, Node, Tree
from tests.logic_reward.examples import BUILD, GN1, UNSTACK, make_rule


def test_tree_is_printed_under_goal():
    nodes = (
        Node(BUILD, 7.1, 0.61, Effect(Head("placed", (0,)), 1.0, 0.6)),
        Node(UNSTACK, 4.25, 0.35, Effect(Head("clear", (0,), role="under"), 0.98, 0.5), parent=0),
        Node(make_rule("wait", "solved"), 1.0, 0.04),
    )
    assert str(replace(GN1, nodes=nodes)).splitlines() == [
        "solved",
        "├─ placed(X) ← move(X,Y), goal_on(X,Y), placed(Y)           weight 7.1    61% of steps"
        "   head follows 100% (base 60%)",
        "│  └─ clear(under X) ← move(X,Y), table(Y), not placed(X)   weight 4.25   35% of steps"
        "   head follows 98% (base 50%)",
        "└─ wait, solved                                             weight 1       4% of steps",
        "intercepts: wait 0, move 0.5",
    ]


def test_tree_without_goal_is_grouped_by_action():
    nodes = (Node(make_rule("left", "a"), 2.0, 0.5), Node(make_rule("right", "not a"), 1.0, 0.25))
    lines = str(Tree(nodes, (("left", 0.0), ("right", 0.0)))).splitlines()
    assert [line.split("   ")[0] for line in lines[:4]] == [
        "left",
        "└─ left, a",
        "right",
        "└─ right, not a",
    ]


def test_intercepts_do_not_count_as_rules():
    empty = Tree((), (("left", 1.0), ("right", -1.0)))
    assert len(empty) == 0
    assert str(empty).startswith("no rule")
