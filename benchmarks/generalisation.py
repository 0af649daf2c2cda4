"""Learn from small instances, then solve large instances and competition problems."""

import csv
from itertools import product
from pathlib import Path
from typing import Any

import gymnasium as gym

import logic_envs
import logic_reward
from benchmarks.plan_validator import validate_plan
from benchmarks.tables import format_range, get_seeds, print_header, print_row
from logic_envs.blocks_world import pddl
from logic_envs.registration import ENTRY_POINTS
from logic_reward.api.evaluation import Score, make_actor

BLOCKS_WORLD = "LogicBlocksWorld-v0"
TRAINING_SIZES = (4, 12)


def get_task_name(env_id: str) -> str:
    return gym.spec(env_id).name.removeprefix("Logic")


def evaluate_at_size(
    model: logic_reward.Model, size: int, quick: bool, **options: Any
) -> list[Score]:
    """Evaluate the rules and the expert on unseen instances of `size`."""
    env_id = model.about["env"]
    settings: dict[str, Any] = (
        {"distance": 4} if "distance" in gym.make(env_id).get_wrapper_attr("settings") else {}
    )
    env, seed = gym.make(env_id, size=size, **settings), 10_000 + model.about["seed"]
    options = {"episodes": 10 if quick else 100, "kinds": "rules"} | options
    return logic_reward.evaluate(model, env, seed=seed, **options)


def run_generalisation(quick: bool, data: Path | None) -> None:
    """Print the range of each score at size 80, over the seeds and both rates of action noise."""
    print_header("Task", "Predicates", "Rules", "Solved", "Moves", "Expert", "Over the expert's")
    for env_id, predicates in product(ENTRY_POINTS, ("full", "primitive")):
        env, models = gym.make(env_id, size=TRAINING_SIZES), []
        for seed, noise in product(get_seeds(quick), (0.1,) if quick else (0.0, 0.1)):
            demonstrations = logic_envs.demonstrate(env, 200, noise=noise, seed=seed)
            models.append(logic_reward.fit(demonstrations, env, predicates=predicates, seed=seed))
        print_row(
            get_task_name(env_id),
            f"`{predicates}`",
            format_range((len(model.rules) for model in models), "d"),
            *format_comparison([evaluate_at_size(model, 80, quick) for model in models]),
        )


def format_comparison(runs: list[list[Score]]) -> tuple[str, ...]:
    pairs = [(policy, run[-1]) for run in runs for policy in run[:-1]]
    return (
        format_range((policy.solved or 0 for policy, _ in pairs), ".1%"),
        format_range(policy.moves or 0 for policy, _ in pairs),
        format_range(expert.moves or 0 for _, expert in pairs),
        format_range(
            ((policy.moves or 0) / (expert.moves or 1) - 1 for policy, expert in pairs), "+.1%"
        ),
    )


def summarize_plans(
    models: list[logic_reward.Model], data: Path, name: str
) -> tuple[str, str, int]:
    """Return the valid plan count, total plan length and optimal total for problem set `name`."""
    directory, _, subset = name.partition("/")
    domain = next((data / directory).rglob("domain.pddl"))
    with (data / directory / "lengths.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if row["problem"].startswith(subset)]
    problems = {
        path: pddl.read_problem(path) for path in (data / directory / r["problem"] for r in rows)
    }
    counts, totals = [], []
    for model in models:
        for kind in ("ppo", "rules"):
            plans = {
                path: pddl.solve(problem, make_actor(model.policy(problem.env(), kind)))
                for path, problem in problems.items()
            }
            solved_plans = {path: plan for path, plan in plans.items() if plan is not None}
            for path, plan in solved_plans.items():
                validate_plan(domain, path, plan)
            counts.append(len(solved_plans))
            totals.append(sum(map(len, solved_plans.values())))
    optimal = sum(int(row["optimal"]) for row in rows)
    return f"{format_range(counts, 'd')} of {len(rows)}", format_range(totals, ",d"), optimal
