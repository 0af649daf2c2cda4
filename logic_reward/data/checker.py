"""Validate a custom vocabulary, with error messages that state the fix."""

from __future__ import annotations

from typing import Any

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import LegalFunction

# Every this many rows, one row is also evaluated in a batch of its own.
_SINGLE_ROW_STRIDE = 16


class VocabularyError(ValueError):
    """A vocabulary is invalid or does not match its env."""


def check_declarations(vocabulary: Vocabulary) -> None:
    """Validate the actions, predicates and goal, without calling any labelling function."""
    if not vocabulary.schemas:
        raise VocabularyError(
            f"{vocabulary.name} has no actions. List them: Vocabulary(name, actions=[...])."
        )
    if not vocabulary.offered:
        raise VocabularyError(f"{vocabulary.name} has no predicates. Add them with @….predicate().")
    if vocabulary.goal is not None:
        goal = vocabulary.predicates.get(vocabulary.goal)
        if goal is None or goal.arity or goal.numeric:
            raise VocabularyError(
                f"The goal {vocabulary.goal!r} must be the name of a Boolean predicate of arity 0."
            )
    for schema in vocabulary.schemas:
        if unknown := [name for name in schema.preconditions if name not in vocabulary.predicates]:
            raise VocabularyError(
                f"Action {schema.name} has the precondition {unknown[0]!r}, which is no predicate."
            )
    for name, predicate in vocabulary.predicates.items():
        if predicate.arity and not any(schema.arity for schema in vocabulary.schemas):
            raise VocabularyError(
                f"Predicate {name} has arity {predicate.arity}, but no action takes an object, so "
                "no rule could use it. Declare an action with @vocabulary.action(arity=1)."
            )


def check_functions(vocabulary: Vocabulary, states: np.ndarray, action_count: int) -> None:
    """Evaluate every function of `vocabulary` on nonterminal `states`, and validate the results."""
    object_count = _check_actions(vocabulary, states, action_count).object_count
    for schema in vocabulary.schemas:
        if schema.legal:
            _check_batch_independence(f"Action {schema.name}", schema.legal, vocabulary, states)
    for name, predicate in vocabulary.predicates.items():
        subject = f"Predicate {name}"
        values = _call_function(subject, predicate.label, vocabulary, states)
        _check_array(subject, values, len(states), predicate.arity, object_count, predicate.numeric)
        _check_batch_independence(subject, predicate.label, vocabulary, states)


def compute_legal_actions(
    vocabulary: Vocabulary, states: np.ndarray, action_count: int
) -> np.ndarray:
    """Return the validated `[N, action_count]` mask of legal actions in nonterminal `states`."""
    return _check_actions(vocabulary, states, action_count).legal


def check_legal_actions(facts: Facts) -> None:
    """Raise `VocabularyError` if any of these nonterminal states has no legal action."""
    has_action = facts.legal_counts > 0
    if not has_action.all():
        raise VocabularyError(
            f"No action is legal in the observation {facts.observations[has_action.argmin()]}, "
            f"according to {facts.vocabulary.name}. Terminate the episode in that state, or make "
            "an action legal there."
        )


def _check_actions(vocabulary: Vocabulary, states: np.ndarray, action_count: int) -> Facts:
    """Validate the result of each schema's `legal` function. Return the facts of `states`."""
    for schema in vocabulary.schemas:
        if schema.legal:
            subject = f"Action {schema.name}"
            values = _call_function(subject, schema.legal, vocabulary, states)
            # `Facts` validates lists.
            if not isinstance(values, list):
                _check_array(subject, values, len(states), schema.arity)
    facts = vocabulary.facts(states)
    if facts.layout.size != action_count:
        raise VocabularyError(
            f"The env has {action_count} actions, but {', '.join(map(str, vocabulary.schemas))} "
            f"make {facts.layout.size}. List every action, in the order of the env's indices."
        )
    check_legal_actions(facts)
    return facts


def _check_batch_independence(
    subject: str, function: LegalFunction, vocabulary: Vocabulary, states: np.ndarray
) -> None:
    def compute_values(rows: slice) -> np.ndarray:
        values = _call_function(subject, function, vocabulary, states[rows])
        if isinstance(values, list):
            return np.array([set(map(tuple, tuples)) for tuples in values])
        return values

    values = compute_values(slice(None))
    single_rows = (slice(row, row + 1) for row in range(0, len(states), _SINGLE_ROW_STRIDE))
    for rows in (slice(len(states) // 2, None), slice(None, None, -1), *single_rows):
        if not np.array_equal(compute_values(rows), values[rows]):
            raise VocabularyError(
                f"{subject} returns other values for the same states in another batch. Each row "
                "must depend only on its own observation: check for randomness or no `axis=`."
            )


def _call_function(
    subject: str, function: LegalFunction, vocabulary: Vocabulary, states: np.ndarray
) -> Any:
    argument = states.copy()
    try:
        result = function(vocabulary.facts(argument))
    except Exception as error:
        raise VocabularyError(
            f"{subject} raised {type(error).__name__}: {error}. It receives a whole batch: here "
            f"facts.observations has shape {states.shape}, with one row per state."
        ) from error
    if argument.tobytes() != states.tobytes():
        raise VocabularyError(f"{subject} changes facts.observations. Modify a copy instead.")
    return result


def _check_array(
    subject: str,
    values: Any,
    row_count: int,
    arity: int,
    object_count: int | None = None,
    numeric: bool = False,
) -> None:
    if not isinstance(values, np.ndarray):
        raise VocabularyError(
            f"{subject} returned a {type(values).__name__}, not a NumPy array with a row per state."
        )
    axis_size = object_count or (values.shape[-1] if values.ndim > 1 else "m")
    if values.shape != (expected := (row_count, *[axis_size] * arity)):
        raise VocabularyError(
            f"{subject} has arity {arity}, so for {row_count} states it must return shape "
            f"{expected}, but it returned {values.shape}."
        )
    if numeric and (values.dtype.kind not in "iuf" or not np.isfinite(values).all()):
        raise VocabularyError(f"{subject} is numeric, so it must return finite numbers.")
    if not numeric and values.dtype != bool:
        raise VocabularyError(
            f"{subject} returned {values.dtype} values, not booleans. Compare them, as in `x > 0`."
        )
