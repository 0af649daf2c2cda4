import pytest

from benchmarks.strips_domains import GRIPPER, LOGISTICS, write_problems
from logic_envs.pddl import read_domain, read_problem
from logic_envs.pddl.plans import format_plan
from logic_envs.pddl.problems import read_problems


@pytest.fixture
def problem_path(tmp_path):
    return write_problems(tmp_path / "problems", "logistics", [2])[0]


def test_types_and_costs_are_read(problem_path):
    problem = read_problem(problem_path)
    assert problem.domain.is_subtype("truck", "thing")
    assert problem.domain.is_subtype("truck", "city|vehicle")
    assert not problem.domain.is_subtype("place", "airport")
    steps = [("fly", ("plane", "a0", "a1")), ("drive", ("t0", "a0", "l0", "c0"))]
    assert format_plan(problem, steps).splitlines()[-1] == "; cost = 8 (general cost)"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(at ?a ?from)\n", "(or (at ?a ?from) (at ?a ?to))\n", "line 20: `or` is not supported"),
        ("(at ?a ?from)\n", "(exists (?x) (at ?a ?x))\n", "line 20: `exists` is not supported"),
        ("(at ?a ?from)\n", "(> (fare ?to) 1)\n", "line 20: `>` is not supported"),
        ("(at ?a ?from)\n", "(= (fare ?to) 1)\n", "line 20: .*numeric fluents"),
        ("(at ?a ?from)\n", "(at ?a ?where)\n", r"line 20: in :action fly, .*\?where"),
        ("(at ?a ?from)\n", "(at ?a)\n", "line 20: .*must have 2 arguments"),
        ("(at ?a ?to)", "(when (at ?a ?to) (at ?a ?to))", "line 21: `when` is not supported"),
        ("(increase (total-cost) 2)", "(increase (fare ?to) 2)", "line 18: `increase` is not"),
        ("(total-cost) 2", "(total-cost) -2", "line 18: .*non-negative number, got -2"),
        ("(:action fly", "(:durative-action fly", "line 19: `:durative-action` is not"),
        ("(:action fly", "(:action drive", "action drive is defined twice"),
        ("?from ?to - airport", "?from ?to - harbour", "line 19: type harbour is not in :types"),
        ("(:action fly", "))(:action fly", r"line 19: unexpected `\)`"),
        ("(:action fly", "(" * 200, "line 19: over 100 nested lists"),
    ],
)
def test_unsupported_domain_error_names_feature_and_line(tmp_path, old, new, message):
    (tmp_path / "domain.pddl").write_text(LOGISTICS.replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_domain(tmp_path / "domain.pddl")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("minimize (total-cost)", "maximize (total-cost)", "line 4: expected .:metric minimize"),
        ("(in-city a0 c0)", "(in-city a0 c9)", "line 3: .*names c9"),
        ("(in-city a0 c0)", "(at 10 (in-city a0 c0))", "line 3: expected a literal"),
        ("plane - airplane", "plane _ - airplane", "line 2: expected a name, found _"),
        ("(:goal", "(:constraints (and)) (:goal", "line 4: `:constraints` is not supported"),
    ],
)
def test_unsupported_problem_error_names_feature_and_line(problem_path, old, new, message):
    problem_path.write_text(problem_path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_problem(problem_path)


def test_directory_with_two_domains_raises(tmp_path):
    write_problems(tmp_path / "a/problems", "gripper", [1])
    write_problems(tmp_path / "b/problems", "gripper", [1])
    assert len(read_problems([tmp_path])) == 2
    (tmp_path / "b/domain.pddl").write_text(GRIPPER.replace("MOVE", "GO"))
    with pytest.raises(ValueError, match="use one domain"):
        read_problems([tmp_path])
