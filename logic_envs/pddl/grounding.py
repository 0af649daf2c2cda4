"""Enumerate the atoms and actions of a small problem, as arrays for the env."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from logic_envs.core.options import TooLargeError
from logic_envs.pddl.matching import Query, QueryCompiler
from logic_envs.pddl.state import State
from logic_envs.pddl.structures import TYPE, Fact, Literal, Problem

MAX_GROUND_ACTIONS = 100_000


@dataclass(frozen=True, eq=False)
class GroundProblem:
    """A problem over numbered literals: 2i states that atom i holds, and 2i + 1 that it does not.

    One more literal, which always holds, pads the rows of `preconditions` and `effects`.
    """

    problem: Problem
    atoms: list[Fact]
    actions: list[Fact]
    """The ground actions whose static preconditions hold."""
    initial_state: np.ndarray
    """`[2 * atoms + 2]`: the value of each literal."""
    goal: np.ndarray
    preconditions: np.ndarray
    effects: np.ndarray
    costs: np.ndarray

    def mask_applicable(self, state: np.ndarray) -> np.ndarray:
        return np.asarray(state[self.preconditions].all(axis=1))

    def apply_action(self, state: np.ndarray, index: int) -> None:
        state[self.effects[index] ^ 1], state[self.effects[index]] = False, True

    def is_dead_end(self, state: np.ndarray) -> bool:
        """Return whether the goal is unreachable even if no action made a literal false."""
        reached, count = state.copy(), -1
        while not reached[self.goal].all():
            if count == (count := reached.sum()):
                return True
            reached[self.effects[self.mask_applicable(reached)]] = True
        return False


def ground_problem(problem: Problem) -> GroundProblem:
    domain, state, actions = problem.domain, State(problem), list[Fact]()
    compiler = QueryCompiler(state)
    for name, action in domain.actions.items():
        static = [
            x for x in action.conditions if x.kind == TYPE or x.predicate not in domain.fluents
        ]
        rows = compiler.bind_query(
            Query(tuple(static), tuple(action.parameters), find_all=True), state
        )
        actions += [(name, row) for row in sorted(islice(rows(()), MAX_GROUND_ACTIONS + 1))]
        if len(actions) > MAX_GROUND_ACTIONS:
            raise TooLargeError(
                f"{problem.source.path} has more than {MAX_GROUND_ACTIONS:,} ground actions, the "
                "limit of the env. `fit` and `solve` have no such limit."
            )
    initial = [(name, row) for name, rows in problem.init.items() for row in rows]
    numbers = {fact: index for index, fact in enumerate(dict.fromkeys(initial))}
    true_count = len(numbers)

    def number_literals(literals: Sequence[Literal]) -> list[int]:
        return [2 * numbers.setdefault(x[:2], len(numbers)) + (not x.positive) for x in literals]

    preconditions, effects = [], []
    for name, arguments in actions:
        action = domain.actions[name]
        values, (deleted, added) = (
            action.bind_arguments(arguments),
            action.ground_effects(arguments),
        )
        fluents = [
            x.substitute(values) for x in action.preconditions if x.predicate in domain.fluents
        ]
        preconditions.append(number_literals(fluents))
        deletions = [Literal(*fact, False) for fact in deleted if fact not in added]
        effects.append(number_literals([*deletions, *(Literal(*fact) for fact in added)]))
    goal = np.array(number_literals(problem.goal), dtype=int)
    holds = np.append(np.arange(len(numbers)) < true_count, True)
    return GroundProblem(
        problem,
        list(numbers),
        actions,
        np.stack([holds, ~holds], axis=1).ravel(),
        goal,
        _pad_rows(preconditions, 2 * len(numbers)),
        _pad_rows(effects, 2 * len(numbers)),
        np.array([problem.compute_cost([step]) for step in actions], dtype=float),
    )


def _pad_rows(rows: list[list[int]], padding: int) -> np.ndarray:
    width = max(map(len, rows), default=0)
    padded = [row + [padding] * (width - len(row)) for row in rows]
    return np.array(padded, dtype=int).reshape(len(rows), width)
