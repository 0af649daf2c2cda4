"""Read the S-expressions of a PDDL file, with errors that name the file and the line."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from logic_envs.core.files import MEGABYTE, read_limited

MAX_FILE_BYTES = 100 * MEGABYTE
MAX_NESTING_DEPTH = 100
ROOT_TYPE = "object"

Expression = Any
"""A word, or a tuple of expressions."""

# A list of words is one token, since nearly all of a large file consists of such lists.
_TOKEN = re.compile(r"\(([^()]*+)\)|[()]|[^\s()]+")
# A lone underscore is the wildcard of printed rules.
_NAME = re.compile(r"(?!_$)\w[\w.-]*")
_UNSUPPORTED = {
    **dict.fromkeys(("or", "imply"), "disjunctions"),
    **dict.fromkeys(("forall", "exists"), "quantifiers"),
    **dict.fromkeys(
        ("<", ">", "<=", ">=", "increase", "decrease", "assign", "scale-up", "scale-down"),
        "numeric fluents",
    ),
    **dict.fromkeys((":constraints", "preference"), "constraints and preferences"),
    **dict.fromkeys((":process", ":event"), "processes and events"),
    "when": "conditional effects",
    ":derived": "derived predicates",
    ":durative-action": "durative actions",
}


@dataclass(frozen=True)
class Source:
    """A file's text without comments, in lower case since PDDL ignores case."""

    path: Path
    text: str = field(repr=False)

    @classmethod
    def from_file(cls, path: str | Path) -> Source:
        path = Path(path)
        try:
            data = io.BytesIO(read_limited(path, MAX_FILE_BYTES))
            text = io.TextIOWrapper(data, "utf-8-sig").read()
        except FileNotFoundError:
            raise FileNotFoundError(f"{path}: there is no such file.") from None
        except OSError as error:
            raise ValueError(f"{path}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise ValueError(f"{path}: this is not UTF-8 text; save it as UTF-8.") from None
        return cls(path, re.sub(";.*", "", text).lower())

    def make_error(self, cause: str, line: int | None = None) -> ValueError:
        return ValueError(f"{self.path}{f', line {line}' if line else ''}: {cause}.")

    def check_count(self, description: str, count: int, limit: int, location: Expression) -> None:
        if count > limit:
            cause = f"there are {count:,} {description}, and the limit is {limit:,}"
            raise self.make_error(cause, self.find_line(location))

    def find_line(self, expression: Expression, after: Expression = ()) -> int | None:
        """Return the line of the first list that starts like `expression`, from `after` on."""
        start = _compile_prefix(after).search(self.text) if after else None
        found = _compile_prefix(expression).search(self.text, start.start() if start else 0)
        found = found or start
        return self._count_lines(found.start()) if found else None

    def reject_expression(
        self, expression: Expression, expected: str, after: Expression = ()
    ) -> ValueError:
        """Return an error that names the unsupported feature, or else what was `expected`."""
        keyword = expression[0] if expression and isinstance(expression, tuple) else None
        if keyword in _UNSUPPORTED:
            cause = f"`{keyword}` is not supported: STRIPS has no {_UNSUPPORTED[keyword]}"
        else:
            cause = f"expected {expected}, found {format_expression(expression)[:60]}"
        return self.make_error(cause, self.find_line(expression, after))

    def parse_definition(self, kind: str, keywords: Collection[str]) -> tuple[str, list[Any]]:
        """Return the name and the sections of `(define (kind name) sections...)`."""
        match self._parse_expressions():
            case [("define", (found, str(name)), *sections)] if found == kind:
                pass
            case _:
                raise self.make_error(
                    f"not a valid PDDL {kind}: expected one `(define ({kind} NAME) ...)`"
                )
        seen = set()
        for section in sections:
            if not isinstance(section, tuple) or not section or section[0] not in keywords:
                raise self.reject_expression(section, f"one of {', '.join(keywords)}")
            if section[0] in seen and section[0] != ":action":
                raise self.make_error(f"{section[0]} is repeated", self.find_line(section))
            seen.add(section[0])
        return name, sections

    def parse_typed_list(
        self,
        words: Expression,
        location: Expression,
        types: Collection[str] | None,
        prefix: str = "",
    ) -> list[tuple[str, str]]:
        """Parse `a b - t c` into (name, type) pairs. `(either t u)` becomes the type `t|u`.

        Args:
            words: The list's items.
            location: The enclosing expression, whose line an error reports.
            types: The declared types, or None to accept any.
            prefix: The character that each name must start with.
        """
        if not isinstance(words, tuple | list):
            raise self.reject_expression(words, "a list in parentheses", location)
        pairs, names, items = [], list[str](), iter(words)
        for word in items:
            if isinstance(word, str) and word.startswith("-"):
                type_name = self._parse_type(word[1:] or next(items, ()), location, types)
                pairs += [(name, type_name) for name in names]
                names = []
            elif is_name(word, prefix):
                names.append(word)
            else:
                raise self.reject_expression(word, "a ?variable" if prefix else "a name", location)
        return pairs + [(name, ROOT_TYPE) for name in names]

    def _parse_type(
        self, expression: Expression, location: Expression, types: Collection[str] | None
    ) -> str:
        is_union = expression[:1] == ("either",) and len(expression) > 1
        members = expression[1:] if is_union else (expression,)
        for member in members:
            if not is_name(member):
                raise self.reject_expression(expression, "a type after `-`", location)
            if types is not None and member not in types:
                raise self.make_error(f"type {member} is not in :types", self.find_line(location))
        return "|".join(members)

    def _parse_expressions(self) -> list[Expression]:
        stack: list[list[Expression]] = []
        current: list[Expression] = []
        for token in _TOKEN.finditer(self.text):
            if (words := token[1]) is not None:
                current.append(tuple(words.split()))
            elif (word := token[0]) not in "()":
                current.append(word)
            elif word == "(" and len(stack) < MAX_NESTING_DEPTH:
                stack.append(current)
                current = []
            elif word == ")" and stack:
                stack[-1].append(tuple(current))
                current = stack.pop()
            else:
                cause = f"over {MAX_NESTING_DEPTH} nested lists" if stack else "unexpected `)`"
                raise self.make_error(cause, self._count_lines(token.start()))
        if stack:
            line = self._count_lines(len(self.text.rstrip()))
            raise self.make_error("unexpected end of file: a `)` is missing", line)
        return current

    def _count_lines(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1


def is_name(word: Expression, prefix: str = "") -> bool:
    return (
        isinstance(word, str)
        and word.startswith(prefix)
        and bool(_NAME.fullmatch(word, len(prefix)))
    )


def get_section(sections: Iterable[Expression], keyword: str) -> Sequence[Expression]:
    return next((section[1:] for section in sections if section[0] == keyword), ())


def format_expression(expression: Expression) -> str:
    if isinstance(expression, str):
        return expression
    return f"({' '.join(map(format_expression, expression))})"


def _compile_prefix(expression: Expression) -> re.Pattern[str]:
    """Return a pattern for the first tokens of `expression`, with any spacing."""
    tokens = re.findall(r"[()]|[^\s()]+", format_expression(expression))[:12]
    while len(tokens) > 1 and tokens[-1] == ")":
        tokens.pop()
    return re.compile(
        r"(?<![^\s()])" * (tokens[0] != "(")
        + r"\s*".join(re.escape(token) + r"(?![^\s()])" * (token not in "()") for token in tokens)
    )
