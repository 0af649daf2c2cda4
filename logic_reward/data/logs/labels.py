"""Parsing labels: ids, categories and actions."""

import re
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from logic_reward.data.logs.cells import Cells
from logic_reward.data.logs.names import fold_name, format_name_list, format_suggestion
from logic_reward.data.logs.table import Table

MAX_ACTIONS = 1_000
_PRECHECK_ROW_COUNT = 20_000
_NUMBER = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]{1,2})?")
_SPREADSHEET_ERROR = r"#(n/a|name\?|(div/0|null|num|ref|value)!)"
_BOOLEANS = {"true": Decimal(1), "yes": Decimal(1), "false": Decimal(0), "no": Decimal(0)}


def as_identifiers(cells: Cells) -> Cells:
    """Return `cells` with ASCII digits. Raise on a spreadsheet error, which would merge ids."""
    cells.reject_values(
        cells.match_pattern(_SPREADSHEET_ERROR), "which is a spreadsheet error. Fill in the value."
    )
    return cells.to_ascii()


def read_ids(cells: Cells) -> np.ndarray:
    """Return the [N] ranks of the ids: numbers by value, then text. 007 and 7 are distinct."""
    cells = as_identifiers(cells)
    cells.reject_values(
        cells.match_pattern(r"\d[.,]\d+e\+\d+"),
        "an id that was rounded as a number. Export the ids again, as text.",
    )
    texts = cells.texts.to_pylist()
    ranks = {text: rank for rank, text in enumerate(sorted(set(texts), key=_get_sort_key))}
    return np.array([ranks[text] for text in texts])[cells.codes]


def read_categories(cells: Cells, known: Sequence[str] | None, notes: list[str]) -> pd.Categorical:
    """Read `cells` as case-insensitive categories, preferring the spellings in `known`."""
    labels = _merge_spellings(cells, _get_text_key)
    if known is None:
        _report_merges(cells, labels, notes)
        if all(re.fullmatch(r"-?(0|[1-9]\d*)\.0", text) for text in labels):
            # pandas writes integers as floats if the column has a missing value.
            labels = {text: text.removesuffix(".0") for text in labels}
        return _build_categorical(cells, labels, ())
    # Training keeps codes such as 250.0 and 250.00 apart, and the model may list only one of them.
    present_keys = set(map(_get_text_key, labels))
    labels |= {
        text: label
        for text, label in match_labels(list(labels), known).items()
        if _get_text_key(label) == _get_text_key(text) or _get_text_key(label) not in present_keys
    }
    return _build_categorical(cells, labels, known)


def read_actions(
    table: Table, name: str, known: Sequence[str] | None, notes: list[str]
) -> pd.Categorical:
    """Read the column `name` as actions. 1 and 1.0 are one action, and `known` must list each."""
    column = table.columns[name]
    if len(column) > _PRECHECK_ROW_COUNT:
        # A wrong column fails on its first rows, and a million distinct values are slow to parse.
        head = Cells.from_series(name, column.iloc[:_PRECHECK_ROW_COUNT], table.describe_row)
        _parse_actions(head, known, [])
    return _parse_actions(table.encode_column(name), known, notes)


def find_action_values(column: pd.Series, actions: pd.Categorical) -> dict[str, object]:
    """Return the most frequent value of `column` for each label that occurs in `actions`."""
    codes, distinct = pd.factorize(column, use_na_sentinel=False)
    _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
    # repr breaks ties, so that the result does not depend on the row order.
    candidates = sorted(
        zip(counts, distinct.tolist(), actions[first_rows], strict=True),
        key=lambda candidate: (candidate[0], repr(candidate[1])),
    )
    return {
        label: value.item() if isinstance(value, np.number | np.bool_) else value
        for _, value, label in candidates
        if not pd.isna(label)
    }


