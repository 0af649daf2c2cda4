"""Disable each stage of a fit in an env, on the problems that it is meant for."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd

import logic_envs
import logic_reward
from benchmarks import control, grids
from benchmarks.agents import BINNED_AGENT, SAVED_AGENTS
from benchmarks.experiments import Cell, Experiment, Options
from benchmarks.generalisation import BLOCKS_WORLD, TRAINING_SIZES
from benchmarks.tables import print_header, print_row
from logic_envs.core.demonstrations import roll_out
from logic_reward.api.evaluation import make_actor

_SHORTEST_PATH = "LogicShortestPath-v0"
_NO_STAGE = "None"
_REPLACEMENTS: dict[str, tuple[str, Callable[..., Any]]] = {
    "Variants by rollout": ("selection.rollout._search_variants", lambda _, tree, *__: tree),
    "Larger size": (
        "selection.rollout_evaluator.RolloutEvaluator._make_larger_env",
        lambda _: None,
    ),
    "Fallback rules": ("selection.rollout.add_fallback_rules", lambda tree, *_: tree),
    "Labelling failures": ("selection.rollout._should_label", lambda *_: False),
    "Linear rules": ("pipelines.numeric_rules._allows_linear_rules", lambda _: False),
    "Rollouts of linear rules": (
        "pipelines.numeric_rules.run_successive_halving",
        lambda candidates, *_: max(candidates, key=lambda candidate: candidate.gain),
    ),
    "Distillation": ("training.airl.LogicAIRL.pretrain", lambda *_: None),
}


def _solve_size_40(
    env_id: str, size: Any, count: int, expert: str | None, options: Options, seed: int
) -> float:
    env, large_env = gym.make(env_id, size=size), gym.make(env_id, size=40)
    demonstrations = logic_envs.demonstrate(env, count, expert=expert, seed=seed)
    predicates = "invent" if expert else "full"
    model = logic_reward.fit(demonstrations, env, predicates=predicates, seed=seed)
    episodes = roll_out(large_env, make_actor(model.policy(large_env, "rules")), 30, 10_000 + seed)
    return float(np.mean([episode.terminal for episode in episodes]))


def _count_training_steps(env_id: str, options: Options, seed: int) -> float:
    env = gym.make(env_id, size=TRAINING_SIZES)
    return logic_reward.fit(logic_envs.demonstrate(env, seed=seed), env, seed=seed).about[
        "timesteps"
    ]


def _score_grid(make_task: Callable[[], grids.FactoredTask], options: Options, seed: int) -> float:
    return grids.measure_factored_task(make_task(), seed, options.quick).score


def _score_agent(name: str, options: Options, seed: int, **fit_options: Any) -> float:
    return control.measure_score(name, options.data, seed, **fit_options)


_PROBLEMS: dict[str, tuple[Callable[[Options, int], float], tuple[str, ...]]] = {
    "40 nodes solved from 1 episode": (
        partial(_solve_size_40, _SHORTEST_PATH, TRAINING_SIZES, 1, None),
        ("Variants by rollout", "Larger size"),
    ),
    "40 nodes solved from 4 nodes": (
        partial(_solve_size_40, _SHORTEST_PATH, 4, 10, None),
        ("Larger size",),
    ),
    "40 items sorted from 3 items": (
        partial(_solve_size_40, "LogicSorting-v0", 3, 10, None),
        ("Larger size",),
    ),
    "40 blocks solved from 4 blocks": (
        partial(_solve_size_40, BLOCKS_WORLD, 4, 100, None),
        ("Variants by rollout", "Larger size"),
    ),
    "40 blocks solved from optimal plans": (
        partial(_solve_size_40, BLOCKS_WORLD, (8, 12), 100, "optimal"),
        ("Fallback rules",),
    ),
    **{
        f"{name} with `linear=False` (score)": (
            partial(_score_agent, name, linear=False),
            ("Variants by rollout",),
        )
        for name in ("dqn-MountainCar", "heuristic-LunarLander")
    },
    "Taxi (score)": (
        partial(_score_grid, partial(grids.make_taxi_task, False)),
        ("Labelling failures",),
    ),
    "FrozenLake 16x16 (score)": (
        partial(_score_grid, grids.make_lake_task),
        ("Labelling failures",),
    ),
    **{
        f"{name} (score)": (
            partial(_score_agent, name),
            ("Linear rules", "Rollouts of linear rules"),
        )
        for name in (BINNED_AGENT, "heuristic-LunarLander")
    },
    "BlocksWorld (PPO steps)": (partial(_count_training_steps, BLOCKS_WORLD), ("Distillation",)),
    "ShortestPath (PPO steps)": (partial(_count_training_steps, _SHORTEST_PATH), ("Distillation",)),
}
"""For each problem, its measurement and the stages that are disabled on it."""


def list_cells(options: Options) -> list[Cell]:
    unavailable = () if options.data else (*SAVED_AGENTS, BINNED_AGENT)
    return [
        {"problem": problem, "disabled": stage}
        for problem, (_, stages) in list(_PROBLEMS.items())[: 1 if options.quick else None]
        for stage in (_NO_STAGE, *stages)
        if not problem.startswith(unavailable)
    ]


def measure_cell(options: Options, seed: int, problem: str, disabled: str) -> dict[str, float]:
    patch: Any = nullcontext()
    if disabled != _NO_STAGE:
        target, replacement = _REPLACEMENTS[disabled]
        patch = mock.patch(f"logic_reward.{target}", replacement)
    with patch:
        return {"value": _PROBLEMS[problem][0](options, seed)}


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    values = results.pivot_table("value", ["problem", "seed"], "disabled")
    print_header("Stage", "Problem", "With", "Without", "Seeds")
    for stage in filter(values.__contains__, _REPLACEMENTS):
        for problem, runs in values[[_NO_STAGE, stage]].dropna().groupby("problem"):
            means = (f"{mean:,.0f}" if mean > 100 else f"{mean:.2f}" for mean in runs.mean())
            print_row(stage, problem, *means, len(runs))


EXPERIMENT = Experiment(list_cells, measure_cell, print_report, reads_data=True, seed_count=3)
