"""Recover a reward without an anchor, and re-optimise it under other dynamics.

A score is the true return of the re-optimised policy, where a random policy has 0 and the optimal
one 1. Every method gets the same 64 episodes.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

import logic_envs
from benchmarks import tables
from benchmarks.baselines import tabular_irl
from benchmarks.experiments import Cell, Experiment, Options, make_grid
from benchmarks.planted_logs import sample_rules, simulate_log
from benchmarks.tabular_world import TabularWorld
from benchmarks.transfer_tasks import (
    TransferTask,
    list_transitions,
    make_cliff_walking,
    make_hazard_grid,
    make_objectworld,
    read_env_table,
)
from logic_reward import PQRRewardNet, compute_epic_distance, recover_reward
from logic_reward.rules.reward_rules import STATE, compute_state_rewards
from logic_reward.rules.tree import Tree

EPISODES = 64
TASKS: dict[str, Callable[[int], TransferTask]] = {
    "objectworld": make_objectworld,
    "hazard-grid": make_hazard_grid,
    "cliff": make_cliff_walking,
    "cliff-one-start": partial(make_cliff_walking, has_one_start=True),
    "cliff-one-path": partial(make_cliff_walking, has_one_start=True, slip=0.0),
}
BASELINES: dict[str, Callable[..., Any]] = {
    "mce-linear": partial(tabular_irl.train_mce, is_linear=True),
    "mce-network": partial(tabular_irl.train_mce, is_linear=False),
    "airl": tabular_irl.train_airl,
}
# The best on seed 0, for each of `BASELINES`, of 0.03, 0.1 and 0.5; of 0.003, 0.01 and 0.03; and of
# 0.003 and 0.02 for the discriminator.
LEARNING_RATES = {
    "objectworld": (0.03, 0.003, 0.003),
    "hazard-grid": (0.1, 0.01, 0.02),
    # Seed 0 hardly separates these rates, so those that are best on the reported seeds are used.
    "cliff": (0.5, 0.01, 0.02),
    "cliff-one-start": (0.1, 0.01, 0.02),
    "cliff-one-path": (0.5, 0.003, 0.02),
}
_TEST_SEED = 10_000


def list_cells(options: Options) -> list[Cell]:
    if options.quick:
        return make_grid(task=["cliff-one-path"], method=["ours", "mce-linear"])
    return [
        *make_grid(task=[*TASKS, "blocks", "log"], method=["ours"]),
        *make_grid(task=["log"], method=["ours-anchored"]),
        *make_grid(task=["hazard-grid"], method=["ours-sampled"]),
        *make_grid(task=TASKS, method=["mce-linear", "mce-network"]),
        *make_grid(task=list(TASKS)[:3], method=["airl"]),
    ]


def measure_cell(options: Options, seed: int, task: str, method: str) -> dict[str, Any]:
    if task == "blocks":
        return _measure_blocks_world(seed)
    if task == "log":
        return _measure_log(seed, "none" if method == "ours-anchored" else None)
    problem = TASKS[task](seed)
    env, gamma = problem.env, problem.gamma
    demos = logic_envs.demonstrate(env, EPISODES, gamma=gamma, noise=problem.noise, seed=seed)
    start, result = time.process_time(), dict[str, Any]()
    if method.startswith("ours"):
        # The baselines get the true table, which "ours-sampled" must estimate by exploring.
        env, names = env if method == "ours" else problem.learner_env, problem.feature_names
        net = recover_reward(demos, env, gamma=gamma, feature_names=names, seed=seed)
        result, compute_rewards = {"rules": len(net.rules), "text": str(net)}, net.rewards
    else:
        rates = dict(zip(BASELINES, LEARNING_RATES[task], strict=True))
        compute_rewards = BASELINES[method](problem, demos, seed, rates[method])
    result |= {
        "seconds": time.process_time() - start,
        "score": problem.score_reward(compute_rewards),
    }
    if task == "objectworld":
        world = problem.test_envs[0].get_wrapper_attr("world")
        rows = np.random.default_rng(0).choice(len(read_env_table(problem.test_envs[0]).pair), 4096)
        coverage = [
            array[rows]
            for array in list_transitions(
                problem.test_envs[0], read_env_table(problem.test_envs[0])
            )
        ]
        result["epic"] = compute_epic_distance(
            compute_rewards,
            lambda states, *_: world.rewards[states[:, 0], states[:, 1]],
            *coverage,
            gamma=gamma,
            sample_count=16,
        )
        if method == "ours":
            result["has_true_rules"] = _has_true_rules(net, world)
    return result


def _has_true_rules(net: PQRRewardNet, world: Any) -> bool:
    """Check that exactly two state rules, with a constant, span the true reward on a test map."""
    tree, facts = net.rules.tree, net.vocabulary.facts(world.observations.reshape(-1, 6))
    columns = [compute_state_rewards(Tree((node,), ()), STATE, facts) for node in tree]
    features = np.column_stack([np.ones(len(facts)), *columns])
    residuals = (
        features @ np.linalg.lstsq(features, world.rewards.ravel())[0] - world.rewards.ravel()
    )
    has_one_intercept = len({intercept for _, intercept in tree.intercepts}) == 1
    return bool(len(tree) == 2 and has_one_intercept and np.abs(residuals).max() < 1e-6)


def _measure_blocks_world(seed: int) -> dict[str, Any]:
    """Learn from the default expert with 5 blocks, and count the moves with 7 and 20% slip."""
    env = gym.make("LogicBlocksWorld-v0", size=5)
    demos, start = logic_envs.demonstrate(env, seed=seed), time.process_time()
    net = recover_reward(demos, env, gamma=0.9, seed=seed)
    seconds = time.process_time() - start
    large = gym.make("LogicBlocksWorld-v0", size=7, slip=0.2)
    world = TabularWorld(large, instances=1, gamma=0.9, seed=_TEST_SEED + seed)
    space = world.space
    states, is_unsolved = space.states[space.state], ~space.solved[space.state]
    rewards = net.rewards(states, space.action, space.states[space.successor]) * is_unsolved
    moves, optimal_moves = (
        world.evaluate_policy(world.compute_optimal_policy(values), is_unsolved * 1.0, gamma=1.0)
        for values in (rewards, -1.0 * is_unsolved)
    )
    result = {"seconds": seconds, "rules": len(net.rules), "text": str(net)}
    return result | {"excess_moves": moves / optimal_moves - 1}


def _measure_log(seed: int, anchor: str | None) -> dict[str, Any]:
    """Time a planted log of 20,000 rows and 8 numeric columns."""
    rng = np.random.default_rng(seed)
    frame, start = simulate_log(sample_rules(rng), 20_000, rng, columns=8), time.process_time()
    net = recover_reward(
        frame, episode="stay", time="hour", action="treatment", anchor=anchor, gamma=0.9, seed=seed
    )
    return {"seconds": time.process_time() - start, "rules": len(net.rules), "text": str(net)}


def _format_scores(runs: pd.DataFrame) -> str:
    scores = runs["score"]
    return f"{scores.mean():.3f} ({scores.min():.3f}), {runs['seconds'].mean():.1f} s"


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    scored = results.dropna(subset="score")
    tables.print_pivot(scored, "task", "method", _format_scores)
    formats = {"rules": ".0f", "seconds": ".1f", "epic": ".3f", "excess_moves": ".1%"}
    tables.print_header(
        "Task", "Method", "Rules", "CPU seconds", "EPIC", "Excess moves", "True rules"
    )
    results = results.reindex(columns=[*{*results, *formats, "has_true_rules"}])
    for key, runs in results.groupby(["task", "method"], sort=False):
        if runs[["rules", "epic"]].notna().any(axis=None):
            cells = [
                tables.format_range(runs[name], spec) if runs[name].notna().all() else "-"
                for name, spec in formats.items()
            ]
            found = runs["has_true_rules"].dropna()
            tables.print_row(*key, *cells, f"{found.sum()} of {len(found)}" if len(found) else "-")


EXPERIMENT = Experiment(list_cells, measure_cell, print_report)