def match_labels(texts: list[str], known: Sequence[str]) -> dict[str, str]:
    """Map each of `texts` to its equivalent in `known`, if any. A stricter match takes priority."""
    labels: dict[str, str] = {}
    for key in (_get_value_key, _get_text_key, str):
        known_by_key = {key(label): label for label in known}
        labels |= {text: known_by_key[key(text)] for text in texts if key(text) in known_by_key}
    return labels


def is_number(label: str) -> bool:
    return _NUMBER.fullmatch(label) is not None


def _parse_actions(cells: Cells, known: Sequence[str] | None, notes: list[str]) -> pd.Categorical:
    if known is not None:
        return _parse_known_actions(cells, known)
    labels = _merge_spellings(cells, _get_value_key)
    if (count := len(set(labels.values()))) > MAX_ACTIONS:
        raise ValueError(
            f"Column {cells.name!r} has at least {count:,} different actions. The limit is "
            f"{MAX_ACTIONS:,}. If it holds a quantity, give action_type='continuous'."
        )
    _report_merges(cells, labels, notes)
    labels = {text: _normalize_number(label) for text, label in labels.items()}
    return _build_categorical(cells, labels, ())


def _parse_known_actions(cells: Cells, known: Sequence[str]) -> pd.Categorical:
    labels, texts = match_labels(cells.list_texts(~cells.is_blank), known), cells.texts.to_pylist()
    is_unseen = np.array([text not in labels for text in texts]) & ~cells.is_blank
    hint = format_suggestion(texts[is_unseen.argmax()], known)
    cells.reject_values(
        is_unseen,
        f"an action that the model has not seen.{hint} Its actions are {format_name_list(known)}.",
    )
    return _build_categorical(cells, labels, known)


def _get_sort_key(text: str) -> tuple[bool, Decimal, str]:
    return (False, Decimal(text), text) if is_number(text) else (True, Decimal(0), text)


def _get_text_key(text: str) -> str:
    """Return a key that is equal for texts that differ only in case or a final period."""
    return re.sub(r"(?<=[^.])\.$", "", fold_name(text))


def _get_value_key(text: str) -> Hashable:
    """Return a key that is also equal for equal values, such as 1, 1.0 and true."""
    key = _get_text_key(text)
    number = re.sub(r"^(-?\d+),(\d\d?)$", r"\1.\2", key)
    return Decimal(number) if _NUMBER.fullmatch(number) else _BOOLEANS.get(key, key)


def _normalize_number(text: str) -> str:
    """Return the shortest spelling of a number, which is the same for every source format."""
    value = _get_value_key(text)
    if isinstance(value, Decimal) and _get_text_key(text) not in _BOOLEANS:
        return f"{value.normalize() + 0:f}"
    return text


def _merge_spellings(cells: Cells, get_key: Callable[[str], Hashable]) -> dict[str, str]:
    """Map each text to the most frequent one with its key, preferring short, then lower case."""
    counts: Counter[str] = Counter()
    for text, count in zip(cells.texts.to_pylist(), cells.counts.tolist(), strict=True):
        counts[text] += count
    del counts[""]
    ranked_texts = sorted(counts, key=lambda text: (counts[text], -len(text), text))
    keys = {text: get_key(text) for text in ranked_texts}
    labels_by_key = {key: text for text, key in keys.items()}
    return {text: labels_by_key[key] for text, key in keys.items()}


def _report_merges(cells: Cells, labels: dict[str, str], notes: list[str]) -> None:
    if merged := sorted(text for text, label in labels.items() if text != label):
        targets = format_name_list([labels[text] for text in merged])
        notes.append(f"Column {cells.name!r}: read {format_name_list(merged)} as {targets}.")


def _build_categorical(
    cells: Cells, labels: dict[str, str], known: Sequence[str]
) -> pd.Categorical:
    categories = sorted({*labels.values(), *known}, key=_get_sort_key)
    indices = {label: index for index, label in enumerate(categories)}
    codes = [indices[labels[text]] if text else -1 for text in cells.texts.to_pylist()]
    return pd.Categorical.from_codes(np.array(codes)[cells.codes], pd.Index(categories, dtype=str))
