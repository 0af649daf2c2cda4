"""Fit a decision list to problems, with or without plans."""

from __future__ import annotations

import random
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice

from logic_envs.pddl.matching import QueryCompiler
from logic_envs.pddl.state import State
from logic_envs.pddl.structures import STATE, Fact, Problem
from logic_reward.deadline import is_past_deadline, share_remaining_time
from logic_reward.planning.config import PlanningConfig
from logic_reward.planning.edits import PolicyEditor
from logic_reward.planning.execution import Executor
from logic_reward.planning.regression import convert_to_toward, propose_rules
from logic_reward.planning.rules import DecisionList
from logic_reward.planning.search import search_plan
from logic_reward.planning.selection import LocalSearch, select_initial_policy
from logic_reward.planning.simplification import simplify_policy

_MAX_SEARCH_FAILURES = 3
_MOVES_PER_OBJECT = 3
_TEACHER_TIME_SHARE, _EDIT_TIME_SHARE, _REPAIR_TIME_SHARE = 0.4, 0.6, 0.2


def learn_policy(
    problems: Sequence[Problem],
    teacher_plans: Mapping[Problem, Sequence[Fact]],
    config: PlanningConfig,
    seed: int,
) -> tuple[DecisionList, list[Problem]]:
    """Return the decision list with the best rollouts, and the problems that it was seen to fail.

    Each round proposes rules from the teacher's plans and from the rules' own cheaper ones, and
    edits the list on a sample of the problems and on those that it has failed.
    """
    problems = sorted(problems, key=lambda x: (x not in teacher_plans, _measure_size(x)))
    problems = sorted(problems[: config.validation_count], key=_measure_size)
    learner = _Learner(problems, teacher_plans, config, random.Random(seed))
    best = latest = learner.run_round(None)
    for _ in range(config.max_rounds - 1):
        if is_past_deadline():
            break
        learner.add_evidence(latest, best)
        latest = learner.run_round(best)
        best = min(best, latest, key=lambda search: search.score)
        # Further rounds repair rare failures, not rules that fail on most problems.
        if not 0 < 2 * len(latest.failed_indices) < len(latest.outcomes):
            break
    final = learner.finalize_policy(best)
    return final.policy, [problems[x] for x in final.failed_indices if x < len(problems)]


