"""Serialisable predicates derived from numeric or categorical columns."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import Predicate, Schema

MAX_CATEGORIES = 1000
# The grid is denser in the tails, where experts take corrective actions.
_QUANTILES = (0.01, 0.03, *np.linspace(0, 1, 16)[1:-1], 0.97, 0.99)
_NARROW_FLOATS = {dtype: float(np.finfo(dtype).max) for dtype in (np.float16, np.float32)}
DERIVED_NAME = "observations"
"""The name of every vocabulary that is derived from an observation space."""
CHANGE = 1
"""The index of a log value's change since the previous measurement. The value has index 0."""
EACH_ALTERNATIVE = -1
"""The index of a column with a value for each alternative. Its name ends in `(X)`."""
NOT_MEASURED = "not measured"
OR_NOT_MEASURED = f" or {NOT_MEASURED}"
AUGMENTED_FIELDS = OBSERVATION, REGISTERS = "__observation__", "__registers__"
"""The fields of an observation that is augmented with the registers of temporal predicates."""


class Comparison(NamedTuple):
    operator: str
    opposite: str
    holds: Callable[[np.ndarray, float], np.ndarray]


# Printed rules reserve `<=` for the negation of `>`.
COMPARISONS = {
    "above": Comparison(">", "<=", np.greater),
    "below": Comparison("<", ">=", np.less),
    "at_least": Comparison(">=", "<", np.greater_equal),
    "at_most": Comparison("≤", ">", np.less_equal),
}
KINDS_BY_OPERATOR = {">": "above", "<": "below", ">=": "at_least", "<=": "at_most"}


@dataclass(frozen=True)
class Column:
    """Selects element `index` of the flattened array under `keys` in an observation."""

    name: str
    keys: tuple[str, ...] = ()
    index: int = 0

    @property
    def arity(self) -> int:
        return int(self.index == EACH_ALTERNATIVE)

    def read(self, observations: np.ndarray) -> np.ndarray:
        """Return the `[N]` values, or the `[N, m]` values of a column of arity 1."""
        if observations.dtype.names == AUGMENTED_FIELDS:
            observations = observations[OBSERVATION]
        for key in self.keys:
            observations = observations[key]
        values = observations.reshape(-1, math.prod(observations.shape[1:]))
        return values if self.arity else values[:, self.index]


@dataclass(frozen=True)
class ColumnTest:
    """A labelling function of one column. A missing value fails every test except `missing`."""

    column: Column
    kind: str
    """One of `COMPARISONS`, or equals, flag, amount, missing, rising or falling."""
    value: Any = None

    def __call__(self, facts: Facts) -> np.ndarray:
        values = self.column.read(facts.observations)
        match self.kind:
            case "equals":
                return values == self.value
            case "flag":
                return values >= 1
            case "amount":
                return np.nan_to_num(values.astype(float))
            case "missing":
                return values == np.array(None) if values.dtype == object else np.isnan(values)
            case "rising":
                return values > 0
            case "falling":
                return values < 0
            case _:
                return COMPARISONS[self.kind].holds(values, self.value)

    def predicate(self, *, complete: bool = False) -> Predicate:
        """Return the test as a predicate. `not x > 1` prints as `x <= 1` only if `complete`."""
        name, value = self.column.name, self.value
        match self.kind:
            case "equals":
                text, negation = f"{name} = {value}", f"{name} != {value}"
            case "flag" | "amount":
                return Predicate(name, self.column.arity, self, numeric=self.kind == "amount")
            case "missing":
                text, negation = f"{name} {NOT_MEASURED}", f"{name} measured"
            case "rising" | "falling":
                text, negation = f"{name} {self.kind}", f"{name} not {self.kind}"
            case _:
                operator, opposite, _ = COMPARISONS[self.kind]
                text = f"{name} {operator} {value}"
                negation = f"{name} {opposite} {value}" + ("" if complete else OR_NOT_MEASURED)
        return Predicate(text, self.column.arity, self, negation=negation)


AVAILABLE = Column("__available__", ("__available__",), EACH_ALTERNATIVE)
CHOOSE = Schema("choose", 1, ColumnTest(AVAILABLE, "flag"))
"""The one action of a table of choices among alternatives."""


