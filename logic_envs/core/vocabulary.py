"""The symbols that rules are built from: predicates, action schemas, a goal, and their values."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, cast

import numpy as np

from logic_envs.core.actions import (
    ActionLayout,
    ArgumentLists,
    LegalActions,
    build_layout,
    merge_legal_actions,
)
from logic_envs.core.batches import as_batch

Labeller = Callable[["Facts"], np.ndarray]
AnyLabeller = TypeVar("AnyLabeller", bound=Labeller)
LegalFunction = Callable[["Facts"], np.ndarray | ArgumentLists]
AnyLegalFunction = TypeVar("AnyLegalFunction", bound=LegalFunction)

VARIABLES = "XYZUVWPQ"
"""The names of an action's arguments, which limit its arity."""
MAX_PREDICATE_ARITY = 2


@dataclass(frozen=True)
class Predicate:
    """A named, documented function that evaluates a predicate on a batch of observations."""

    name: str
    arity: int
    label: Labeller
    doc: str = ""
    numeric: bool = False
    """Whether it returns numbers, for per-unit rules, instead of truth values."""
    primitive: bool = False
    """Whether it is read directly from the observation, not derived from other relations."""
    role: str | None = None
    """For a functional relation (one Y per X), the name of that Y, such as `under` for `on`."""
    negation: str | None = None
    """The text of the negated predicate, if it should not be printed as `not name`."""

    def __str__(self) -> str:
        return format_term(self.name, VARIABLES[: self.arity])


@dataclass(frozen=True)
class Schema:
    """An action schema, which takes `arity` objects as arguments."""

    name: str
    arity: int = 0
    legal: LegalFunction | None = None
    """Returns a mask with 1 + `arity` axes, or a list of each state's legal argument tuples."""
    preconditions: tuple[str, ...] = ()
    """Predicates that the arguments must satisfy. A tree may attach rules below them."""
    start: int | None = None
    """The first action index. The default is the first index that no earlier schema uses."""

    def __str__(self) -> str:
        return format_term(self.name, VARIABLES[: self.arity])


