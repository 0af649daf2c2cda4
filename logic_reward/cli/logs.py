"""The options of the subcommands that read a log."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

Names = Annotated[list[str] | None, Parameter(consume_multiple=True)]

_NEGATIVE_FLAGS = {
    "day_first": "--month-first",
    "history": "--no-history",
    "boosting": "--no-boosting",
    "linear": "--no-linear",
}


@Parameter(name="*", group="Reading a log")
@dataclass(frozen=True)
class FileOptions:
    """Options that disambiguate a log file.

    Attributes:
        sheet: The sheet of a workbook in which several contain a log.
        decimal: The decimal mark, where 1.234 or 1,234 is ambiguous.
        day_first: Whether 01/02/2024 is the first of February.
        encoding: A text file's encoding, if it is not UTF-8.
        time_order: Sort an episode by the time's value, or keep its row order, where times could
            wrap around or be compact dates.
    """

    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    day_first: Annotated[bool | None, Parameter(negative=_NEGATIVE_FLAGS["day_first"])] = None
    encoding: str | None = None
    time_order: Literal["value", "row"] | None = None

    def get_given(self) -> dict[str, Any]:
        return filter_given(**asdict(self))


@Parameter(name="*", group="Fitting a log")
@dataclass(frozen=True)
class LogOptions:
    """The roles of a log's columns.

    Attributes:
        action: The column of chosen actions. In a long table, it marks the chosen row.
        episode: The column or columns that identify an episode; `file` is each row's file.
            [default: rows are independent]
        time: The column that orders an episode's rows. [default: the file's order]
        group: A column, such as the person, whose episodes are never split for validation.
        features: The only columns that rules may read.
        outcomes: Columns that are known only after the decision, which only later rows may read.
        ignore: Columns that rules must not read.
        keep: Columns to read even if they look like an id, an outcome or a copy of the action.
        categorical: Columns whose numbers are codes.
        history: Let rules read earlier actions, outcomes and measurements.
        alternative: For a long table, the column that names the alternative of each row.
        alternatives: For a wide table, the alternatives' names in the header. Write ACTION=NAME,
            as in 1=car, where the action column has another label.
        available: The column of 1 and 0 that says whether an alternative can be chosen. For a
            wide table, the common part of those columns' names, or all of them.
        action_type: Whether actions are unordered classes, levels or amounts.
            [default: categorical]
        levels: The values of an ordered action, from the lowest. Numbers need no list.
        unknown: The values of the action that mean it was not recorded.
        sample_weight: The column of the number of decisions that each row counts as.
        monotone: COLUMN=1 or COLUMN=-1, if the action may only rise or only fall with it.
        linear: Let rules have linear terms.
        boosting: Score gradient boosting on the same folds, as a reference.
        goal: A predicate, or an outcome column of true and false.
        idle: The action that means doing nothing, if it is not named like none.
    """

    action: str | None = None
    episode: Names = None
    time: str | None = None
    group: str | None = None
    features: Names = None
    outcomes: Names = None
    ignore: Names = None
    keep: Names = None
    categorical: Names = None
    history: Annotated[bool | None, Parameter(negative=_NEGATIVE_FLAGS["history"])] = None
    alternative: str | None = None
    alternatives: Names = None
    available: Names = None
    action_type: Literal["categorical", "ordered", "continuous"] | None = None
    levels: Names = None
    unknown: Names = None
    sample_weight: str | None = None
    monotone: Names = None
    linear: Annotated[bool | None, Parameter(negative=_NEGATIVE_FLAGS["linear"])] = None
    boosting: Annotated[bool | None, Parameter(negative=_NEGATIVE_FLAGS["boosting"])] = None
    goal: str | None = None
    idle: str | None = None

    def get_given(self) -> dict[str, Any]:
        options = filter_given(**asdict(self))
        if self.alternatives:
            pairs = [
                (item.rpartition("=")[0], item.rpartition("=")[2]) for item in self.alternatives
            ]
            options["alternatives"] = {label or name: name for label, name in pairs}
        if self.monotone:
            options["monotone"] = dict(map(_parse_sign, self.monotone))
        return options


NO_LOG_OPTIONS = LogOptions()
NO_FILE_OPTIONS = FileOptions()


def filter_given(**options: Any) -> dict[str, Any]:
    """Return the options that the user set, which are those that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def reject_options(options: dict[str, Any], reason: str) -> None:
    """Raise if any of `options` was set, since it would be ignored."""
    if names := list(filter_given(**options)):
        flag = f"--{names[0].replace('_', '-')}"
        if options[names[0]] is False:
            flag = _NEGATIVE_FLAGS.get(names[0], flag)
        raise ValueError(f"{flag} {reason}.")


def _parse_sign(text: str) -> tuple[str, int]:
    name, _, sign = text.rpartition("=")
    if not name or sign not in ("1", "+1", "-1"):
        raise ValueError(f"--monotone takes COLUMN=1 or COLUMN=-1, got {text!r}.")
    return name, int(sign)


def require_keys(options: dict[str, Any]) -> None:
    if missing := [f"--{name}" for name in ("episode", "time", "action") if not options.get(name)]:
        raise ValueError(f"A log needs the names of its columns: give {' and '.join(missing)}.")
