"""Find a plan by a decision list, and by a bounded best-first search that it can guide."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from logic_envs.pddl.matching import Query
from logic_envs.pddl.plans import find_violation
from logic_envs.pddl.structures import Fact, Problem, format_fact
from logic_reward.deadline import is_past_deadline
from logic_reward.planning.execution import Executor
from logic_reward.planning.rules import DecisionList

MAX_STORED_FACTS = 30_000_000
"""Bounds the memory of a search to about 3 GB."""
_NODE_OVERHEAD = 8
_MAX_LOOKAHEAD = 100_000
_MAX_WASTE_RATIO, _FREE_STEPS = 0.05, 200


class _Node(NamedTuple):
    changed: frozenset[Fact]
    """The facts whose values differ from the initial state."""
    steps: Sequence[Fact]
    parent: _Node | None
    depth: int


def find_plan(policy: DecisionList, problem: Problem, *, search: bool = False) -> list[Fact] | None:
    """Return a valid plan, or None. With `search`, a search follows if the rules alone fail."""
    executor = Executor(problem)
    rollout = executor.run_policy(policy)
    plan = None if rollout.missing_count else rollout.steps
    if plan is None and search:
        plan = search_plan(executor, policy)
    if plan is not None:
        _check_plan(executor, plan)
    return plan


def _check_plan(executor: Executor, plan: list[Fact]) -> None:
    """Replay `plan` against the domain's preconditions, which does not involve the matcher."""
    executor.reset()
    for step in plan:
        if cause := find_violation(executor.state, step):
            raise RuntimeError(f"The matcher selected {format_fact(step)}, but {cause}.")
        executor.state.apply_step(step)
    if not all(map(executor.state.is_true, executor.problem.goal)):
        raise RuntimeError("The plan ends before the goal holds.")


def search_plan(
    executor: Executor, policy: DecisionList | None = None, max_states: int | None = None
) -> list[Fact] | None:
    """Return a plan, or None if the states, the memory or the time run out first.

    This is best-first width search (Lipovetzky and Geffner 2017): a state comes first if it has a
    fact that no earlier state with as many missing goals had, and then if fewer goals are missing.
    The state at which the rules' rollout gets closest to the goal is one more successor.
    """
    executor.reset(policy.orderings if policy else ())
    space, root = _StateSpace(executor), _Node(frozenset(), (), None, 0)
    if not executor.state.missing_count:
        return []
    queue, visited, stored_count = [(False, 0, 0, 0, root)], {root.changed}, 0
    seen_facts: dict[int, set[Fact]] = defaultdict(set)
    while queue and stored_count < MAX_STORED_FACTS and not is_past_deadline():
        is_stale, *_, node = heapq.heappop(queue)
        # A step of the rules takes far longer than generating a state, so their waste is bounded.
        use_rules = (
            not is_stale and space.wasted_steps < _MAX_WASTE_RATIO * len(visited) + _FREE_STEPS
        )
        for child, missing_count in space.iter_children(node, policy if use_rules else None):
            if not missing_count:
                return _list_steps(child)
            if child.changed in visited:
                continue
            visited.add(child.changed)
            stored_count += len(child.changed) + _NODE_OVERHEAD
            if len(visited) == max_states or stored_count >= MAX_STORED_FACTS:
                return None
            has_no_new_fact = child.changed <= seen_facts[missing_count]
            seen_facts[missing_count] |= child.changed
            heapq.heappush(
                queue, (has_no_new_fact, missing_count, child.depth, len(visited), child)
            )
    return None


class _StateSpace:
    """Generates successors by moving the executor's one indexed state between nodes."""

    def __init__(self, executor: Executor) -> None:
        self._executor, self._actions = executor, executor.problem.domain.actions
        self.wasted_steps = 0
        """The number of rollouts, plus their steps after the state closest to the goal."""
        self._initial = frozenset(executor.state.list_fluents())
        self._current: frozenset[Fact] = frozenset()
        self._goals = {(goal[:2], goal.positive) for goal in executor.problem.goal}
        self._queries = {
            name: executor.bind_query(Query(x.conditions, tuple(x.parameters), find_all=True))
            for name, x in self._actions.items()
        }

    def iter_children(
        self, node: _Node, policy: DecisionList | None
    ) -> Iterator[tuple[_Node, int]]:
        """Yield each successor of `node`, with its number of missing goals."""
        state = self._executor.state
        self._restore_state(node.changed)
        missing_count = state.missing_count
        if policy:
            steps, best = [], (missing_count, 0)
            for _, step in islice(self._executor.iter_steps(policy), _MAX_LOOKAHEAD):
                steps.append(step)
                best = min(best, (state.missing_count, len(steps)))
            self.wasted_steps += 1 + len(steps) - best[1]
            self._current = self._initial.symmetric_difference(state.list_fluents())
            self._restore_state(node.changed)
            yield self._make_child(node, steps[: best[1]], missing_count)
        for name, find_arguments in self._queries.items():
            for arguments in find_arguments():
                yield self._make_child(node, [(name, arguments)], missing_count)

    def _make_child(self, node: _Node, steps: list[Fact], missing_count: int) -> tuple[_Node, int]:
        values: dict[Fact, bool] = {}
        for name, arguments in steps:
            deleted, added = self._actions[name].ground_effects(arguments)
            values |= dict.fromkeys(deleted, False) | dict.fromkeys(added, True)
        flipped = []
        for fact, value in values.items():
            if value != ((fact in self._initial) != (fact in node.changed)):
                flipped.append(fact)
                missing_count += ((fact, not value) in self._goals) - ((fact, value) in self._goals)
        changed = node.changed.symmetric_difference(flipped)
        return _Node(changed, steps, node, node.depth + len(steps)), missing_count

    def _restore_state(self, changed: frozenset[Fact]) -> None:
        # Sorted, so that the order of the rows does not depend on the hashes of strings.
        for fact in sorted(changed ^ self._current):
            self._executor.state.set_fact(fact, (fact in self._initial) != (fact in changed))
        self._current = changed


def _list_steps(node: _Node | None) -> list[Fact]:
    segments = []
    while node:
        segments.append(node.steps)
        node = node.parent
    return [step for segment in reversed(segments) for step in segment]
