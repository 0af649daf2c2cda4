"""Compute the SVG coordinates of the report's charts."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from logic_reward.explain.report.rule_table import RuleRow, RuleTable
from logic_reward.explain.report.summary import MIN_BIN_COUNT
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.sizes import SizeTable

LEFT, RIGHT, TOP, BOTTOM = 62, 340, 14, 234
_MAX_CURVE_COUNT = 4


class Dot(NamedTuple):
    x: float
    y: float
    filled: bool


@dataclass(frozen=True)
class Axis:
    """An axis that spans from its first tick value to its last."""

    values: Sequence[float]
    ends: tuple[int, int]
    text: Callable[[float], str]

    def to_coordinate(self, value: float) -> float:
        return round(float(np.interp(value, (self.values[0], self.values[-1]), self.ends)), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        return [(self.to_coordinate(value), self.text(value)) for value in self.values]


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    dots: list[Dot]


@dataclass(frozen=True)
class TermChart(Chart):
    """The sum of the rules that have the same conditions and a term of the same feature.

    Without conditions, it includes the rules that are one threshold on that feature.
    """

    feature: str
    entries: list[RuleRow]
    curves: dict[str, list[Dot]]
    """The vertices for each of the actions whose score changes most."""
    omitted_count: int
    """The number of further actions whose score these rules change."""


def build_term_charts(table: RuleTable) -> list[TermChart]:
    """Plot every term whose feature has a known range or whose curve bends."""
    groups: dict[tuple[str, tuple[str, ...]], list[RuleRow]] = {}
    for entry in table.entries.values():
        if entry.term and (entry.term.data_range or entry.term.knots):
            groups.setdefault((entry.term.feature, entry.conditions), []).append(entry)
    for entry in table.entries.values():
        if entry.threshold:
            groups.get((entry.threshold.feature, ()), []).append(entry)
    return [_build_term_chart(feature, entries) for (feature, _), entries in groups.items()]


def _build_term_chart(feature: str, entries: list[RuleRow]) -> TermChart:
    terms = [
        (term, entry.node.weights) for entry in entries if (term := entry.term or entry.threshold)
    ]
    values = np.unique([value for term, _ in terms for value in (*term.knots, *term.data_range)])
    if len(values) < 2 or not any(term.data_range for term, _ in terms):
        margin = (np.ptp(values) or abs(values[0]) or 1) / 4
        values = np.array([values[0] - margin, *values, values[-1] + margin])
    sums: dict[str, np.ndarray] = {}
    for term, weights in terms:
        for action, weight in weights.items():
            sums[action] = sums.get(action, 0) + weight * term.evaluate(values)
    actions = sorted(sums, key=lambda action: -np.ptp(sums[action]))[:_MAX_CURVE_COUNT]
    amounts = np.append([sums[action] for action in actions], 0)
    x = Axis(_compute_ticks(values[0], values[-1], integer=False), (LEFT, RIGHT), "{:g}".format)
    y = Axis(
        _compute_ticks(amounts.min(), amounts.max(), integer=False), (BOTTOM, TOP), "{:g}".format
    )
    curves = {
        action: [
            Dot(x.to_coordinate(value), y.to_coordinate(amount), False)
            for value, amount in zip(values, sums[action], strict=True)
        ]
        for action in actions
    }
    return TermChart(x, y, [], feature, entries, curves, len(sums) - len(actions))


def build_calibration_chart(assessment: Assessment) -> Chart:
    """Plot observed against predicted rates. Bins with few predictions are hollow."""
    x, y = (
        Axis((0, 0.25, 0.5, 0.75, 1), ends, "{:.0%}".format)
        for ends in ((LEFT, RIGHT), (BOTTOM, TOP))
    )
    dots = [
        Dot(
            x.to_coordinate(bucket.predicted),
            y.to_coordinate(bucket.observed),
            bucket.count >= MIN_BIN_COUNT,
        )
        for bucket in assessment.calibration
    ]
    return Chart(x, y, dots)


def build_size_chart(table: SizeTable, *references: float) -> Chart | None:
    """Plot held-out loss against rule count, or return None if no episode was held out.

    The vertical axis also spans the losses in `references`.
    """
    losses = {len(row.tree): row.held_out_loss for row in table if row.held_out_loss is not None}
    if not losses:
        return None
    values = [*losses.values(), *references]
    low, high = min(values), max(values) if np.ptp(values) else values[0] + 1
    x = Axis(_compute_ticks(0, max(*losses, 1), integer=True), (LEFT, RIGHT), "{:g}".format)
    y = Axis(_compute_ticks(low, high, integer=False), (BOTTOM, TOP), "{:g}".format)
    dots = [
        Dot(x.to_coordinate(size), y.to_coordinate(loss), size == table.chosen)
        for size, loss in losses.items()
    ]
    return Chart(x, y, dots)


def _compute_ticks(minimum: float, maximum: float, *, integer: bool) -> list[float]:
    locator = MaxNLocator(10 if integer else 5, steps=[1, 2, 5, 10], integer=integer)
    return [float(tick) for tick in locator.tick_values(minimum, maximum)]
