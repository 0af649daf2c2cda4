"""Aggregate scores of a model's predictions and of baselines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    import pandas as pd

RULES, BOOSTING, BASE_RATES = "rules", "boosting", "base rates"
PREVIOUS_ACTION, MEAN_ACTION = "previous action", "mean action"
"""The names of the predictors. The mean action replaces the base rates for numeric actions."""

Interval = tuple[float, float]


@dataclass(frozen=True)
class Accuracy:
    """The scores of one predictor on a set of decisions."""

    log_loss: float
    """The log-loss in nats per decision. Lower is better."""
    right: float
    """The top-1 accuracy, with ties broken uniformly at random. For an action with several
    components it is their mean, and for continuous actions it is R²."""
    mean_absolute_error: float | None = None
    """For a log's numeric action, the mean absolute error in the action's units."""
    interval: Interval | None = None
    """A cluster-robust 95% confidence interval for `loss`, or None with one cluster."""
    difference_interval: Interval | None = None
    """For a baseline, such an interval for its `loss` minus the rules', paired by decision."""

    @property
    def loss(self) -> float:
        """The mean absolute error if there is one, and otherwise the log-loss."""
        return self.log_loss if self.mean_absolute_error is None else self.mean_absolute_error


@dataclass(frozen=True)
class Bin:
    """The (decision, legal action) pairs whose predicted probability is in one bin of width 0.1."""

    predicted: float
    observed: float
    count: int


@dataclass(frozen=True, repr=False)
class Assessment:
    """The scores of the rules and of baselines on a set of decisions."""

    source: str
    """A description of the decisions, such as "held-out episodes"."""
    decisions: int
    """The number of decisions."""
    episodes: int
    """The number of episodes. In a log without episodes, each row counts as one."""
    overall: dict[str, Accuracy]
    """The `log_loss`, its `interval` and the accuracy `right`, for `"rules"` and each baseline."""
    changes: int
    """For a log, the number of decisions that differ from the previous one in their episode."""
    on_changes: dict[str, Accuracy]
    """The scores as in `overall`, on only those decisions."""
    calibration: tuple[Bin, ...]
    """The mean `predicted` probability and the `observed` rate, in bins of width 0.1."""

    @classmethod
    def from_json(cls, value: dict[str, Any]) -> Assessment:
        """Return the assessment that `dataclasses.asdict` or `evaluate --json` gave as `value`."""
        return msgspec.convert(value, cls)

    @property
    def is_numeric(self) -> bool:
        """Whether the actions are numbers, so that `right` is R²."""
        return MEAN_ACTION in self.overall

    @property
    def loss_name(self) -> str:
        """The name of the measure in each score's `loss`."""
        has_error = self.overall[RULES].mean_absolute_error is not None
        return "mean absolute error" if has_error else "log-loss"

    def to_frame(self) -> pd.DataFrame:
        """Return each predictor's overall loss, the bounds of its interval, and its accuracy."""
        import pandas as pd

        columns = [self.loss_name, "95% low", "95% high", "R²" if self.is_numeric else "accuracy"]
        rows = [
            (score.loss, *(score.interval or (None, None)), score.right)
            for score in self.overall.values()
        ]
        return pd.DataFrame(rows, list(self.overall), columns, dtype=float)

    def __repr__(self) -> str:
        columns = {f"{self.decisions:,} decisions": self.overall}
        if self.on_changes:
            columns[f"{self.changes:,} changes of action"] = self.on_changes
        accuracy = "R²" if self.is_numeric else "accuracy"
        episodes = f" ({self.episodes:,} episodes)" * (self.episodes < self.decisions)
        lines = [
            f"Fit on {self.source}{episodes}:",
            " " * 16 + "".join(f"{title:>30}" for title in columns),
            " " * 16 + f"{self.loss_name:>20}{accuracy:>10}" * len(columns),
        ]
        for name in self.overall:
            cells = (scores[name] for scores in columns.values())
            lines.append(
                f"{name:16}"
                + "".join(f"{format_loss(cell.loss):>20}{cell.right:10.1%}" for cell in cells)
            )
        if interval := self.overall[RULES].interval:
            low, high = map(format_loss, interval)
            lines.append(f"95% interval of the rules' {self.loss_name}: {low} to {high}")
        return "\n".join(lines)


def format_loss(loss: float) -> str:
    """Format `loss` with three decimals, unless the action's units call for fewer or more."""
    if abs(loss) >= 1000:
        return f"{loss:,.0f}"
    return f"{loss:.2g}" if 0 < abs(loss) < 0.001 else f"{loss:.3f}"
