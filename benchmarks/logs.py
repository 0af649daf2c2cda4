"""Benchmark rules for logged decisions against other models, on the same columns and folds."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

import logic_reward
from benchmarks.baselines.classifiers import PEERS, Prediction, Problem
from benchmarks.experiments import Cell, Experiment, Options, make_grid
from benchmarks.tables import FIRST_SEED, group_runs, print_header, print_row
from logic_reward.api.model import TableModel
from logic_reward.data.clinical import icu_sepsis_table
from logic_reward.rules.complexity import count_numbers

FOLD_COUNT = 5
_METHODS = ("Rules-10", "Rules-20", "Tree-10", "Tree-20", "Logit", "Boosting", "EBM")
_SEPSIS, _SEPSIS_METHODS = "ICU-Sepsis", ("Rules-20", "Tree-20", "Logit")
_ICU = {"episode": "stay_id", "time": "hour", "action": "treatment"}
_ELECTRICITY = {"alternative": "alt", "action": "choice"}
PUBLIC_LOGS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "ICU": ("icu-decisions/decisions.csv", "stay_id", _ICU | {"history": False}),
    "ICU with history": ("icu-decisions/decisions.csv", "stay_id", _ICU),
    "Swissmetro": (
        "choices/swissmetro.dat",
        "ID",
        {
            "group": "ID",
            "action": "CHOICE",
            "alternatives": {1: "TRAIN", 2: "SM", 3: "CAR"},
            "available": "AV",
            "ignore": ["GROUP", "SURVEY", "SP", "ORIGIN", "DEST"],
        },
    ),
    "Electricity": (
        "choices/electricity_long.csv",
        "id",
        _ELECTRICITY | {"episode": "chid", "group": "id"},
    ),
    "Electricity with history": (
        "choices/electricity_long.csv",
        "id",
        _ELECTRICITY | {"episode": "id", "time": "chid"},
    ),
    "Bandit": (
        "choices/bandit.csv",
        "subject",
        {
            "episode": "block",
            "group": "subject",
            "time": "trial",
            "action": "choice",
            "outcomes": ["reward"],
            "ignore": ["mu1", "mu2", "RT"],
        },
    ),
    "Insulin": (
        "choices/insulin.csv",
        "patient",
        {"episode": "patient", "time": "time", "action": "dose", "action_type": "continuous"},
    ),
}
"""Each log's file, the column whose value modulo 5 is the fold, and the arguments of `fit`."""


