"""Parse user-defined predicates, one `name: condition` per line."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, cast

import pandas as pd
from lark import Token, Tree

from logic_envs.core.vocabulary import Predicate
from logic_reward.data.logs import Log
from logic_reward.data.logs.names import fold_name, format_name_list, format_suggestion
from logic_reward.data.tables.derivation import Derivation
from logic_reward.data.tables.derived_columns import compute_column
from logic_reward.data.tables.predicates import create_column, is_flag
from logic_reward.data.tables.proposals import propose_difference
from logic_reward.rules.predicates.columns import (
    KINDS_BY_OPERATOR,
    Column,
    ColumnTest,
    normalize_number,
)
from logic_reward.rules.predicates.conditions import Condition, Part
from logic_reward.rules.text.formatting import NUMBER, format_name
from logic_reward.rules.text.grammar import locate_token, parse_span
from logic_reward.rules.text.spans import RuleSyntaxError, Span, split_lines

PredicateSource = str | os.PathLike[str] | Mapping[str, str]
"""The path of a file of definitions, or a mapping from name to condition."""

MAX_DEFINITIONS, MAX_NESTING = 500, 32
_BOOLEANS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_CONNECTIVES: dict[str, Literal["and", "or", "not"]] = {
    "conjunction": "and",
    "condition": "or",
    "negation": "not",
}
_CANONICAL_OPERATORS = {
    "==": "=",
    "<>": "!=",
    "≠": "!=",
    "≤": "<=",
    "=<": "<=",
    "≥": ">=",
    "=>": ">=",
}


def read_predicates(
    source: PredicateSource | None, log: Log, derived: dict[str, Derivation] | None = None
) -> list[Predicate]:
    """Return the predicates in `source`, validated against the columns of `log`.

    A comparison of two columns adds their difference to `log.columns` and to `derived`.

    Raises:
        ValueError: With the line and column.
    """
    if source is None:
        return []
    parser = _PredicateParser(log, {} if derived is None else derived)
    try:
        for name, condition in _iter_definitions(source):
            parser.add_definition(name, condition)
    except RuleSyntaxError as error:
        where = "The predicates" if isinstance(source, Mapping) else source
        raise ValueError(f"{where}, {error}") from error
    if not parser.predicates:
        raise ValueError(f"{source} defines no predicate. Write one like `fever: temp > 38`.")
    return list(parser.predicates.values())


def _iter_definitions(source: PredicateSource) -> Iterator[tuple[Span, Span]]:
    if isinstance(source, Mapping):
        for number, (name, condition) in enumerate(source.items(), start=1):
            yield Span(str(name), number).get_slice(0), Span(str(condition), number).get_slice(0)
        return
    if not isinstance(source, str | os.PathLike):
        raise TypeError(f"predicates must be a file path or a dict of conditions, got {source!r}.")
    if not Path(source).is_file():
        raise FileNotFoundError(
            f"predicates must be a file of definitions, but {source} is not a file."
        )
    try:
        text = Path(source).read_text(encoding="utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"{source} is not UTF-8 text. Save it in that encoding.") from error
    for line in split_lines(text):
        syntax = parse_span(line, "predicate_line")
        if syntax.data != "blank":
            name, condition = cast(list[Token], syntax.children)
            end = line.get_slice(len(line.text))
            yield locate_token(name, line), locate_token(condition, line) if condition else end


@dataclass
class _PredicateParser:
    log: Log
    derived: dict[str, Derivation]
    predicates: dict[str, Predicate] = field(default_factory=dict)
    """The predicates parsed so far, by case-folded name."""

    def add_definition(self, name: Span, span: Span) -> None:
        key = fold_name(name.text)
        if not key or key in self.predicates or key in map(fold_name, self.log.columns):
            raise name.create_error(
                f"`{name.text}` needs a name that no column or other predicate has."
            )
        if len(self.predicates) == MAX_DEFINITIONS:
            raise name.create_error(f"the limit is {MAX_DEFINITIONS} predicates.")
        part = self._build_part(parse_span(span, "condition"), span, depth=0)
        condition = part if isinstance(part, Condition) else Condition("and", (part,))
        arity = max(
            self.predicates[fold_name(leaf)].arity if isinstance(leaf, str) else leaf.column.arity
            for leaf in condition.iter_leaves()
        )
        doc = f"{format_name(name.text)}{'(X)' * arity} := {' '.join(span.text.split())}"
        self.predicates[key] = Predicate(name.text, arity, condition, doc)

    def _build_part(self, node: Tree, span: Span, depth: int) -> Part:
        if depth > MAX_NESTING:
            raise span.create_error(f"a condition may nest at most {MAX_NESTING} deep.")
        match node.data:
            case "reference":
                return self._resolve_reference(_extract_words(node.children[0], span))
            case "comparison":
                column, operator, value = node.children
                operator = _CANONICAL_OPERATORS.get(str(operator), str(operator))
                return self._build_comparison(
                    _extract_words(column, span), operator, _extract_words(value, span)
                )
        parts = tuple(self._build_part(child, span, depth + 1) for child in node.children)
        return Condition(_CONNECTIVES[node.data], parts)

    def _resolve_reference(self, name: Span) -> Part:
        if known := self.predicates.get(fold_name(name.text)):
            return known.name
        column = self._find_column(name)
        if not is_flag(self.log.columns[column.name]):
            raise name.create_error(
                f"`{name.text}` is not true or false, so compare it with a value."
            )
        return ColumnTest(column, "flag")

    def _find_column(self, name: Span) -> Column:
        is_attribute = fold_name(f"{name.text}(X)") in map(fold_name, self.log.columns)
        try:
            key = self.log.find_column(name.text + "(X)" * is_attribute)
        except ValueError as error:
            names = [*self.log.columns, *(predicate.name for predicate in self.predicates.values())]
            raise name.create_error(
                f"`{name.text}` is neither an earlier predicate nor a column that is read."
                f"{format_suggestion(name.text, names)}"
            ) from error
        return create_column(self.log, key)

    def _build_comparison(self, name: Span, operator: str, value: Span) -> Part:
        column = self._find_column(name)
        values = self.log.columns[column.name]
        if not isinstance(values, pd.Categorical):
            kind = KINDS_BY_OPERATOR.get(operator, "equals")
            if self._is_column(value):
                test = ColumnTest(self._add_difference(column, value), kind, 0)
            else:
                test = ColumnTest(column, kind, _parse_number(value))
        elif operator in KINDS_BY_OPERATOR:
            raise name.create_error(f"`{name.text}` holds categories, so compare it by = or !=.")
        else:
            test = ColumnTest(column, "equals", _find_category(value, list(values.categories)))
        return Condition("not", (test,)) if operator == "!=" else test

    def _is_column(self, span: Span) -> bool:
        keys = {fold_name(span.text), fold_name(f"{span.text}(X)")}
        is_number = re.fullmatch(NUMBER, span.text) is not None
        return not is_number and not keys.isdisjoint(map(fold_name, self.log.columns))

    def _add_difference(self, left: Column, right_name: Span) -> Column:
        right = self._find_column(right_name)
        if isinstance(self.log.columns[right.name], pd.Categorical):
            raise right_name.create_error(f"`{right_name.text}` holds categories, not numbers.")
        name, derivation = propose_difference(left.name, right.name)
        if name in self.log.columns and self.derived.get(name) != derivation:
            raise right_name.create_error(
                f"the difference needs the name `{name}`, which is taken."
            )
        self.derived[name], self.log.columns[name] = (
            derivation,
            compute_column(self.log, derivation),
        )
        return create_column(self.log, name)


def _extract_words(node: Tree, span: Span) -> Span:
    tokens = [child for child in node.children if isinstance(child, Token)]
    found = span.get_slice(tokens[0].start_pos or 0, tokens[-1].end_pos)
    if tokens[0].type != "QUOTED":
        return found
    return Span(re.sub(r'\\(["\\])', r"\1", found.text[1:-1]), found.line, found.column)


def _parse_number(span: Span) -> float:
    text = fold_name(span.text)
    if text not in _BOOLEANS and not re.fullmatch(NUMBER, text):
        raise span.create_error(
            f"expected a number such as 38.5, with no unit, found `{span.text}`."
        )
    if abs(value := float(_BOOLEANS.get(text, text))) == float("inf"):
        raise span.create_error(f"`{span.text}` is too large.")
    return normalize_number(value)


def _find_category(span: Span, categories: list[str]) -> str:
    if found := [
        category for category in categories if fold_name(category) == fold_name(span.text)
    ]:
        return found[0]
    raise span.create_error(
        f"the column never holds `{span.text}`. It holds {format_name_list(categories)}."
    )
