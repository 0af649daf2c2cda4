"""Atoms, literals and rules are immutable values over an action's variables."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import permutations

from logic_envs.core.vocabulary import VARIABLES, Vocabulary, format_term


@dataclass(frozen=True, slots=True)
class Atom:
    """An atom applies a predicate or an action to numbered variables: 0 is X and 1 is Y."""

    name: str
    arguments: tuple[int, ...] = ()
    numeric: bool = field(default=False, compare=False)
    negation: str | None = field(default=None, compare=False)

    def is_bound_by(self, action: Atom) -> bool:
        """Return whether `action` binds all of this atom's variables."""
        return all(variable < len(action.arguments) for variable in self.arguments)

    @property
    def has_inline_variable(self) -> bool:
        """Whether the name shows the variable, as in `price(X) > 5`."""
        return self.arguments == (0,) and "(X)" in self.name

    def __str__(self) -> str:
        if self.has_inline_variable:
            return self.name
        return format_term(self.name, (VARIABLES[variable] for variable in self.arguments))


@dataclass(frozen=True, slots=True)
class Literal:
    """A literal is an atom or its negation. A numeric atom denotes its value and is not negated."""

    atom: Atom
    positive: bool = True

    def __str__(self) -> str:
        if self.atom.numeric:
            return f"per {self.atom}"
        return str(self.atom) if self.positive else self.atom.negation or f"not {self.atom}"


@dataclass(frozen=True, slots=True)
class Rule:
    """A rule has an action and a conjunction of literals, of which at most one is numeric.

    Where the conjunction holds, the activation is 1, or the numeric literal's value.
    """

    action: Atom
    literals: tuple[Literal, ...]
    _hash: int = field(compare=False, repr=False)

    def __init__(self, action: Atom, literals: Iterable[Literal] = ()) -> None:
        object.__setattr__(self, "action", action)
        object.__setattr__(self, "literals", tuple(sorted(set(literals), key=_get_sort_key)))
        # A search looks rules up in dicts hundreds of thousands of times.
        object.__setattr__(self, "_hash", hash((action, self.literals)))

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[type[Rule], tuple[Atom, tuple[Literal, ...]]]:
        # Hashes of strings differ between processes, so a copy computes its own.
        return Rule, (self.action, self.literals)

    @property
    def per_unit(self) -> Atom | None:
        """The numeric atom whose value multiplies the rule's weight, or None."""
        return next((literal.atom for literal in self.literals if literal.atom.numeric), None)

    def can_add(self, literal: Literal) -> bool:
        """Return whether adding `literal` would repeat no atom and leave at most one numeric."""
        atom = literal.atom
        return not any(
            other.atom == atom or (other.atom.numeric and atom.numeric) for other in self.literals
        )

    def add_literal(self, literal: Literal) -> Rule:
        return Rule(self.action, (*self.literals, literal))

    def remove_literal(self, literal: Literal) -> Rule:
        return Rule(self.action, (other for other in self.literals if other != literal))

    def __str__(self) -> str:
        return ", ".join(map(str, (self.action, *self.literals)))


def list_actions(vocabulary: Vocabulary) -> tuple[Atom, ...]:
    """Return each action schema, applied to its variables."""
    return tuple(Atom(schema.name, tuple(range(schema.arity))) for schema in vocabulary.schemas)


def list_atoms(vocabulary: Vocabulary, *, numeric: bool = False) -> tuple[Atom, ...]:
    """Return every offered predicate applied to every choice of distinct action variables."""
    variables = range(max(schema.arity for schema in vocabulary.schemas))
    return tuple(
        Atom(predicate.name, arguments, predicate.numeric, predicate.negation)
        for predicate in vocabulary.offered
        if numeric or not predicate.numeric
        for arguments in permutations(variables, predicate.arity)
    )


def list_literals(atoms: Iterable[Atom]) -> tuple[Literal, ...]:
    """Return each atom as a literal, and the negation of each Boolean atom."""
    return tuple(
        Literal(atom, positive)
        for atom in atoms
        for positive in (True, False)
        if positive or not atom.numeric
    )


def _get_sort_key(literal: Literal) -> tuple[object, ...]:
    atom = literal.atom
    return atom.numeric, not literal.positive, -len(atom.arguments), atom.name, atom.arguments
