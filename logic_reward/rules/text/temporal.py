"""Parse the text of a temporal predicate that a vocabulary does not have yet."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from logic_reward.rules.limits import MAX_CONDITIONS
from logic_reward.rules.predicates.temporal import (
    Event,
    Once,
    Operand,
    PreviousAction,
    Since,
    Temporal,
)
from logic_reward.rules.text.spans import Span

_ONCE = re.compile(r"once ?\((.+)\)")
_SINCE = re.compile(r"\((?=.* since )(.+)\)")
_PREVIOUS_ACTION = re.compile(r"previous action ?(!?)= ?(.+)")


def parse_temporal(
    span: Span, action_names: Sequence[str], parse_operand: Callable[[Span], Operand]
) -> tuple[Temporal, bool] | None:
    """Return the predicate in `span` and whether it is positive, or None if it is not temporal."""
    text = " ".join(span.text.split())

    def parse_event(event: str) -> Event:
        event = event.replace("≤", "<=").replace("≠", "!=")
        return tuple(parse_operand(Span(x, span.line, span.column)) for x in event.split(" and "))

    if match := _PREVIOUS_ACTION.fullmatch(text):
        if (name := match[2]) not in action_names:
            raise span.create_error(f"expected an action's name, found `{name}`.")
        return PreviousAction(action_names.index(name), name), not match[1]
    if not (match := _ONCE.fullmatch(text) or _SINCE.fullmatch(text)):
        return None
    if len(re.findall(r"\b(?:and|then)\b", text)) >= MAX_CONDITIONS:
        raise span.create_error(f"the limit is {MAX_CONDITIONS} conditions.")
    if match.re is _ONCE:
        return Once(tuple(map(parse_event, re.split(r"\) ?then ?\(", match[1])))), True
    invariant, _, event = match[1].partition(" since ")
    if len(operands := parse_event(invariant)) > 1:
        raise span.create_error("expected one condition before `since`.")
    return Since(operands[0], parse_event(event)), True
