"""The clipped linear terms of a numeric column, and their directions for monotone constraints."""

import math
from collections.abc import Iterator, Mapping
from decimal import Decimal
from itertools import combinations

import numpy as np

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.limits import MAX_MAGNITUDE
from logic_reward.rules.predicates.columns import Column, ColumnTest, find_shortest_decimal
from logic_reward.rules.predicates.conditions import iter_column_tests
from logic_reward.rules.predicates.linear import LinearForm, LinearTerm
from logic_reward.search.config import TABLE_CONFIG

_TEST_DIRECTIONS = {"missing": 0, "below": -1, "at_most": -1} | dict.fromkeys(
    ("above", "at_least", "flag", "amount"), 1
)
# A term whose values lie further from 0, in units of their range, is nearly collinear with 1.
_MAX_RELATIVE_OFFSET = 10
_MAX_RELATIVE_RANGE = 2.5
_ROUNDING_SHARE = 0.002


def iter_terms(amount: Predicate, column: Column, values: np.ndarray) -> Iterator[Predicate]:
    """Yield a column's own value, and ramps that rise from 0 between two of its round quantiles."""
    known = values[np.isfinite(values)]
    if len(np.unique(known)) < 3 or np.abs(known).max() > MAX_MAGNITUDE / 2:
        return
    levels = np.array(TABLE_CONFIG.term_quantiles)
    margins = np.minimum(levels, 1 - levels) / 4
    lows, highs = np.quantile(known, [levels - margins, levels + margins], method="nearest")
    # Few or tied values leave no room for rounding between the two quantiles.
    slack = _ROUNDING_SHARE * (highs[-1] - lows[0])
    knots = sorted(set(map(find_shortest_decimal, lows - slack, highs + slack)))
    # A column with outliers is always clipped.
    if np.ptp(known) < _MAX_RELATIVE_RANGE * (knots[-1] - knots[0]):
        shifted = LinearTerm(LinearForm(((column, 1.0),), -knots[0])).to_predicate()
        yield amount if abs(known.mean()) < _MAX_RELATIVE_OFFSET * np.ptp(known) else shifted
    for low, high in combinations(knots, 2):
        # Decimal arithmetic keeps the printed width as short as the knots.
        width = float(Decimal(str(high)) - Decimal(str(low)))
        rising, falling = LinearForm(((column, 1.0),), -low), LinearForm(((column, -1.0),), high)
        yield from (LinearTerm(form, 0, width).to_predicate() for form in (rising, falling))


def find_direction(predicate: Predicate, vocabulary: Vocabulary, signs: Mapping[str, int]) -> float:
    """Return how a predicate's value follows the constrained columns, each times its sign.

    It is 1 if the value rises, -1 if it falls, 0 if it reads none of them, and otherwise NaN.
    """
    match predicate.label:
        case ColumnTest(column, kind):
            sign = signs.get(column.name, 0)
            return sign and sign * _TEST_DIRECTIONS.get(kind, math.nan)
        case LinearTerm(form):
            slopes = (value * signs.get(column.name, 0) for column, value in form.coefficients)
            directions = {math.copysign(1, slope) for slope in slopes if slope}
            return math.nan if len(directions) > 1 else sum(directions)
    tests = iter_column_tests(predicate.name, vocabulary)
    return math.nan if any(test.column.name in signs for test in tests) else 0
