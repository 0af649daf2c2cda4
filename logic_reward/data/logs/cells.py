"""A column as dictionary-encoded text, so that one implementation interprets every format."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from logic_reward.data.logs.names import ASCII_TRANSLATION, normalize_text, quote_text

_NUMBER_TYPES = (int, float, Decimal, np.number)


@dataclass(frozen=True)
class Cells:
    """A column of N rows with D distinct values, each of which is processed once.

    Attributes:
        name: The column name.
        codes: [N] The index of each row's value in `texts`.
        texts: [D] The values as normalised text, empty if blank. Two of them may be equal.
        is_numeric: [D] Whether the source value is numeric, so that its point is a decimal point.
        describe_row: Returns the location of a row for error messages.
    """

    name: str
    codes: np.ndarray
    texts: pa.Array
    is_numeric: np.ndarray
    describe_row: Callable[[int], str]

    @classmethod
    def from_series(cls, name: str, column: pd.Series, describe_row: Callable[[int], str]) -> Self:
        """Encode `column`, whose values must be scalars."""
        try:
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
        except (TypeError, NotImplementedError):
            raise ValueError(
                f"Column {name!r} holds lists or records, not scalar values. Ignore it."
            ) from None
        if pd.api.types.infer_dtype(distinct) == "string":
            texts = pa.array(distinct, pa.large_string(), from_pandas=True).fill_null("")
            is_numeric = np.zeros(len(texts), dtype=bool)
        else:
            values = list(distinct.array)
            texts = pa.array(map(_format_value, values), pa.large_string())
            is_numeric = np.array([isinstance(value, _NUMBER_TYPES) for value in values], bool)
        texts = _map_matching(pc.utf8_trim_whitespace(texts), "[^ -~]|  |_x000", normalize_text)
        return cls(name, codes, texts, is_numeric, describe_row)

    def to_ascii(self) -> Self:
        """Return a copy with full-width digits and typographic minus signs converted to ASCII."""
        texts = _map_matching(self.texts, "[^ -~]", lambda text: text.translate(ASCII_TRANSLATION))
        return replace(self, texts=texts)

    def match_pattern(self, pattern: str) -> np.ndarray:
        """Return the [D] mask of the values that fully match `pattern`, ignoring case."""
        mask = pc.match_substring_regex(self.texts, f"^(?:{pattern})$", ignore_case=True)
        return mask.to_numpy(zero_copy_only=False)

    @property
    def is_blank(self) -> np.ndarray:
        """The [D] mask of the empty values."""
        return pc.equal(self.texts, "").to_numpy(zero_copy_only=False)

    @property
    def counts(self) -> np.ndarray:
        """The [D] row counts of the values."""
        return np.bincount(self.codes, minlength=len(self.texts))

    def list_texts(self, mask: np.ndarray) -> list[str]:
        """Return the sorted, unique texts that the [D] `mask` selects."""
        return sorted(set(self.texts.filter(mask).to_pylist()))

    def describe_first(self, mask: np.ndarray) -> str:
        """Describe the first value that `mask` selects, as in "'<0.1' in line 14 of log.csv"."""
        row = int(mask[self.codes].argmax())
        return f"{quote_text(self.texts[self.codes[row]].as_py())} in {self.describe_row(row)}"

    def reject_values(self, mask: np.ndarray, problem: str) -> None:
        """Raise a ValueError that ends in `problem` if the [D] `mask` selects any value."""
        if mask.any():
            raise ValueError(f"Column {self.name!r} has {self.describe_first(mask)}, {problem}")


def _format_value(value: object) -> str:
    """Return `value` as a CSV file would hold it."""
    if pd.isna(value) is True:
        return ""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return str(value)


def _map_matching(texts: pa.Array, pattern: str, function: Callable[[str], str]) -> pa.Array:
    """Apply `function` to the `texts` that contain `pattern`. The others stay in Arrow."""
    mask = pc.match_substring_regex(texts, pattern)
    replacements = pa.array(map(function, texts.filter(mask).to_pylist()), texts.type)
    return pc.replace_with_mask(texts, mask, replacements) if len(replacements) else texts
