"""Normalising, matching and formatting the names of columns and categories."""

import difflib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import TypeAlias

# Control characters, zero-width spaces, direction marks and byte-order marks.
_INVISIBLE = re.compile(r"[\x00-\x08\x0e-\x1b\x7f\u200b\u200e\u200f\u2060\ufeff]")
# pandas.read_excel leaves line breaks and tabs as OOXML escapes.
_ESCAPED_WHITESPACE = re.compile(r"(_x000[9AaDd]_)+(?=\s|$)")
# NFKC would also map full-width forms, but it turns 10² into 102.
ASCII_TRANSLATION = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | dict.fromkeys(
    map(ord, "−–—"), ord("-")
)
_MAX_LISTED_NAMES, _MAX_QUOTED_LENGTH = 20, 60

Names: TypeAlias = str | Sequence[str]
"""The name of one column, or of several."""


def normalize_text(text: str) -> str:
    """Return `text` in NFC form, without invisible characters or redundant whitespace."""
    visible = _INVISIBLE.sub("", _ESCAPED_WHITESPACE.sub("", text))
    return " ".join(unicodedata.normalize("NFC", visible).split())


def fold_name(text: str) -> str:
    """Return a comparison key for `text` that ignores case, spacing and character width."""
    return normalize_text(text).translate(ASCII_TRANSLATION).casefold()


def split_words(name: str) -> str:
    """Return `name` in lower case, with spaces between its camelCase or snake_case words."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def as_list(names: Iterable[object] | Integral) -> list[str]:
    """Return `names` as a list of strings, treating a string or an integer as a single name."""
    return [str(names)] if isinstance(names, str | Integral) else list(map(str, names))


def find_column(name: str, names: Sequence[str]) -> str:
    """Return the element of `names` that matches `name`, preferring an exact match."""
    target = normalize_text(str(name))
    candidates = [column for column in names if column == target]
    candidates = candidates or [
        column for column in names if fold_name(column) == fold_name(target)
    ]
    if not candidates:
        hint = format_suggestion(target, names)
        raise ValueError(
            f"The table has no column {name!r}.{hint} It has: {format_name_list(names)}."
        )
    if len(candidates) > 1:
        raise ValueError(
            f"Several columns are named {name!r}: {format_name_list(candidates)}. Rename one."
        )
    return candidates[0]


def format_suggestion(name: str, names: Sequence[str]) -> str:
    """Return a sentence that suggests the closest match in `names`, or "" if none is close."""
    names_by_key = {fold_name(candidate): candidate for candidate in names}
    closest = difflib.get_close_matches(fold_name(name), names_by_key, n=1)
    return f" Did you mean {names_by_key[closest[0]]!r}?" if closest else ""


def format_name_list(names: Sequence[str]) -> str:
    """Format `names` for a message, truncating a long list."""
    omitted_count = len(names) - _MAX_LISTED_NAMES
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(map(quote_text, names[:_MAX_LISTED_NAMES])) + suffix


def quote_text(text: str) -> str:
    """Quote `text` for a message, truncating it if it is long."""
    return repr(text if len(text) <= _MAX_QUOTED_LENGTH else text[: _MAX_QUOTED_LENGTH - 3] + "...")
