"""Ground actions as a list, and their indices in a Gymnasium `Discrete` space."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any

import numpy as np

ArgumentLists = list[Any]
"""For each state, the tuples of objects to which one action schema can be applied."""


@dataclass(frozen=True, eq=False)
class ActionLayout:
    """Converts action indices to schemas and arguments. If schemas overlap, the first one applies.

    A schema of arity k takes m^k consecutive indices, with the last argument varying fastest.
    """

    starts: tuple[int, ...]
    arities: tuple[int, ...]
    object_count: int
    size: int
    """The number of action indices."""

    @cached_property
    def schema(self) -> np.ndarray:
        """The `[size]` index of each action's schema in the vocabulary."""
        return self._compute_schemas(np.arange(self.size))

    @cached_property
    def arguments(self) -> np.ndarray:
        """The `[k, size]` objects X, Y and so on, with 0 beyond the schema's arity."""
        return self._compute_arguments(np.arange(self.size))

    def decode_schemas(self, actions: np.ndarray) -> np.ndarray:
        """Return `schema[actions]`. The table is only built if it is no longer than `actions`."""
        return self.schema[actions] if self.size <= len(actions) else self._compute_schemas(actions)

    def decode_arguments(self, actions: np.ndarray) -> np.ndarray:
        """Return `arguments[:, actions]`, with the same bound on memory."""
        if self.size <= len(actions):
            return self.arguments.take(actions, axis=1)
        return self._compute_arguments(actions)

    def encode_actions(self, schema: int, arguments: np.ndarray) -> np.ndarray:
        """Return the indices of the actions of one schema that have these `[R, arity]` objects."""
        return self.starts[schema] + arguments @ self._strides[: self.arities[schema], schema]

    def _compute_schemas(self, actions: np.ndarray) -> np.ndarray:
        bounds, schemas = self._intervals
        return schemas[bounds.searchsorted(actions, side="right")]

    def _compute_arguments(self, actions: np.ndarray) -> np.ndarray:
        schemas = self._compute_schemas(actions)
        offsets = actions - np.take(self.starts, schemas)
        return offsets // self._strides.take(schemas, axis=1) % max(self.object_count, 1)

    @cached_property
    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """The indices at which the schema can change, and the schema of the indices before each."""
        ranges = [
            (start, start + self.object_count**arity)
            for start, arity in zip(self.starts, self.arities, strict=True)
        ]
        bounds = np.unique(ranges)
        schemas = np.zeros(len(bounds), dtype=np.intp)
        for index in reversed(range(len(ranges))):
            schemas[slice(*bounds.searchsorted(ranges[index], side="right"))] = index
        return bounds, schemas

    @cached_property
    def _strides(self) -> np.ndarray:
        """`[k, schemas]`: the index step of each argument. Beyond an arity it exceeds any index."""
        exponents = np.array(self.arities) - 1 - np.arange(max(self.arities))[:, None]
        return np.where(exponents < 0, self.size, max(self.object_count, 1) ** exponents.clip(0))


@dataclass(frozen=True, eq=False)
class LegalActions:
    """The R legal actions of N states, sorted by state and then by action index."""

    layout: ActionLayout
    state: np.ndarray
    """`[R]`: the index of each action's state."""
    action: np.ndarray
    """`[R]`: each action's index in `layout`."""
    state_count: int

    @cached_property
    def offsets(self) -> np.ndarray:
        """`[N + 1]`: the actions of state i are those from `offsets[i]` to `offsets[i + 1]`."""
        return self.state.searchsorted(np.arange(self.state_count + 1))

    @cached_property
    def schema(self) -> np.ndarray:
        """`[R]`: the index of each action's schema in the vocabulary."""
        return self.layout.decode_schemas(self.action)

    @cached_property
    def arguments(self) -> np.ndarray:
        """`[R, k]`: each action's objects, with 0 beyond the arity of its schema."""
        return self.layout.decode_arguments(self.action).T


@lru_cache(maxsize=64)
def build_layout(shapes: tuple[tuple[int, int | None], ...], object_count: int) -> ActionLayout:
    """Return the layout of schemas with these arities and optional first indices."""
    starts, size = [], 0
    for arity, start in shapes:
        starts.append(size if start is None else start)
        size = max(size, starts[-1] + object_count**arity)
    if size > np.iinfo(np.int64).max:
        raise ValueError(f"{object_count} objects give {size:.3g} actions, which overflows int64.")
    return ActionLayout(tuple(starts), tuple(arity for arity, _ in shapes), object_count, size)


def merge_legal_actions(
    layout: ActionLayout, results: Mapping[str, np.ndarray | ArgumentLists], state_count: int
) -> LegalActions:
    """Return the union of the masks and argument lists in `results`, by schema name."""
    states, actions = [], []
    for schema, (name, result) in enumerate(results.items()):
        if isinstance(result, list):
            state, arguments = _flatten_argument_lists(
                name, result, state_count, layout.arities[schema], layout.object_count
            )
        else:
            cells = np.argwhere(result)
            state, arguments = cells[:, 0], cells[:, 1:]
        states.append(state)
        actions.append(layout.encode_actions(schema, arguments))
    pairs = np.array([np.concatenate(states), np.concatenate(actions)])
    pairs = pairs[:, np.lexsort(pairs[::-1])]
    state, action = pairs.compress(np.diff(pairs, prepend=-1).any(axis=0), axis=1)
    return LegalActions(layout, state, action, state_count)


def _flatten_argument_lists(
    name: str, lists: ArgumentLists, state_count: int, arity: int, object_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Validate one schema's `lists`. Return the `[R]` states and the `[R, arity]` objects."""
    try:
        state = np.repeat(np.arange(len(lists)), [len(tuples) for tuples in lists])
        arguments = np.array([*chain.from_iterable(lists)])
        is_valid = not len(state) or arguments.shape == (len(state), arity)
    except (TypeError, ValueError):
        is_valid = False
    if not is_valid or len(lists) != state_count:
        raise ValueError(
            f"Action {name} must return a boolean array, or a list with a list of {arity}-tuples "
            f"for each of the {state_count} states."
        )
    if arguments.size and not (
        arguments.dtype.kind in "iu" and 0 <= arguments.min() <= arguments.max() < object_count
    ):
        raise ValueError(
            f"The arguments of action {name} must be integers from 0 to {object_count - 1}, got "
            f"{arguments.dtype} values: {np.array2string(arguments, threshold=16)}."
        )
    return state, arguments.astype(np.int64).reshape(len(state), arity)
