"""Format counts and conditions for readers who are not programmers."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from logic_envs import Vocabulary
from logic_reward.data.tables.layout import Layout
from logic_reward.rules.assessment import Interval, format_loss
from logic_reward.rules.node import Support
from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.predicates.linear import LinearCondition
from logic_reward.rules.rule import Literal
from logic_reward.rules.text.formatting import NUMBER, format_mean, format_percent

_OPERATOR_WORDS = {"=": "is", "!=": "is not", "<=": "≤", ">=": "≥"}


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def join_words(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def format_action(label: object, layout: Layout | None) -> str:
    """Prefix a log's action with its column if the label is a number or a Boolean."""
    column = layout and ((layout.choice_format and layout.choice_format.column) or layout.action)
    is_code = column and re.fullmatch(f"{NUMBER}|true|false|yes|no", str(label), re.IGNORECASE)
    return f"{column} = {label}" if is_code else str(label)


def format_interval(interval: Interval) -> str:
    return " to ".join(map(format_loss, interval))


def get_rate_formatter(support: Support) -> Callable[[float], str]:
    """Return the formatter for the rates in `support`, which are means for a numeric action."""
    return format_percent if support.mean_action is None else format_mean


def format_condition(literal: Literal, vocabulary: Vocabulary) -> str:
    """Format `literal` with words or mathematical symbols in place of ASCII operators."""
    text, predicate = str(literal), vocabulary.predicates.get(literal.atom.name)
    if predicate and isinstance(predicate.label, LinearCondition):
        return re.sub(r"[<>]=(?= [^\"]+$)", lambda match: _OPERATOR_WORDS[match[0]], text)
    if not (predicate and isinstance(test := predicate.label, ColumnTest)):
        return text
    for operator, word in _OPERATOR_WORDS.items():
        if text.startswith(start := f"{test.column.name} {operator} "):
            return f"{test.column.name} {word} {text.removeprefix(start)}"
    return text
