"""Resolve the text of actions and literals against a vocabulary."""

from __future__ import annotations

import json
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Generic, TypeVar

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.limits import MAX_CONDITIONS, MAX_NEW_THRESHOLDS
from logic_reward.rules.predicates.columns import (
    COMPARISONS,
    DERIVED_NAME,
    KINDS_BY_OPERATOR,
    OR_NOT_MEASURED,
    Column,
    ColumnTest,
)
from logic_reward.rules.predicates.conditions import find_numeric_columns
from logic_reward.rules.predicates.linear import LinearCondition, LinearForm, LinearTerm
from logic_reward.rules.predicates.temporal import Operand, Test
from logic_reward.rules.rule import Atom, Literal, Rule, list_actions, list_atoms, list_literals
from logic_reward.rules.text.formatting import (
    NUMBER,
    QUOTED,
    format_atom,
    format_literal,
    format_name,
)
from logic_reward.rules.text.forms import Inequality, parse_linear
from logic_reward.rules.text.grammar import STRING
from logic_reward.rules.text.spans import Span
from logic_reward.rules.text.temporal import parse_temporal

Meaning = TypeVar("Meaning")

_THRESHOLD = re.compile(
    rf"(?P<column>.+?) ?(?P<sign>[<>]=?|[≤≥])\s*(?P<value>{NUMBER})"
    rf"(?P<or_missing>\s+or\s+not\s+measured)?",
    re.DOTALL,
)
_TERM = re.compile(r"per\b")
_ARITHMETIC = re.compile(r"[<>≤≥]")


class Spellings(Generic[Meaning]):
    """Looks up text exactly or, failing that, ignoring whitespace and Unicode normalisation."""

    def __init__(self, kind: str, spellings: Iterable[tuple[str, Meaning]]) -> None:
        self._kind = kind
        self._exact: dict[str, set[Meaning]] = {}
        self._loose: dict[str, set[Meaning]] = {}
        for text, meaning in spellings:
            self._exact.setdefault(text, set()).add(meaning)
            self._loose.setdefault(normalize_spelling(text), set()).add(meaning)

    def __contains__(self, span: Span) -> bool:
        return normalize_spelling(span.text) in self._loose

    def __getitem__(self, span: Span) -> Meaning:
        if not span.text:
            raise span.create_error(f"expected {self._kind}.")
        meanings = self._exact.get(span.text) or self._loose.get(normalize_spelling(span.text))
        if not meanings:
            raise span.create_name_error(self._kind, span.text, self._exact)
        if len(meanings) > 1:
            raise span.create_error(f"`{span.text}` is ambiguous. Put the name in double quotes.")
        return next(iter(meanings))


