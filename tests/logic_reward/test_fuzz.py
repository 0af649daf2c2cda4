"""Mutated and generated text either parses and round trips, or raises a documented error.

Set LOGIC_REWARD_FUZZ_CASES for a longer run. A failure's traceback has a note with the text.
"""

import os
import random
import re
from collections import Counter
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import clingo
import pytest

import logic_reward
from benchmarks.strips_domains import DOMAINS, write_problems
from logic_envs.pddl import read_problem
from logic_envs.pddl.env import PDDLEnv
from logic_envs.pddl.plans import Plan, format_plan
from logic_envs.pddl.structures import GOAL, Literal
from logic_reward.data.tables.user_predicates import read_predicates
from logic_reward.planning.config import PlanningConfig
from logic_reward.planning.execution import Executor
from logic_reward.planning.goal_tree import trace_policy
from logic_reward.planning.program import format_facts, format_program
from logic_reward.planning.regression import propose_rules
from logic_reward.planning.rules import DecisionList, GoalOrdering
from logic_reward.planning.search import find_plan, search_plan
from logic_reward.planning.text import format_policy, parse_policy
from logic_reward.rules.text.parsing import parse_tree
from logic_reward.rules.text.spans import RuleSyntaxError
from logic_reward.storage.trees import deserialize_tree, serialize_tree
from tests.logic_reward.log_examples import read_example_columns
from tests.logic_reward.odd_names import ODD_NAMES
from tests.logic_reward.planning.test_planning_model import RULES

CASE_COUNT = int(os.environ.get("LOGIC_REWARD_FUZZ_CASES", "100"))
FIXTURES = Path(__file__).parent / "storage" / "release_0_4_0"
NUMBERS = ["0", "-0", "1e-320", "1e999", "nan", "inf", "٣", "1.", ".5", "1_0", "9" * 30]
RULE_TOKENS = [
    *ODD_NAMES, *NUMBERS, *"+-*/,_=≤≥<>", "also ", "once", " since ", " then ", " and ", " or ",
    "clip", "min", " or not measured", "previous action", "toward ", "goal ", "reachable ", "Z",
]  # fmt: skip
PDDL_TOKENS = [
    *NUMBERS, *"()-=;?'\\\0é", "()", "(())", "?z", "(and)", "(not)", "(either)", "object", "and",
    "not", "either", "forall", "increase", "(total-cost)", ":types", ":parameters", ":effect",
]  # fmt: skip


def iter_mutations(text, extra_tokens):
    """Yield copies of `text` in which up to three runs of tokens are deleted or replaced."""
    rng, original = random.Random(0), re.findall(r"[\w?:.-]+|\s+|.", text)
    lists = re.findall(r"\([^()]*\)", text) or original
    for _ in range(CASE_COUNT):
        tokens = list(original)
        for _ in range(rng.choice([1, 1, 2, 3])):
            start, pool = rng.randrange(len(tokens)), rng.choice([original, lists, extra_tokens])
            tokens[start : start + rng.choice([0, 1, 1, 1, 3])] = rng.choice(
                [[], *[[rng.choice(pool)]] * 4]
            )
        yield "".join(tokens)


@contextmanager
def describe_case(text):
    try:
        yield
    except Exception as error:
        error.add_note(f"The text was {text!r}")
        raise


def count_accepted(texts, parse, check, error_type=RuleSyntaxError):
    """Call `check` on the result of each `parse` that does not raise `error_type`."""
    outcomes = Counter()
    for text in texts:
        with describe_case(text):
            try:
                result = parse(text)
            except error_type as error:
                if isinstance(error, RuleSyntaxError):
                    line = re.split(r"\r\n|\r|\n", text)[error.line - 1]
                    assert 1 <= error.column <= len(line) + 1
                # Other subclasses, such as `UnicodeError`, are a library's and name no position.
                assert re.search(r"line \d|\.(pddl|plan|txt)", str(error)), str(error)
                outcomes["refused"] += 1
            else:
                check(result)
                outcomes["accepted"] += 1
    assert outcomes["refused"]
    return outcomes["accepted"]


def generate_condition(rng, names, depth=0):
    """Return text from a grammar that is slightly wider than that of linear and temporal tests."""
    number = rng.choice([*NUMBERS, *["0.25", "-3", "2e3"] * 8])
    form = rng.choice([" + ", " - ", "-"]).join(
        rng.choice(["{0}", "{1} * {0}", "{0} / {1}", '"{0}"', "{1}"]).format(
            rng.choice(names), number
        )
        for _ in range(rng.choice([1, 1, 2, 3]))
    )
    operands = [generate_condition(rng, names, depth + 1) for _ in range(2)] if depth < 2 else []
    tests = [
        f"{form} {operator} {rng.choice([number, *names])}"
        for operator in ("<", ">", "<=", "≥", "=")
    ]
    others = [
        "per ({2})",
        "per clip({2}, -1, {3})",
        "not {0}",
        "once({0})",
        "once({0}) then ({1})",
        "({0} since {1})",
        "{0} and {1}",
        "{0} or not measured",
    ]
    return rng.choice(tests + [x.format(*operands, form, number) for x in others if operands])


def count_accepted_trees(model, texts):
    def check_round_trip(result):
        tree, vocabulary = result
        assert deserialize_tree(serialize_tree(tree)) == tree
        reparsed, _ = parse_tree(str(tree), model.vocabulary, model.rules)
        assert {replace(x, parent=None) for x in reparsed} == {
            replace(x, parent=None) for x in tree
        }
        assert parse_tree(str(tree), vocabulary, tree)[0] == tree

    return count_accepted(
        texts, lambda x: parse_tree(x, model.vocabulary, model.rules), check_round_trip
    )


