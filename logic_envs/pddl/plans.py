"""Read plan files, pair them with their problems, and check them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from logic_envs.pddl.problems import iter_files, read_problem
from logic_envs.pddl.sources import Source
from logic_envs.pddl.state import State
from logic_envs.pddl.structures import TYPE, Domain, Fact, Problem, format_fact

PLAN_SUFFIXES = (".plan", ".soln")
# Planners may put a step number or time before an action, and a duration after it.
_STEP = re.compile(r"(?:(?<![\d.])\d[\d.]*\s*[:.]\s*)?\(\s*([^()\s][^()]*)\)(?:\s*\[[^][]*\])?")


@dataclass(frozen=True)
class Plan:
    """The steps of a plan file, and the line number of each."""

    source: Source
    steps: list[Fact]
    lines: list[int]

    @classmethod
    def from_file(cls, path: Path) -> Plan:
        plan = cls(Source.from_file(path), [], [])
        for line, text in enumerate(plan.source.text.split("\n"), start=1):
            if unparsed := _STEP.sub("", text).strip():
                cause = f"expected a step like (action a b), not {unparsed[:40]!r}"
                raise plan.source.make_error(cause, line)
            for name, *arguments in map(str.split, _STEP.findall(text)):
                plan.steps.append((name, tuple(arguments)))
                plan.lines.append(line)
        return plan

    def check_solves(self, problem: Problem) -> None:
        """Raise `ValueError` unless each step is applicable, and the goal holds after the last."""
        state, path = State(problem), problem.source.path
        for line, step in zip(self.lines, self.steps, strict=True):
            if cause := find_violation(state, step):
                message = f"{format_fact(step)} is not applicable in {path}: {cause}"
                raise self.source.make_error(message, line)
            state.apply_step(step)
        if state.missing_count:
            cause = f"the plan ends before the goal of {path} holds"
            raise self.source.make_error(cause, self.lines[-1])


def find_violation(state: State, step: Fact) -> str | None:
    """Return why `step` is not applicable in `state`, or None if it is."""
    actions, (name, arguments) = state.problem.domain.actions, step
    if name not in actions or len(arguments) != len(actions[name].parameters):
        forms = (format_fact((name, tuple(action.parameters))) for name, action in actions.items())
        return f"the actions are {', '.join(forms)}"
    values = actions[name].bind_arguments(arguments)
    for condition in reversed(actions[name].conditions):  # The types come last.
        if not state.is_true(literal := condition.substitute(values)):
            if literal.kind == TYPE:
                return f"there is no {literal.predicate} {literal.arguments[0]}"
            return f"{literal} does not hold"
    return None


def format_plan(problem: Problem, steps: Sequence[Fact]) -> str:
    """Format a plan as the planning competitions do: one step a line, and then its cost."""
    kind = "general" if problem.has_metric else "unit"
    cost = f"; cost = {problem.compute_cost(steps):.15g} ({kind} cost)"
    return "\n".join([*map(format_fact, steps), cost])


def read_plans(
    directory: str | Path, domain: str | Path | Domain | None = None
) -> list[tuple[Problem, list[Fact]]]:
    """Return each non-empty plan under `directory` with the problem that it solves."""
    problems = defaultdict(list)
    for path in iter_files(directory, [".pddl"]):
        problems[_get_stem(path)].append(path)
    plans = map(Plan.from_file, iter_files(directory, PLAN_SUFFIXES))
    return [
        (_match_problem(plan, problems[_get_stem(plan.source.path)], domain), plan.steps)
        for plan in plans
        if plan.steps
    ]


def _get_stem(path: Path) -> str:
    return path.stem.lower().removesuffix(".pddl")


def _match_problem(plan: Plan, paths: list[Path], domain: str | Path | Domain | None) -> Problem:
    """Return the one problem among `paths` that `plan` solves."""
    if not paths:
        raise plan.source.make_error(
            f"found no problem {_get_stem(plan.source.path)}.pddl for this plan"
        )
    solved, errors = {}, []
    # A problem in the plan's directory takes precedence, so the others need not be read.
    for path in sorted(paths, key=lambda path: path.parent != plan.source.path.parent):
        try:
            problem = read_problem(path, domain)
            plan.check_solves(problem)
        except (ValueError, FileNotFoundError) as error:
            errors.append(error)
            continue
        if path.parent == plan.source.path.parent:
            return problem
        solved[path] = problem
    if not solved:
        raise type(errors[0])("\n".join(dict.fromkeys(map(str, errors))))
    if len(solved) > 1:
        names = " and ".join(map(str, solved))
        raise plan.source.make_error(f"the plan solves {names}; move it to its problem's directory")
    return solved.popitem()[1]
