"""Parse the text of a linear condition or term."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from logic_reward.rules.limits import MAX_FORM_FEATURES, MAX_MAGNITUDE
from logic_reward.rules.predicates.columns import Column
from logic_reward.rules.predicates.linear import LinearForm, LinearTerm, format_feature
from logic_reward.rules.text.grammar import STRING, parse_span
from logic_reward.rules.text.spans import RuleSyntaxError, Span


@dataclass(frozen=True)
class Inequality:
    """The parts of `[not] form operator threshold [or not measured]`."""

    form: LinearForm
    operator: str
    threshold: float
    is_negated: bool
    holds_if_missing: bool


def parse_linear(span: Span, columns: Mapping[str, Column]) -> Inequality | LinearTerm:
    """Return the inequality or the term in `span`, over the numeric `columns` by name.

    A symbol is read as an operator if that gives a valid form, and otherwise as part of a name.
    """
    try:
        return _FormParser(span, columns).parse()
    except RuleSyntaxError:
        with suppress(RuleSyntaxError):
            quoted = replace(span, text=_quote_features(span.text, columns))
            return _FormParser(quoted, columns).parse()
        raise


def _quote_features(text: str, columns: Mapping[str, Column]) -> str:
    """Return `text` with quotes around each name in `columns` that needs them."""
    names = [name for name in columns if name and name in text and format_feature(name) != name]
    if not names:
        return text
    alternatives = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(
        rf"{STRING}|(?<![\w.])({alternatives})(?![\w.])",
        lambda match: format_feature(match[1]) if match[1] else match[0],
        text,
    )


@dataclass(frozen=True)
class _FormParser:
    span: Span
    columns: Mapping[str, Column]

    def parse(self) -> Inequality | LinearTerm:
        syntax: Any = parse_span(self.span, "linear")
        if syntax.data == "inequality":
            return self._read_inequality(*syntax.children)
        if syntax.data == "term":
            return LinearTerm(self._read_form(*syntax.children))
        return self._read_clipped_term(*syntax.children)

    def _read_inequality(
        self, negation: Any, left: Any, operator: str, right: Any, or_missing: Any
    ) -> Inequality:
        summands, other_summands = self._list_summands(left), self._list_summands(right)
        if not any(column for column, _ in summands):
            summands, other_summands = other_summands, summands
            operator = operator.translate(str.maketrans("<>≤≥", "><≥≤"))
        summands += [(column, -value) for column, value in other_summands if column]
        threshold = self._check_number(sum(value for column, value in other_summands if not column))
        form = self._build_form(summands)
        return Inequality(form, str(operator), threshold, bool(negation), bool(or_missing))

    def _read_clipped_term(self, function: str, form: Any, *tokens: str) -> LinearTerm:
        bounds = [float(token) for token in tokens]
        bounds = [-math.inf] * (function == "min") + bounds + [math.inf] * (function == "max")
        if len(bounds) != 2 or bounds[0] >= bounds[1]:
            raise self.span.create_error(
                "expected `clip(form, low, high)` with low below high, `max(form, low)` or "
                "`min(form, high)`."
            )
        low, high = (bound if math.isinf(bound) else self._check_number(bound) for bound in bounds)
        return LinearTerm(self._read_form(form), low, high)

    def _read_form(self, syntax: Any) -> LinearForm:
        return self._build_form(self._list_summands(syntax))

    def _build_form(self, summands: list[tuple[Column | None, float]]) -> LinearForm:
        """Add up the summands of each column. The column of a constant is None."""
        totals: dict[Column | None, float] = {}
        for column, value in summands:
            totals[column] = self._check_number(totals.get(column, 0.0) + value)
        coefficients = tuple(
            (column, value) for column, value in totals.items() if column and value
        )
        if not 0 < len(coefficients) <= MAX_FORM_FEATURES:
            raise self.span.create_error(
                f"a form must read from 1 to {MAX_FORM_FEATURES:,} features with a coefficient "
                f"other than 0, and this one reads {len(coefficients):,}."
            )
        return LinearForm(coefficients, totals.get(None, 0.0))

    def _list_summands(self, syntax: Any) -> list[tuple[Column | None, float]]:
        summands = map(self._read_summand, syntax.children[1::2])
        return [
            (column, -value if sign == "-" else value)
            for sign, (column, value) in zip(syntax.children[::2], summands, strict=True)
        ]

    def _read_summand(self, syntax: Any) -> tuple[Column | None, float]:
        if syntax.data == "constant":
            return None, float(syntax.children[0])
        if syntax.data == "multiple":
            number, name = syntax.children
            return self._find_column(name), float(number or 1)
        name, operator, number = syntax.children
        if operator == "*":
            return self._find_column(name), float(number)
        if not float(number):
            raise self.span.get_slice(number.start_pos).create_error("division by zero.")
        return self._find_column(name), 1 / float(number)

    def _find_column(self, token: Any) -> Column:
        name = " ".join(token.split())
        if token.type == "QUOTED":
            with suppress(json.JSONDecodeError):
                name = json.loads(token)
        if name not in self.columns:
            span, known = self.span.get_slice(token.start_pos), map(format_feature, self.columns)
            raise span.create_name_error("a numeric feature", token, known)
        return self.columns[name]

    def _check_number(self, value: float) -> float:
        if not abs(value) <= MAX_MAGNITUDE:
            raise self.span.create_error(
                f"{value:g} is not between -{MAX_MAGNITUDE:g} and {MAX_MAGNITUDE:g}."
            )
        return value
