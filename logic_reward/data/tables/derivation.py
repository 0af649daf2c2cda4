"""The definition of a column that is computed from others. A model stores it, and no values."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

SECONDS_PER_UNIT = {"seconds": 1, "minutes": 60, "hours": 3_600, "days": 86_400}
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
DECIMALS = 10
"""Computed values are rounded, so that 38.3 - 38.1 is not below a threshold of 0.2."""

Kind = Literal[
    "time", "hour", "weekday", "step", "elapsed", "interval", "latest", "lag", "mean", "count",
    "chosen", "chosen_mean", "difference", "lowest", "highest",
]  # fmt: skip
TIME_KINDS = ("time", "hour", "weekday", "elapsed", "interval")
SUMMARY_KINDS = ("lag", "mean", "count", "chosen", "chosen_mean")
"""These read only the episode's earlier rows, and never the row itself."""

_DESCRIPTIONS = {
    "time": "The value of the time column.",
    "hour": "The local time of day, in hours from 0 to 24.",
    "weekday": "The day of the week.",
    "step": "The number of the decision in its episode, from 1.",
    "elapsed": "The time since the episode's first decision.",
    "interval": "The time since the previous decision.",
    "latest": "The value of {subject} or, if that is missing, its last earlier value.",
    "lag": "The {ordinal} value of {subject} in {rows}.",
    "mean": "The mean of {subject} over {rows}.",
    "count": "The number of values of {subject} in {rows}.",
    "chosen": "Whether the alternative was chosen in the previous decision.",
    "chosen_mean": "The mean of {subject} over the alternatives that were chosen in {rows}.",
    "difference": "{columns[0]} minus {columns[1]}.",
    "lowest": "Whether no available alternative has a lower {subject}.",
    "highest": "Whether no available alternative has a higher {subject}.",
}


@dataclass(frozen=True)
class Derivation:
    """How a column is computed from the row and from its episode's earlier rows.

    Attributes:
        kind: The operation, as `describe` words it.
        columns: The operands, which may be derived too. A summary of none is one of the action.
        lag: How many values to go back.
        action: The action whose rows a summary is restricted to.
        is_per_alternative: Whether a summary is made for each alternative, over the decisions in
            which it was chosen.
        category: For a summary of a text column, the category that counts as 1.
        unit: The key in `SECONDS_PER_UNIT` for a time, or None if the time column holds numbers.
    """

    kind: Kind
    columns: tuple[str, ...] = ()
    lag: int = 1
    action: str | None = None
    is_per_alternative: bool = False
    category: str | None = None
    unit: Literal["seconds", "minutes", "hours", "days"] | None = None

    @property
    def reads_history(self) -> bool:
        return self.kind in (*SUMMARY_KINDS, "latest", "step", "elapsed", "interval")

    @property
    def reads_actions(self) -> bool:
        is_restricted = (
            self.action is not None or self.is_per_alternative or self.kind == "chosen_mean"
        )
        return self.kind in SUMMARY_KINDS and (is_restricted or not self.columns)

    def describe(self) -> str:
        rows = "the episode's earlier decisions"
        if self.action is not None or self.is_per_alternative:
            rows += f" that chose {'the alternative' if self.action is None else self.action}"
        if self.kind == "count" and not self.columns:
            return f"The number of {rows}."
        subject = self.columns[0] if self.columns else "the action"
        return _DESCRIPTIONS[self.kind].format(
            subject=subject if self.category is None else f"{subject} = {self.category}",
            ordinal={1: "last", 2: "second last", 3: "third last"}.get(self.lag),
            rows=rows,
            columns=self.columns,
        )


def list_operands(name: str, derived: Mapping[str, Derivation]) -> list[str]:
    """Return the columns that the column `name` depends on, each before its uses, then `name`."""
    operands = derived[name].columns if name in derived else ()
    return [*(column for operand in operands for column in list_operands(operand, derived)), name]
