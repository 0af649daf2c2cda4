"""The observation of the env, and the vocabulary that reads it.

An observation is a table with a row for each ground action, and then one for each ground atom. It
describes its problem completely, so one vocabulary serves a domain's problems of any size.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from functools import partial
from itertools import product

import numpy as np

from logic_envs.core.options import check_count
from logic_envs.core.vocabulary import Facts, Predicate, Schema, Vocabulary
from logic_envs.pddl.structures import GOAL, STATE, UNACHIEVED, Action, Domain

SYMBOL, VALUE, GOAL_SIGN, FIRST_ARGUMENT = range(4)
"""The columns. VALUE is 1 for an applicable action or a true atom."""
POSITIVE_GOAL, NEGATIVE_GOAL = 1, 2
PADDING = 1
"""The symbol of a padding row among the actions. Among the atoms it is 0."""

MAX_BINDINGS = 100_000
"""The ways to bind one predicate's arguments to the parameters of one action, or to a wildcard."""

_Columns = tuple[int | None, ...]
"""For each argument of an atom, the index of an action's parameter, or None for any object."""


def number_symbols(domain: Domain) -> tuple[dict[str, int], dict[str, int]]:
    """Return the symbols of the actions and of the predicates."""
    actions = {name: number for number, name in enumerate(domain.actions, PADDING + 1)}
    first = PADDING + 1 + len(actions)
    return actions, {name: number for number, name in enumerate(domain.predicates, first)}


def build_vocabulary(domain: Domain, goal_predicates: Collection[str]) -> Vocabulary:
    """Return a vocabulary whose objects are the ground actions, so that any arity fits.

    Its action is `apply(X)`. A predicate is an action's name, or an atom over the parameters of X.
    """
    actions, predicates = number_symbols(domain)
    select = partial(_select_actions, PADDING + len(actions))
    vocabulary = Vocabulary(
        f"PDDL {domain.name}", goal="solved", present=partial(_mask_present, select)
    )
    vocabulary.add_schema(Schema("wait", 0, partial(_can_wait, select)))
    vocabulary.add_schema(Schema("apply", 1, partial(_mask_applicable, select)))
    vocabulary.add_predicate(Predicate("solved", 0, _is_solved, "Every goal holds."))
    for name, symbol in actions.items():
        label = partial(_has_symbol, select, symbol)
        vocabulary.add_predicate(Predicate(f"is_{name}", 1, label, f"X is a `{name}` action."))
    for name, symbol in predicates.items():
        patterns: dict[str, dict[int, _Columns]] = {}
        for action in domain.actions.values():
            for text, columns in _iter_patterns(domain, action, name):
                patterns.setdefault(text, {})[actions[action.name]] = columns
        kinds = (STATE, GOAL, UNACHIEVED) if name in goal_predicates else (STATE,)
        for kind, (text, columns_by_action) in product(kinds, patterns.items()):
            label = partial(_match_atoms, select, symbol, kind, columns_by_action)
            doc = f"Over the parameters of X, ({name} {text}) is in the {kind or 'state'} facts."
            vocabulary.add_predicate(Predicate(f"{kind} {name}[{text}]".lstrip(), 1, label, doc))
    return vocabulary


def _iter_patterns(domain: Domain, action: Action, name: str) -> Iterator[tuple[str, _Columns]]:
    """Yield the well-typed atoms over distinct parameters, with at most one wildcard."""
    terms, types = list(action.parameters), list(action.parameters.values())
    options = [
        [*(i for i, other in enumerate(types) if domain.are_compatible(other, expected)), None]
        for expected in domain.predicates[name]
    ]
    description = f"ways to bind the arguments of {name} to the parameters of {action.name}"
    check_count(description, math.prod(map(len, options)), MAX_BINDINGS)
    for columns in product(*options):
        if len(set(columns)) == len(columns):
            yield " ".join("_" if i is None else terms[i][1:] for i in columns), columns


def _select_actions(last_symbol: int, facts: Facts) -> np.ndarray:
    """Return the `[N, actions, columns]` rows of the ground actions."""
    symbols = facts.observations[:1, :, SYMBOL]
    return facts.observations[:, : ((symbols >= PADDING) & (symbols <= last_symbol)).sum()]


def _mask_present(select: partial[np.ndarray], facts: Facts) -> np.ndarray:
    return select(facts)[..., SYMBOL] != PADDING


def _has_symbol(select: partial[np.ndarray], symbol: int, facts: Facts) -> np.ndarray:
    return select(facts)[..., SYMBOL] == symbol


def _mask_applicable(select: partial[np.ndarray], facts: Facts) -> np.ndarray:
    return select(facts)[..., VALUE] == 1


def _can_wait(select: partial[np.ndarray], facts: Facts) -> np.ndarray:
    return np.logical_not(_mask_applicable(select, facts).any(axis=1))


def _is_solved(facts: Facts) -> np.ndarray:
    return np.logical_not(_mask_atoms(facts.observations, UNACHIEVED).any(axis=1))


def _mask_atoms(rows: np.ndarray, kind: str) -> np.ndarray:
    holds, sign = rows[..., VALUE] == 1, rows[..., GOAL_SIGN]
    if kind == UNACHIEVED:
        return np.where(holds, sign == NEGATIVE_GOAL, sign == POSITIVE_GOAL)
    return holds if kind == STATE else sign == POSITIVE_GOAL


def _match_atoms(
    select: partial[np.ndarray],
    symbol: int,
    kind: str,
    columns_by_action: dict[int, _Columns],
    facts: Facts,
) -> np.ndarray:
    rows, actions = facts.observations, select(facts)
    atoms = np.nonzero((rows[..., SYMBOL] == symbol) & _mask_atoms(rows, kind))
    result = np.zeros(actions.shape[:2], dtype=bool)
    for action_symbol, columns in columns_by_action.items():
        selected = np.nonzero(actions[..., SYMBOL] == action_symbol)
        # The key starts as the observation's index, and absorbs one argument at a time.
        keys = np.concatenate([atoms[0], selected[0]])
        for atom_column, column in enumerate(columns, FIRST_ARGUMENT):
            if column is not None:
                parts = rows[*atoms, atom_column], actions[*selected, FIRST_ARGUMENT + column]
                pairs = (keys << 16) + np.concatenate(parts).astype(int)
                keys = np.unique(pairs, return_inverse=True)[1]
        result[selected] = np.isin(keys[len(atoms[0]) :], keys[: len(atoms[0])])
    return result
