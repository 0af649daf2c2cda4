"""Parse conjunctions of literals."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from logic_envs.pddl.sources import Expression, Source, format_expression
from logic_envs.pddl.structures import EQUALITY, Literal, Row

TOTAL_COST = ("total-cost",)


@dataclass(frozen=True)
class FormulaParser:
    """Parses the formulas of one action or section, and checks their names."""

    source: Source
    location: Row
    """The first words of the action or section."""
    predicates: Mapping[str, Row]
    terms: Collection[str]
    """The objects and variables in scope."""

    def parse_literal(self, expression: Expression, *, allow_equality: bool = False) -> Literal:
        match expression:
            case ("not", atom):
                return self.parse_literal(atom, allow_equality=allow_equality).negate()
            case (str(name), *arguments) if all(isinstance(term, str) for term in arguments):
                text = format_expression(expression)
            case ("=", *_):
                raise self.make_error("`=` on functions needs numeric fluents", expression)
            case _:
                raise self.source.reject_expression(expression, "a literal", self.location)
        if name in self.predicates:
            arity = len(self.predicates[name])
        elif name == EQUALITY and allow_equality:
            arity = 2
        else:
            raise self.make_error(f"{text} uses {name}, which is not declared", expression)
        if len(arguments) != arity:
            raise self.make_error(f"{text} must have {arity} arguments", expression)
        if unknown := [term for term in arguments if term not in self.terms]:
            raise self.make_error(f"{text} names {unknown[0]}, which is not declared", expression)
        return Literal(name, tuple(arguments))

    def parse_cost(self, word: Expression, expression: Expression) -> float:
        try:
            if 0 <= (value := float(word)) < math.inf:
                return value
        except (TypeError, ValueError):
            pass
        cause = f"a cost must be a non-negative number, got {format_expression(word)}"
        raise self.make_error(cause, expression)

    def make_error(self, cause: str, expression: Expression) -> ValueError:
        line = self.source.find_line(expression, self.location)
        return self.source.make_error(f"in {' '.join(self.location)}, {cause}", line)


def iter_conjuncts(expression: Expression) -> Iterator[Expression]:
    if expression[:1] == ("and",):
        for operand in expression[1:]:
            yield from iter_conjuncts(operand)
    elif expression:
        yield expression
