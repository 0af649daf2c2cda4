"""Benchmark the relations that are derived from MiniGrid envs and from factored observations.

Every fit has 60 episodes, and every score 100 fresh ones. Times are CPU seconds.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import gymnasium as gym
import numpy as np

import logic_reward
from benchmarks import grid_tasks as tasks
from benchmarks.agents import (
    BatchFunction,
    record_trajectories,
)
from benchmarks.tables import format_range, get_seeds, print_header, print_row
from logic_reward.api.evaluation import make_actor
from logic_reward.api.fit_env import ROUND_STEPS
from logic_reward.data import derived

_EPISODE_COUNT = 60


class GridTask(NamedTuple):
    """The names of two MiniGrid envs, and the expert's planning problem."""

    training_env: str
    test_env: str
    is_solved: Callable[[tasks.GridState], bool]
    can_drop: bool = False


class FactoredTask(NamedTuple):
    """An env with integer features, and its expert."""

    make_env: Callable[[], gym.Env]
    expert: BatchFunction
    feature_names: Sequence[str]
    action_names: Sequence[str]


GRID_TASKS = [
    GridTask("DoorKey-6x6", "DoorKey-16x16", tasks.is_at_goal),
    GridTask("LavaCrossingS9N1", "LavaCrossingS11N5", tasks.is_at_goal),
    GridTask("Fetch-5x5-N2", "Fetch-8x8-N3", tasks.has_mission_object),
    GridTask("KeyCorridorS3R1", "KeyCorridorS6R3", tasks.has_mission_object, can_drop=True),
]
ABLATIONS: dict[str, Any] = {
    "All": nullcontext(),
    "No comparisons": patch.object(derived, "MAX_COMPARED_PAIRS", 0),
    "No thresholds": patch.object(derived, "round_thresholds", lambda values: []),
}
FACTORED_TASKS = {
    "Navigation": FactoredTask(
        lambda: gym.wrappers.TimeLimit(tasks.NavigationEnv(), 50),
        tasks.select_nearest_step,
        ["x", "y", "goal_x", "goal_y"],
        ["east", "south", "west", "north"],
    ),
    "Dispatch": FactoredTask(
        lambda: gym.wrappers.TimeLimit(tasks.DispatchEnv(), 20),
        tasks.select_shortest_queue,
        ["queue_a", "queue_b", "queue_c"],
        ["send_to_a", "send_to_b", "send_to_c"],
    ),
    "Binned MountainCar": FactoredTask(
        tasks.make_binned_mountain_car,
        tasks.select_push,
        ["position", "velocity"],
        ["left", "coast", "right"],
    ),
    "Blackjack": FactoredTask(
        partial(gym.make, "Blackjack-v1"),
        tasks.select_basic_strategy,
        ["total", "dealer", "usable_ace"],
        ["stick", "hit"],
    ),
}


def run_minigrid(quick: bool, data: Path | None) -> None:
    print_header("Trained on", "Tested on", "Rules", "Seconds to fit", "Solved")
    for task in GRID_TASKS[: 1 if quick else None]:
        runs = [measure_grid_task(task, seed, quick) for seed in get_seeds(quick, 2)]
        print_row(task.training_env, task.test_env, *_format_runs(runs, ".0%"))


def run_factored(quick: bool, data: Path | None) -> None:
    print_header("Task", "Predicates", "Rules", "Seconds to fit", "Scaled return")
    for name, task in list(FACTORED_TASKS.items())[: 1 if quick else None]:
        for predicates, ablation in list(ABLATIONS.items())[: 1 if quick else None]:
            with ablation:
                runs = [measure_factored_task(task, seed, quick) for seed in get_seeds(quick)]
            print_row(name, predicates, *_format_runs(runs, ".2f"))


def run_factored_taxi(quick: bool, data: Path | None) -> None:
    print_header("Observation", "Rules", "Seconds to fit", "Scaled return")
    for coordinates in (True,) if quick else (False, True):
        task = make_taxi_task(coordinates)
        runs = [measure_factored_task(task, seed, quick) for seed in get_seeds(quick)]
        print_row("Coordinates" if coordinates else "`decode`", *_format_runs(runs, ".2f"))


def make_taxi_task(coordinates: bool) -> FactoredTask:
    env, actions = tasks.FactoredTaxi(coordinates), ["south", "north", "east", "west"]
    return FactoredTask(
        partial(tasks.FactoredTaxi, coordinates),
        env.make_expert(),
        env.feature_names,
        [*actions, "pickup", "dropoff"],
    )


def make_lake_task() -> FactoredTask:
    expert, actions = tasks.FactoredLake().make_expert(), ["left", "down", "right", "up"]
    return FactoredTask(tasks.FactoredLake, expert, ["row", "column"], actions)


class Run(NamedTuple):
    """A model, the CPU seconds that `fit` took, and the score of its default policy."""

    model: logic_reward.Model
    seconds: float
    score: float


def measure_grid_task(task: GridTask, seed: int, quick: bool) -> Run:
    """Score by the share of solved episodes. MiniGrid gives a positive reward only for those."""
    expert = tasks.GridPlanner(task.is_solved, task.can_drop)
    make_env = partial(tasks.make_grid_env, task.training_env)
    model, seconds = _fit_expert(make_env, expert, seed, quick)
    make_env = partial(tasks.make_grid_env, task.test_env)
    actor = make_actor(model.policy(make_env()))
    episodes = record_trajectories(make_env, actor, 5 if quick else 100, seed + 1000)
    return Run(model, seconds, float(np.mean([episode.rews.sum() > 0 for episode in episodes])))


def measure_factored_task(task: FactoredTask, seed: int, quick: bool, **options: Any) -> Run:
    """Score by the return, scaled so that a random policy has 0 and the expert 1."""
    options |= {"feature_names": task.feature_names, "action_names": task.action_names}
    model, seconds = _fit_expert(task.make_env, task.expert, seed, quick, **options)
    learned, expert, random = (
        score.mean_return
        for score in logic_reward.evaluate(
            model,
            task.make_env(),
            episodes=5 if quick else 100,
            kinds="ppo",
            expert=lambda observation: task.expert(np.array([observation]))[0],
            progress_bar=False,
        )
    )
    return Run(model, seconds, (learned - random) / (expert - random))


def _fit_expert(
    make_env: Callable[[], gym.Env], expert: BatchFunction, seed: int, quick: bool, **options: Any
) -> tuple[logic_reward.Model, float]:
    demos = record_trajectories(make_env, expert, 10 if quick else _EPISODE_COUNT, seed)
    if quick:
        options["timesteps"] = ROUND_STEPS
    start = time.process_time()
    model = logic_reward.fit(demos, make_env(), seed=seed, progress_bar=False, **options)
    return model, time.process_time() - start


def _format_runs(runs: list[Run], score_format: str) -> tuple[str, str, str]:
    return (
        format_range((len(run.model.rules) for run in runs), "d"),
        format_range((run.seconds for run in runs), ".0f"),
        format_range((run.score for run in runs), score_format),
    )