class _Learner:
    """Holds the executors of the problems and of their perturbed copies, and the known plans."""

    def __init__(
        self,
        problems: Sequence[Problem],
        teacher_plans: Mapping[Problem, Sequence[Fact]],
        config: PlanningConfig,
        rng: random.Random,
    ) -> None:
        self._domain, self._config, self._rng = problems[0].domain, config, rng
        compiler = QueryCompiler(State(problems[-1]))
        self._originals = [Executor(problem, compiler) for problem in problems]
        plans = {x: teacher_plans[x.problem] for x in self._originals if x.problem in teacher_plans}
        with share_remaining_time(_TEACHER_TIME_SHARE):
            count = 2 * config.problem_count
            self._plans = plans or _solve_small_problems(self._originals, None, count, config)
        if not self._plans:
            raise ValueError(
                f"The search found no non-empty plan within {config.max_teacher_states:,} states "
                f"for the smallest problems, such as {problems[0].source.path}. Add smaller "
                "problems, or plans."
            )
        sources = islice(cycle(reversed(self._originals)), config.validation_count - len(problems))
        copies = [Executor(_perturb_problem(executor, rng), compiler) for executor in sources]
        self._executors = self._originals + copies
        self._active = rng.sample(self._executors, min(len(self._executors), config.problem_count))
        self._own_plans: dict[Executor, Sequence[Fact]] = {}

    def run_round(self, best: LocalSearch | None) -> LocalSearch:
        """Edit the best list so far, or a new one. Return its results on all the problems."""
        proposals = propose_rules([*self._plans.items(), *self._own_plans.items()], self._config)
        if not proposals.chains:
            raise ValueError("No step of the plans leads to an unachieved goal: nothing to learn.")
        policy = best.policy if best else select_initial_policy(proposals, self._active, self._rng)
        search = LocalSearch(policy, self._active, self._config, self._rng)
        with share_remaining_time(_EDIT_TIME_SHARE):
            search.improve_policy(PolicyEditor(self._domain, proposals, self._rng))
        return self._validate_policy(search.policy)

    def finalize_policy(self, best: LocalSearch) -> LocalSearch:
        """Drop unneeded rules, add fallbacks, and simplify unless that causes a failure."""
        best.drop_rules()
        # Small problems may need only single moves, where large ones need whole paths.
        fallbacks = (convert_to_toward(rule, self._domain) for rule in best.policy.rules)
        rules = (*best.policy.rules, *filter(None, fallbacks))
        policy = best.policy._replace(rules=rules[: self._config.max_rules])
        runs = [(x, y.rollout.steps) for x, y in zip(self._executors, best.outcomes, strict=True)]
        states = [*self._plans.items(), *runs[len(self._originals) :]]
        simplified = self._validate_policy(simplify_policy(policy, states))
        if len(simplified.failed_indices) > len(best.failed_indices):
            return self._validate_policy(policy)
        return simplified

    def _validate_policy(self, policy: DecisionList) -> LocalSearch:
        return LocalSearch(policy, self._executors, self._config, self._rng)

    def add_evidence(self, latest: LocalSearch, best: LocalSearch) -> None:
        """Activate and solve problems that `latest` failed, and keep cheaper plans of `best`."""
        config, plans = self._config, self._plans
        failed = [self._executors[index] for index in latest.failed_indices]
        inactive = [executor for executor in failed if executor not in self._active]
        self._active += self._rng.sample(inactive, min(len(inactive), config.problem_count // 2))
        # No plan so far may show what to do in the states where the rules fail.
        unsolved = [executor for executor in failed if executor not in plans]
        with share_remaining_time(_REPAIR_TIME_SHARE):
            plans |= _solve_small_problems(unsolved, best.policy, config.repair_count, config)
        for executor, (_, rollout) in zip(self._originals, best.outcomes, strict=False):
            cost, known = executor.problem.compute_cost, plans.get(executor)
            if not rollout.missing_count and (known is None or cost(rollout.steps) < cost(known)):
                self._own_plans[executor] = rollout.steps


def _perturb_problem(executor: Executor, rng: random.Random) -> Problem:
    """Return the problem after random reversible moves, with its facts in a random order.

    The order changes the match that each rule finds first.
    """
    problem, state = executor.problem, executor.state
    executor.reset()
    for navigator in executor.navigators.values():
        for _ in range(_MOVES_PER_OBJECT * len(problem.objects) if navigator.positions.rows else 0):
            if steps := navigator.list_reversible_steps(rng.choice([*navigator.positions.rows])):
                state.apply_step(rng.choice(steps))
    init = {name: [*state.get_relation(STATE, name).rows] for name in problem.init}
    return replace(
        problem,
        objects=dict(rng.sample([*problem.objects.items()], len(problem.objects))),
        init={name: rng.sample(rows, len(rows)) for name, rows in init.items()},
        goal=tuple(rng.sample(problem.goal, len(problem.goal))),
    )


def _measure_size(problem: Problem) -> int:
    return len(problem.objects) + len(problem.goal)


def _solve_small_problems(
    executors: Sequence[Executor], policy: DecisionList | None, count: int, config: PlanningConfig
) -> dict[Executor, Sequence[Fact]]:
    """Search for `count` plans in ascending order of size, until several searches have failed."""
    plans: dict[Executor, Sequence[Fact]] = {}
    failure_count = 0
    for executor in sorted(executors, key=lambda executor: _measure_size(executor.problem)):
        plan = search_plan(executor, policy, config.max_teacher_states)
        if plan:
            plans[executor] = plan
        failure_count += plan is None
        if failure_count == _MAX_SEARCH_FAILURES or len(plans) == count:
            break
    return plans