class Vocabulary:
    """An env's predicates and actions. Decorators register them:

        vocabulary = Vocabulary("corridor", actions=["left", "right"])

        @vocabulary.predicate()
        def at_wall(facts):
            '''The agent stands at the left wall.'''
            return facts.observations[:, 0] == 0

    Args:
        name: Identifies the env that the vocabulary belongs to.
        actions: The actions' names, in the order of their indices.
        goal: The name of the arity-0 predicate at the root of the tree, if there is one.
        present: Returns the `[N, m]` mask of objects that exist, if observations are padded.
            It also gives m, if every action with arguments returns a list.
    """

    def __init__(
        self,
        name: str,
        actions: Iterable[str] = (),
        *,
        goal: str | None = None,
        present: Labeller | None = None,
    ) -> None:
        self.name = name
        self.goal = goal
        self.present = present
        self.predicates: dict[str, Predicate] = {}
        self.schemas: list[Schema] = []
        self._offered: list[str] = []
        for action in actions:
            self.add_schema(Schema(action))

    def predicate(
        self,
        arity: int = 0,
        *,
        numeric: bool = False,
        primitive: bool = False,
        role: str | None = None,
    ) -> Callable[[AnyLabeller], AnyLabeller]:
        """Decorate a function from `Facts` to an array with 1 + `arity` axes.

        Args:
            arity: The number of object arguments, at most 2.
            numeric: Whether it returns numbers, for per-unit rules.
            primitive: Whether it is read directly from the observation.
            role: For a relation with one Y per X, the name of that Y, as in `clear(under X)`.
        """
        _check_arity("predicate", arity, MAX_PREDICATE_ARITY)

        def register_predicate(label: AnyLabeller) -> AnyLabeller:
            doc = inspect.getdoc(label) or ""
            self.add_predicate(
                Predicate(label.__name__, arity, label, doc, numeric, primitive, role)
            )
            return label

        return register_predicate

    def action(
        self, arity: int = 0, *, preconditions: Iterable[str] = (), start: int | None = None
    ) -> Callable[[AnyLegalFunction], AnyLegalFunction]:
        """Decorate a function that returns the legal arguments of the action with its name.

        The result is a mask with 1 + `arity` axes, or a list with each state's argument tuples.
        An action listed in the constructor keeps its position, and any other is appended.

        Args:
            arity: The number of object arguments, at most 8.
            preconditions: Predicates that its arguments must satisfy; rules may attach below them.
            start: The first action index. The default is the first unused index.
        """
        _check_arity("action", arity, len(VARIABLES))

        def register_action(legal: AnyLegalFunction) -> AnyLegalFunction:
            schema = Schema(legal.__name__, arity, legal, tuple(preconditions), start)
            if (placeholder := Schema(schema.name)) in self.schemas:
                self.schemas[self.schemas.index(placeholder)] = schema
            else:
                self.add_schema(schema)
            return legal

        return register_action

    def add_predicate(self, predicate: Predicate) -> None:
        if predicate.name in self.predicates:
            raise ValueError(f"{self.name} already has a predicate named {predicate.name!r}.")
        self.predicates[predicate.name] = predicate
        self._offered.append(predicate.name)

    def add_schema(self, schema: Schema) -> None:
        if any(schema.name == other.name for other in self.schemas):
            raise ValueError(f"{self.name} already has an action named {schema.name!r}.")
        self.schemas.append(schema)

    @property
    def offered(self) -> list[Predicate]:
        """The predicates that rules may use."""
        return [self.predicates[name] for name in self._offered]

    def only(self, names: Iterable[str]) -> Vocabulary:
        """Return a copy in which rules may use only `names`. These may still read the others."""
        selected = list(dict.fromkeys(names))
        if unknown := [name for name in selected if name not in self.predicates]:
            raise ValueError(f"{self.name} has no predicate named {', '.join(unknown)}.")
        subset = copy.copy(self)
        subset.predicates, subset.schemas = dict(self.predicates), list(self.schemas)
        subset._offered = selected
        return subset

    def facts(self, observations: Any) -> Facts:
        """Return the facts of a batch of observations."""
        return Facts(self, observations)

    def layout(self, object_count: int) -> ActionLayout:
        """Return the schema and arguments of each action index for `object_count` objects."""
        return build_layout(
            tuple((schema.arity, schema.start) for schema in self.schemas), object_count
        )

    def action_text(self, action: int, object_count: int) -> str:
        """Format an action index as a term, such as `move(3,0)`."""
        layout, actions = self.layout(object_count), np.array([action])
        schema = self.schemas[layout.decode_schemas(actions)[0]]
        return format_term(schema.name, layout.decode_arguments(actions)[: schema.arity, 0])

    def __repr__(self) -> str:
        predicates = ", ".join(map(str, self.offered))
        return f"<Vocabulary {self.name}: {', '.join(map(str, self.schemas))} | {predicates}>"


def format_term(name: str, arguments: Iterable[object]) -> str:
    """Format `name(a,b)`, or `name` if there are no arguments."""
    argument_text = ",".join(map(str, arguments))
    return f"{name}({argument_text})" if argument_text else name


