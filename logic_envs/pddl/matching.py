"""Match conjunctions of literals against an indexed state, without grounding.

A query is compiled to nested Python loops, with the most selective literal outermost. Parts that
share no unbound variable are matched one after the other, so a failure in one does not backtrack
through the others. Names enter the generated source only through `repr`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from logic_envs.core.options import check_count
from logic_envs.pddl.sources import ROOT_TYPE
from logic_envs.pddl.state import State
from logic_envs.pddl.structures import (
    MAX_VARIABLES,
    REACHABLE,
    STATE,
    TYPE,
    UNACHIEVED,
    WILDCARD,
    Literal,
    Row,
)

_REACHABLE_FAN_OUT = 4
"""The assumed number of positions that are reachable from each current one."""
_MAX_GOAL_SCAN = 1_000
"""The assumed length of a scan of unachieved goals. Achieved ones leave that relation, whereas a
scan of any other revisits them at every step."""

_Table = tuple[str, str, tuple[int, ...]]
"""A relation's kind and name, and the columns of its index or `()` for its rows."""


class Query(NamedTuple):
    """A conjunction of literals, which compiles to a function of one row."""

    literals: tuple[Literal, ...]
    outputs: Row = ()
    """The terms whose values make up a result."""
    inputs: Row = ()
    """The terms that the function's argument is unified with."""
    find_all: bool = False
    """Whether to yield every result, instead of returning the first or None."""


