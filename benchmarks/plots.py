"""Plots of saved results."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from benchmarks import tables
from benchmarks.instances import TASKS

_SOLVED_COLOUR, _UNSOLVED_COLOUR = "#1f5fa8", "#c9ced6"


def plot_training_times(results: pd.DataFrame, titles: Mapping[str, str], path: Path) -> None:
    """Plot the mean training time and its confidence interval per method and task."""
    timed = results.dropna(subset="seconds")
    if timed.empty:
        return
    order = [name for name in titles if name in set(timed["method"])]
    tasks = tables.group_runs(timed, "task", TASKS)
    figure = Figure((2.5 + 2.7 * len(tasks), 1.3 + 0.25 * len(order)), layout="constrained")
    panels = figure.subplots(1, len(tasks), sharex=True, sharey=True, squeeze=False)[0]
    for panel, (task, task_runs) in zip(panels, tasks, strict=True):
        for method, runs in tables.group_runs(task_runs, "method", order):
            colour = _SOLVED_COLOUR if (runs["solved_80"] == 1).all() else _UNSOLVED_COLOUR
            panel.barh(order.index(method), runs["seconds"].mean(), color=colour)
            panel.hlines(
                order.index(method), *tables.bootstrap_interval(runs["seconds"]), color="black"
            )
        panel.set(title=task, xscale="log", ylim=(len(order) - 0.4, -0.6))
        panel.set_yticks(range(len(order)), [titles[name] for name in order])
    figure.supxlabel("CPU seconds of training. Blue: every test at size 80 solved.", size="medium")
    figure.savefig(path, dpi=110)