def build_numeric_predicates(column: Column, values: np.ndarray) -> list[Predicate]:
    """Return a flag if `values` are 0 and 1, and otherwise thresholds and the numeric value."""
    known = values[np.isfinite(values)]
    if np.array_equal(np.unique(values), (0, 1)):
        return [ColumnTest(column, "flag").predicate()]
    tests = [ColumnTest(column, "above", threshold) for threshold in round_thresholds(known)]
    complete = len(known) == len(values)
    return [test.predicate(complete=complete) for test in (*tests, ColumnTest(column, "amount"))]


def build_category_predicates(column: Column, categories: list[Any]) -> list[Predicate]:
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"{column.name} has {len(categories):,} categories; the limit is {MAX_CATEGORIES:,}. "
            "Split it into a few meaningful features, or write predicates for it."
        )
    return [ColumnTest(column, "equals", category).predicate() for category in categories]


def get_threshold_tests(vocabulary: Vocabulary) -> dict[str, ColumnTest]:
    """Return the tests of the offered predicates of the form `x > 1`, by name."""
    return {
        predicate.name: predicate.label
        for predicate in vocabulary.offered
        if isinstance(predicate.label, ColumnTest) and predicate.label.kind == "above"
    }


def is_in_tails(facts: Facts) -> np.ndarray:
    """Return `[N]` whether any densely thresholded feature lies outside all its thresholds."""
    thresholds: dict[Column, list[float]] = {}
    for test in get_threshold_tests(facts.vocabulary).values():
        thresholds.setdefault(test.column, []).append(test.value)
    outside = np.zeros(len(facts), dtype=bool)
    for column, values in thresholds.items():
        if len(values) > len(_QUANTILES) / 2:
            read = column.read(facts.observations)
            outside |= (read <= min(values)) | (read > max(values))
    return outside


def round_thresholds(values: np.ndarray) -> list[float]:
    """Return short decimal thresholds near the quantiles of the finite `values`."""
    distinct = np.unique(values).astype(float)
    if len(distinct) < 2:
        return []
    if len(distinct) <= len(_QUANTILES):
        thresholds = [find_shortest_decimal(low, high) for low, high in pairwise(distinct)]
    else:
        levels = np.array([0, *_QUANTILES, 1])
        borders = np.quantile(values.astype(float), (levels[:-1] + levels[1:]) / 2)
        thresholds = [find_shortest_decimal(low, high) for low, high in pairwise(borders)]
        thresholds = [_resolve_threshold(threshold, distinct) for threshold in thresholds]
    return [threshold for threshold in dict.fromkeys(thresholds) if threshold < distinct[-1]]


def find_shortest_decimal(low: float, high: float) -> float:
    """Return the number in [low, high) with the fewest digits, in any precision that holds both.

    NumPy compares an array with a threshold in the array's own precision, where 0.6 is not below
    the float32 value 0.6000000238.
    """
    low, high = float(low), float(high)
    threshold, dtypes = low, [dtype for dtype in _NARROW_FLOATS if _round_to(dtype, high) == high]
    dtypes = [dtype for dtype in dtypes if _round_to(dtype, low) == low]

    def is_separating(value: float) -> bool:
        return low <= value < high and all(_round_to(dtype, value) < high for dtype in dtypes)

    if low <= 0 < high:
        threshold = 0.0
    elif low < high:
        digits = -math.ceil(math.log10(max(abs(low), abs(high))))
        # The loop terminates, since with enough digits `low` itself is a candidate.
        while not (
            candidates := list(filter(is_separating, _list_rounded_candidates(low, high, digits)))
        ):
            digits += 1
        threshold = candidates[0]
    return normalize_number(threshold)


def normalize_number(value: float) -> float:
    """Return an integral `value` as an `int`, so that it prints without a fraction."""
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _resolve_threshold(threshold: float, distinct: np.ndarray) -> float:
    """Move `threshold` past the next of the sorted values, if a narrow float equates the two."""
    index = int(np.searchsorted(distinct, threshold, side="right"))
    following = distinct[index : index + 2].tolist()
    if following and any(_round_to(dtype, threshold) == following[0] for dtype in _NARROW_FLOATS):
        return find_shortest_decimal(following[0], following[-1])
    return threshold


def _round_to(dtype: type[np.floating], value: float) -> float:
    # `np.errstate` would cost more than the conversion.
    return float(dtype(value)) if abs(value) <= _NARROW_FLOATS[dtype] else value * math.inf


def _list_rounded_candidates(low: float, high: float, digits: int) -> tuple[float, float]:
    return round(float(low + high) / 2, digits), round(float(low), digits)
