"""A parsed and validated decision log."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd

from logic_reward.data.logs.names import find_column
from logic_reward.data.logs.roles import ColumnRoles
from logic_reward.data.logs.times.column import Times

Values: TypeAlias = np.ndarray | pd.Categorical


@dataclass(frozen=True, eq=False)
class ChoiceSlots:
    """The alternatives of N decisions, in m slots each.

    Attributes:
        labels: [N * m] The alternative in each slot, missing if there is none.
        is_available: [N, m] Whether it can be chosen.
        rows: For a long table, its [N, m] row indices, with -1 for an empty slot.
    """

    labels: pd.Categorical
    is_available: np.ndarray
    rows: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Log:
    """N rows in the order of the source, without its empty rows, titles and footer.

    Attributes:
        roles: The roles of the columns, as the header spells them.
        keys: The source values of the episode, time and alternative columns. A DataFrame's index
            is kept.
        episode: [N] Episode indices, assigned by sorted id and so independent of the row order.
        group: [N] Group indices, likewise. Without a group column, each episode is a group.
        times: The parsed time column, if there is one.
        order: [N] Row indices sorted by episode, then time.
        order_note: A sentence on where the order is that of the file, or "".
        action: [N] Text with sorted categories, missing only where the caller allowed it.
        action_values: The source's most frequent value for each action label that occurs, such
            as `{"0": 0, "1": 1}` for an integer column. A text file's values are strings.
        amounts: [N] The values of a continuous action, or of an ordered one of numbers.
        is_continuous: Whether the action is an amount, so that `action` holds only its bins.
        is_unknown: [N] Whether the action is one of the values that mean "not recorded".
        sample_weight: [N] The weights, if there are any.
        alternative: [N] For a long table, the alternative that each row describes.
        columns: [N] values by column name: floats with NaN for missing values, or text with sorted
            categories. Booleans are 1 and 0. With `slots`, a column may have N * m values.
        skipped: The reason for each column that was omitted from `columns`.
        unlisted_count: The number of columns that were omitted since `features` lacks them.
        notes: Messages for the user about the values that the reader dropped or merged.
        slots: The alternatives, once they are arranged with one row for each decision.
    """

    roles: ColumnRoles
    keys: pd.DataFrame
    episode: np.ndarray
    group: np.ndarray
    times: Times | None
    order: np.ndarray
    order_note: str
    action: pd.Categorical
    action_values: dict[str, object]
    amounts: np.ndarray | None
    is_continuous: bool
    is_unknown: np.ndarray
    sample_weight: np.ndarray | None
    alternative: pd.Categorical | None
    columns: dict[str, Values]
    skipped: dict[str, str]
    unlisted_count: int
    notes: tuple[str, ...]
    _locator: Callable[[int], str] = field(repr=False)
    slots: ChoiceSlots | None = None

    @property
    def has_sequences(self) -> bool:
        """Whether some episode has more than one row."""
        return bool(self.episode.max() + 1 < len(self.episode))

    def get_width(self, name: str) -> int:
        """Return how many values the column `name` has in each row: 1, or one for each slot."""
        return len(self.columns[name]) // len(self.episode)

    def describe_row(self, row: int) -> str:
        """Return the source location of the row at index `row`, such as "line 14 of log.csv"."""
        return self._locator(row)

    def find_column(self, name: str) -> str:
        """Return the key in `columns` that matches `name`, ignoring case and spacing."""
        key = find_column(name, [*self.columns, *self.skipped])
        if key in self.skipped:
            raise ValueError(f"Column {key!r} cannot be used: {self.skipped[key]}.")
        return key

    def reject_missing_actions(self, is_missing: np.ndarray, allow_last: bool, hint: str) -> None:
        """Raise if the [N] mask `is_missing` selects a row whose action is required."""
        is_missing = is_missing & ~self.is_unknown
        if allow_last:
            is_missing[self.order[np.diff(self.episode[self.order], append=-1) != 0]] = False
            hint = (
                f"Only an episode's last {'decision' if self.slots else 'row'} may lack it. {hint}"
            )
        if is_missing.any():
            state = "marks no row of the decision" if self.slots else "is empty"
            location = self.describe_row(int(is_missing.argmax()))
            raise ValueError(f"Column {self.roles.action!r} {state} in {location}. {hint}")
