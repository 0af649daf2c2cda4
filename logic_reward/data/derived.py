"""Derive predicates from an observation space, for an env that has no vocabulary."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import get_args

import numpy as np
from gymnasium import Space, spaces

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Predicate
from logic_reward.data.spaces import get_field_shapes, iterate_leaves
from logic_reward.rules.predicates.columns import (
    DERIVED_NAME,
    Column,
    ColumnTest,
    build_category_predicates,
    build_numeric_predicates,
    round_thresholds,
)
from logic_reward.rules.predicates.comparisons import ColumnComparison, Operator
from logic_reward.rules.text.formatting import NUMBER

MAX_FEATURES = 512
MAX_ACTIONS = 1000
MAX_COMPARED_PAIRS = 32
_MIN_RANGE_OVERLAP = 0.5


def derive_vocabulary(
    observation_space: Space,
    action_count: int,
    observations: np.ndarray,
    feature_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
) -> Vocabulary:
    """Derive thresholds, flags, categories and comparisons from a sample of `observations`."""
    feature_count = sum(math.prod(shape) for shape in get_field_shapes(observation_space).values())
    if feature_count > MAX_FEATURES or action_count > MAX_ACTIONS:
        raise ValueError(
            f"This env has {feature_count:,} features and {action_count:,} actions; predicates are "
            f"derived for at most {MAX_FEATURES} and {MAX_ACTIONS:,}. Write a Vocabulary for it."
        )
    columns = dict(_iterate_columns(observation_space))
    names = _validate_names("feature_names", feature_names, [column.name for column in columns])
    default_actions = [f"action_{index}" for index in range(action_count)]
    vocabulary = Vocabulary(
        DERIVED_NAME, actions=_validate_names("action_names", action_names, default_actions)
    )
    named = zip(_align_names(names, list(columns)), columns, strict=True)
    columns = {replace(column, name=name): columns[column] for name, column in named}
    for column, space in columns.items():
        for predicate in _derive_predicates(column, space, observations, len(columns) > 1):
            vocabulary.add_predicate(predicate)
    for left, right in _select_comparable_pairs(list(columns), observations):
        for operator in get_args(Operator):
            vocabulary.add_predicate(ColumnComparison(left, operator, right).to_predicate())
    return vocabulary


def _derive_predicates(
    column: Column, space: Space, observations: np.ndarray, is_factor: bool
) -> list[Predicate]:
    """Unless `is_factor`, a discrete column is a state index, whose order has no meaning."""
    if isinstance(space, spaces.MultiBinary):
        return [ColumnTest(column, "flag").predicate()]
    if isinstance(space, spaces.Box):
        return build_numeric_predicates(column, column.read(observations))
    values = column.read(observations)
    categories = np.unique(values).tolist()
    # A threshold that separates one category from the rest would duplicate that category's test.
    thresholds = [
        ColumnTest(column, "above", threshold).predicate(complete=True)
        for threshold in (round_thresholds(values) if is_factor else ())
        if categories[1] <= threshold < categories[-2]
    ]
    return build_category_predicates(column, categories) + thresholds


def _select_comparable_pairs(
    columns: list[Column], observations: np.ndarray
) -> list[tuple[Column, Column]]:
    """Return the pairs of integer-valued columns whose ranges have the highest Jaccard index."""
    ranges = {}
    for column in columns:
        values = column.read(observations).astype(float)
        is_integral = np.isfinite(values).all() and (values == values.round()).all()
        # Flags compare by their own literals, and a name such as "2" would print as a constant.
        if is_integral and np.ptp(values) > 1 and not re.fullmatch(NUMBER, column.name):
            ranges[column] = values.min(), values.max()
    overlaps = {}
    for left, right in combinations(ranges, 2):
        lows, highs = zip(ranges[left], ranges[right], strict=True)
        overlaps[left, right] = (min(highs) - max(lows)) / (max(highs) - min(lows))
    pairs = [pair for pair, overlap in overlaps.items() if overlap >= _MIN_RANGE_OVERLAP]
    return sorted(pairs, key=lambda pair: -overlaps[pair])[:MAX_COMPARED_PAIRS]


def _validate_names(parameter: str, given: Sequence[str] | None, defaults: list[str]) -> list[str]:
    if given is None:
        return defaults
    names = [given] if isinstance(given, str) else [str(name) for name in given]
    if len(names) != len(defaults) or len(set(names)) != len(names):
        raise ValueError(
            f"{parameter} must be {len(defaults)} different names, for "
            f"{_format_names(defaults)}; got {names}."
        )
    return names


def _align_names(names: list[str], columns: list[Column]) -> list[str]:
    """Order `names` like `columns`, so that a name that is a `Dict` key labels that key's value.

    `Dict` sorts its keys, so users often list the names in another order than the space's.
    """
    matches: dict[int, str] = {}
    for name in names:
        indices = [
            index
            for index, column in enumerate(columns)
            if column.keys and f".{column.name}".endswith(f".{name}")
        ]
        exact_indices = [index for index in indices if columns[index].name == name]
        if len(candidates := exact_indices or indices) == 1:
            matches.setdefault(candidates[0], name)
    if all(names[index] == name for index, name in matches.items()):
        return names
    unmatched_keys = {column.keys for index, column in enumerate(columns) if index not in matches}
    if len(unmatched_keys) > 1:
        raise ValueError(
            f"feature_names {names} has Dict keys at the indices of other entries. List the names "
            f"in the space's order: {_format_names([column.name for column in columns])}."
        )
    unmatched_names = (name for name in names if name not in matches.values())
    return [matches.get(index) or next(unmatched_names) for index in range(len(columns))]


def _format_names(names: list[str]) -> str:
    return ", ".join(names[:8]) + (", ..." if len(names) > 8 else "")


def _iterate_columns(observation_space: Space) -> Iterator[tuple[Column, Space]]:
    for keys, space in iterate_leaves(observation_space):
        name, size = ".".join(keys) or "obs", math.prod(space.shape or ())
        for index in range(size):
            yield Column(f"{name}[{index}]" if size > 1 else name, keys, index), space
