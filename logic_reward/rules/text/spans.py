"""Substrings with their source position, for error messages."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches


class RuleSyntaxError(ValueError):
    """Raised for invalid rule text. `line` and `column` count from 1."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(f"line {line}, column {column}: {message}")
        self.line, self.column = line, column


@dataclass(frozen=True)
class Span:
    """A substring of one line, with the position at which it starts."""

    text: str
    line: int
    column: int = 1

    def create_error(self, message: str) -> RuleSyntaxError:
        return RuleSyntaxError(message, self.line, self.column)

    def create_name_error(self, expected: str, name: str, known: Iterable[str]) -> RuleSyntaxError:
        """Return the error for an unknown `name`, which suggests the most similar known one."""
        hint = "".join(f" Did you mean `{x}`?" for x in get_close_matches(name, known, n=1))
        return self.create_error(f"expected {expected}, found `{name}`.{hint}")

    def get_slice(self, start: int, end: int | None = None) -> Span:
        """Return the slice from `start` to `end`, stripped of surrounding whitespace."""
        text = self.text[start:end]
        return Span(text.strip(), self.line, self.column + start + len(text) - len(text.lstrip()))


def split_lines(text: str) -> Iterator[Span]:
    lines = re.split(r"\r\n|\r|\n", text.removeprefix("\ufeff"))
    return (Span(line, number).get_slice(0) for number, line in enumerate(lines, start=1))
