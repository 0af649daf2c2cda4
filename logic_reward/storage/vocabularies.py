"""Convert vocabularies to and from JSON.

Derived predicates are stored in full. For those implemented in code, only the signatures are
stored, with hashes of their values on probe observations, which the code must match on load.
"""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import asdict, replace
from typing import Any, cast

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_envs.core.options import check_count
from logic_envs.core.vocabulary import Predicate, Schema
from logic_envs.minigrid.predicates import VOCABULARY as GRID_VOCABULARY
from logic_envs.registration import ENTRY_POINTS
from logic_reward.data.spaces import flatten_fields
from logic_reward.rules.limits import MAX_DEFINITION_SIZE, MAX_NESTING_DEPTH
from logic_reward.rules.predicates.columns import CHOOSE, ColumnTest
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.predicates.conditions import Condition
from logic_reward.rules.predicates.definitions import Definition, define_predicate, get_expression
from logic_reward.rules.predicates.expressions import Expression, build_expression
from logic_reward.rules.predicates.linear import Linear, LinearCondition, LinearForm, LinearTerm
from logic_reward.rules.predicates.temporal import Temporal
from logic_reward.storage.archive import Tensors
from logic_reward.storage.errors import InvalidContentError, StorageError
from logic_reward.storage.schema import (
    ConditionSchema,
    ExpressionSchema,
    LinearConditionSchema,
    LinearTermSchema,
    convert_json,
)
from logic_reward.storage.temporal import deserialize_temporal, serialize_temporal

_STORED_KINDS = {"test", "comparison", "inequality", "term", "temporal", "condition", "definition"}


def serialize_vocabulary(
    vocabulary: Vocabulary, probes: np.ndarray | None
) -> tuple[dict[str, Any], Tensors]:
    """Return the JSON description, and the probe observations of a custom vocabulary."""
    origin = _get_origin(vocabulary)
    description = {
        "name": vocabulary.name,
        "origin": origin,
        "goal": vocabulary.goal,
        "actions": [[schema.name, schema.arity] for schema in vocabulary.schemas],
        "predicates": list(map(_serialize_predicate, vocabulary.offered)),
    }
    if origin == "derived":
        offered = {predicate.name for predicate in vocabulary.offered}
        description["outcomes"] = [
            _serialize_predicate(predicate)
            for name, predicate in vocabulary.predicates.items()
            if name not in offered
        ]
    if origin != "custom" or probes is None:
        return description, {}
    tensors = {json.dumps(keys): array for keys, array in flatten_fields(probes).items()}
    return {**description, "labels": _hash_predicate_values(vocabulary.facts(probes))}, tensors


def deserialize_vocabulary(
    description: dict[str, Any], tensors: Tensors, custom: Vocabulary | None
) -> tuple[Vocabulary, np.ndarray | None]:
    """Return the vocabulary and its probe observations. `custom` supplies the user's code."""
    base = custom or _make_base_vocabulary(description)
    _check_same_signature(base, description)
    vocabulary = base.only(())
    _check_definitions(entries := [*description["predicates"], *description.get("outcomes", ())])
    for entry in entries:
        if not _is_code(entry) and entry["name"] not in vocabulary.predicates:
            vocabulary.add_predicate(_deserialize_predicate(entry, vocabulary))
    vocabulary = vocabulary.only(entry["name"] for entry in description["predicates"])
    if not tensors:
        return vocabulary, None
    facts = vocabulary.facts(_deserialize_probes(tensors))
    _check_same_values(facts, description["labels"])
    return vocabulary, facts.observations


def _get_origin(vocabulary: Vocabulary) -> str:
    """Return `derived` if it has no code, `suite` if its code is `logic_envs`', else `custom`."""
    code = _list_functions(vocabulary)
    if not code:
        return "derived"
    suite_vocabulary = _find_suite_vocabulary(vocabulary.name)
    return "suite" if suite_vocabulary and code == _list_functions(suite_vocabulary) else "custom"


def _list_functions(vocabulary: Vocabulary) -> list[object]:
    functions: list[object] = [predicate.label for predicate in vocabulary.predicates.values()]
    functions += [
        schema.legal for schema in vocabulary.schemas if schema.legal and schema != CHOOSE
    ]
    stored_types = ColumnTest | ColumnComparison | Linear | Temporal | Condition | Definition
    return [function for function in functions if not isinstance(function, stored_types)]


