"""Select the input columns of a table: exclude identifiers, outcomes and copies of the action."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from logic_reward.data.logs import Log
from logic_reward.data.logs.labels import match_labels
from logic_reward.data.logs.names import format_name_list
from logic_reward.data.tables.constancy import is_set_in_last_row
from logic_reward.data.tables.copies import CopyDetector
from logic_reward.data.tables.identifiers import can_name_group, is_identifier

# A column of patients with many episodes each resembles one of wards, except that wards are few.
_MAX_CONSTANT_CATEGORIES = 10
_IDLE_LABELS = ["none", "nothing", "no", "wait", "observe", "no treatment", "no action"]


def find_excluded_columns(
    log: Log, names: Iterable[str], *, categorical: Collection[str] = (), idle: str | None = None
) -> dict[str, str]:
    """Return the columns among `names` that must not be inputs, each with the reason.

    Args:
        log: The table.
        names: The keys in `log.columns` to test.
        categorical: The columns that the user declared to be codes, which are not identifiers.
        idle: The action that means doing nothing, if its label is not a usual one.
    """
    detector, reasons = CopyDetector(log, find_idle_action(log, idle)), {}
    for name in names:
        is_declared = name in categorical
        if not is_declared and is_identifier(log, name):
            reasons[name] = "it looks like an id"
        elif detector.is_copy(name, log.columns[name]):
            reasons[name] = "it restates the action"
        elif log.alternative is None and is_set_in_last_row(log, name):
            reasons[name] = "it changes only in an episode's last row, as an outcome does"
        elif not is_declared and can_name_group(log, name, more_than=_MAX_CONSTANT_CATEGORIES):
            reasons[name] = "it is fixed for each episode and has many values, so may name people"
    return reasons


def find_idle_action(log: Log, idle: str | None = None) -> str | None:
    """Return the log's spelling of `idle` or, by default, its action with a label like `none`."""
    actions, labels = list(log.action.categories), _IDLE_LABELS if idle is None else [str(idle)]
    spellings = match_labels(labels, actions)
    if idle is not None and not spellings:
        raise ValueError(
            f"idle must be one of the actions: {format_name_list(actions)}. Got {idle!r}."
        )
    return next((spellings[label] for label in labels if label in spellings), None)