@dataclass(frozen=True, eq=False)
class LogBenchmark:
    """A log, the integer column that gives its folds, and the arguments of `fit`."""

    log: pd.DataFrame
    split_by: str
    options: dict[str, Any]

    def score_fold(self, method: str, fold: int) -> dict[str, float]:
        """Return the summed held-out loss, its row count, and the numbers and seconds of a fit."""
        problem, (name, _, size) = self._problem, method.partition("-")
        predict = partial(PEERS[name], problem) if name in PEERS else self._predict_with_rules
        is_training, start = problem.groups % FOLD_COUNT != fold, time.process_time()
        predictions, count = predict(is_training, int(size or 0))
        seconds = time.process_time() - start
        losses = problem.compute_losses(predictions, ~is_training)
        return {"loss": losses.sum(), "rows": len(losses), "numbers": count, "seconds": seconds}

    def fit_rules(self, rows: pd.DataFrame | None = None, **options: Any) -> TableModel:
        """Fit `rows`, by default the whole log, without the boosting that `fit` compares with."""
        options = {"boosting": False, "progress_bar": False} | self.options | options
        with warnings.catch_warnings(action="ignore", category=logic_reward.LogWarning):
            return cast(
                TableModel, logic_reward.fit_log(self.log if rows is None else rows, **options)
            )

    def _predict_with_rules(self, is_training: np.ndarray, size: int) -> Prediction:
        is_training = np.repeat(is_training, self._rows_per_decision)
        model, rows = self.fit_rules(self.log[is_training], max_rules=size), self.log[~is_training]
        predict = model.predict if self._problem.is_numeric else model.predict_proba
        predictions = predict(rows).to_numpy().reshape(len(rows) // self._rows_per_decision, -1)
        return predictions, count_numbers(model.rules, model.vocabulary)

    @cached_property
    def _rows_per_decision(self) -> int:
        """In long format, every decision must list the same alternatives in adjacent rows."""
        return self.log[name].nunique() if (name := self.options.get("alternative")) else 1

    @cached_property
    def _problem(self) -> Problem:
        """The peers read the columns that the rules may read, derived ones included."""
        model, step = self.fit_rules(time_limit=1e-9), self._rows_per_decision
        actions = self.log[self.options["action"]].to_numpy()
        if step > 1:
            actions = actions.reshape(-1, step).argmax(axis=1)
        elif self.options.get("action_type") == "continuous":
            actions = actions.astype(float)
        else:
            actions = pd.factorize(actions, sort=True)[0]
        groups = self.log[self.split_by].to_numpy()[::step]
        return Problem(model.transform(self.log), actions, groups, model.layout.alternatives or [])


@cache
def read_benchmark(name: str, data: Path | None) -> LogBenchmark:
    if name == _SEPSIS:
        # A state's rows are one group, for the rules' validation as for the peers' tuning.
        log = icu_sepsis_table(episodes=3000, seed=FIRST_SEED).drop(columns=["episode", "step"])
        return LogBenchmark(log, "state", {"group": "state", "action": "treatment"})
    path, split_by, options = PUBLIC_LOGS[name]
    log = pd.read_csv(cast(Path, data) / path, sep="\t" if path.endswith(".dat") else ",")
    # Swissmetro codes an unknown choice as 0, which cannot be scored.
    return LogBenchmark(log.query("CHOICE > 0") if "CHOICE" in log else log, split_by, options)


def _iter_cells(options: Options) -> Iterator[Cell]:
    if options.data and options.quick:
        yield from make_grid(log=["Electricity"], method=_METHODS[:-1], fold=[0])
    elif options.data:
        yield from make_grid(method=_METHODS, log=PUBLIC_LOGS, fold=range(FOLD_COUNT))


def _list_sepsis_cells(options: Options) -> list[Cell]:
    methods, folds = (["Tree-20"], 1) if options.quick else (_SEPSIS_METHODS, FOLD_COUNT)
    return make_grid(log=[_SEPSIS], method=methods, fold=range(folds))


def _measure_cell(options: Options, seed: int, log: str, method: str, fold: int) -> Cell:
    """The folds are fixed and every fit has its default seed, so `seed` has no effect."""
    return read_benchmark(log, options.data).score_fold(method, fold)


def _print_report(results: pd.DataFrame, _: Path) -> None:
    """Print each method's loss and numbers, and then the EBM beside the rules on its folds."""
    by_log = group_runs(results, "log", [*PUBLIC_LOGS, _SEPSIS])
    methods = [method for method in _METHODS[:-1] if method in set(results["method"])]
    print_header("Log", *methods, "Folds")
    for log, runs in by_log:
        cells = (_format_runs(runs[runs["method"] == method]) for method in methods)
        print_row(log, *cells, runs["fold"].nunique())
    if "EBM" in set(results["method"]):
        print_header("Log", "EBM", *_METHODS[:2], "Folds")
    for log, runs in by_log:
        if len(folds := runs.loc[runs["method"] == "EBM", "fold"].unique()):
            paired = runs[runs["fold"].isin(folds)]
            cells = (_format_runs(paired[paired["method"] == m]) for m in ("EBM", *_METHODS[:2]))
            print_row(log, *cells, ", ".join(map(str, sorted(folds))))


def _format_runs(runs: pd.DataFrame) -> str:
    if runs.empty:
        return "not run"
    loss, (numbers, seconds) = (
        runs["loss"].sum() / runs["rows"].sum(),
        runs[["numbers", "seconds"]].mean(),
    )
    return f"{loss:.3f} ({numbers:,.0f}; {seconds:.1f} s)"


EXPERIMENT = Experiment(_iter_cells, _measure_cell, _print_report, reads_data=True, seed_count=1)
SEPSIS_EXPERIMENT = Experiment(_list_sepsis_cells, _measure_cell, _print_report, seed_count=1)
