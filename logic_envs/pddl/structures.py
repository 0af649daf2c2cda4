"""Parsed domains and problems."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from logic_envs.pddl.sources import ROOT_TYPE, Source, format_expression

Row = tuple[str, ...]
Fact = tuple[str, Row]
"""A predicate's or an action's name, and its arguments."""

MAX_VARIABLES = 19
"""The limit for an action or a rule, since Python compiles at most 20 nested loops."""
EQUALITY = "="
WILDCARD = "?"
"""In a negative literal, an argument that stands for every object."""
STATE, TYPE, GOAL, UNACHIEVED, READY, REACHABLE = (
    "", "type", "goal", "unachieved", "ready", "reachable"
)  # fmt: skip
GOAL_KINDS = (GOAL, UNACHIEVED, READY)
NEGATED = "not "
"""The prefix of the predicate of a negative goal."""


class Literal(NamedTuple):
    """An atom or its negation. An argument is an object, or a variable that starts with `?`."""

    predicate: str
    arguments: Row
    positive: bool = True
    kind: str = STATE
    """The relation that the literal reads: the state, the goal, a type or reachability."""

    @property
    def variables(self) -> list[str]:
        return [term for term in self.arguments if term[0] == "?" and term != WILDCARD]

    def substitute(self, values: Mapping[str, str]) -> Literal:
        arguments = tuple([values.get(term, term) for term in self.arguments])
        return Literal(self.predicate, arguments, self.positive, self.kind)

    def negate(self) -> Literal:
        return self._replace(positive=not self.positive)

    def to_goal(self, kind: str) -> Literal:
        """Return the literal which states that this one is a goal of that `kind`."""
        predicate = self.predicate if self.positive else NEGATED + self.predicate
        return Literal(predicate, self.arguments, True, kind)

    def __str__(self) -> str:
        atom = format_fact((self.predicate, self.arguments))
        return atom if self.positive else f"(not {atom})"


@dataclass(frozen=True, eq=False)
class Action:
    """An action schema."""

    name: str
    parameters: dict[str, str]
    """Maps each variable to its type."""
    preconditions: tuple[Literal, ...]
    effects: tuple[Literal, ...]
    costs: tuple[float | Fact, ...]
    """The numbers and static functions that it adds to `total-cost`."""

    @cached_property
    def conditions(self) -> tuple[Literal, ...]:
        """The preconditions, and a literal for each parameter's type."""
        types = (Literal(name, (term,), True, TYPE) for term, name in self.parameters.items())
        return (*self.preconditions, *types)

    @cached_property
    def ground_effects(self) -> Callable[[Row], tuple[tuple[Fact, ...], tuple[Fact, ...]]]:
        """A function from the arguments to the deleted and the added facts."""
        terms = {term: f"row[{index}]" for index, term in enumerate(self.parameters)}
        parts = ["", ""]
        for effect in self.effects:
            row = "".join(f"{terms.get(term) or repr(term)}," for term in effect.arguments)
            parts[effect.positive] += f"({effect.predicate!r}, ({row})),"
        # Names enter the source only through `repr`.
        return eval(f"lambda row: (({parts[0]}), ({parts[1]}))")

    def __getstate__(self) -> dict[str, object]:
        # A compiled function cannot be pickled, and vector envs copy their envs.
        return {name: value for name, value in vars(self).items() if name != "ground_effects"}

    def bind_arguments(self, arguments: Sequence[str]) -> dict[str, str]:
        return dict(zip(self.parameters, arguments, strict=True))


@dataclass(frozen=True, eq=False)
class Domain:
    """A STRIPS domain."""

    source: Source
    name: str
    supertypes: dict[str, frozenset[str]]
    """Maps each type to the types that contain it, itself included."""
    constants: dict[str, str]
    predicates: dict[str, Row]
    """Maps each predicate to the types of its arguments."""
    actions: dict[str, Action]

    @cached_property
    def fluents(self) -> frozenset[str]:
        """The predicates that an action changes."""
        return frozenset(
            effect.predicate for action in self.actions.values() for effect in action.effects
        )

    def is_subtype(self, name: str, other: str) -> bool:
        """Return whether type `other` contains type `name`. Either may be a union, `a|b`."""
        members = other.split("|")
        return other == ROOT_TYPE or all(
            not self.supertypes[member].isdisjoint(members) for member in name.split("|")
        )

    def are_compatible(self, name: str, other: str) -> bool:
        """Return whether one of the two types contains the other."""
        return self.is_subtype(name, other) or self.is_subtype(other, name)


@dataclass(frozen=True, eq=False)
class Problem:
    """A problem of a STRIPS domain."""

    source: Source
    domain: Domain
    objects: dict[str, str]
    """Maps each object and each constant of the domain to its type."""
    init: dict[str, list[Row]]
    """Maps each predicate to its true arguments in the initial state."""
    goal: tuple[Literal, ...]
    function_values: dict[Fact, float]
    has_metric: bool
    """Whether a plan's cost is its `total-cost`, instead of its length."""

    def compute_cost(self, plan: Sequence[Fact]) -> float:
        return sum(self._iter_costs(plan)) if self.has_metric else len(plan)

    def _iter_costs(self, plan: Sequence[Fact]) -> Iterable[float]:
        for name, arguments in plan:
            action = self.domain.actions[name]
            values = action.bind_arguments(arguments)
            for cost in action.costs:
                if not isinstance(cost, tuple):
                    yield cost
                    continue
                term = cost[0], tuple(values.get(term, term) for term in cost[1])
                if term not in self.function_values:
                    raise self.source.make_error(f":init gives no value for {format_fact(term)}")
                yield self.function_values[term]


def format_fact(fact: Fact) -> str:
    return format_expression((fact[0], *fact[1]))