class Lexicon:
    """Resolves rule text against one vocabulary.

    Args:
        vocabulary: The predicates and actions that rules may use.
        new_thresholds: Accept any threshold, linear condition or term over the numeric features,
            or any temporal predicate of an env, and add it to `self.vocabulary`.
        new_categories: Likewise for any category of a table's categorical column. A model stores
            only the categories that its rules read.
    """

    def __init__(
        self, vocabulary: Vocabulary, *, new_thresholds: bool = False, new_categories: bool = False
    ) -> None:
        self._categorical_columns = _find_categorical_columns(vocabulary) if new_categories else []
        self.vocabulary, self._new_thresholds = vocabulary, new_thresholds
        self._max_predicates = len(vocabulary.predicates) + MAX_NEW_THRESHOLDS
        actions = list_actions(vocabulary)
        self.actions = Spellings("an action", ((t, a) for a in actions for t in _list_spellings(a)))
        self.action_names = Spellings(
            "an action's name",
            ((t, a.name) for a in actions for t in _list_spellings(Atom(a.name))),
        )
        self._literals = _build_literal_spellings(vocabulary)

    def parse_rule(self, phrases: Sequence[Span]) -> Rule:
        """Return the rule whose action and conditions are written in `phrases`."""
        first, *conditions = phrases
        if len(conditions) > MAX_CONDITIONS:
            raise conditions[MAX_CONDITIONS].create_error(
                f"the limit is {MAX_CONDITIONS} conditions."
            )
        rule = Rule(self.actions[first])
        for condition in conditions:
            literal = self._parse_literal(condition)
            if not literal.atom.is_bound_by(rule.action):
                raise condition.create_error(
                    f"`{first.text}` lacks a variable of `{condition.text}`."
                )
            if literal.atom.numeric and rule.per_unit:
                raise condition.create_error("a rule can have only one `per` term.")
            if not rule.can_add(literal):
                raise condition.create_error(
                    f"the rule already tests `{format_atom(literal.atom)}`."
                )
            rule = rule.add_literal(literal)
        return rule

    def _parse_literal(self, span: Span) -> Literal:
        if span in self._literals:
            return self._literals[span]
        literal = (
            self._parse_temporal(span)
            or self._parse_category(span.text)
            or self._parse_numeric(span)
        )
        if len(self.vocabulary.predicates) > self._max_predicates:
            raise span.create_error(
                f"the limit is {MAX_NEW_THRESHOLDS:,} new thresholds, forms and categories."
            )
        return literal or self._literals[span]

    def _parse_temporal(self, span: Span) -> Literal | None:
        if self.vocabulary.name != DERIVED_NAME:
            return None
        text, is_negated = _unwrap_literal(span.text)
        names = [schema.name for schema in self.vocabulary.schemas]
        parsed = parse_temporal(replace(span, text=text), names, self._parse_operand)
        return parsed and self._resolve_literal(parsed[0].to_predicate(), parsed[1] != is_negated)

    def _parse_operand(self, span: Span) -> Operand:
        literal = self._literals[span] if span in self._literals else self._parse_numeric(span)
        test = literal and self.vocabulary.predicates[literal.atom.name].label
        if not literal or literal.atom.numeric or not isinstance(test, Test):
            raise span.create_error(
                f"expected a test of one feature or a comparison of two, found `{span.text}`."
            )
        return Operand(test, literal.positive)

    def _parse_category(self, text: str) -> Literal | None:
        """Parse `column = value` or `column != value` for a value with no stored predicate."""
        test_text, is_negated = _unwrap_literal(text)
        for column in self._categorical_columns:
            if match := re.fullmatch(rf'{re.escape(column.name)}\s*(!?)=\s*([^\s="].*)', test_text):
                predicate = self._add_category(column, " ".join(match[2].split()))
                atom = Atom(predicate.name, (0,) * predicate.arity, negation=predicate.negation)
                return Literal(atom, positive=is_negated == bool(match[1]))
        return None

    def _add_category(self, column: Column, value: str) -> Predicate:
        """Return the predicate for `value` in any letter case, and add it if it is new."""
        for predicate in self.vocabulary.offered:
            match predicate.label:
                case ColumnTest(other, "equals", str(known)):
                    if other == column and known.casefold() == value.casefold():
                        return predicate
        predicate = ColumnTest(column, "equals", value).predicate()
        if predicate.name not in self.vocabulary.predicates:
            self._add_predicate(predicate)
        return predicate

    def _add_predicate(self, predicate: Predicate) -> None:
        self.vocabulary = self.vocabulary.only(other.name for other in self.vocabulary.offered)
        self.vocabulary.add_predicate(predicate)

    @cached_property
    def _numeric_columns(self) -> dict[str, Column]:
        return {column.name: column for column in find_numeric_columns(self.vocabulary)}

    @cached_property
    def _incomplete_columns(self) -> set[Column]:
        """The columns whose values can be missing."""
        return {
            test.column
            for predicate in self.vocabulary.offered
            if isinstance(test := predicate.label, ColumnTest)
            and (test.kind == "missing" or (predicate.negation or "").endswith(OR_NOT_MEASURED))
        }

    def _parse_numeric(self, span: Span) -> Literal | None:
        """Parse a threshold, a linear condition or a term, which may be new or in new notation."""
        parsed: Inequality | LinearTerm | None = self._parse_threshold(span.text)
        is_linear = _TERM.match(span.text) or _ARITHMETIC.search(span.text)
        if not parsed and is_linear and self._numeric_columns:
            parsed = parse_linear(span, self._numeric_columns)
        if isinstance(parsed, Inequality):
            return self._resolve_literal(*self._build_condition(parsed))
        return self._resolve_literal(parsed.to_predicate(), True) if parsed else None

    def _parse_threshold(self, text: str) -> Inequality | None:
        """Parse a threshold on one feature, whose name needs no quotes of its own."""
        test_text, is_negated = _unwrap_literal(text)
        if not (match := _THRESHOLD.fullmatch(test_text)):
            return None
        columns, name = self._numeric_columns, match["column"]
        column, value = columns.get(name) or columns.get(name.strip()), float(match["value"])
        if not column or not math.isfinite(value):
            return None
        form = LinearForm(((column, 1.0),))
        return Inequality(form, match["sign"], value, is_negated, bool(match["or_missing"]))

    def _build_condition(self, inequality: Inequality) -> tuple[Predicate, bool]:
        """Return the predicate for `inequality`, and whether its literal is positive."""
        form, threshold = inequality.form, inequality.threshold
        operator = inequality.operator.replace("≤", "<=").replace("≥", ">=")
        complete = self._incomplete_columns.isdisjoint(column for column, _ in form.coefficients)
        # If values can be missing, `x <= 1` is not the negation of `x > 1`.
        is_opposite = operator.endswith("=") if complete else inequality.holds_if_missing
        if is_opposite:
            operator = COMPARISONS[KINDS_BY_OPERATOR[operator]].opposite
        if operator.startswith("<"):
            form, threshold = -form, -threshold
        condition = LinearCondition(form, threshold, inclusive=operator.endswith("="))
        return condition.to_predicate(complete=complete), is_opposite == inequality.is_negated

    def _resolve_literal(self, predicate: Predicate, positive: bool) -> Literal | None:
        """Return a literal of the offered predicate that equals `predicate`, or else add it."""
        offered = (other for other in self.vocabulary.offered if other.label == predicate.label)
        if known := next(offered, None):
            predicate = known
        elif self._new_thresholds and predicate.name not in self.vocabulary.predicates:
            self._add_predicate(predicate)
        else:
            return None
        atom = Atom(predicate.name, (0,) * predicate.arity, predicate.numeric, predicate.negation)
        return Literal(atom, positive)