@pytest.mark.parametrize("name", ["invented", "control", "memory", "log-categories", "log-long"])
def test_mutated_rules_round_trip_or_raise_with_position(name):
    model = logic_reward.load(FIXTURES / name)
    text = re.sub(r"\s*#.*", "", str(model.rules))
    assert count_accepted_trees(model, iter_mutations(text, RULE_TOKENS))


@pytest.mark.parametrize(
    ("name", "features"), [("control", "xyz"), ("log-model", ["lactate", "heart_rate"])]
)
def test_generated_conditions_round_trip_or_raise_with_position(name, features):
    model, rng = logic_reward.load(FIXTURES / name), random.Random(0)
    action = model.rules.actions[0]
    texts = (f"{action}, {generate_condition(rng, features)} weight 1" for _ in range(CASE_COUNT))
    assert count_accepted_trees(model, texts)


def test_mutated_predicates_parse_or_raise_with_position(tmp_path):
    text = 'hot: temp > 38.5 or not (unit = "north" and temp <= limit)\nsafe := not hot # a\n'

    def read_text(text):
        log = read_example_columns(temp=[37.0, 39.5], limit=[38.2, 38.4], unit=["north", "south"])
        (tmp_path / "p.txt").write_text(text, "utf-8")
        return read_predicates(tmp_path / "p.txt", log)

    assert count_accepted(iter_mutations(text, RULE_TOKENS), read_text, len, ValueError)


def test_mutated_planning_rules_run_and_round_trip_or_raise_with_position(tmp_path):
    problem = read_problem(write_problems(tmp_path / "problems", "logistics", [1])[0])
    domain, rng = problem.domain, random.Random(0)
    lines = [*RULES.strip().splitlines(), "in(P,A) ← load-airplane(P,A,L), not =(P,p0) weight 3"]
    ordering = "\nwhere order := at(P,L) before at(Q,M) if in-city(L,c0) and in-city(M,C)"

    def check_policy(policy):
        assert parse_policy(format_policy(policy, domain), domain) == policy
        trace_policy(policy, problem)
        control = clingo.Control(["--warn=none"])
        control.add(format_program(policy, domain) + format_facts(problem))
        control.ground([("base", [])])

    texts = iter_mutations(
        "\n".join([*rng.sample(lines, 2), *lines[-4::3]]) + ordering, RULE_TOKENS
    )
    assert count_accepted(texts, lambda text: parse_policy(text, domain), check_policy)


@pytest.mark.parametrize("file", ["domain.pddl", "problems/p00.pddl"])
@pytest.mark.parametrize("name", DOMAINS)
def test_mutated_pddl_runs_or_raises_with_path(tmp_path, name, file):
    [path] = write_problems(tmp_path / "problems", name, [1])

    def make_env(text):
        (tmp_path / file).write_text(text, "utf-8")
        return PDDLEnv(path)

    def check_env(env):
        """A plan of the search, printed and read again, must reach the goal in the env."""
        [ground] = env.problems
        env.vocabulary.facts(env.reset(seed=0)[0][None]).legal  # noqa: B018
        if steps := search_plan(Executor(ground.problem), max_states=50):
            path.with_suffix(".plan").write_text(format_plan(ground.problem, steps), "utf-8")
            assert Plan.from_file(path.with_suffix(".plan")).steps == steps
            infos = [env.step(ground.actions.index(step) + 1)[-1] for step in steps]
            assert infos[-1]["is_success"]

    texts = iter_mutations((tmp_path / file).read_text("utf-8"), PDDL_TOKENS)
    assert count_accepted(texts, make_env, check_env, ValueError)


def test_mutated_plan_is_checked_or_raises_with_line(tmp_path):
    problem = read_problem(write_problems(tmp_path / "problems", "gripper", [1])[0])
    steps = find_plan(DecisionList(()), problem, search=True)

    def read_plan(text):
        (tmp_path / "a.plan").write_text(text, "utf-8")
        if (plan := Plan.from_file(tmp_path / "a.plan")).steps:
            plan.check_solves(problem)
        return plan.steps

    texts = iter_mutations("0: " + format_plan(problem, steps), [*PDDL_TOKENS, "[1]", "["])
    assert count_accepted(texts, read_plan, len, ValueError)


def test_rules_round_trip_with_pddl_names_that_are_keywords(tmp_path):
    [path] = write_problems(tmp_path / "problems", "valves", [2], seed=1)
    texts = {file: file.read_text("utf-8") for file in (path, tmp_path / "domain.pddl")}
    names = ["bench", "open", "locked", "near", "has-key", "walk", "take-key", "unlock", "close"]
    keywords = "solved toward where intercepts also weight goal ready reachable unachieved order"
    rng, pool = random.Random(0), [*keywords.split(), "before", "if", "per", "1", "_a", "é.b", "a-"]
    for _ in range(CASE_COUNT // 5):
        renamed = dict(zip(names, rng.sample(pool, len(names)), strict=True))
        for file, text in texts.items():
            file.write_text(
                re.sub("|".join(names), lambda x, new=renamed: new[x[0]], text), "utf-8"
            )
        executor = Executor(problem := read_problem(path))
        proposals = propose_rules([(executor, search_plan(executor))], PlanningConfig())
        goal = Literal(renamed["has-key"], (), kind=GOAL)
        ordering = GoalOrdering(goal, goal._replace(predicate=renamed["open"], arguments=("?X",)))
        policy = DecisionList(tuple(proposals.rules), (ordering,))
        with describe_case(text := format_policy(policy, problem.domain)):
            assert parse_policy(text, problem.domain) == policy
