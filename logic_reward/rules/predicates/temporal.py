"""Predicates over the earlier steps of an episode: `once`, `since` and the previous action.

Each is an automaton with one integer register. An augmented observation holds the registers beside
the env's observation, so the search, the networks and the rollouts remain memoryless.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.rules.predicates.columns import AUGMENTED_FIELDS, REGISTERS, ColumnTest
from logic_reward.rules.predicates.comparisons import ColumnComparison

Test = ColumnTest | ColumnComparison
NO_ACTION = -1
"""The previous action at the first step of an episode."""


@dataclass(frozen=True)
class Operand:
    """A test of the current observation, or its negation."""

    test: Test
    positive: bool = True

    def __call__(self, facts: Facts) -> np.ndarray:
        return self.test(facts) == self.positive

    def __str__(self) -> str:
        test = self.test
        predicate = (
            test.predicate(complete=True) if isinstance(test, ColumnTest) else test.to_predicate()
        )
        text = predicate.name if self.positive else predicate.negation or f"not {predicate.name}"
        # A printed rule would have to quote a name that contains `<=` or `!=`.
        return text.replace(" <= ", " ≤ ").replace(" != ", " ≠ ")


Event = tuple[Operand, ...]
"""A conjunction."""


class Temporal:
    """A labelling function that reads its register from augmented observations."""

    def __call__(self, facts: Facts) -> np.ndarray:
        if facts.observations.dtype.names != AUGMENTED_FIELDS:
            check_memoryless(facts.vocabulary, "This operation")
        index = list_temporal(facts.vocabulary).index(self)
        return facts.observations[REGISTERS][:, index] == self.accepting_value

    @property
    def accepting_value(self) -> int:
        """The value of the register at which the predicate holds."""
        return 1

    def update_register(
        self, register: np.ndarray, facts: Facts, previous_actions: np.ndarray
    ) -> np.ndarray:
        """Return the `[N]` registers after one more step. Before an episode they are 0."""
        raise NotImplementedError

    def iter_operands(self) -> Iterator[Operand]:
        yield from ()

    def map_operands(self, convert: Callable[[Operand], Operand]) -> Temporal:
        """Return a copy in which `convert` has been applied to every operand."""
        return self

    def to_predicate(self) -> Predicate:
        return Predicate(str(self), 0, self, (type(self).__doc__ or "").splitlines()[0])


@dataclass(frozen=True)
class Once(Temporal):
    """These conditions have held in this order, at this step or earlier in the episode.

    The register counts the events that have occurred. Several can occur at the same step.
    """

    events: tuple[Event, ...]

    @property
    def accepting_value(self) -> int:
        return len(self.events)

    def update_register(
        self, register: np.ndarray, facts: Facts, previous_actions: np.ndarray
    ) -> np.ndarray:
        for index, event in enumerate(self.events):
            register = register + ((register == index) & evaluate_event(event, facts))
        return register

    def iter_operands(self) -> Iterator[Operand]:
        for event in self.events:
            yield from event

    def map_operands(self, convert: Callable[[Operand], Operand]) -> Temporal:
        return Once(tuple(tuple(map(convert, event)) for event in self.events))

    def __str__(self) -> str:
        return "once " + " then ".join(map(_format_event, self.events))


@dataclass(frozen=True)
class Since(Temporal):
    """The second condition has held in this episode, and the first at every later step."""

    invariant: Operand
    event: Event

    def update_register(
        self, register: np.ndarray, facts: Facts, previous_actions: np.ndarray
    ) -> np.ndarray:
        return evaluate_event(self.event, facts) | ((register == 1) & self.invariant(facts))

    def iter_operands(self) -> Iterator[Operand]:
        yield from (self.invariant, *self.event)

    def map_operands(self, convert: Callable[[Operand], Operand]) -> Temporal:
        return Since(convert(self.invariant), tuple(map(convert, self.event)))

    def __str__(self) -> str:
        return f"({self.invariant} since {_format_event(self.event)[1:]}"


@dataclass(frozen=True)
class PreviousAction(Temporal):
    """This action was taken at the previous step."""

    action: int
    name: str

    def update_register(
        self, register: np.ndarray, facts: Facts, previous_actions: np.ndarray
    ) -> np.ndarray:
        return previous_actions == self.action

    def __str__(self) -> str:
        return f"previous action = {self.name}"

    def to_predicate(self) -> Predicate:
        return replace(super().to_predicate(), negation=f"previous action != {self.name}")


def list_temporal(vocabulary: Vocabulary) -> list[Temporal]:
    """Return the vocabulary's temporal labelling functions, in the order of their registers."""
    labels = (predicate.label for predicate in vocabulary.predicates.values())
    return [label for label in labels if isinstance(label, Temporal)]


def check_memoryless(vocabulary: Vocabulary, operation: str) -> None:
    """Raise `ValueError` if `operation`, which sees no history, would need a temporal predicate."""
    if labels := list_temporal(vocabulary):
        raise ValueError(
            f"{operation} works on separate steps, but this model has memory: `{labels[0]}` "
            "depends on the earlier steps of an episode. For a model without memory, fit with "
            "memory=False."
        )


def evaluate_event(event: Event, facts: Facts) -> np.ndarray:
    """Return the `[N]` truth values of a conjunction, which are all true if it is empty."""
    return np.all([np.ones(len(facts), bool), *(operand(facts) for operand in event)], axis=0)


def _format_event(event: Event) -> str:
    return f"({' and '.join(map(str, event))})"
