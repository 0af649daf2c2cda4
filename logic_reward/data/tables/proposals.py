"""Choose and name the columns to derive from a log."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import chain, combinations
from typing import Any

import numpy as np
import pandas as pd

from logic_reward.data.logs.labels import is_number
from logic_reward.data.logs.log import Log, Values
from logic_reward.data.logs.numeric_dates import has_numeric_dates
from logic_reward.data.logs.roles import STEP_NUMBER
from logic_reward.data.tables.associations import find_compared_pairs
from logic_reward.data.tables.constancy import is_episode_constant
from logic_reward.data.tables.derivation import SECONDS_PER_UNIT, Derivation
from logic_reward.data.tables.derived_columns import compute_column
from logic_reward.data.tables.identifiers import is_identifier
from logic_reward.data.tables.predicates import find_common_categories, is_flag

Proposal = tuple[str, Derivation]

_LAG_PREFIXES = ("previous", "second last", "third last")
# These bound the number of derived columns, on which the time of a fit depends.
MAX_LAGGED_COLUMNS, MAX_SUMMARIZED_VALUES, MAX_COMPARED_ACTIONS = 30, 10, 3
_MIN_FILLED_SHARE = 0.05


def derive_columns(
    log: Log, inputs: Sequence[str], outcomes: Sequence[str], *, history: bool
) -> tuple[Log, dict[str, Derivation]]:
    """Return `log` with the derived columns that add information, and their definitions.

    Args:
        log: The table, with one row for each decision.
        inputs: The columns that are known before the decision.
        outcomes: The columns that only later rows may read.
        history: Whether to summarise earlier rows.
    """
    log = replace(log, columns=dict(log.columns))
    proposals = [_propose_step_and_times(log), _propose_extremes(log, inputs)]
    if history:
        proposals += [
            _propose_action_history(log, inputs),
            _propose_measurement_history(log, inputs),
        ]
        proposals += [_propose_outcome_history(log, name) for name in outcomes]
    proposals.append(propose_difference(*pair) for pair in find_compared_pairs(log, inputs))
    derived: dict[str, Derivation] = {}
    seen = {_hash_ranks(log.columns[name]) for name in inputs}
    for name, derivation in chain(*proposals):
        if name in log.columns or not log.columns.keys() >= set(derivation.columns):
            continue
        values = compute_column(log, derivation)
        if pd.Series(values).nunique() > 1 and (digest := _hash_ranks(values)) not in seen:
            seen.add(digest)
            log.columns[name], derived[name] = values, derivation
    return log, derived


def propose_difference(left: str, right: str) -> Proposal:
    """Return a difference. Its name ends in any variable, as in `price minus budget(X)`."""
    name = f"{left.removesuffix('(X)')} minus {right.removesuffix('(X)')}"
    has_variable = left.endswith("(X)") or right.endswith("(X)")
    return name + "(X)" * has_variable, Derivation("difference", (left, right))


def _propose_step_and_times(log: Log) -> Iterator[Proposal]:
    name, times, features = log.roles.time, log.times, log.roles.features
    is_listed = features is None or name in features
    if is_listed and name and times and times.kind in ("number", "duration"):
        values = np.asarray(times.values)
        is_id = is_identifier(replace(log, columns={name: values}), name)
        if times.kind == "number" and not is_id and not has_numeric_dates(name, values):
            yield name, Derivation("time")
    if is_listed or STEP_NUMBER in (features or ()):
        yield STEP_NUMBER, Derivation("step")
    if not (is_listed and times and times.kind):
        return
    unit = None if times.kind == "number" else _select_time_unit(log)
    yield f"elapsed {unit or name}", Derivation("elapsed", unit=unit)
    yield f"{unit or name} since previous", Derivation("interval", unit=unit)
    if times.local_values is not None:
        yield "hour of day", Derivation("hour")
    if times.kind == "timestamp":
        yield "day of week", Derivation("weekday")


def _select_time_unit(log: Log) -> Any:
    """Return the largest unit that is not longer than the median interval."""
    intervals = np.asarray(compute_column(log, Derivation("interval", unit="seconds")))
    median = np.median(intervals[intervals > 0]) if (intervals > 0).any() else 0
    return [unit for unit, length in SECONDS_PER_UNIT.items() if length <= max(median, 1)][-1]


def _propose_extremes(log: Log, names: Sequence[str]) -> Iterator[Proposal]:
    for name in names:
        if log.get_width(name) > 1 and _is_amount(log.columns[name]):
            yield f"lowest {name}", Derivation("lowest", (name,))
            yield f"highest {name}", Derivation("highest", (name,))


def _propose_action_history(log: Log, inputs: Sequence[str]) -> Iterator[Proposal]:
    if log.slots:
        yield "previous choice(X)", Derivation("chosen", is_per_alternative=True)
        yield "times chosen(X)", Derivation("count", is_per_alternative=True)
        attributes = [name for name in inputs if log.get_width(name) > 1]
        for name in attributes if len(attributes) <= MAX_LAGGED_COLUMNS else ():
            if isinstance(log.columns[name], np.ndarray):
                yield f"mean chosen {name.removesuffix('(X)')}", Derivation("chosen_mean", (name,))
    elif log.amounts is not None:
        yield from _propose_lags(str(log.roles.action), (), len(_LAG_PREFIXES))
        yield f"mean {log.roles.action}", Derivation("mean")


def _propose_measurement_history(log: Log, inputs: Sequence[str]) -> Iterator[Proposal]:
    shared = [name for name in inputs if log.get_width(name) == 1]
    varying = [name for name in shared if not is_episode_constant(log, name)]
    for name in varying if len(varying) <= MAX_LAGGED_COLUMNS else ():
        yield from _propose_lags(name, (name,), 1)
        latest = Derivation("latest", (name,))
        is_filled = pd.isna(log.columns[name]) & ~pd.isna(compute_column(log, latest))
        if is_filled.mean() >= _MIN_FILLED_SHARE:
            yield f"latest {name}", latest


def _propose_outcome_history(log: Log, name: str) -> Iterator[Proposal]:
    values = log.columns[name]
    yield from _propose_lags(name, (name,), 1)
    categories: Collection[str | None] = [None]
    if isinstance(values, pd.Categorical):
        categories = find_common_categories(values, log.group)
        categories = categories if len(categories) <= MAX_SUMMARIZED_VALUES else []
    summaries = {
        f"mean {name}" if category is None else f"share of {name} {category}": Derivation(
            "mean", (name,), category=category
        )
        # The share of the first of two categories is implied by that of the second.
        for category in list(categories)[len(categories) == 2 :]
    }
    summaries[f"count of {name}"] = Derivation("count", (name,))
    yield from summaries.items()
    summaries[f"previous {name}"] = Derivation("lag", (name,))
    if log.slots:
        for prefix, summary in summaries.items():
            yield f"{prefix} when chosen(X)", replace(summary, is_per_alternative=True)
        mean = f"mean {name} when chosen(X)"
        yield from _propose_extremes(log, [mean] if mean in log.columns else [])
    elif not log.is_continuous and len(log.action.categories) <= MAX_SUMMARIZED_VALUES:
        for prefix, summary in summaries.items():
            yield from _propose_per_action(log, prefix, summary)


def _propose_per_action(log: Log, prefix: str, summary: Derivation) -> Iterator[Proposal]:
    labels = {
        action: f"{log.roles.action} {action}" if is_number(action) else action
        for action in log.action.categories
    }
    for action, label in labels.items():
        yield f"{prefix} after {label}", replace(summary, action=action)
    if len(labels) <= MAX_COMPARED_ACTIONS and summary.kind != "lag":
        for left, right in combinations(labels.values(), 2):
            operands = (f"{prefix} after {left}", f"{prefix} after {right}")
            yield f"{operands[0]} minus after {right}", Derivation("difference", operands)


def _propose_lags(name: str, columns: tuple[str, ...], count: int) -> Iterator[Proposal]:
    for lag, prefix in enumerate(_LAG_PREFIXES[:count], start=1):
        yield f"{prefix} {name}", Derivation("lag", columns, lag)


def _is_amount(values: Values) -> bool:
    return isinstance(values, np.ndarray) and not is_flag(values)


def _hash_ranks(values: Values) -> bytes:
    """Return a digest that is equal for columns that order the rows alike."""
    return hashlib.sha256(pd.factorize(values, sort=True)[0].tobytes()).digest()
