"""Ablate each stage of a table's fit, on two unrelated problems that it is meant for."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.datasets import load_breast_cancer, load_diabetes

from benchmarks import planted_logs, scale
from benchmarks.experiments import Cell, Experiment, Options
from benchmarks.logs import PUBLIC_LOGS, LogBenchmark, read_benchmark
from benchmarks.planted_logs import KEYS
from benchmarks.tables import print_header, print_row
from logic_reward.data.example import example_log
from logic_reward.search.config import TableConfig

_COMPLETE = "None"
_LOG_COUNT = 6
_EXAMPLE_SHAPES = {
    "antipyretic, temperature >",
    "vasopressor, lactate >, mean_pressure <",
    "vasopressor, mean_pressure <, previous treatment = vasopressor",
}


def _disable(target: str, result: Any = ()) -> tuple[str, Callable[..., Any]]:
    return f"search.tables.{target}", lambda *_: result


_STAGES: dict[str, tuple[tuple[str, Any], tuple[str, ...]]] = {
    "Terms": (_disable("features.iter_terms"), ("Insulin", "Diabetes")),
    "Shrinkage": (
        ("search.tables.evaluator.TABLE_CONFIG", TableConfig(shrinkage=0)),
        ("Breast cancer", "ICU"),
    ),
    "Design effect": (("search.tables.costs._MIN_DESIGN_EFFECT", np.inf), ("ICU", "Insulin")),
    "Threshold refinement": (
        ("search.tables.editor.RuleEditor.refine_thresholds", lambda _, conditions: conditions),
        ("Planted logs", "Example log"),
    ),
    "Edits": (_disable("operators.edit_rules"), ("Planted logs", "Example logs")),
    "Restart": (
        ("search.tables.evaluator.TableEvaluator.copy_without_terms", lambda self, _: self),
        ("Planted logs", "Example logs"),
    ),
    "Overriding rules": (_disable("operators.add_overriding_rule"), ("12 rules", "Exception")),
    "Rules past the lowest score": (
        ("search.tables.costs.TABLE_CONFIG", TableConfig(extension_discount=1e-9)),
        ("Bandit", "Diabetes"),
    ),
    "Validation of the size": (
        ("selection.cross_validation._select_size", lambda selection, *_: selection.size),
        ("Random stays", "Random people"),
    ),
    "Complete rows": (
        ("pipelines.tables.mask_searched_rows", lambda pilot: np.ones(len(pilot.dataset), bool)),
        ("Planted logs with hidden values", "Example logs with deleted values"),
    ),
    "Merged actions": (
        ("search.tables.outputs._MAX_UNMERGED_ACTIONS", np.inf),
        ("200 actions", "Insulin doses as classes"),
    ),
}
"""The attribute of `logic_reward` that disables each stage, its replacement, and the problems."""


def _fit_log(log: pd.DataFrame, **options: Any) -> Any:
    return LogBenchmark(log, "", options).fit_rules()


def _format_loss(model: Any) -> str:
    return f"loss {model.assessment.overall['rules'].loss:.4g}"


def _measure_time(log: pd.DataFrame, **options: Any) -> str:
    start = time.process_time()
    _fit_log(log, **options)
    return f"{time.process_time() - start:.0f} s"


def _fit_bundled_table(load: Callable[..., Any], seed: int, **options: Any) -> str:
    frame = load(as_frame=True).frame
    features = list(frame.columns[:-1])
    return _format_loss(_fit_log(frame, action="target", features=features, seed=seed, **options))


def _count_planted_logs(expert_knows: bool, seed: int) -> str:
    errors = []
    for rng in map(np.random.default_rng, range(seed, seed + _LOG_COUNT)):
        rules = planted_logs.sample_rules(rng)
        log = planted_logs.simulate_log(rules, 4000, rng, expert_knows=expert_knows)
        errors.append(
            planted_logs.compute_threshold_error(_fit_log(log, **KEYS, history=False), rules)
        )
    return f"{sum(error is not None and error < 0.05 for error in errors)} of {len(errors)}"


def _count_example_logs(deleted_share: float, seed: int) -> str:
    """Values are deleted after the decisions. Rules that test for a missing value are allowed."""
    count = 0
    for index in range(seed, seed + _LOG_COUNT):
        log = example_log(200, index)
        is_deleted = np.random.default_rng(index).random(log.shape) < deleted_share
        model = _fit_log(log.mask(is_deleted & ~log.columns.isin(KEYS.values())), **KEYS)
        shapes = [re.sub(r" [\d.]+", "", str(rule)) for rule in model.rules.rules]
        shapes = [shape for shape in shapes if not re.search("(?<! or) not measured", shape)]
        count += sorted(shapes) == sorted(_EXAMPLE_SHAPES)
    return f"{count} of {_LOG_COUNT}"


def _count_spurious_rules(group_count: int, is_constant: bool, seed: int) -> str:
    """Each group has its own rate of treatment, which is unrelated to its random measurements."""
    count, rows = 0, np.arange(1000)
    for rng in map(np.random.default_rng, range(seed, seed + _LOG_COUNT)):
        stay = rows % group_count
        log = pd.DataFrame(rng.normal(size=(group_count, 8)).round(2)[stay]).add_prefix("x")
        is_treated = rng.random(group_count)[stay] < (0.5 if is_constant else rng.random(len(rows)))
        log = log.assign(stay=stay, hour=rows, treatment=np.where(is_treated, "fluids", "none"))
        count += len(_fit_log(log, **KEYS, history=False).rules)
    return f"{count} rules"


def _fit_exception(seed: int) -> str:
    """A deterministic rule has a rare exception, in which a third action is taken."""
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(rng.random((3000, 6)) < [0.5, 0.1, 0.2, 0.5, 0.5, 0.5]).add_prefix("x")
    actions = np.select([log.x0 & log.x1 & log.x2, log.x0], ["other", "fluids"], "none")
    random_actions = rng.choice(["other", "fluids", "none"], len(log))
    log["y"] = np.where(rng.random(len(log)) < 0.05, random_actions, actions)
    return _format_loss(_fit_log(log, action="y", action_type="categorical"))


_GENERATED: dict[str, Callable[[int], str]] = {
    "Breast cancer": partial(_fit_bundled_table, load_breast_cancer),
    "Diabetes": partial(_fit_bundled_table, load_diabetes, action_type="continuous"),
    "Example log": lambda seed: _format_loss(_fit_log(example_log(seed=seed), **KEYS)),
    "Example logs": partial(_count_example_logs, 0),
    "Example logs with deleted values": partial(_count_example_logs, 0.2),
    "Planted logs": partial(_count_planted_logs, False),
    "Planted logs with hidden values": partial(_count_planted_logs, True),
    "Random stays": partial(_count_spurious_rules, 100, True),
    "Random people": partial(_count_spurious_rules, 20, False),
    "Exception": _fit_exception,
    "12 rules": lambda _: _format_loss(
        _fit_log(scale.simulate_many_rules(12, 4000), **KEYS, history=False, max_rules=20)
    ),
    "200 actions": lambda _: _measure_time(
        scale.simulate_many_actions(200, 3000), **KEYS, history=False
    ),
}


def _iter_cells(options: Options) -> Iterator[Cell]:
    pairs = [(stage, problem) for stage, (_, problems) in _STAGES.items() for problem in problems]
    pairs = [
        pair for pair in pairs if pair[1] in _GENERATED or (options.data and not options.quick)
    ]
    cells = dict.fromkeys(
        (name, problem)
        for stage, problem in pairs[: 1 if options.quick else None]
        for name in (_COMPLETE, stage)
    )
    return ({"stage": stage, "problem": problem} for stage, problem in cells)


def _measure_cell(options: Options, seed: int, stage: str, problem: str) -> Cell:
    (target, replacement), _ = _STAGES.get(stage, (("", None), ()))
    with mock.patch(f"logic_reward.{target}", replacement) if target else nullcontext():
        if problem in _GENERATED:
            return {"result": _GENERATED[problem](seed)}
        if problem in PUBLIC_LOGS:
            benchmark = read_benchmark(problem, options.data)
            return {"result": _format_loss(benchmark.fit_rules(max_rules=20, seed=seed))}
        insulin = read_benchmark("Insulin", options.data)
        arguments = insulin.options | {"action_type": "categorical", "history": False}
        return {"result": _measure_time(insulin.log, **arguments)}


def _print_report(results: pd.DataFrame, plot_path: Path) -> None:
    cells = results.groupby(["stage", "problem"])["result"].agg("; ".join)
    print_header("Stage", "Problem", "With", "Without")
    for stage, (_, problems) in _STAGES.items():
        for problem in (name for name in problems if (stage, name) in cells):
            print_row(stage, problem, cells.get((_COMPLETE, problem)), cells[stage, problem])


EXPERIMENT = Experiment(_iter_cells, _measure_cell, _print_report, reads_data=True, seed_count=1)
