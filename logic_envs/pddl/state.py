"""A mutable state whose facts are indexed by any subset of their arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from logic_envs.pddl.structures import (
    EQUALITY,
    GOAL,
    NEGATED,
    REACHABLE,
    READY,
    STATE,
    TYPE,
    UNACHIEVED,
    Fact,
    Literal,
    Problem,
    Row,
)

Rows = dict[Row, None]
"""A set in insertion order, so that no result depends on the hashes of strings."""


class Relation:
    """A set of rows. Each index is built on first use, and then updated incrementally."""

    __slots__ = ("_indexes", "change_bit", "rows")

    def __init__(self, rows: Iterable[Row], change_bit: int) -> None:
        self.rows: Rows = dict.fromkeys(rows)
        self.change_bit = change_bit
        """The bit of `State.changes` that a deletion sets. An insertion sets the next one."""
        self._indexes: dict[tuple[int, ...], tuple[Callable[[Row], Any], dict[Any, Rows]]] = {}

    def get_index(self, columns: tuple[int, ...]) -> dict[Any, Rows]:
        """Return the rows grouped by their values in `columns`. No group is empty."""
        if columns not in self._indexes:
            get_key, index = self._indexes[columns] = itemgetter(*columns), {}
            for row in self.rows:
                index.setdefault(get_key(row), {})[row] = None
        return self._indexes[columns][1]

    def set_row(self, row: Row, value: bool) -> int:
        """Insert or delete `row`. Return the bit for that change, or 0 if there was none."""
        if (row in self.rows) == value:
            return 0
        if value:
            self.rows[row] = None
            for get_key, index in self._indexes.values():
                index.setdefault(get_key(row), {})[row] = None
            return self.change_bit << 1
        del self.rows[row]
        for get_key, index in self._indexes.values():
            group = index[key := get_key(row)]
            del group[row]
            if not group:
                del index[key]
        return self.change_bit

    def replace_rows(self, rows: Iterable[Row]) -> None:
        """Replace the rows in place, since compiled queries hold the dictionaries."""
        self.rows.clear()
        self.rows.update(dict.fromkeys(rows))
        for get_key, index in self._indexes.values():
            index.clear()
            for row in self.rows:
                index.setdefault(get_key(row), {})[row] = None


class State:
    """The facts of a problem, and its progress on each goal.

    A goal is `unachieved` until it holds and all the goals that precede it are achieved. It is
    `ready` while it is unachieved and they are. By default no goal precedes another.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.changes = 0
        """The union of the relations' change bits since a caller last cleared it."""
        self.fingerprint = 0
        """A hash of the facts that differ from the initial state."""
        self.missing_count = 0
        """The number of goal literals that do not hold."""
        self._relations: dict[tuple[str, str], Relation] = {}
        self._fluents = {
            name: self.get_relation(STATE, name) for name in sorted(problem.domain.fluents)
        }
        self._goals = {goal.to_goal(GOAL)[:2]: goal for goal in problem.goal}
        self._goals_by_fact: dict[Fact, list[Fact]] = {}
        for key, goal in self._goals.items():
            self._goals_by_fact.setdefault(goal[:2], []).append(key)
        self._progress = {
            name: (self.get_relation(UNACHIEVED, name), self.get_relation(READY, name))
            for name in dict.fromkeys(name for name, _ in self._goals)
        }
        self.set_goal_order(())

    def get_relation(self, kind: str, name: str) -> Relation:
        if (relation := self._relations.get((kind, name))) is None:
            rows = self._list_initial_rows(kind, name)
            relation = self._relations[kind, name] = Relation(rows, 4 ** len(self._relations))
        return relation

    def is_true(self, literal: Literal) -> bool:
        """Return whether the ground `literal` holds."""
        rows = self.get_relation(literal.kind, literal.predicate).rows
        return (literal.arguments in rows) == literal.positive

    def apply_step(self, step: Fact) -> None:
        """Apply the effects of `step`, without checking its preconditions."""
        deleted, added = self.problem.domain.actions[step[0]].ground_effects(step[1])
        for fact in deleted:
            if fact not in added:
                self.set_fact(fact, False)
        for fact in added:
            self.set_fact(fact, True)

    def set_fact(self, fact: Fact, value: bool) -> None:
        if change := self._fluents[fact[0]].set_row(fact[1], value):
            self.changes |= change
            self.fingerprint ^= hash(fact)
            for goal in self._goals_by_fact.get(fact, ()):
                self._holds[goal] = holds = self._goals[goal].positive == value
                self.missing_count += -1 if holds else 1
                self._update_progress([goal])

    def list_fluents(self) -> list[Fact]:
        return [(name, row) for name, relation in self._fluents.items() for row in relation.rows]

    def set_goal_order(self, pairs: Iterable[tuple[Fact, Fact]]) -> None:
        """Make each pair's first goal precede its second, and restore the initial state."""
        self._successors: Mapping[Fact, list[Fact]] = {goal: [] for goal in self._goals}
        for earlier, later in pairs:
            self._successors[earlier].append(later)
        self._initial_progress: tuple[Any, ...] | None = None
        self.reset()

    def reset(self) -> None:
        """Restore the initial state."""
        for name, relation in self._fluents.items():
            relation.replace_rows(self.problem.init[name])
        self._initial_progress = self._initial_progress or self._compute_initial_progress()
        holds, waiting, rows = self._initial_progress
        self._holds: dict[Fact, bool] = holds.copy()
        self._waiting: dict[Fact, int] = waiting.copy()
        for relation, initial_rows in rows:
            relation.replace_rows(initial_rows)
        self.missing_count = len(holds) - sum(holds.values())
        self.fingerprint = self.changes = 0

    def _compute_initial_progress(self) -> tuple[Any, ...]:
        self._holds = {key: self.is_true(goal) for key, goal in self._goals.items()}
        self._waiting = dict.fromkeys(self._goals, 0)
        for successors in self._successors.values():
            for goal in successors:
                self._waiting[goal] += 1
        for name, (unachieved, ready) in self._progress.items():
            unachieved.replace_rows(self.get_relation(GOAL, name).rows)
            ready.replace_rows(())
        self._update_progress(list(reversed(self._goals)))
        rows = [
            (relation, [*relation.rows]) for pair in self._progress.values() for relation in pair
        ]
        return self._holds, self._waiting, rows

    def _update_progress(self, pending: list[Fact]) -> None:
        while pending:
            name, row = goal = pending.pop()
            unachieved, ready = self._progress[name]
            is_waiting, holds = self._waiting[goal] > 0, self._holds[goal]
            self.changes |= ready.set_row(row, not (is_waiting or holds))
            if change := unachieved.set_row(row, is_unachieved := is_waiting or not holds):
                self.changes |= change
                for successor in self._successors[goal]:
                    self._waiting[successor] += 1 if is_unachieved else -1
                    pending.append(successor)

    def _list_initial_rows(self, kind: str, name: str) -> Sequence[Row]:
        objects, domain = self.problem.objects, self.problem.domain
        if kind == TYPE:
            types = {other for other in set(objects.values()) if domain.is_subtype(other, name)}
            return [(item,) for item, type_name in objects.items() if type_name in types]
        if kind == REACHABLE:
            return []
        if kind == STATE:
            return (
                [(item, item) for item in objects] if name == EQUALITY else self.problem.init[name]
            )
        key = name.removeprefix(NEGATED), not name.startswith(NEGATED)
        return [
            goal.arguments for goal in self.problem.goal if (goal.predicate, goal.positive) == key
        ]