def _find_suite_vocabulary(name: str) -> Vocabulary | None:
    from gymnasium.envs.registration import load_env_creator

    envs: list[Any] = [load_env_creator(entry_point) for entry_point in ENTRY_POINTS.values()]
    vocabularies = [*(env.task.vocabulary for env in envs), GRID_VOCABULARY]
    return next((vocabulary for vocabulary in vocabularies if vocabulary.name == name), None)


def _make_base_vocabulary(description: dict[str, Any]) -> Vocabulary:
    name = description["name"]
    if description["origin"] == "derived":
        vocabulary = Vocabulary(name, goal=description["goal"])
        for action, arity in description["actions"]:
            vocabulary.add_schema(CHOOSE if arity else Schema(action))
        return vocabulary
    if description["origin"] == "suite" and (suite_vocabulary := _find_suite_vocabulary(name)):
        return suite_vocabulary
    names = ", ".join(entry["name"] for entry in description["predicates"] if _is_code(entry))
    raise StorageError(
        f"These rules use the custom vocabulary {name!r} ({names}), and code is never saved. "
        "Pass it again: load(path, predicates=vocabulary)."
    )


def _check_same_signature(vocabulary: Vocabulary, description: dict[str, Any]) -> None:
    if not isinstance(vocabulary, Vocabulary):
        raise StorageError(f"predicates must be a Vocabulary, not {vocabulary!r}.")
    actions = [[schema.name, schema.arity] for schema in vocabulary.schemas]
    if actions != description["actions"]:
        raise _make_mismatch_error(f"its actions are {actions}, not {description['actions']}")
    for entry in description["predicates"]:
        if not _is_code(entry):
            continue
        predicate = vocabulary.predicates.get(entry["name"])
        if predicate is None:
            raise _make_mismatch_error(f"the predicate {entry['name']} is missing")
        if (predicate.arity, predicate.numeric) != (entry["arity"], entry["numeric"]):
            raise _make_mismatch_error(f"the predicate {entry['name']} has another arity or type")


def _check_same_values(facts: Facts, saved: dict[str, str]) -> None:
    try:
        digests = _hash_predicate_values(facts)
    except Exception as error:
        raise _make_mismatch_error(f"it fails on the saved observations ({error!r})") from error
    if changed := [name for name, digest in saved.items() if digests[name] != digest]:
        raise _make_mismatch_error(
            f"{', '.join(changed)} gave other values on the saved observations"
        )


def _make_mismatch_error(difference: str) -> StorageError:
    return StorageError(f"The vocabulary is different from the one these rules used: {difference}.")


def _hash_predicate_values(facts: Facts) -> dict[str, str]:
    labels = {predicate.name: facts[predicate.name] for predicate in facts.vocabulary.offered}
    labels["the legal actions"] = facts.legal
    return {
        name: hashlib.sha256(values.astype("<f4").tobytes()).hexdigest()[:16]
        for name, values in labels.items()
    }


def _serialize_predicate(predicate: Predicate) -> dict[str, Any]:
    entry = {"name": predicate.name, "arity": predicate.arity, "numeric": predicate.numeric}
    if isinstance(label := predicate.label, ColumnTest):
        return {**entry, "negation": predicate.negation, "test": asdict(label)}
    if isinstance(label, ColumnComparison):
        return {**entry, "comparison": asdict(label)}
    if isinstance(label, LinearCondition):
        form, threshold = _serialize_form(label.form), float(label.threshold)
        inequality = {"form": form, "threshold": threshold, "inclusive": label.inclusive}
        return {**entry, "negation": predicate.negation, "inequality": inequality}
    if isinstance(label, LinearTerm):
        low, high = (float(end) if math.isfinite(end) else None for end in (label.low, label.high))
        return {**entry, "term": {"form": _serialize_form(label.form), "low": low, "high": high}}
    if isinstance(label, Temporal):
        return {**entry, "temporal": serialize_temporal(label)}
    if isinstance(predicate.label, Condition):
        return {**entry, "doc": predicate.doc, "condition": asdict(predicate.label)}
    if expression := get_expression(predicate):
        return {**entry, "definition": _serialize_expression(expression)}
    return entry


