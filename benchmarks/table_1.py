"""The paper's Table 1: learn from small instances, then solve large ones."""

import bisect
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import plots, tables
from benchmarks.experiments import Cell, Experiment, Options, make_grid
from benchmarks.instances import TASKS, Instances, summarize_moves
from benchmarks.methods import METHODS, time_training
from benchmarks.protocol import Protocol

_EXPERTS = {"expert": None, "optimum": "optimal"}
TITLES = {name: title for name, (title, _) in METHODS.items()} | {
    "expert": "The expert",
    "optimum": "The optimum",
}
_COLUMNS = {"small": "Sizes 4 to 12", "40": "Size 40", "80": "Size 80"}
EPISODE_COUNTS = (1, 2, 5, 10, 20, 50, 200)
_SCREENING_COUNT = 4
# MemNN is slow and fails in Table 1, so its maximum count is tried before the bisection.
_SLOW_METHOD = "memnn"


def list_cells(options: Options) -> list[Cell]:
    return make_grid(method=TITLES, task=TASKS[-1:] if options.quick else TASKS)


def measure_cell(options: Options, seed: int, method: str, task: str) -> dict[str, Any]:
    protocol = Protocol.from_options(options, task, seed)
    tests = {
        "small": protocol.make_small_tests(),
        "40": protocol.make_tests(40),
        "80": protocol.make_tests(80),
    }
    result: dict[str, Any] = {"seconds": None, "rounds": None}
    if method in _EXPERTS:
        count_moves = partial(Instances.count_expert_moves, name=_EXPERTS[method])
    else:
        training, seconds = time_training(method, protocol.make_training_setup())
        result = {"seconds": round(seconds, 2), "rounds": training.rounds}
        count_moves = partial(Instances.count_moves, act=training.act)
    for name, instances in tests.items():
        # A network over raw observations supports only the size that it was trained on.
        is_supported = method != "stock-airl" or name == "small"
        outcome = summarize_moves(count_moves(instances)) if is_supported else (None, None)
        result[f"solved_{name}"], result[f"moves_{name}"] = outcome
    return result


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    for task, task_runs in tables.group_runs(results, "task", TASKS):
        print(f"\n### {task}")
        tables.print_header("Method", *_COLUMNS.values(), "CPU seconds", "Seeds")
        for method, runs in tables.group_runs(task_runs, "method", TITLES):
            outcomes = (
                tables.format_outcome(runs[f"solved_{c}"], runs[f"moves_{c}"]) for c in _COLUMNS
            )
            tables.print_row(
                TITLES[method], *outcomes, tables.format_mean(runs["seconds"], ".2f"), len(runs)
            )
    plots.plot_training_times(results, TITLES, plot_path)


def list_sample_efficiency_cells(options: Options) -> list[Cell]:
    """List the cells, excluding stock AIRL, which does not support size 80."""
    if options.quick:
        return make_grid(noise=[0.0], method=["maxent"], task=TASKS[-1:])
    methods = [method for method in METHODS if method != "stock-airl"]
    return make_grid(noise=[0.0, 0.1], method=methods, task=TASKS)


def find_min_demonstrations(
    options: Options, seed: int, noise: float, method: str, task: str
) -> dict[str, Any]:
    """Bisect `EPISODE_COUNTS` for the lowest count that solves every test at size 80."""
    protocol = Protocol.from_options(options, task, seed)
    tests = protocol.make_tests(80)

    @cache
    def try_episode_count(episodes: int) -> dict[str, Any] | None:
        training, seconds = time_training(method, protocol.make_training_setup(episodes, noise))
        # Most failures occur on the first few instances, so those are tested first.
        for instances in (replace(tests, count=min(_SCREENING_COUNT, tests.count)), tests):
            if np.isinf(move_counts := instances.count_moves(training.act)).any():
                return None
        return {"episodes": episodes, "moves": move_counts.mean(), "seconds": round(seconds, 2)}

    counts = (
        ()
        if method == _SLOW_METHOD and not try_episode_count(EPISODE_COUNTS[-1])
        else EPISODE_COUNTS
    )
    index = bisect.bisect_left(
        counts, True, key=lambda episodes: try_episode_count(episodes) is not None
    )
    result = try_episode_count(counts[index]) if index < len(counts) else None
    return result or dict.fromkeys(("episodes", "moves", "seconds"))


def print_sample_efficiency_report(results: pd.DataFrame, plot_path: Path) -> None:
    for noise, noise_runs in results.groupby("noise"):
        print(f"\n### {noise:.0%} random actions")
        tables.print_pivot(
            tables.apply_titles(noise_runs, "method", TITLES),
            "method",
            "task",
            _format_episode_counts,
            TASKS,
        )


def _format_episode_counts(runs: pd.DataFrame) -> str:
    """Format each seed's episode count, and the mean moves and seconds at those counts."""
    counts = ", ".join("never" if pd.isna(count) else f"{count:.0f}" for count in runs["episodes"])
    if runs["episodes"].isna().all():
        return counts
    return f"{counts} ({runs['moves'].mean():.1f} moves, {runs['seconds'].mean():.2f} s)"


EXPERIMENT = Experiment(list_cells, measure_cell, print_report)
SAMPLE_EFFICIENCY_EXPERIMENT = Experiment(
    list_sample_efficiency_cells, find_min_demonstrations, print_sample_efficiency_report
)
