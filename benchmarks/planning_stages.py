"""Ablate each stage of a fit on PDDL problems, with small budgets.

The competition's domains train on every third training plan, and are tested on 15 easy and 5 medium
problems. The generated domains train on 9 problems without plans, and are tested on 20.
"""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import pandas as pd

from benchmarks import strips_domains
from benchmarks.experiments import Cell, Experiment, Options
from benchmarks.planning import extract_domains, has_archive
from benchmarks.tables import group_runs, print_header, print_row
from logic_envs.pddl.plans import Plan
from logic_envs.pddl.problems import read_problems
from logic_envs.pddl.structures import Fact, Problem
from logic_reward.planning.config import PlanningConfig
from logic_reward.planning.execution import Executor
from logic_reward.planning.learner import learn_policy

_CONFIG = PlanningConfig(validation_count=66, max_rollout_steps=50_000, n_iter_no_change=40)
_COMPLETE = "None"
_MIN_COST_CHANGE = 0.03

# Each stage has the domains that it is meant for. It is disabled by settings, or by a replacement
# for a name in `logic_reward.planning`.
_STAGES: dict[str, tuple[str, Any]] = {
    "Goal orderings": ("blocksworld floortile", ("regression._propose_orderings", lambda *_: ())),
    "Paths": ("transport visitall", ("regression.find_movements", lambda *_: {})),
    "Reachability": ("logistics rovers", ("regression._iter_restricted", lambda *_: ())),
    "Required preconditions": ("logistics rovers", ("regression._count_required", lambda *_: 0)),
    "Variants": ("floortile logistics", {"max_variants": 0}),
    "Successive halving": (
        "childsnack valves",
        ("selection.run_successive_halving", lambda policies, *_: policies[0]),
    ),
    "Local search": ("childsnack satellite", {"max_rollout_steps": 0}),
    "Mutations": ("childsnack logistics", ("edits.PolicyEditor._mutate_rule", lambda _, x: x)),
    "Significance test": ("childsnack floortile", ("selection._MIN_STANDARD_ERRORS", 0)),
    "Perturbed copies": ("logistics rovers", ("learner._perturb_problem", lambda x, _: x.problem)),
    "Further rounds": ("childsnack floortile", {"max_rounds": 1}),
    "Fallback rules": ("transport visitall", ("learner.convert_to_toward", lambda *_: None)),
    "Simplification": ("blocksworld satellite", ("learner.simplify_policy", lambda x, _: x)),
}


def _iter_cells(options: Options) -> Iterator[Cell]:
    stages = {stage: names.split() for stage, (names, _) in _STAGES.items()}
    for domain in ["visitall"] if options.quick else sorted(set(chain(*stages.values()))):
        if domain in strips_domains.DOMAINS or has_archive(options.data):
            for stage in (_COMPLETE, *(stage for stage in stages if domain in stages[stage])):
                yield {"domain": domain, "stage": stage}


@lru_cache(maxsize=1)
def _read_domain(
    name: str, data: Path | None, seed: int
) -> tuple[list[Problem], dict[Problem, list[Fact]], list[Executor]]:
    """Return the training problems, their plans and the executors of the test problems."""
    if name in strips_domains.DOMAINS:
        with TemporaryDirectory() as root:
            sizes = [1, 2, 3] * 3, range(4, 44, 2)
            training, tests = (
                read_problems(strips_domains.write_problems(Path(root, str(i)), name, x, seed + i))
                for i, x in enumerate(sizes)
            )
        return training, {}, list(map(Executor, tests))
    directory = extract_domains(data) / name
    training, easy, medium = (
        read_problems(sorted((directory / part).glob("*.pddl"))[first::stride])
        for part, first, stride in (
            ("training", 2, 3),
            ("testing/easy", 0, 2),
            ("testing/medium", 2, 6),
        )
    )
    plans = {x: Plan.from_file(x.source.path.with_suffix(".plan")).steps for x in training}
    return training, plans, list(map(Executor, easy + medium))


def _measure_cell(options: Options, seed: int, domain: str, stage: str) -> dict[str, Any]:
    training, plans, executors = _read_domain(domain, options.data, seed)
    _, change = _STAGES.get(stage, ("", {}))
    is_setting = isinstance(change, dict)
    with (
        nullcontext() if is_setting else mock.patch(f"logic_reward.planning.{change[0]}", change[1])
    ):
        config = replace(_CONFIG, **change) if is_setting else _CONFIG
        policy, _ = learn_policy(training, plans, config, seed)
    rollouts = [(x.problem, x.run_policy(policy, 100 * len(x.problem.objects))) for x in executors]
    return {
        "costs": [None if y.missing_count else x.compute_cost(y.steps) for x, y in rollouts],
        "literals": sum(len(rule.body) for rule in policy.rules),
    }


def _print_report(results: pd.DataFrame, _: Path) -> None:
    """Compare each stage's fits with the complete fits of the same domains and seeds."""
    complete = results[results["stage"] == _COMPLETE]
    pairs = results.merge(complete, on=["domain", "seed"], suffixes=("", "_complete"))
    print_header("Stage left out", "Solved", "Conditions", "Worse in", "Better in")
    for stage, runs in group_runs(pairs, "stage", (_COMPLETE, *_STAGES)):
        changes = list[str](), list[str]()
        for domain, rows in runs.groupby("domain"):
            costs, reference = _join_costs(rows["costs"]), _join_costs(rows["costs_complete"])
            ratios = (costs / reference).dropna()
            excess = geometric_mean(ratios) - 1 if len(ratios) else math.nan
            if gain := costs.count() - reference.count():
                changes[bool(gain > 0)].append(f"{domain} ({gain:+} solved)")
            elif abs(excess) >= _MIN_COST_CHANGE:
                changes[excess < 0].append(f"{domain} ({excess:+.0%} cost)")
        costs, literals = _join_costs(runs["costs"]), runs["literals"].sum()
        print_row(
            stage,
            f"{costs.count()} of {len(costs)}",
            f"{literals / runs['literals_complete'].sum() - 1:+.0%}",
            *map(", ".join, changes),
        )


def _join_costs(column: pd.Series) -> pd.Series:
    return pd.Series([cost for costs in column for cost in costs], dtype=float)


EXPERIMENT = Experiment(_iter_cells, _measure_cell, _print_report, reads_data=True, seed_count=1)
