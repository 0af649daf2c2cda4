import json
from dataclasses import replace

import clingo
import gymnasium as gym
import pytest

import logic_reward
from benchmarks.plan_validator import validate_plan
from benchmarks.strips_domains import LOGISTICS, write_problems
from logic_envs.pddl import read_domain, read_problem
from logic_reward.planning.execution import Executor
from logic_reward.planning.program import format_facts, format_program
from logic_reward.planning.text import parse_policy
from tests.logic_reward.cli.conftest import run  # noqa: F401

RULES = """
unload-truck(P,T,L), ready at(P,L)   weight 9
load-truck(P,T,L), unachieved at(P,G), reachable at(T,G)   weight 8
unload-airplane(P,A,L), goal at(P,G), in-city(L,C), in-city(G,C)   weight 7
load-airplane(P,A,L), goal at(P,G), in-city(L,C), not in-city(G,C)   weight 6
unload-truck(P,T,L), L - airport, goal at(P,G), not reachable at(T,G)   weight 5
load-truck(P,T,L), not L - airport, unachieved at(P,_)   weight 4
toward at(V,L), in(P,V), goal at(P,L)   weight 3
toward at(V,L), in(P,V), L - airport, goal at(P,G), in-city(L,C), in-city(G,C)   weight 2
toward at(V,L), in(P,V), V - truck, L - airport   weight 1.5
toward at(V,L), at(P,L), unachieved at(P,G), reachable at(V,G), V - truck, not in(_,V)   weight 1
toward at(V,L), at(P,L), V - truck, not L - airport, unachieved at(P,_)   weight 0
toward at(V,L), at(P,L), V - airplane, unachieved at(P,_)   weight -1
"""


@pytest.fixture
def problems(tmp_path):
    return write_problems(tmp_path / "problems", "logistics", [1, 3])


@pytest.fixture
def model(tmp_path, problems):
    domain = read_domain(tmp_path / "domain.pddl")
    return logic_reward.PlanningModel.from_policy(parse_policy(RULES, domain), domain)


def test_saved_model_solves_without_domain_file(tmp_path, model, problems):
    model.with_rules(str(model.rules)).save(tmp_path / "run")
    (tmp_path / "domain.pddl").rename(tmp_path / "moved.txt")
    loaded = logic_reward.load(tmp_path / "run")
    assert loaded.rules.policy == model.rules.policy
    validate_plan(tmp_path / "moved.txt", problems[1], loaded.solve(problems[1]))


def test_clingo_derives_each_step_of_rollout(model, problems):
    problem, policy = read_problem(problems[1]), model.rules.policy
    ordering = "where order := at(P,L) before at(Q,M) if in-city(L,c0) and in-city(M,c1)"
    policy = policy._replace(orderings=parse_policy(RULES + ordering, problem.domain).orderings)
    executor = Executor(problem)
    rollout = executor.run_policy(policy)
    executor.reset()
    assert len(set(rollout.rule_indices)) > 8
    for index, (name, arguments) in zip(rollout.rule_indices, rollout.steps, strict=True):
        init = {key: list(executor.state.get_relation("", key).rows) for key in problem.init}
        control = clingo.Control(["--warn=none"])
        control.add(
            format_program(policy, problem.domain) + format_facts(replace(problem, init=init))
        )
        control.ground([("base", [])])
        with control.solve(yield_=True) as answers:
            [atoms] = [set(map(str, answer.symbols(shown=True))) for answer in answers]
        step = f"({','.join(map(json.dumps, (name, *arguments)))})"
        assert {f"selected({step})", f"fires({len(policy.rules) - index},{step})"} <= atoms
        executor.state.apply_step((name, arguments))


def test_search_completes_rules_that_get_stuck(tmp_path, model, problems):
    partial = model.with_rules("\n".join(RULES.splitlines()[:-1]))
    assert partial.solve(problems[1]) is None
    assert "not solved" in str(partial.explain(problems[1]))
    validate_plan(tmp_path / "domain.pddl", problems[1], partial.solve(problems[1], search=True))


def test_evaluate_runs_model_in_pddl_env(tmp_path, model):
    [path] = write_problems(tmp_path / "one", "logistics", [1])
    env = gym.make("LogicPDDL-v0", problems=path)
    rules, random = logic_reward.evaluate(model, env, episodes=3)
    [result] = model.iter_results(path)
    assert (rules.solved, rules.moves, rules.mean_return) == (1, result.length, -result.cost)
    assert random.mean_return < rules.mean_return and not random.unfinished
    with pytest.raises(ValueError, match="needs a LogicPDDL-v0 env"):
        logic_reward.evaluate(model, gym.make("CartPole-v1"))


