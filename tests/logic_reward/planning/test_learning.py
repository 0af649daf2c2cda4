"""Fits on domains that are written in other styles than the benchmark's."""

import pytest

import logic_reward
from benchmarks.plan_validator import validate_plan
from benchmarks.strips_domains import format_problem, write_problems


@pytest.mark.parametrize("name", ["gripper", "visitall", "valves"])
def test_rules_from_problems_alone_solve_large_problems(tmp_path, name):
    write_problems(tmp_path / "training", name, [1, 2, 3] * 3)
    model = logic_reward.fit_problems(tmp_path / "training")
    assert len(model.rules) <= 6
    for path in write_problems(tmp_path / "test", name, [10, 100], seed=1):
        validate_plan(tmp_path / "domain.pddl", path, model.solve(path))


def test_rules_improve_on_teacher_and_learn_goal_order(tmp_path):
    """A cell is painted from the one before it, so the row must be painted from its end."""
    (tmp_path / "domain.pddl").write_text(
        """(define (domain row) (:predicates (at ?x) (next ?x ?y) (link ?x ?y) (wet ?x))
        (:action walk :parameters (?x ?y) :precondition (and (at ?x) (link ?x ?y) (not (wet ?y)))
          :effect (and (at ?y) (not (at ?x))))
        (:action paint :parameters (?x ?y) :precondition (and (at ?x) (next ?x ?y))
          :effect (wet ?y)))"""
    )
    (tmp_path / "training").mkdir()
    for size, name in [*((size, f"training/p{size}") for size in (3, 4, 5, 6)), (50, "large")]:
        pairs = [(f"c{i}", f"c{i + 1}") for i in range(size)]
        init = [f"(next {x} {y}) (link {x} {y}) (link {y} {x})" for x, y in pairs]
        goal, cells = [f"(wet {y})" for _, y in pairs], [f"c{i}" for i in range(size + 1)]
        (tmp_path / f"{name}.pddl").write_text(
            format_problem("row", cells, [*init, "(at c0)"], goal)
        )
        detour = ["(walk c0 c1) (walk c1 c0)"] * 5
        steps = [f"(walk {x} {y})" for x, y in pairs]
        steps += [f"(walk {y} {x}) (paint {x} {y})" for x, y in reversed(pairs)]
        (tmp_path / f"{name}.plan").write_text("\n".join(detour + steps))
    model = logic_reward.fit_problems(tmp_path / "training")
    plan = model.solve(tmp_path / "large.pddl")
    validate_plan(tmp_path / "domain.pddl", tmp_path / "large.pddl", plan)
    assert "where order := wet(X1) before wet(Y1) if next(Y1,X1)" in str(model)
    # The optimum walks to cell 49 and back, and paints 50 times.
    assert len(plan) == 49 * 2 + 50


def test_max_rules_bounds_rules_and_failures_warn(tmp_path):
    write_problems(tmp_path / "training", "gripper", [1, 2])
    with pytest.warns(UserWarning, match="do not solve 2 of the 2"):
        assert len(logic_reward.fit_problems(tmp_path / "training", max_rules=1).rules) == 1


def test_unsolvable_problems_raise(tmp_path):
    [path] = write_problems(tmp_path / "training", "gripper", [1])
    path.write_text(path.read_text().replace("(FREE LEFT) (FREE RIGHT)", ""))
    with pytest.raises(ValueError, match="found no non-empty plan"):
        logic_reward.fit_problems(tmp_path / "training")