def _serialize_form(form: LinearForm) -> dict[str, Any]:
    coefficients = [[asdict(column), float(value)] for column, value in form.coefficients]
    return {"coefficients": coefficients, "offset": float(form.offset)}


def _is_code(entry: dict[str, Any]) -> bool:
    return _STORED_KINDS.isdisjoint(entry)


def _check_definitions(entries: list[dict[str, Any]]) -> None:
    """Limit the expanded size, which can double with each definition in a chain."""
    extents: dict[str, tuple[int, int]] = {}

    def measure_expression(value: Any) -> tuple[int, int]:
        if isinstance(convert_json(value, cast(Any, ExpressionSchema)), str):
            return extents.get(value, (0, 1))
        depths, sizes = zip(*map(measure_expression, value[1:]), strict=True)
        return 1 + max(depths), 1 + sum(sizes)

    for entry in entries:
        if "definition" in entry:
            depth, size = extents[entry["name"]] = measure_expression(entry["definition"])
            check_count(f"levels in the definition of {entry['name']}", depth, MAX_NESTING_DEPTH)
            check_count(f"symbols in the definition of {entry['name']}", size, MAX_DEFINITION_SIZE)


def _serialize_expression(expression: Expression) -> Any:
    """Return a predicate's name, or `[operator, *operands]`."""
    parts = [_serialize_expression(part) for part in expression.parts]
    return [expression.name, *parts] if parts else expression.name


def _deserialize_expression(value: Any, vocabulary: Vocabulary) -> Expression:
    if isinstance(value, str):
        if value not in vocabulary.predicates:
            raise InvalidContentError(f"a definition uses the unknown predicate {value!r}")
        return Expression(value, vocabulary.predicates[value].arity)
    return build_expression(
        value[0], *(_deserialize_expression(part, vocabulary) for part in value[1:])
    )


def _deserialize_predicate(entry: dict[str, Any], vocabulary: Vocabulary) -> Predicate:
    if "definition" in entry:
        expression = _deserialize_expression(entry["definition"], vocabulary)
        return define_predicate(entry["name"], expression)
    if "condition" in entry:
        label = _deserialize_condition(entry["condition"])
        return Predicate(entry["name"], entry["arity"], label, entry["doc"])
    if "comparison" in entry:
        return convert_json(entry["comparison"], ColumnComparison).to_predicate()
    if "temporal" in entry:
        return deserialize_temporal(entry["temporal"]).to_predicate()
    if "term" in entry:
        term = _deserialize_term(entry["term"])
        return Predicate(entry["name"], term.form.arity, term, numeric=True)
    if "inequality" in entry:
        stored = convert_json(entry["inequality"], LinearConditionSchema)
        form = LinearForm(**stored["form"])
        condition = LinearCondition(form, stored["threshold"], stored["inclusive"])
        return Predicate(entry["name"], form.arity, condition, negation=entry.get("negation"))
    predicate = convert_json(entry["test"], ColumnTest).predicate()
    return replace(predicate, name=entry["name"], negation=entry["negation"])


def _deserialize_term(value: Any) -> LinearTerm:
    stored = convert_json(value, LinearTermSchema)
    low = -math.inf if stored["low"] is None else stored["low"]
    high = math.inf if stored["high"] is None else stored["high"]
    return LinearTerm(LinearForm(**stored["form"]), low, high)


def _deserialize_condition(value: Any) -> Any:
    if isinstance(value, str):
        return value
    if "operator" not in value:
        return convert_json(value, ColumnTest)
    stored = convert_json(value, ConditionSchema)
    return Condition(stored["operator"], tuple(map(_deserialize_condition, stored["parts"])))


def _deserialize_probes(tensors: Tensors) -> Any:
    if "[]" in tensors:
        return tensors["[]"]
    nested: dict[str, Any] = {}
    for name, array in tensors.items():
        *outer, last = json.loads(name)
        level = nested
        for key in outer:
            level = level.setdefault(key, {})
        level[last] = array
    return nested
