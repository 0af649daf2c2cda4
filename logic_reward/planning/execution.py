"""Run a decision list on a problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from logic_envs.pddl.matching import Query, QueryCompiler
from logic_envs.pddl.state import State
from logic_envs.pddl.structures import REACHABLE, STATE, WILDCARD, Fact, Literal, Problem, Row
from logic_reward.deadline import is_past_deadline
from logic_reward.planning.movement import Navigator, find_movements
from logic_reward.planning.rules import DecisionList, GoalOrdering, PlanningRule

MAX_PLAN_LENGTH = 1_000_000
_DEADLINE_INTERVAL = 256


class Rollout(NamedTuple):
    """The steps that a decision list took, and the index of the rule behind each."""

    steps: list[Fact]
    rule_indices: list[int]
    missing_count: int
    """The lowest number of goal literals that did not hold. It is 0 if the steps are a plan."""


class Executor:
    """Holds the state of one problem, and the queries that are bound to it.

    Args:
        problem: The problem to run rules on.
        compiler: Shares compiled queries between the problems of one domain.
    """

    def __init__(self, problem: Problem, compiler: QueryCompiler | None = None) -> None:
        self.problem, self.state = problem, State(problem)
        self.compiler = compiler or QueryCompiler(self.state)
        self.navigators = {
            name: Navigator(movement, self.state, self.compiler)
            for name, movement in find_movements(problem.domain).items()
        }
        self._orderings: tuple[GoalOrdering, ...] = ()
        self._selectors: dict[PlanningRule, tuple[Callable[[], Fact | None], int]] = {}

    def reset(self, orderings: tuple[GoalOrdering, ...] = ()) -> None:
        """Restore the initial state, with the goals in the order of `orderings`."""
        for navigator in self.navigators.values():
            navigator.clear_reachable()
        if orderings == self._orderings:
            self.state.reset()
        else:
            self.state.set_goal_order(pair for item in orderings for pair in self.list_pairs(item))
            self._orderings = orderings

    def run_policy(self, policy: DecisionList, max_steps: int = MAX_PLAN_LENGTH) -> Rollout:
        """Run `policy` from the initial state."""
        self.reset(policy.orderings)
        rollout, missing_count = Rollout([], [], 0), self.state.missing_count
        for index, step in self.iter_steps(policy):
            rollout.steps.append(step)
            rollout.rule_indices.append(index)
            if self.state.missing_count < missing_count:
                missing_count = self.state.missing_count
            if len(rollout.steps) >= max_steps:
                break
        return rollout._replace(missing_count=missing_count)

    def iter_steps(self, policy: DecisionList) -> Iterator[tuple[int, Fact]]:
        """Apply and yield each rule's index and step, up to the goal, a cycle or a dead end.

        A rule that does not match is skipped until a change could make one of its literals true.
        """
        state, selectors = self.state, [self.get_selector(rule) for rule in policy.rules]
        is_blocked = [False] * len(selectors)
        woken_rules: dict[int, list[int]] = {}
        visited = set[int]()
        while state.missing_count and state.fingerprint not in visited:
            visited.add(state.fingerprint)
            if not len(visited) % _DEADLINE_INTERVAL and is_past_deadline():
                return
            for index, blocked in enumerate(is_blocked):
                if not blocked:
                    if step := selectors[index][0]():
                        break
                    is_blocked[index] = True
            else:
                return
            state.changes = 0
            state.apply_step(step)
            if (woken := woken_rules.get(changes := state.changes)) is None:
                woken = [other for other, (_, mask) in enumerate(selectors) if mask & changes]
                woken_rules[changes] = woken
            for other in woken:
                is_blocked[other] = False
            yield index, step

    def list_pairs(self, ordering: GoalOrdering) -> list[tuple[Fact, Fact]]:
        """Return the pairs of distinct goals that `ordering` applies to."""
        earlier, later, conditions = ordering
        outputs, arity = earlier.arguments + later.arguments, len(earlier.arguments)
        rows = self.bind_query(Query((earlier, later, *conditions), outputs, find_all=True))()
        pairs = (((earlier.predicate, row[:arity]), (later.predicate, row[arity:])) for row in rows)
        return [pair for pair in dict.fromkeys(pairs) if pair[0] != pair[1]]

    def find_match(self, rule: PlanningRule, step: Fact) -> dict[str, str]:
        """Return values of the variables with which `rule` selects `step` in the current state."""
        path = self._bind_toward_rule(rule)() if rule.is_toward else None
        terms = (*rule.arguments, *(term for literal in rule.body for term in literal.variables))
        match = self.bind_query(Query(rule.body, terms, rule.arguments))
        return dict(zip(terms, match(path[1] if path else step[1]), strict=True))

    def bind_query(self, query: Query) -> Callable[..., Any]:
        match = self.compiler.bind_query(query, self.state)
        names = {literal.predicate for literal in query.literals if literal.kind == REACHABLE}

        def update_and_match(row: Row = ()) -> Any:
            for name in names:
                self.navigators[name].update_reachable()
            return match(row)

        return update_and_match if names else match

    def get_selector(self, rule: PlanningRule) -> tuple[Callable[[], Fact | None], int]:
        """Return a function for the rule's step or None, and the changes that can enable it."""
        if (selector := self._selectors.get(rule)) is None:
            literals = (*rule.body, *rule.list_preconditions(self.problem.domain))
            if rule.is_toward:
                find_path = self._bind_toward_rule(rule)

                def select_step() -> Fact | None:
                    return path[0] if (path := find_path()) else None

                literals += tuple(self.navigators[rule.action].fluent_conditions)
            else:
                select_step = self._bind_action_rule(rule, literals)
            mask = 0
            for literal in literals:
                kind = STATE if literal.kind == REACHABLE else literal.kind
                bit = self.state.get_relation(kind, literal.predicate).change_bit
                mask |= 3 * bit if literal.kind == REACHABLE else bit << literal.positive
            selector = self._selectors[rule] = select_step, mask
        return selector

    def _bind_action_rule(
        self, rule: PlanningRule, literals: tuple[Literal, ...]
    ) -> Callable[[], Fact | None]:
        match, name = self.bind_query(Query(literals, rule.arguments)), rule.action
        return lambda: None if (row := match()) is None else (name, row)

    def _bind_toward_rule(self, rule: PlanningRule) -> Callable[[], tuple[Fact, Row] | None]:
        navigator = self.navigators[rule.action]
        # The location is a wildcard, so this query finds the agents that have any target.
        agent: Row = tuple(
            WILDCARD if column == navigator.movement.column else term
            for column, term in enumerate(rule.arguments)
        )
        match_any = self.bind_query(Query(rule.body))
        match_agent = self.bind_query(Query(rule.body, inputs=agent))
        match_target = self.bind_query(Query(rule.body, inputs=rule.arguments))

        def find_path() -> tuple[Fact, Row] | None:
            if match_any() is None:
                return None
            sources = [row for row in navigator.positions.rows if match_agent(row) is not None]
            return navigator.find_first_step(sources, match_target)

        return find_path
