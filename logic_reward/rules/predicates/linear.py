"""Predicates over a linear combination of numeric columns: conditions, and clipped terms."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from logic_envs import Facts
from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.predicates.columns import (
    COMPARISONS,
    OR_NOT_MEASURED,
    Column,
    ColumnTest,
    normalize_number,
)

_WORD = r"(?!(?:not|per|or|where)\b)[^\W\d](?:[\w.]|\[\d+\])*+"
PLAIN_FEATURE = rf"{_WORD}(?: {_WORD})*+(?:\(X\))?+"
"""Matches the names that a form prints without quotes, such as `pole angle` and `obs[3]`."""


@dataclass(frozen=True)
class LinearForm:
    """A sum of columns times coefficients, in the columns' own units, plus an offset."""

    coefficients: tuple[tuple[Column, float], ...]
    offset: float = 0.0

    @property
    def arity(self) -> int:
        return max((column.arity for column, _ in self.coefficients), default=0)

    def evaluate(self, observations: np.ndarray) -> np.ndarray:
        """Return the `[N]` or `[N, m]` values in double precision, or NaN if one is missing."""
        values = np.full(len(observations), float(self.offset))
        for column, coefficient in self.coefficients:
            values = values + coefficient * column.read(observations).astype(float).T
        return values.T

    def count_numbers(self) -> int:
        """Return how many numbers are printed. A coefficient of 1 or -1 is not."""
        return sum(abs(value) != 1 for _, value in self.coefficients) + (self.offset != 0)

    def format_sum(self, format_column: Callable[[Column], str]) -> str:
        """Return text such as `-x + 0.5 * y - 2`, with each column as `format_column` gives it."""
        summands = [
            (value, f"{_format_number(abs(value))} * " * (abs(value) != 1) + format_column(column))
            for column, value in self.coefficients
        ]
        if self.offset or not summands:
            summands.append((self.offset, _format_number(abs(self.offset))))
        text = " ".join(f"{'-' if value < 0 else '+'} {name}" for value, name in summands)
        return text[2:] if text.startswith("+") else f"-{text[2:]}"

    def __neg__(self) -> LinearForm:
        coefficients = tuple((column, -value) for column, value in self.coefficients)
        return LinearForm(coefficients, -self.offset)

    def __str__(self) -> str:
        return self.format_sum(lambda column: format_feature(column.name))


@dataclass(frozen=True)
class LinearCondition:
    """Holds where `form` exceeds `threshold`. It fails where a column of `form` is missing."""

    form: LinearForm
    threshold: float
    inclusive: bool = False
    """Whether it also holds where `form` equals `threshold`."""

    def __call__(self, facts: Facts) -> np.ndarray:
        values = self.form.evaluate(facts.observations)
        return values >= self.threshold if self.inclusive else values > self.threshold

    def count_numbers(self) -> int:
        return self.form.count_numbers() + 1

    def to_comparison(self) -> tuple[LinearForm, str, float]:
        """Return the equivalent (form, key of `COMPARISONS`, threshold) with no leading minus."""
        if self.form.coefficients and self.form.coefficients[0][1] < 0:
            return -self.form, "at_most" if self.inclusive else "below", -self.threshold
        return self.form, "at_least" if self.inclusive else "above", self.threshold

    def to_predicate(self, *, complete: bool = True) -> Predicate:
        """Return the predicate, which is a `ColumnTest` if the form is one column or its negative.

        Args:
            complete: Whether no column can be missing. If one can, the negation prints with
                `or not measured`.
        """
        form, kind, threshold = self.to_comparison()
        if [value for _, value in form.coefficients] == [1] and not form.offset:
            test = ColumnTest(form.coefficients[0][0], kind, normalize_number(float(threshold)))
            return test.predicate(complete=complete)
        (operator, opposite, _), number = COMPARISONS[kind], _format_number(threshold)
        negation = f"{form} {opposite} {number}" + ("" if complete else OR_NOT_MEASURED)
        return Predicate(f"{form} {operator} {number}", form.arity, self, negation=negation)


@dataclass(frozen=True)
class LinearTerm:
    """The value of `form`, clipped to [`low`, `high`], which multiplies a rule's weight.

    Where a column of `form` is missing the value is 0, so the rule adds nothing.
    """

    form: LinearForm
    low: float = -math.inf
    high: float = math.inf

    def __call__(self, facts: Facts) -> np.ndarray:
        values = self.form.evaluate(facts.observations).clip(self.low, self.high)
        return np.where(np.isnan(values), 0.0, values)

    def count_numbers(self) -> int:
        return self.form.count_numbers() + math.isfinite(self.low) + math.isfinite(self.high)

    def to_predicate(self) -> Predicate:
        bounds = [_format_number(bound) for bound in (self.low, self.high) if math.isfinite(bound)]
        function = ("", "max" if math.isfinite(self.low) else "min", "clip")[len(bounds)]
        name = f"{function}({', '.join([str(self.form), *bounds])})"
        return Predicate(name, self.form.arity, self, numeric=True)


Linear = LinearCondition | LinearTerm


def get_linear_term(label: object) -> LinearTerm | None:
    """Return the term that a numeric predicate's `label` computes, if it reads columns."""
    if isinstance(label, ColumnTest) and label.kind == "amount":
        return LinearTerm(LinearForm(((label.column, 1.0),)))
    return label if isinstance(label, LinearTerm) else None


def format_feature(name: str) -> str:
    """Return `name` as a form prints it: as a JSON string, unless it consists of plain words."""
    if name.isprintable() and re.fullmatch(PLAIN_FEATURE, name):
        return name
    return json.dumps(name, ensure_ascii=not name.isprintable())


def _format_number(value: float) -> str:
    return str(normalize_number(float(value)))
