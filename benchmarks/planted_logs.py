"""Synthetic ICU-like logs with planted rules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import logic_reward
from benchmarks.tables import format_range, get_seeds, print_header, print_row
from logic_reward import Model
from logic_reward.rules.predicates.columns import ColumnTest

KEYS: dict[str, Any] = {"episode": "stay", "time": "hour", "action": "treatment"}
TREATMENTS = ("antipyretic", "fluids", "vasopressor")
# The mean and standard deviation of each feature.
FEATURES = {
    "heart_rate": (90, 18),
    "mean_pressure": (78, 13),
    "temperature": (37.4, 0.9),
    "resp_rate": (20, 5),
    "lactate": (3, 0.9),
    "wbc": (12, 4),
    "platelets": (210, 70),
    "glucose": (140, 35),
}
_STEPS, _AUTOCORRELATION = 20, 0.7
# The usual seeds of the benchmarks served in the development of the search.
_SEED_OFFSET = 400


@dataclass(frozen=True)
class Condition:
    column: str
    above: bool
    threshold: float


PlantedRules = dict[str, tuple[Condition, ...]]
"""The conditions of each treatment. The first treatment whose conditions all hold is chosen."""


def sample_rules(rng: np.random.Generator) -> PlantedRules:
    """Sample one or two conditions per treatment, on distinct features, with random thresholds."""
    columns = iter(rng.permutation(list(FEATURES)).tolist())

    def sample_condition(column: str) -> Condition:
        (mean, deviation), above = FEATURES[column], bool(rng.integers(2))
        return Condition(column, above, mean + deviation * rng.uniform(0, 1) * (1 if above else -1))

    return {
        treatment: tuple(sample_condition(next(columns)) for _ in range(rng.integers(1, 3)))
        for treatment in TREATMENTS
    }


def simulate_log(
    rules: PlantedRules,
    rows: int,
    rng: np.random.Generator,
    *,
    columns: int = len(FEATURES),
    expert_knows: bool = False,
) -> pd.DataFrame:
    """Simulate AR(1) features with 20% missing values, and actions with 10% noise."""
    extra_features = {f"other_{index}": (0, 1) for index in range(columns - len(FEATURES))}
    true_values = pd.DataFrame(
        {
            name: (mean + deviation * _sample_ar1(rows, rng)).round(2)
            for name, (mean, deviation) in (FEATURES | extra_features).items()
        }
    )
    log = true_values.mask(rng.random(true_values.shape) < 0.2)
    observed = true_values if expert_knows else log
    holds = [
        np.all(
            [
                observed[t.column] > t.threshold if t.above else observed[t.column] < t.threshold
                for t in tests
            ],
            axis=0,
        )
        for tests in rules.values()
    ]
    intended, random_actions = (
        np.select(holds, list(rules), "none"),
        rng.choice(["none", *rules], rows),
    )
    stay, hour = np.divmod(np.arange(rows), _STEPS)
    treatment = np.where(rng.random(rows) < 0.1, random_actions, intended)
    return log.assign(stay=stay, hour=hour, treatment=treatment)


def compute_threshold_error(model: Model, rules: PlantedRules) -> float | None:
    """Return the maximum threshold error in standard deviations, or None if the rules differ.

    Additional rules are allowed only if they test for a missing value.
    """
    learned: dict[tuple[str, str, str], float] = {}
    count = 0
    for rule in model.rules.rules:
        tests = [
            cast(ColumnTest, model.vocabulary.predicates[literal.atom.name].label)
            for literal in rule.literals
        ]
        if rule.per_unit or not all(literal.positive for literal in rule.literals):
            return None
        if all(test.kind != "missing" for test in tests):
            learned |= {
                (rule.action.name, test.column.name, test.kind): test.value for test in tests
            }
            count += 1
    expected = {
        (treatment, test.column, "above" if test.above else "below"): test.threshold
        for treatment, tests in rules.items()
        for test in tests
    }
    if count != len(rules) or learned.keys() != expected.keys():
        return None
    return max(
        abs(learned[key] - threshold) / FEATURES[key[1]][1] for key, threshold in expected.items()
    )


def run_planted_logs(quick: bool, data: Path | None) -> None:
    print_header(
        "Missing values are",
        "Recovered",
        "Worst threshold, in s.d.",
        "Rules once actions are shuffled",
    )
    fit_log: Callable[..., Any] = partial(logic_reward.fit_log, **KEYS, boosting=False)
    for label, expert_knows in (("unknown to the expert too", False), ("only in the log", True)):
        errors, spurious_counts = [], []
        for seed in get_seeds(quick):
            rng = np.random.default_rng(seed + _SEED_OFFSET)
            rules = sample_rules(rng)
            log = simulate_log(rules, 2000 if quick else 13_000, rng, expert_knows=expert_knows)
            errors.append(compute_threshold_error(fit_log(log), rules))
            log["treatment"] = rng.permutation(log["treatment"].to_numpy())
            spurious_counts.append(len(fit_log(log, history=False).rules))
        recovered_errors = [error for error in errors if error is not None]
        print_row(
            label,
            f"{len(recovered_errors)} of {len(errors)}",
            format_range(recovered_errors or [np.nan], ".1%"),
            format_range(spurious_counts, "d"),
        )


def _sample_ar1(rows: int, rng: np.random.Generator) -> np.ndarray:
    return lfilter(
        [np.sqrt(1 - _AUTOCORRELATION**2)], [1, -_AUTOCORRELATION], rng.normal(size=rows)
    )
