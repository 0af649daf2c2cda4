import pickle
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
from scipy.sparse.csgraph import shortest_path

import logic_envs
from logic_reward.rules.predicates.definitions import add_definitions, list_definitions
from logic_reward.rules.predicates.expressions import (
    OPERATORS,
    Expression,
    ExpressionEvaluator,
    build_expression,
)
from logic_reward.rules.predicates.renaming import rename_in_tree, rename_in_vocabulary
from logic_reward.rules.tree import Node, Tree
from tests.logic_reward.examples import GN1, make_rule

R, S, C, D = Expression("r", 2), Expression("s", 2), Expression("c", 1), Expression("d", 1)
ON, GOAL_ON = Expression("on", 2), Expression("goal_on", 2)
PLACED = build_expression("throughout", ON, build_expression("equal", ON, GOAL_ON))


def evaluate_reference(operator, r, s, c, d):
    """Evaluate an operator on one state, directly from its definition."""
    everything = range(len(c))
    hops = shortest_path(r, unweighted=True)
    closed = r @ np.isfinite(hops)
    to_c = hops[:, c].min(axis=1, initial=np.inf)
    meaning = {
        "not": lambda x: not c[x],
        "and": lambda x: c[x] and d[x],
        "some": lambda x: any(r[x] & c),
        "throughout": lambda x: c[x] and all(c[closed[x]]),
        "equal": lambda x: all(r[x] == s[x]),
        "both": lambda x: any(r[x] & s[x] & c),
        "several": lambda x: sum(r[x] & s[x] & c) >= 2,
        "itself": lambda x: r[x, x],
        "nearer": lambda x: to_c[x] < to_c[d].min(initial=np.inf),
        "inverse": lambda x, y: r[y, x],
        "closure": lambda x, y: closed[x, y],
        "meet": lambda x, y: r[x, y] and s[x, y],
        "share": lambda x, y: any(r[x] & s[y] & c),
        "same_count": lambda x, y: r[x].sum() == s[y].sum(),
    }[operator]
    arity = OPERATORS[operator].arity
    truths = [meaning(*objects) for objects in product(everything, repeat=arity)]
    return np.reshape(truths, (len(c),) * arity)


@pytest.mark.parametrize("operator", OPERATORS)
@pytest.mark.parametrize("size", [5, 70])
def test_operator_matches_reference_under_padding(operator, size):
    rng, padded = np.random.default_rng(0), size + 2
    named = {name: rng.random((6, padded, padded)) < 1.5 / size for name in "rs"}
    if operator == "several":
        named = {name: rng.random((6, padded, padded)) ** 2 < 4 / size for name in "rs"}
    named |= {"c": rng.random((6, padded)) < 0.5, "d": rng.random((6, padded)) < 0.1}
    evaluator = ExpressionEvaluator(named.__getitem__, np.tile(np.arange(padded) < size, (6, 1)))
    parts = {2: iter((R, S)), 1: iter((C, D))}
    truths = evaluator.evaluate_dense(
        build_expression(
            operator, *(next(parts[arity]) for arity in OPERATORS[operator].operand_arities)
        )
    )
    live = (slice(size),) * (truths.ndim - 1)
    for state, got in enumerate(truths):
        r, s = (named[name][state, :size, :size] for name in "rs")
        expected = evaluate_reference(
            operator, r, s, named["c"][state, :size], named["d"][state, :size]
        )
        assert np.array_equal(got[live], expected)
        assert got.sum() == expected.sum()


def test_operand_of_wrong_arity_is_rejected():
    with pytest.raises(ValueError, match="closure takes parts of arities"):
        build_expression("closure", C)


@pytest.fixture
def invented():
    env = gym.make("LogicBlocksWorld-v0", size=(5, 30))
    among_blocks = build_expression("not", Expression("table", 1))
    waits = build_expression(
        "share", build_expression("closure", ON), build_expression("closure", GOAL_ON), among_blocks
    )
    mutual = build_expression("both", waits, build_expression("inverse", waits))
    states = np.concatenate([episode.obs for episode in logic_envs.demonstrate(env, 10)])
    return add_definitions(logic_envs.vocabulary(env, "primitive"), [PLACED, mutual]), states


def test_definitions_are_shallow_and_equivalent(invented):
    vocabulary, states = invented
    assert list_definitions(["p2", "p4"], vocabulary) == (
        "p1(X) := the same Z have on(X,Z) as goal_on(X,Z)",
        "p2(X) := p1(X) and every Z with on+(X,Z) has p1(Z)",
        "p3(X,Y) := some Z has on+(X,Z) and goal_on+(Y,Z) and not table(Z)",
        "p4(X) := some Z has p3(X,Z) and p3(Z,X)",
    )
    facts = pickle.loads(pickle.dumps(vocabulary)).facts(states)
    assert np.array_equal(facts["p2"], facts["placed"] & facts.present)
    assert np.array_equal(facts["p3"], facts["above"] @ facts["goal_above"].transpose(0, 2, 1))


def test_renaming_preserves_semantics(invented):
    vocabulary, states = invented
    names = {"p1": "on_target", "p2": "settled"}
    renamed = rename_in_vocabulary(vocabulary, names)
    assert np.array_equal(renamed.facts(states)["settled"], vocabulary.facts(states)["p2"])
    tree = Tree((Node(make_rule("move(X,Y)", "p2(Y)"), 1.0),), GN1.intercepts)
    text = str(rename_in_tree(tree, renamed, names))
    assert "move(X,Y), settled(Y)" in text
    assert "settled(X) := on_target(X) and every Z with on+(X,Z) has on_target(Z)" in text
    for invalid_names, message in [
        ({"on": "atop"}, "Only invented"),
        ({"p1": "table"}, "already defined"),
        ({"p1": "a b"}, "letters, digits"),
    ]:
        with pytest.raises(ValueError, match=message):
            rename_in_vocabulary(vocabulary, invalid_names)
