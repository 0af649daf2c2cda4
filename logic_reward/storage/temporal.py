"""Convert temporal predicates to and from JSON."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any, cast

from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.predicates.temporal import Once, Operand, PreviousAction, Since, Temporal
from logic_reward.storage.schema import (
    OnceSchema,
    OperandSchema,
    SinceSchema,
    TemporalSchema,
    convert_json,
)


def serialize_temporal(label: Temporal) -> dict[str, Any]:
    return {"kind": type(label).__name__.lower(), **asdict(cast(Any, label))}


def deserialize_temporal(value: Any) -> Temporal:
    stored = convert_json(value, cast(Any, TemporalSchema))
    if isinstance(stored, OnceSchema):
        return Once(tuple(tuple(map(_deserialize_operand, event)) for event in stored.events))
    if isinstance(stored, SinceSchema):
        event = tuple(map(_deserialize_operand, stored.event))
        return Since(_deserialize_operand(stored.invariant), event)
    return PreviousAction(stored.action, stored.name)


def _deserialize_operand(stored: OperandSchema) -> Operand:
    if "operator" in stored["test"]:
        return Operand(convert_json(stored["test"], ColumnComparison), stored["positive"])
    return Operand(convert_json(stored["test"], ColumnTest), stored["positive"])
