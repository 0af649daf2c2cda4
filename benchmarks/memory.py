"""Benchmark rules with memory, and check that memoryless experts get none.

Every fit has 60 episodes and default options, and every score 100 fresh episodes.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, cast

import logic_reward
from benchmarks import memory_tasks as tasks
from benchmarks.agents import SAVED_AGENTS, load_agent, record_trajectories
from benchmarks.tables import format_range, get_seeds, print_header, print_row
from logic_reward.api.fit_env import ROUND_STEPS
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.pipelines.memory import add_memory
from logic_reward.rules.predicates.temporal import list_temporal
from logic_reward.search.config import Constraints

_EPISODE_COUNT = 60
TASKS: dict[str, Callable[[], tasks.MemoryEnv]] = {
    "T-maze": tasks.TMazeEnv,
    "Three points on a grid": partial(tasks.WaypointEnv, [[1, 1], [5, 2], [2, 5]], 7),
    "Three points on a real line": partial(tasks.ContinuousWaypointEnv, [[2], [8], [4]], 11),
    "Thermostat": tasks.ThermostatEnv,
    "Key sequence": tasks.SequenceEnv,
}


def run_memory(quick: bool, data: Path | None) -> None:
    print_header("Task", "Rules", "CPU seconds to fit", "Solved")
    for name, make_env in list(TASKS.items())[: 1 if quick else None]:
        runs = [measure_task(make_env(), seed, quick) for seed in get_seeds(quick)]
        rules, seconds, solved = zip(*runs, strict=True)
        cells = format_range(rules, "d"), format_range(seconds, ".0f"), format_range(solved, ".0%")
        print_row(name, *cells)


def run_memoryless(quick: bool, data: Path | None) -> None:
    print_header("Expert", "Temporal predicates", "CPU seconds to decide")
    names = ["heuristic-LunarLander", "ppo-CartPole", *(SAVED_AGENTS if data else ())]
    for name in names[: 1 if quick else None]:
        agent, counts, seconds = load_agent(name, data), [], []
        for seed in get_seeds(quick):
            episode_count = 12 if quick else _EPISODE_COUNT
            demos = record_trajectories(agent.make_env, agent.predict, episode_count, seed)
            decisions = cast(DecisionDataset, prepare_inputs(agent.make_env(), demos).decisions)
            start = time.process_time()
            decisions = add_memory(decisions.assign_folds(), Constraints(), seed, search=True)
            seconds.append(time.process_time() - start)
            counts.append(len(list_temporal(decisions.vocabulary)))
        print_row(name, format_range(counts, "d"), format_range(seconds))


def measure_task(env: tasks.MemoryEnv, seed: int, quick: bool) -> tuple[int, float, float]:
    """Return the rule count, the CPU seconds, and the lower success rate of the two policies."""
    demos = tasks.record_expert(env, 20 if quick else _EPISODE_COUNT, seed)
    options: dict[str, Any] = {"feature_names": env.feature_names, "action_names": env.action_names}
    if quick:
        options["timesteps"] = ROUND_STEPS
    start = time.process_time()
    model = logic_reward.fit(demos, env, seed=seed, progress_bar=False, **options)
    seconds = time.process_time() - start
    scores = logic_reward.evaluate(model, env, random=False, progress_bar=False)
    return len(model.rules), seconds, min(score.solved or 0.0 for score in scores)
