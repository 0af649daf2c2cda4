"""The metadata that a model stores about its training log. It contains no row and no id."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from logic_reward.data.tables.derivation import SUMMARY_KINDS, TIME_KINDS, Derivation, list_operands

ActionValue = str | bool | int | float | None

CAVEAT = "Rules describe what was done, not what should be done. An association is not a cause."
EPISODE_ID_SEPARATOR = "/"
_MAX_LISTED_COLUMNS = 5


class LogWarning(UserWarning):
    """Reports that part of a log was excluded, merged or read as missing."""


@dataclass(frozen=True)
class ChoiceFormat:
    """Where a table holds its alternatives."""

    column: str | None
    """The column that names each row's alternative in a long table, or None for a wide one."""
    names: list[str]
    """The alternatives that have the same slot in every decision."""
    labels: list[str]
    """For a wide table, the label of each of `names` in the action column."""
    attributes: dict[str, list[str | None]]
    """Maps a name such as `price(X)` to its one column in a long table, or its column for each
    alternative in a wide one."""
    available: list[str | None]
    """The availability columns, likewise."""

    @property
    def identity(self) -> str:
        """The name of the attribute that holds the alternative's name."""
        return f"{self.column or 'alternative'}(X)"


@dataclass(frozen=True)
class Layout:
    """The roles of the log's columns, and the counts that the baselines need."""

    episode: str | list[str] | None
    time: str | None
    action: str
    group: str | None
    inputs: dict[str, bool]
    """Maps each input column to whether it is categorical."""
    left_out: dict[str, str]
    """Maps each column that screening excluded to the reason."""
    transitions: list[list[int]]
    """`[actions + 1, actions]` transition counts. The last row counts episodes' first actions."""
    action_values: list[ActionValue] | None = None
    """Each action's value in the action column. Files before version 3 have only labels."""
    constant_columns: list[str] = field(default_factory=list)
    """The inputs that were constant within episodes, and so may be outcomes."""
    action_type: Literal["categorical", "ordered", "continuous"] = "categorical"
    unknown: list[str] = field(default_factory=list)
    """The values of the action column that mean that the action was not recorded."""
    sample_weight: str | None = None
    outcomes: dict[str, bool] = field(default_factory=dict)
    """Maps each outcome column to whether it is categorical."""
    choice_format: ChoiceFormat | None = None
    derived: dict[str, Derivation] = field(default_factory=dict)
    unlisted_count: int = 0
    """The number of columns that `features` did not list."""
    notes: list[str] = field(default_factory=list)
    """Sentences on the order of the rows, and on the columns that fit suspiciously well."""

    @property
    def episode_name(self) -> str:
        """The name of the episode ids, such as `game/team`. Without any, a row is an episode."""
        names = self.episode or "row"
        return names if isinstance(names, str) else EPISODE_ID_SEPARATOR.join(names)

    @property
    def alternatives(self) -> list[str] | None:
        """The named alternatives, or None if the action is not a choice among alternatives."""
        return self.choice_format.names if self.choice_format else None

    def list_sources(self, name: str) -> list[str]:
        """Return the table's feature columns from which the column `name` is computed."""
        attributes = self.choice_format.attributes if self.choice_format else {}
        return [
            source
            for operand in list_operands(name, self.derived)
            for source in attributes.get(operand, [operand])
            if source is not None and operand not in self.derived
            if not self.choice_format or operand != self.choice_format.identity
        ]

    def list_dependencies(self, name: str) -> list[str]:
        """Return every column that the column `name` depends on, including the keys."""
        names = [*list_operands(name, self.derived), *self.list_sources(name)]
        derivations = [self.derived[name] for name in names if name in self.derived]
        names += [self.action for derivation in derivations if derivation.reads_actions]
        return names + [str(self.time) for item in derivations if item.kind in TIME_KINDS]

    def list_own_row_columns(self, name: str) -> list[str]:
        """Return the inputs and attributes whose value in a row affects `name` in that row."""
        if (derivation := self.derived.get(name)) is None:
            return [name]
        operands = () if derivation.kind in SUMMARY_KINDS else derivation.columns
        return [column for operand in operands for column in self.list_own_row_columns(operand)]

    def describe_left_out(self) -> str:
        return describe_left_out(self.left_out, self.unlisted_count)

    def __str__(self) -> str:
        return "\n".join(filter(None, [self.describe_left_out(), *self.notes, CAVEAT]))


def describe_left_out(reasons: dict[str, str], unlisted_count: int = 0) -> str:
    """Return one line on the excluded columns, grouped by reason, or "" if there are none."""
    parts = []
    for reason in dict.fromkeys(reasons.values()):
        names = [repr(name) for name, other in reasons.items() if other == reason]
        more = f" and {count:,} more" if (count := len(names[_MAX_LISTED_COLUMNS:])) else ""
        subject = "each" if len(names) > 1 else "it"
        text = subject + reason.removeprefix("it") if reason.startswith("it ") else reason
        parts.append(f"{', '.join(names[:_MAX_LISTED_COLUMNS])}{more}: {text}")
    if unlisted_count:
        parts.append(f"{unlisted_count:,} column{'s' * (unlisted_count > 1)} not in features")
    return f"Left out {'; '.join(parts)}." if parts else ""
