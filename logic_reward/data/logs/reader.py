"""Reading a log: its keys, its action and its features."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from logic_reward.data.logs.actions import (
    Actions,
    ActionType,
    clear_unknown_actions,
    order_levels,
    read_amounts,
    read_chosen_flags,
    read_labels,
)
from logic_reward.data.logs.episodes import (
    order_rows,
    read_episodes,
    read_required_cells,
    read_times,
)
from logic_reward.data.logs.features import FeatureReader
from logic_reward.data.logs.labels import read_categories
from logic_reward.data.logs.layout import Keys
from logic_reward.data.logs.log import Log, Values
from logic_reward.data.logs.names import find_column
from logic_reward.data.logs.numbers import DecimalMarks
from logic_reward.data.logs.numeric_dates import has_numeric_dates
from logic_reward.data.logs.roles import ColumnRoles
from logic_reward.data.logs.sources import FormatOptions, LogSource, open_table
from logic_reward.data.logs.table import Table

_NUMERIC_DATE_REASON = "its numbers look like dates (list it in keep otherwise)"
_ROW_NUMBER_COLUMN = "(row number)"


def read_log(
    source: LogSource,
    *,
    action_type: ActionType | None = None,
    levels: Sequence[str] | None = None,
    unknown: Sequence[str] = (),
    known: Mapping[str, Sequence[str] | None] | None = None,
    actions: Sequence[str] | None = None,
    blank_last_action: bool = False,
    need_action: bool = True,
    **options: Any,
) -> Log:
    """Read a table. Column names match regardless of case and spacing.

    `fit_log` documents the arguments that are not listed here.

    Args:
        known: For a fitted model, the only feature columns to read, each with its categories, or
            with None if it is numeric. The result uses these spellings.
        actions: For a fitted model, the allowed actions.
        blank_last_action: Whether the action may be missing in the last row of an episode.
        need_action: If false, the action may be missing in any row, or its column absent.
        options: The fields of `ColumnRoles`, and `FormatOptions`.

    Raises:
        ValueError: If the log is invalid or ambiguous. The message gives the location and the fix.
    """
    roles = ColumnRoles.pop_from(options, known, need_action)
    formats = cast(FormatOptions, options)
    table = open_table(source, roles.keys, formats, roles.select_columns)
    header = list(table.columns)
    roles = roles.resolve_names(header)
    if not table.row_count:
        raise ValueError("The table has a header but no rows.")

    notes = list(table.notes)
    reader = FeatureReader(table, DecimalMarks(options.get("decimal"), table.separator), notes)
    alternatives = None
    if roles.alternative:
        cells = read_required_cells(table, roles.alternative)
        alternatives = read_categories(cells, roles.alternative_names or None, notes)
    is_unknown = clear_unknown_actions(table, roles.action or "", unknown if roles.action else ())
    if roles.action is None:
        parsed = Actions(pd.Categorical.from_codes(np.full(table.row_count, -1), actions or []))
    elif alternatives is not None:
        parsed = read_chosen_flags(table, roles.action, alternatives)
    elif action_type != "continuous":
        parsed = read_labels(table, roles.action, actions, notes)
        if action_type == "ordered":
            parsed = order_levels(parsed, table.columns[roles.action], levels)

    episodes, groups, is_nested = read_episodes(table, roles)
    if is_nested and roles.group:
        roles = replace(roles, episode=(roles.group, *roles.episode))
    key_names = [*roles.episode, *filter(None, (roles.time, roles.alternative))]
    keys = pd.DataFrame({name: _get_source_values(table, name) for name in key_names})
    keys = keys.reindex(range(len(episodes))).set_axis(table.index)
    names = roles.list_features(header)
    if known is None:
        _infer_features(reader, roles, names)
    else:
        _read_known_features(reader, known)
    # The features are read first, since they may establish the decimal mark.
    if roles.action and action_type == "continuous":
        parsed = read_amounts(reader, roles.action)
    times = None
    if roles.time:
        times = read_times(table, roles.time, episodes, reader.marks, options.get("day_first"))
    else:
        _reject_time_options(formats)
    order, order_note = order_rows(table, roles, episodes, times, notes)
    weights = _read_weights(reader, roles.sample_weight) if roles.sample_weight else None
    columns = reader.build_columns()
    if known is None:
        _skip_numeric_dates(columns, roles, reader.skipped)
    used = {*names, *(name for names in roles.exclusive_roles.values() for name in names)}
    log = Log(
        roles=roles,
        keys=keys,
        episode=episodes,
        group=groups,
        times=times,
        order=order,
        order_note=order_note,
        action=parsed.labels,
        action_values=parsed.values,
        amounts=parsed.amounts,
        is_continuous=action_type == "continuous",
        is_unknown=is_unknown,
        sample_weight=weights,
        alternative=alternatives,
        columns=columns,
        skipped=reader.skipped,
        unlisted_count=table.unselected_count + len(set(header) - used),
        notes=tuple(notes),
        _locator=table.describe_row,
    )
    if need_action:
        idle = "0" if log.is_continuous else "a label such as 'none'"
        hint = (
            f"If no action was taken, write {idle}. If it was not recorded, list the value in "
            f"unknown ('' for an empty cell).{table.blank_hint}"
        )
        log.reject_missing_actions(log.action.isna(), blank_last_action, hint)
    return log


def read_columns(
    frame: pd.DataFrame, known: Mapping[str, Sequence[str] | None]
) -> dict[str, Values]:
    """Read the `known` columns of `frame` as `read_log` does, without requiring key columns."""
    # A column of row numbers keeps the rows that are otherwise empty.
    numbered = frame.assign(**{_ROW_NUMBER_COLUMN: np.arange(len(frame))})
    table = open_table(numbered, Keys(_ROW_NUMBER_COLUMN), {})
    reader = FeatureReader(table, DecimalMarks(None, None), [])
    _read_known_features(reader, known)
    return reader.build_columns()


def _infer_features(reader: FeatureReader, roles: ColumnRoles, names: list[str]) -> None:
    for name in names:
        if name in roles.categorical:
            reader.add_categories(name, name)
        else:
            reader.add_inferred(name)
        # This avoids holding both the text and the numbers of a large file in memory.
        del reader.table.columns[name]
        pa.default_memory_pool().release_unused()


def _read_known_features(reader: FeatureReader, known: Mapping[str, Sequence[str] | None]) -> None:
    header = list(reader.table.columns)
    names = {key: find_column(key, header) for key in known}
    for key, categories in known.items():
        if categories is None:
            reader.add_numbers(names[key], key)
        else:
            reader.add_categories(names[key], key, categories)


def _skip_numeric_dates(
    columns: dict[str, Values], roles: ColumnRoles, skipped: dict[str, str]
) -> None:
    exempt = {*roles.keep, *roles.categorical, *roles.outcomes, *(roles.features or ())}
    for name in [name for name in columns if name not in exempt]:
        if has_numeric_dates(name, columns[name]):
            del columns[name]
            skipped[name] = _NUMERIC_DATE_REASON


def _read_weights(reader: FeatureReader, name: str) -> np.ndarray:
    weights = reader.read_numbers(name, "but a sample weight must be a number.")
    reader.table.reject_blank_rows(name, np.isnan(weights), "Every row needs a sample weight.")
    if (weights < 0).any():
        row = int(weights.argmin())
        raise ValueError(
            f"Column {name!r} is {weights[row]:g} in {reader.table.describe_row(row)}, but a "
            "sample weight must not be negative."
        )
    return weights


def _reject_time_options(options: FormatOptions) -> None:
    for name in ("day_first", "time_order"):
        if (value := options.get(name)) not in (None, "row"):
            raise ValueError(f"{name}={value!r} applies to the time column, and there is none.")


def _get_source_values(table: Table, name: str) -> pd.Series:
    column = table.columns[name].reset_index(drop=True)
    return column.astype(str) if table.separator else column
