"""The interface between an experiment and the runner.

To add an experiment, write three functions and register an `Experiment` of them in `__main__.py`:

    def list_cells(options):                # the configurations for each seed, cheapest first
        return make_grid(task=["Sorting"], method=["ours"] if options.quick else ["ours", "gail"])

    def measure_cell(options, seed, task, method):  # may run in another process
        return {"solved": 0.98, "moves": 75.2}      # must be JSON-serialisable

    def print_report(results, plot_path):   # prints tables, and saves any plot at plot_path
        tables.print_pivot(results, "method", "task", lambda r: tables.format_mean(r["moves"]))

`results` is a DataFrame with one row per completed cell and seed. Its columns are the cell's keys,
`seed`, the keys that `measure_cell` returned, and `cpu_seconds`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

Cell = Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    """The command-line options that are passed to every experiment."""

    quick: bool = False
    """Use budgets that only show that each method runs."""
    data: Path | None = None
    paper: bool = False
    """Follow the paper's protocol: 1,000 episodes, split 70/15/15."""


@dataclass(frozen=True)
class Experiment:
    list_cells: Callable[[Options], Iterable[Cell]]
    measure_cell: Callable[..., Mapping[str, Any]]
    print_report: Callable[[pd.DataFrame, Path], None]
    reads_data: bool = False
    """Whether results depend on `--data`. If so, a result file is tied to one data directory."""
    seed_count: int = 5
    """The default number of seeds."""


def make_grid(**axes: Iterable[Any]) -> list[Cell]:
    """Return the Cartesian product of `axes`, with the last axis varying fastest."""
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
