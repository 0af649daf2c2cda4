"""Validate problem files, and convert them to states of the env."""

from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import gymnasium as gym
import numpy as np

from logic_envs.blocks_world import dynamics
from logic_envs.blocks_world.dynamics import TABLE
from logic_envs.blocks_world.env import BlocksWorldEnv
from logic_envs.blocks_world.pddl.arrangements import UNSPECIFIED, Arrangement
from logic_envs.blocks_world.pddl.domains import Atom, Domain, recognize_domain
from logic_envs.core.simulator import Setup
from logic_envs.pddl.problems import read_problem as read_strips_problem
from logic_envs.pddl.sources import Source, format_expression
from logic_envs.pddl.structures import Literal
from logic_envs.pddl.structures import Problem as StripsProblem

_MIN_SIZE, _MAX_SIZE = BlocksWorldEnv.task.size_limits
# For each predicate, the side of each argument that it constrains.
_SIDES = {"on": ("under", "on"), "ontable": ("under",), "clear": ("on",), "handempty": ()}


@dataclass(frozen=True, eq=False)
class Problem:
    """A parsed BlocksWorld problem."""

    path: Path
    domain: Domain
    block_numbers: dict[str, int]
    """Maps each block's name to its number in the env, in order from 1."""
    start: np.ndarray
    """`[size]`: each block's initial support."""
    goal: Arrangement

    @property
    def size(self) -> int:
        """The number of blocks."""
        return len(self.block_numbers)

    @property
    def setup(self) -> Setup:
        """The settings of `env()`. A one-block problem is padded to the minimum size."""
        capacity = max(self.size, _MIN_SIZE)
        return Setup(BlocksWorldEnv.task, (capacity, capacity))

    @property
    def state(self) -> np.ndarray:
        """`[D]`: the first observation, with the goal completed to a full arrangement."""
        return self.encode_state(self.goal.complete_supports(self.start))

    def encode_state(self, goal: np.ndarray) -> np.ndarray:
        """Return the first observation, `[D]`, with the supports `goal`, `[size]`, as its goal."""
        return dynamics.encode_states(self.start[None], goal[None], self.setup.capacity)[0]

    def env(self) -> gym.Env:
        """Return an env whose observation space contains `state`."""
        return gym.make("LogicBlocksWorld-v0", size=self.setup.capacity)


def read_problem(path: str | Path, domain: str | Path | None = None) -> Problem:
    """Read a BlocksWorld problem.

    Args:
        path: The problem file.
        domain: The domain file. By default, the `domain.pddl` in or above the problem's
            directory, or else the one in a sibling directory that defines its `:domain`.
    """
    return convert_problem(read_strips_problem(path, domain))


def convert_problem(parsed: StripsProblem) -> Problem:
    source, blocks_domain = parsed.source, recognize_domain(parsed.domain)
    numbers = _assign_block_numbers(source, blocks_domain, parsed.objects)
    init = [Literal(name, row) for name, rows in parsed.init.items() for row in rows]
    start = _Section(source, ":init", blocks_domain, numbers).read_full_state(init)
    goal = _Section(source, ":goal", blocks_domain, numbers).read_arrangement(parsed.goal)
    return Problem(source.path, blocks_domain, numbers, start, goal)


def _assign_block_numbers(source: Source, domain: Domain, types: dict[str, str]) -> dict[str, int]:
    names = sorted(types, key=lambda name: (len(name), name))  # So b2 comes before b10.
    line = source.find_line((":objects",))
    if len(names) > _MAX_SIZE:
        raise source.make_error(
            f"there are {len(names)} blocks, and the limit is {_MAX_SIZE}", line
        )
    for name in names:
        if not domain.accepts_type(types[name]):
            raise source.make_error(
                f"{name} has type {types[name]}, which not every action accepts", line
            )
    return {name: number for number, name in enumerate(names, start=1)}


@dataclass(frozen=True)
class _Section:
    """Reads the facts under `:init` or `:goal`."""

    source: Source
    keyword: str
    domain: Domain
    block_numbers: dict[str, int]

    def read_arrangement(self, literals: Iterable[Literal]) -> Arrangement:
        return self._build_arrangement(self._read_facts(literals))

    def read_full_state(self, literals: Iterable[Literal]) -> np.ndarray:
        """Return the supports. Every fact is required, since a plan's steps may depend on it."""
        facts = self._read_facts(literals)
        supports = self._build_arrangement(facts).supports
        for name, support in zip(self.block_numbers, supports, strict=True):
            if support == UNSPECIFIED:
                raise self._make_error(
                    f"{name} has no support: it is neither on the table nor on a block"
                )
        covered = set(supports.tolist())
        tops = [
            ("clear", name) for name, block in self.block_numbers.items() if block not in covered
        ]
        if missing := sorted({("handempty",), *tops} - set(facts)):
            raise self._make_error(
                f"{format_expression(self.domain.predicates.to_domain(missing[0]))} is missing"
            )
        return supports

    def _read_facts(self, literals: Iterable[Literal]) -> list[Atom]:
        """Return the facts in canonical names, sorted so that errors are deterministic."""
        facts = []
        for literal in sorted(literals, key=str):
            if not literal.positive:
                raise self._make_error(f"{literal} is not supported; list only facts that are true")
            atom = (literal.predicate, *literal.arguments)
            if not (fact := self.domain.predicates.to_canonical(atom)):
                raise self._make_error(f"{literal} is not one of {self.domain.predicates}", atom)
            if fact[0] == "holding":
                raise self._make_error(f"{fact[1]} is held, but the hand must be empty", atom)
            facts.append(fact)
        return facts

    def _build_arrangement(self, facts: list[Atom]) -> Arrangement:
        # At most one fact may constrain a block's underside, and one its top.
        constraints: dict[tuple[str, str], Atom] = {}
        for fact in facts:
            for side, name in zip(_SIDES[fact[0]], fact[1:], strict=True):
                if (earlier := constraints.setdefault((side, name), fact)) != fact:
                    first, second = map(self.domain.predicates.to_domain, (earlier, fact))
                    facts_text = " and ".join(map(format_expression, (first, second)))
                    cause = f"{facts_text} disagree on what is {side}"
                    raise self._make_error(f"{cause} {name}", second)
        self._check_acyclic({fact[1]: fact[2:] for fact in facts if fact[0] == "on"})
        supports = np.full(len(self.block_numbers), UNSPECIFIED)
        for (side, name), fact in constraints.items():
            if side == "under":
                supports[self.block_numbers[name] - 1] = (
                    self.block_numbers[fact[2]] if fact[2:] else TABLE
                )
        clear = [self.block_numbers[fact[1]] for fact in facts if fact[0] == "clear"]
        return Arrangement(supports, clear)

    def _check_acyclic(self, below: dict[str, Atom]) -> None:
        try:
            TopologicalSorter(below).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            first = self.domain.predicates.to_domain(("on", *cycle[:2]))
            raise self._make_error(
                f"the blocks form a cycle: {' on '.join(cycle)}", first
            ) from None

    def _make_error(self, cause: str, atom: Atom = ()) -> ValueError:
        line = self.source.find_line(atom or (self.keyword,), after=(self.keyword,))
        return self.source.make_error(f"in {self.keyword}, {cause}", line)