class Facts:
    """The values of a vocabulary's predicates on N observations of one shape.

    `facts[name]` has shape `[N]`, `[N, m]` or `[N, m, m]` for a predicate of arity 0, 1 or 2,
    where m is the object count. Each predicate is evaluated on first access, and cached.
    """

    def __init__(self, vocabulary: Vocabulary, observations: Any) -> None:
        self.vocabulary = vocabulary
        self.observations = as_batch(observations)
        self.memo: dict[Any, Any] = {}
        """A cache in which predicate functions can share intermediate results."""
        self._values: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.observations)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._values:
            self._values[name] = self.vocabulary.predicates[name].label(self)
        return self._values[name]

    def __reduce__(self) -> tuple[type[Facts], tuple[Vocabulary, Any]]:
        # NumPy pickles records that hold objects one value at a time, and single fields as blocks.
        records, names = self.observations, self.observations.dtype.names
        if records.dtype.hasobject and names:
            return Facts, (self.vocabulary, {name: records[name] for name in names})
        return Facts, (self.vocabulary, records)

    def take(self, rows: np.ndarray | slice) -> Facts:
        """Return the facts of the observations at `rows`."""
        return Facts(self.vocabulary, self.observations[rows])

    @cached_property
    def _legal_by_schema(self) -> list[np.ndarray | ArgumentLists]:
        all_legal = np.ones(len(self), dtype=bool)
        return [
            schema.legal(self) if schema.legal else all_legal for schema in self.vocabulary.schemas
        ]

    @cached_property
    def _has_argument_lists(self) -> bool:
        return any(isinstance(legal, list) for legal in self._legal_by_schema)

    @cached_property
    def object_count(self) -> int:
        """The object count m, including padding, or 0 if no action takes an argument."""
        masks = (legal for legal in self._legal_by_schema if not isinstance(legal, list))
        sizes = [mask.shape[1] for mask in masks if mask.ndim > 1]
        if sizes or not any(schema.arity for schema in self.vocabulary.schemas):
            return max(sizes, default=0)
        if self.vocabulary.present is None:
            raise ValueError(
                "Lists of legal arguments do not give the object count. Pass present=, a function "
                "that returns the [N, m] mask of objects, to Vocabulary."
            )
        return self.present.shape[1]

    @cached_property
    def present(self) -> np.ndarray:
        """The `[N, m]` mask of the objects that are not padding."""
        if self.vocabulary.present:
            return self.vocabulary.present(self)
        return np.ones((len(self), self.object_count), dtype=bool)

    @cached_property
    def layout(self) -> ActionLayout:
        """The schema and arguments of each action index at this object count."""
        return self.vocabulary.layout(self.object_count)

    @cached_property
    def legal(self) -> np.ndarray:
        """The `[N, actions]` mask of legal actions, as Gymnasium and SB3 take it."""
        mask = np.zeros((len(self), self.layout.size), dtype=bool)
        if self._has_argument_lists:
            actions = self.list_legal_actions()
            mask[actions.state, actions.action] = True
            return mask
        masks = cast(list[np.ndarray], self._legal_by_schema)
        for start, legal in zip(self.layout.starts, masks, strict=True):
            flat = legal.reshape(len(self), self.object_count ** (legal.ndim - 1))
            mask[:, start : start + flat.shape[1]] |= flat
        return mask

    @cached_property
    def legal_counts(self) -> np.ndarray:
        """The `[N]` numbers of legal actions."""
        if self._has_argument_lists:
            return np.diff(self.list_legal_actions().offsets)
        return self.legal.sum(axis=1)

    def list_legal_actions(self) -> LegalActions:
        """Return the legal actions. Schemas that return lists take no memory for illegal ones."""
        if self._has_argument_lists:
            return self._merged_actions
        # This list is not cached, because it takes up to 16 times the memory of the mask.
        state, action = np.divmod(np.flatnonzero(self.legal), self.layout.size)
        return LegalActions(self.layout, state, action, len(self))

    @cached_property
    def _merged_actions(self) -> LegalActions:
        names = (schema.name for schema in self.vocabulary.schemas)
        results = dict(zip(names, self._legal_by_schema, strict=True))
        return merge_legal_actions(self.layout, results, len(self))


def _check_arity(kind: str, arity: object, max_arity: int) -> None:
    if callable(arity):
        raise TypeError(f"Call the decorator: write @vocabulary.{kind}(), with the parentheses.")
    if arity not in range(max_arity + 1):
        raise ValueError(f"The arity of every {kind} must be from 0 to {max_arity}, got {arity!r}.")
