"""Reading the action column as labels, ordered levels, amounts, or flags of the chosen rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.features import FeatureReader
from logic_reward.data.logs.labels import (
    find_action_values,
    is_number,
    match_labels,
    read_actions,
)
from logic_reward.data.logs.names import format_name_list
from logic_reward.data.logs.table import Table

ActionType: TypeAlias = Literal["categorical", "ordered", "continuous"]

NOT_CHOSEN, CHOSEN = "0", "1"
_CHOSEN_PATTERN, _NOT_CHOSEN_PATTERN = r"1([.,]0+)?|true|yes|[tyx]", r"|0([.,]0+)?|false|no|[fn]"
_BIN_COUNT = 5


@dataclass(frozen=True)
class Actions:
    """A parsed action column. `Log` documents the attributes."""

    labels: pd.Categorical
    values: dict[str, object] = field(default_factory=dict)
    amounts: np.ndarray | None = None


def clear_unknown_actions(table: Table, name: str, unknown: Sequence[str]) -> np.ndarray:
    """Empty the cells of the column `name` that hold one of `unknown`. Return their [N] mask."""
    if not unknown:
        return np.zeros(table.row_count, dtype=bool)
    cells = table.encode_column(name)
    texts = cells.texts.to_pylist()
    is_unknown = np.isin(texts, list(match_labels(texts, unknown)))[cells.codes]
    column = table.columns[name]
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    table.columns[name] = (column if is_categorical else column.astype(object)).mask(is_unknown)
    return is_unknown


def read_labels(table: Table, name: str, known: Sequence[str] | None, notes: list[str]) -> Actions:
    labels = read_actions(table, name, known, notes)
    return Actions(labels, find_action_values(table.columns[name], labels))


def order_levels(actions: Actions, column: pd.Series, levels: Sequence[str] | None) -> Actions:
    """Sort the actions by `levels`, by the order of a pandas categorical, or as numbers."""
    labels = list(actions.labels.categories)
    if levels is None and getattr(column.dtype, "ordered", False):
        levels = list(map(str, column.cat.categories))
    if all(map(is_number, labels)):
        amounts = np.array([*map(float, labels), np.nan])[actions.labels.codes]
        actions, levels = replace(actions, amounts=amounts), levels or labels
    if levels is None:
        raise ValueError(
            f"An ordered action of text needs levels: list {format_name_list(labels)} from the "
            "lowest to the highest."
        )
    ordered = list(dict.fromkeys(filter(None, map(match_labels(list(levels), labels).get, levels))))
    if unlisted := [label for label in labels if label not in ordered]:
        raise ValueError(f"levels must list every action, but lacks {format_name_list(unlisted)}.")
    return replace(actions, labels=actions.labels.reorder_categories(ordered))


def read_amounts(features: FeatureReader, name: str) -> Actions:
    """Read a continuous action. Its labels are quantile bins, for the screening of columns."""
    amounts = features.read_numbers(name, "but a continuous action must be a number.")
    if np.isnan(amounts).all():
        return Actions(pd.Categorical.from_codes(np.full(len(amounts), -1), []), amounts=amounts)
    borders = np.nanquantile(amounts, np.linspace(0, 1, _BIN_COUNT + 1)[:-1])
    bins = pd.Series(np.searchsorted(borders, amounts)).astype(str).mask(np.isnan(amounts))
    return Actions(pd.Categorical(bins), amounts=amounts)


def read_chosen_flags(table: Table, name: str, alternatives: pd.Categorical) -> Actions:
    """Read whether each row of a long table was chosen: a flag, or the chosen one's label."""
    cells = table.encode_column(name)
    is_chosen = cells.match_pattern(_CHOSEN_PATTERN)
    is_flag = is_chosen | cells.match_pattern(_NOT_CHOSEN_PATTERN)
    flags = is_chosen[cells.codes] if is_flag.all() else _match_rows(cells, alternatives)
    if not flags.any():
        cells.reject_values(
            ~is_flag, "but it must be 1 in the chosen row and 0 in the others, or name the choice."
        )
    labels = pd.Categorical.from_codes(flags.astype(int), [NOT_CHOSEN, CHOSEN])
    if not is_flag.all():
        return Actions(labels)
    filled = ~cells.is_blank[cells.codes]
    values = find_action_values(table.columns[name][filled], labels[filled])
    # If the other rows are blank, their value is the zero of the mark's type.
    return Actions(labels, {NOT_CHOSEN: type(values.get(CHOSEN, 0))()} | values)


def _match_rows(cells: Cells, alternatives: pd.Categorical) -> np.ndarray:
    texts = cells.texts.to_pylist()
    labels = match_labels(texts, list(alternatives.categories))
    codes = alternatives.categories.get_indexer([labels.get(text) for text in texts])
    return codes[cells.codes] == alternatives.codes