def test_parallel_results_equal_sequential_results(model, problems):
    sequential, parallel = (
        [replace(x, seconds=0) for x in model.iter_results(problems[0].parent, n_jobs=n_jobs)]
        for n_jobs in (1, 2)
    )
    assert sequential == parallel and len(parallel) == 2
    with pytest.raises(ValueError, match="n_jobs must be"):
        model.iter_results(problems[0], n_jobs=0)


@pytest.mark.parametrize(
    ("episodes", "message"),
    [(101, "from 0 to 100"), (range(101), "at most 100"), ([2], "no problem 2")],
)
def test_report_rejects_invalid_episodes(tmp_path, model, problems, episodes, message):
    with pytest.raises(ValueError, match=message):
        model.report(tmp_path / "a.html", problems[0].parent, episodes=episodes)


def test_cycle_gives_no_plan(model, problems):
    assert model.with_rules("fly(A,X,Y), not =(X,Y) weight 1").solve(problems[1]) is None


def test_rules_for_other_domain_raise(tmp_path, model, problems):
    (tmp_path / "domain.pddl").write_text(LOGISTICS.replace("unload-truck", "empty-truck"))
    with pytest.raises(ValueError, match=r"do not fit .*domain\.pddl.*unload-truck"):
        model.solve(problems[0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fly(A,X,Y), att(A,X) weight 1", "line 1, column 13: .*Did you mean `at`"),
        ("\nfly(A,X) weight 1", "line 2, column 1: fly takes 3 arguments"),
        ("fly(A,X,Y)", "`weight` and a number"),
        ("fly(A,X,_) weight 1", "expected a variable or an object"),
        ("toward in(P,V) weight 1", "a predicate that an action moves"),
        ("fly(A,X,Y), A - ship weight 1", "expected a type"),
        ("where order := at(P,L) before at(Q,L) if in(P,V)", "not a static condition"),
        ("solved", "no rule"),
    ],
)
def test_invalid_rules_raise_with_position(model, text, message):
    with pytest.raises(ValueError, match=message):
        model.with_rules(text)


def test_fit_command_uses_lifted_rules_and_rejects_env_options(run, tmp_path):  # noqa: F811
    [path, _] = write_problems(tmp_path / "training", "visitall", [1, 2])
    printed = run("fit", path.parent, "--out", tmp_path / "run")
    assert printed == f"{logic_reward.fit(path.parent)}\n"
    assert json.loads(run("show", tmp_path / "run", "--json"))["domain"] == "visitall"
    assert "as unachieved visited(c" in run("explain", tmp_path / "run", path)
    with pytest.raises(SystemExit, match="--pin does not apply to PDDL"):
        run("fit", path.parent, "--out", tmp_path / "other", "--pin", "move(X,Y)")


def test_commands_report_results_and_reject_other_options(run, tmp_path, model, problems):  # noqa: F811
    model.save(directory := tmp_path / "run")
    result = json.loads(run("evaluate", directory, problems[0].parent, "--json"))
    assert result["solved"] == 2
    cost = result["results"][0]["cost"]
    assert run("solve", directory, problems[0]).endswith(f"; cost = {cost:g} (general cost)\n")
    run("report", directory, problems[0].parent, "--out", tmp_path / "a.html", "--title", "<b>")
    page = (tmp_path / "a.html").read_text("utf-8")
    assert "solve 2 of 2" in page and "<b>" not in page
    with pytest.raises(SystemExit, match="--size does not apply to PDDL"):
        run("evaluate", directory, problems[0], "--size", 3)
    model.with_rules("fly(A,X,Y) weight 1").save(directory, overwrite=True)
    with pytest.raises(SystemExit, match="No plan found"):
        run("solve", directory, problems[0])


def test_large_problem_is_matched_from_its_unachieved_goals(tmp_path):
    """Starting from the rooms, which are fewer, would rescan the finished ones at every step."""
    problem = read_problem(write_problems(tmp_path / "problems", "gripper", [3_300])[0])
    policy = parse_policy("move(R,S), unachieved at(B,G), at(B,S) weight 1", problem.domain)
    [(_, (_, room))] = Executor(problem).run_policy(policy, max_steps=1).steps
    assert room == dict(problem.init["at"])[problem.goal[0].arguments[0]] != "r0"
