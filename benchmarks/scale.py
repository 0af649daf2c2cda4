"""The time and memory of fits to tables with many actions, or with many rules."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import logic_reward
from benchmarks.planted_logs import KEYS
from benchmarks.tables import FIRST_SEED, print_header, print_row

_ROW_COUNT = 10_000


def simulate_many_actions(action_count: int, row_count: int) -> pd.DataFrame:
    """Five features each trigger one action, and all other actions are uniformly random."""
    rng = np.random.default_rng(FIRST_SEED)
    features, actions = (
        rng.normal(size=(row_count, 8)).round(2),
        rng.integers(action_count, size=row_count),
    )
    for index in range(5):
        actions[(features[:, index] > 1.2) & (rng.random(row_count) < 0.8)] = index
    return _build_log(features, actions)


def simulate_many_rules(rule_count: int, row_count: int) -> pd.DataFrame:
    """A softmax over five actions, with rules of two of 40 boolean features."""
    rng = np.random.default_rng(FIRST_SEED)
    features, scores = rng.random((row_count, 40)) < 0.5, rng.gumbel(size=(row_count, 5))
    for index in range(rule_count):
        is_active = features[:, rng.choice(40, 2, replace=False)].all(axis=1)
        scores[:, index % 5] += rng.uniform(1.5, 3) * is_active
    return _build_log(features, scores.argmax(axis=1))


def run_scale(quick: bool, data: Path | None) -> None:
    """Each fit runs in a new process, whose imports count towards its time and memory."""
    rows = 500 if quick else _ROW_COUNT
    tables = {
        "200 actions, 5 rules": (simulate_many_actions(200, rows), 10),
        "1,000 actions, 5 rules": (simulate_many_actions(1000, rows), 10),
        "5 actions, 40 rules, `max_rules=64`": (simulate_many_rules(40, rows), 64),
    }
    print_header(f"Table of {rows:,} rows", "Rules found", "CPU seconds", "Peak MB")
    for name, arguments in list(tables.items())[: 1 if quick else None]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print_row(name, *pool.submit(_measure_fit, *arguments).result())


def _measure_fit(log: pd.DataFrame, max_rules: int) -> tuple[int, str, str]:
    model = logic_reward.fit_log(log, **KEYS, max_rules=max_rules)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    return len(model.rules), f"{time.process_time():.1f}", f"{peak:,.0f}"


def _build_log(features: np.ndarray, actions: np.ndarray) -> pd.DataFrame:
    stay, hour = np.divmod(np.arange(len(actions)), 10)
    treatment = [f"a{action}" for action in actions]
    return pd.DataFrame(features).add_prefix("x").assign(stay=stay, hour=hour, treatment=treatment)
