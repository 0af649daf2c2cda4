"""Benchmark predicate invention on optimal BlocksWorld plans, and on very large instances.

The benchmarks share cached fits. Times are CPU seconds, summed over threads.
"""

import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym

import logic_envs
import logic_reward
from benchmarks.generalisation import (
    BLOCKS_WORLD,
    TRAINING_SIZES,
    evaluate_at_size,
    format_comparison,
    get_task_name,
    summarize_plans,
)
from benchmarks.tables import format_range, get_seeds, print_header, print_row
from logic_envs.core.demonstrations import roll_out
from logic_reward.api.evaluation import make_actor


class DemonstrationConfig(NamedTuple):
    """The parameters of a set of demonstrations."""

    env_id: str
    noise: float = 0.0
    expert: str | None = None
    sizes: tuple[int, int] = TRAINING_SIZES
    episodes: int = 200


class FitResult(NamedTuple):
    """A model and the CPU seconds that `fit` took."""

    model: logic_reward.Model
    seconds: float


OPTIMAL_PLANS = DemonstrationConfig(BLOCKS_WORLD, expert="optimal", sizes=(10, 20), episodes=300)


@cache
def fit_from_primitives(config: DemonstrationConfig, seed: int) -> FitResult:
    env = gym.make(config.env_id, size=config.sizes)
    demos = logic_envs.demonstrate(
        env, config.episodes, expert=config.expert, noise=config.noise, seed=seed
    )
    start = time.process_time()
    model = logic_reward.fit(demos, env, predicates="primitive", seed=seed)
    return FitResult(model, time.process_time() - start)


def _fit_all_seeds(
    config: DemonstrationConfig, quick: bool
) -> tuple[list[logic_reward.Model], str, str]:
    """Return one model per seed, and the formatted ranges of fit times and rule counts."""
    if quick:
        config = config._replace(episodes=50)
    models, seconds = zip(
        *(fit_from_primitives(config, seed) for seed in get_seeds(quick)), strict=True
    )
    return (
        list(models),
        format_range(seconds, ".0f"),
        format_range((len(model.rules) for model in models), "d"),
    )


def run_near_optimal(quick: bool, data: Path | None) -> None:
    models, seconds, rules = _fit_all_seeds(OPTIMAL_PLANS, quick)
    columns = "Size", "Solved", "Moves", "Optimal", "Moves over optimal", "GN2"
    print_header("Seconds to fit", "Rules", *columns)
    for size in (40,) if quick else (40, 80):
        runs = [evaluate_at_size(model, size, quick, expert="optimal") for model in models]
        gn2 = [evaluate_at_size(model, size, quick, expert="gn2", kinds=())[0] for model in models]
        gn2_moves = format_range(score.moves or 0 for score in gn2)
        print_row(seconds, rules, size, *format_comparison(runs), gn2_moves)
    if data:
        print_header("Valid plans", "Actions in all", "Optimal")
        print_row(*summarize_plans(models, data, "ipc2023/easy"))
    print(f"\n{models[0].rules}")


def run_large_instances(quick: bool, data: Path | None) -> None:
    """Evaluate the rules on one large instance per seed."""
    print_header(
        "Task", "Size", "Solved", "Seconds to solve", "Moves", "Expert", "Over the expert's"
    )
    for config, size in (OPTIMAL_PLANS, 500), (DemonstrationConfig("LogicSorting-v0"), 300):
        env = gym.make(config.env_id, size=100 if quick else size)
        runs = [_solve_instance(model, env) for model in _fit_all_seeds(config, quick)[0]]
        solved, seconds, policy_moves, expert_moves = zip(*runs, strict=True)
        excess = (
            moves / expert - 1 for moves, expert in zip(policy_moves, expert_moves, strict=True)
        )
        print_row(
            get_task_name(config.env_id),
            100 if quick else size,
            f"{sum(solved)} of {len(solved)}",
            format_range(seconds),
            format_range(policy_moves, "d"),
            format_range(expert_moves, "d"),
            format_range(excess, "+.1%"),
        )


def _solve_instance(model: logic_reward.Model, env: gym.Env) -> tuple[bool, float, int, int]:
    """Return whether it is solved, the CPU seconds, the moves and the default expert's moves."""
    seed = 10_000 + model.about["seed"]
    (reference,) = logic_envs.demonstrate(env, 1, seed=seed)
    start = time.process_time()
    (episode,) = roll_out(env, make_actor(model.policy(env, "rules")), 1, seed)
    return episode.terminal, time.process_time() - start, len(episode), len(reference)
