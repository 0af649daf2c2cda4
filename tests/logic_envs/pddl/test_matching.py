import random
from itertools import product

from benchmarks.strips_domains import write_problems
from logic_envs.pddl import read_problem
from logic_envs.pddl.matching import Query, QueryCompiler
from logic_envs.pddl.state import State
from logic_envs.pddl.structures import WILDCARD, Literal

VARIABLES = ("?a", "?b", "?c")


def enumerate_matches(literals, facts, objects):
    """Return the matches by trying every assignment."""

    def is_true(literal):
        options = [objects if term == WILDCARD else [term] for term in literal.arguments]
        return (
            any((literal.predicate, row) in facts for row in product(*options)) == literal.positive
        )

    return {
        row
        for row in product(objects, repeat=len(VARIABLES))
        if all(is_true(x.substitute(dict(zip(VARIABLES, row, strict=True)))) for x in literals)
    }


def test_queries_match_enumeration_as_state_changes(tmp_path):
    problem = read_problem(write_problems(tmp_path / "problems", "gripper", [2])[0])
    rng, state, objects = random.Random(0), State(problem), list(problem.objects)
    compiler, arities = QueryCompiler(state), {"at": 2, "carry": 2, "free": 1, "room": 1}
    facts = {(name, row) for name, rows in problem.init.items() for row in rows}
    outcomes = set()
    for _ in range(60):
        literals = tuple(
            Literal(
                name,
                tuple(rng.choices([*VARIABLES * 2, "r0", WILDCARD], k=arities[name])),
                rng.random() < 0.7,
            )
            for name in rng.choices(list(arities), k=3)
        )
        find_all = compiler.bind_query(Query(literals, VARIABLES, find_all=True), state)
        find_first = compiler.bind_query(Query(literals, VARIABLES), state)
        for name in rng.choices(["at", "carry", "free"], k=6):
            fact, value = (name, tuple(rng.choices(objects, k=arities[name]))), rng.random() < 0.4
            state.set_fact(fact, value)
            (facts.add if value else facts.discard)(fact)
        expected = enumerate_matches(literals, facts, objects)
        assert set(find_all(())) == expected
        assert find_first(()) in (expected or {None})
        outcomes.add(bool(expected))
    assert outcomes == {True, False}


def test_goal_order_makes_later_goals_wait(tmp_path):
    state = State(read_problem(write_problems(tmp_path / "problems", "valves", [3])[0]))
    goals = [("not open", (f"v{number}",)) for number in (1, 2, 3)]
    state.set_goal_order([goals[:2], goals[1:]])
    unachieved, ready = (
        state.get_relation(kind, "not open").rows for kind in ("unachieved", "ready")
    )
    state.set_fact(("open", ("v2",)), False)
    assert (len(unachieved), list(ready), state.missing_count) == (3, [("v1",)], 2)
    state.set_fact(("open", ("v1",)), False)
    assert list(unachieved) == list(ready) == [("v3",)]
    state.reset()
    assert (len(unachieved), list(ready), state.missing_count) == (3, [("v1",)], 3)