def _unwrap_literal(text: str) -> tuple[str, bool]:
    """Return `text` without a leading `not` and enclosing quotes, and whether it had the `not`."""
    test_text = re.sub(r"^not\s+", "", text)
    is_negated = test_text != text
    if re.fullmatch(QUOTED, test_text):
        with suppress(json.JSONDecodeError):
            test_text = json.loads(test_text)
    return test_text, is_negated


def _find_categorical_columns(vocabulary: Vocabulary) -> list[Column]:
    """Return a table's input columns that have no numeric or boolean predicate."""
    tests = [item.label for item in vocabulary.offered if isinstance(item.label, ColumnTest)]
    numeric = {test.column for test in tests if test.kind in ("amount", "flag")}
    inputs = (test.column for test in tests if test.kind == "missing")
    return [column for column in inputs if len(column.keys) == 1 and column not in numeric]


def normalize_spelling(text: str) -> str:
    """Return `text` in NFC, with whitespace collapsed and removed around unquoted symbols."""
    parts = re.split(f"({STRING})", unicodedata.normalize("NFC", text))
    parts[::2] = [re.sub(r" ?([^\w ]) ?", r"\1", " ".join(part.split())) for part in parts[::2]]
    return "".join(parts)


def _list_spellings(atom: Atom) -> list[str]:
    """Return the printed form of `atom`, and the form with its name in quotes."""
    quoted = json.dumps(atom.name, ensure_ascii=False)
    if atom.has_inline_variable:
        return [format_atom(atom), quoted]
    return [format_atom(atom), quoted + format_atom(atom).removeprefix(format_name(atom.name))]


def _build_literal_spellings(vocabulary: Vocabulary) -> Spellings[Literal]:
    spellings = []
    for literal in list_literals(list_atoms(vocabulary, numeric=True)):
        prefix = "per " if literal.atom.numeric else "" if literal.positive else "not "
        texts = [
            format_literal(literal),
            *(prefix + spelling for spelling in _list_spellings(literal.atom)),
        ]
        spellings += [(text, literal) for text in texts]
    return Spellings("a condition", spellings)