class QueryCompiler:
    """Compiles queries once, in the join order that suits the relation sizes of `state`."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._statistics: dict[tuple[str, str], tuple[int, list[int]]] = {}
        self._compiled: dict[Query, tuple[Callable[..., Any], list[_Table]]] = {}

    def bind_query(self, query: Query, state: State) -> Callable[[Row], Any]:
        """Return the function that evaluates `query` in `state`, and follows its changes."""
        if query not in self._compiled:
            writer = _QueryWriter(query, self._estimate_matches)
            namespace: dict[str, Any] = {}
            exec(writer.write_source(), namespace)
            self._compiled[query] = namespace["bind"], list(writer.tables)
        bind, keys = self._compiled[query]
        relations = ((state.get_relation(kind, name), columns) for kind, name, columns in keys)
        return bind(*(x.get_index(columns) if columns else x.rows for x, columns in relations))

    def _estimate_matches(self, literal: Literal, columns: Sequence[int]) -> float:
        """Estimate the rows per value of `columns`, as if the columns were independent."""
        if literal.kind == REACHABLE:
            return _REACHABLE_FAN_OUT * self._estimate_matches(
                literal._replace(kind=STATE), columns
            )
        key = literal.kind, literal.predicate
        if key not in self._statistics:
            rows = self._state.get_relation(*key).rows
            counts = [len({row[i] for row in rows}) or 1 for i in range(len(literal.arguments))]
            self._statistics[key] = len(rows), counts
        size, counts = self._statistics[key]
        if literal.kind == UNACHIEVED and not columns:
            return min(size or 1, _MAX_GOAL_SCAN)
        # A relation that is empty at first may grow, so an index on it is still preferred.
        return (size or 2 ** -len(columns)) / math.prod(counts[column] for column in columns)


class _QueryWriter:
    def __init__(self, query: Query, estimate: Callable[[Literal, Sequence[int]], float]) -> None:
        self.tables: dict[_Table, str] = {}
        self._query, self._estimate = query, estimate
        self._lines: list[str] = []
        self._names: dict[str, str] = {}
        """Maps each variable that is bound so far to its Python name."""

    def write_source(self) -> str:
        literals = list(dict.fromkeys(self._query.literals))
        terms = [term for literal in literals for term in literal.variables]
        variables = dict.fromkeys(term for term in (*terms, *self._query.outputs) if term[0] == "?")
        check_count("variables in a rule with its preconditions", len(variables), MAX_VARIABLES)
        generated = {term for item in literals if item.positive for term in item.variables}
        literals += [Literal(ROOT_TYPE, (v,), True, TYPE) for v in variables if v not in generated]
        pattern, checks = self._bind_terms(self._query.inputs, ())
        self._write(2, f"{pattern} = row")
        self._write_conjunction(literals, checks, 2, "return")
        if not self._query.find_all:
            self._write(2, f"return {self._format_row(self._query.outputs)}")
        header = f"def bind({', '.join(self.tables.values())}):\n def match(row=()):"
        return "\n".join([header, *self._lines, " return match"])

    def _write_conjunction(
        self, literals: list[Literal], checks: list[str], depth: int, fail: str
    ) -> None:
        """Write code that binds the variables of `literals`, or runs the statement `fail`."""
        remaining = []
        for literal in literals:
            if any(term not in self._names for term in literal.variables):
                remaining.append(literal)
            elif literal != Literal(ROOT_TYPE, literal.arguments, True, TYPE):
                checks.append(self._format_test(literal))
        if checks:
            self._write(depth, f"if not ({' and '.join(checks)}): {fail}")
        if not self._query.find_all:
            for component in self._split_components(remaining):
                self._write_loop(component, depth)
                self._write(depth + 1, "break")
                self._write(depth, f"else: {fail}")
        elif remaining:
            self._write_loop(remaining, depth)
        else:
            self._write(depth, f"yield {self._format_row(self._query.outputs)}")

    def _write_loop(self, literals: list[Literal], depth: int) -> None:
        best = min(
            (literal for literal in literals if literal.positive),
            key=lambda literal: self._estimate(literal, self._list_bound_columns(literal)),
        )
        columns = self._list_bound_columns(best)
        rows = self._get_table(best, columns)
        if columns:
            rows += f".get({self._format_key(best, columns)}, ())"
        pattern, checks = self._bind_terms(best.arguments, columns)
        self._write(depth, f"for {pattern} in {rows}:")
        others = [literal for literal in literals if literal != best]
        self._write_conjunction(others, checks, depth + 1, "continue")

    def _bind_terms(self, terms: Row, skipped: Sequence[int]) -> tuple[str, list[str]]:
        """Return an assignment target for a row, and the tests for its constants and repeats."""
        targets, checks = [], []
        for column, term in enumerate(terms):
            if column in skipped or term == WILDCARD:
                targets.append("_")
            elif term[0] == "?" and term not in self._names:
                targets.append(self._names.setdefault(term, f"v{len(self._names)}"))
            else:
                targets.append(f"c{column}")
                checks.append(f"c{column} == {self._format_term(term)}")
        return f"[{', '.join(targets)}]", checks

    def _split_components(self, literals: list[Literal]) -> list[list[Literal]]:
        components: list[tuple[set[str], list[Literal]]] = []
        for literal in literals:
            variables, members = set(literal.variables).difference(self._names), [literal]
            for other in [other for other in components if other[0] & variables]:
                components.remove(other)
                variables, members = variables | other[0], other[1] + members
            components.append((variables, members))
        # A small component is cheap to match, and its failure saves matching the others.
        return sorted((members for _, members in components), key=len)

    def _format_test(self, literal: Literal) -> str:
        operator, columns = (
            "in" if literal.positive else "not in",
            self._list_bound_columns(literal),
        )
        if len(columns) == len(literal.arguments):
            return (
                f"{self._format_row(literal.arguments)} {operator} {self._get_table(literal, ())}"
            )
        table = self._get_table(literal, columns)
        if columns:
            return f"{self._format_key(literal, columns)} {operator} {table}"
        return table if literal.positive else f"not {table}"

    def _list_bound_columns(self, literal: Literal) -> tuple[int, ...]:
        terms = enumerate(literal.arguments)
        return tuple(column for column, term in terms if term[0] != "?" or term in self._names)

    def _get_table(self, literal: Literal, columns: tuple[int, ...]) -> str:
        key = literal.kind, literal.predicate, columns
        return self.tables.setdefault(key, f"t{len(self.tables)}")

    def _format_key(self, literal: Literal, columns: Sequence[int]) -> str:
        return f"({', '.join(self._format_term(literal.arguments[i]) for i in columns)})"

    def _format_row(self, terms: Row) -> str:
        return f"({''.join(f'{self._format_term(term)},' for term in terms)})"

    def _format_term(self, term: str) -> str:
        return self._names[term] if term[0] == "?" else repr(term)

    def _write(self, depth: int, line: str) -> None:
        self._lines.append(" " * depth + line)
