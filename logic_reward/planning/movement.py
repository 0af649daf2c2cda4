"""Recognise the actions that move an object, and find shortest paths through them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from logic_envs.pddl.matching import Query, QueryCompiler
from logic_envs.pddl.state import Rows, State
from logic_envs.pddl.structures import REACHABLE, STATE, Action, Domain, Fact, Literal, Row


class Move(NamedTuple):
    """An action that replaces the atom `source` by `target`, which differs in one argument."""

    action: Action
    source: Literal
    target: Literal


@dataclass(frozen=True)
class Movement:
    """The moves of one predicate. Its `column` is the location, and the others are the agent."""

    predicate: str
    column: int
    moves: tuple[Move, ...]
    has_graph: bool
    """Whether a static relation restricts the moves, so that a path may need several."""


@lru_cache(maxsize=16)
def find_movements(domain: Domain) -> dict[str, Movement]:
    """Return the movement of each predicate that has one. A move affects no third object."""
    groups: dict[tuple[str, int], list[Move]] = {}
    for action in domain.actions.values():
        affected = {term for effect in action.effects for term in effect.variables}
        for source, target in product(action.preconditions, action.effects):
            if not (
                source.positive
                and target.positive
                and source.predicate == target.predicate
                and source.negate() in action.effects
                and affected <= {*source.arguments, *target.arguments}
            ):
                continue
            columns = [i for i, term in enumerate(source.arguments) if term != target.arguments[i]]
            if len(columns) == 1:
                key = source.predicate, columns[0]
                groups.setdefault(key, []).append(Move(action, source, target))
                break
    movements: dict[str, Movement] = {}
    for (predicate, column), moves in groups.items():
        has_graph = any(
            literal.predicate in domain.predicates.keys() - domain.fluents
            and len(literal.arguments) > 1
            for move in moves
            for literal in move.action.preconditions
        )
        movements.setdefault(predicate, Movement(predicate, column, tuple(moves), has_graph))
    return movements


def map_move_predicates(domain: Domain) -> dict[str, str]:
    """Map the name of each action that is a move to its movement's predicate."""
    movements = find_movements(domain).items()
    return {move.action.name: name for name, movement in movements for move in movement.moves}


_Edge = tuple[Row, Fact, list[tuple[Rows, Row, bool]]]
"""The next position, the step that leads to it, and that step's fluent preconditions."""


class Navigator:
    """Searches the graph whose nodes are the atoms of a movement's predicate, in one problem."""

    def __init__(self, movement: Movement, state: State, compiler: QueryCompiler) -> None:
        self.movement = movement
        self.positions = state.get_relation(STATE, movement.predicate)
        self.fluent_conditions = [Literal(movement.predicate, ())]
        """The literals whose changes can open a path."""
        self._state = state
        self._edges: dict[Row, list[_Edge]] = {}
        self._regions: dict[Row, frozenset[Row]] = {}
        self._reachable = state.get_relation(REACHABLE, movement.predicate)
        self._path_counts = Counter[Row]()
        """For each reachable position, the number of `_sources` that lead to it."""
        self._sources: set[Row] = set()
        self._fingerprint: int | None = None
        self._queries = []
        for action, source, target in movement.moves:
            fluents = [
                x for x in action.preconditions if x.predicate in state.problem.domain.fluents
            ]
            static = tuple(literal for literal in action.conditions if literal not in fluents)
            query = Query(static, (*action.parameters, *target.arguments), source.arguments, True)
            fluents.remove(source)
            self.fluent_conditions += fluents
            self._queries.append((action, compiler.bind_query(query, state), fluents))

    def find_first_step(
        self, sources: Iterable[Row], is_target: Callable[[Row], Any]
    ) -> tuple[Fact, Row] | None:
        """Return the first step to the nearest other position that `is_target` matches, and it."""
        frontier: list[tuple[Row, Fact | None]] = [(source, None) for source in sources]
        visited = {source for source, _ in frontier}
        for position, first_step in frontier:
            for successor, step, conditions in self._get_edges(position):
                if successor in visited:
                    continue
                for rows, row, value in conditions:
                    if (row in rows) != value:
                        break
                else:
                    if is_target(successor) is not None:
                        return first_step or step, successor
                    visited.add(successor)
                    frontier.append((successor, first_step or step))
        return None

    def list_reversible_steps(self, position: Row) -> list[Fact]:
        """Return the applicable moves from `position` after which a move can lead back to it."""
        return [
            step
            for successor, step, conditions in self._get_edges(position)
            if all((row in rows) == value for rows, row, value in conditions)
            and any(edge[0] == position for edge in self._get_edges(successor))
        ]

    def get_region(self, source: Row) -> frozenset[Row]:
        """Return the positions to which the static relations allow a path from `source`."""
        if source not in self._regions:
            reached, frontier = {source}, [source]
            for position in frontier:
                successors = {edge[0] for edge in self._get_edges(position)} - reached
                # A known region is closed, so its positions need no expansion.
                for known in successors & self._regions.keys():
                    if known not in reached:
                        reached |= self._regions[known]
                frontier += successors - reached
                reached |= successors
            self._regions[source] = frozenset(reached)
        return self._regions[source]

    def update_reachable(self) -> None:
        """Make the `reachable` relation the union of the regions of the current positions."""
        if self._fingerprint == self._state.fingerprint:
            return
        sources, self._fingerprint = set(self.positions.rows), self._state.fingerprint
        lost = Counter(map(self.get_region, self._sources - sources))
        gained = Counter(map(self.get_region, sources - self._sources))
        changes = [(row, 1) for region in (gained - lost).elements() for row in region]
        changes += [(row, -1) for region in (lost - gained).elements() for row in region]
        for row, change in sorted(changes):
            self._path_counts[row] += change
            self._reachable.set_row(row, self._path_counts[row] > 0)
        self._sources = sources

    def clear_reachable(self) -> None:
        """Empty the `reachable` relation, so that its order does not depend on earlier rollouts."""
        if self._sources:
            self._reachable.replace_rows(())
            self._path_counts, self._sources = Counter(), set()
        self._fingerprint = None

    def _get_edges(self, position: Row) -> list[_Edge]:
        if (edges := self._edges.get(position)) is None:
            edges = self._edges[position] = []
            for action, find_steps, fluents in self._queries:
                arity = len(action.parameters)
                for row in find_steps(position):
                    conditions = (
                        self._ground_conditions(action, row[:arity], fluents) if fluents else []
                    )
                    edges.append((row[arity:], (action.name, row[:arity]), conditions))
        return edges

    def _ground_conditions(self, action: Action, row: Row, literals: list[Literal]) -> Any:
        values = action.bind_arguments(row)
        return [
            (
                self._state.get_relation(STATE, literal.predicate).rows,
                literal.substitute(values).arguments,
                literal.positive,
            )
            for literal in literals
        ]
