"""The input files of the timed features, generated outside the measured process."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import logic_envs
from benchmarks.agents import record_trajectories
from benchmarks.cohorts import generate_visits
from benchmarks.features.mimic import write_mimic
from benchmarks.planted_logs import sample_rules, simulate_log
from benchmarks.strips_domains import write_problems
from logic_envs.blocks_world import dynamics

_PARQUET_PART_ROWS = 50_000
_DOMAIN = """(define (domain blocks) (:requirements :strips)
(:predicates (on ?x ?y) (ontable ?x) (clear ?x) (handempty) (holding ?x))
(:action pick-up :parameters (?x) :precondition (and (clear ?x) (ontable ?x) (handempty))
 :effect (and (not (ontable ?x)) (not (clear ?x)) (not (handempty)) (holding ?x)))
(:action put-down :parameters (?x) :precondition (holding ?x)
 :effect (and (not (holding ?x)) (clear ?x) (handempty) (ontable ?x)))
(:action stack :parameters (?x ?y) :precondition (and (holding ?x) (clear ?y))
 :effect (and (not (holding ?x)) (not (clear ?y)) (clear ?x) (handempty) (on ?x ?y)))
(:action unstack :parameters (?x ?y) :precondition (and (on ?x ?y) (clear ?x) (handempty))
 :effect (and (holding ?x) (clear ?y) (not (clear ?x)) (not (handempty)) (not (on ?x ?y)))))
"""


def _generate_log(rows: int, seed: int, columns: int = 30) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    return simulate_log(sample_rules(rng), rows, rng, columns=columns)


def _generate_offers(decisions: int, seed: int) -> pd.DataFrame:
    """Each trip has 4 offers, of which the cheap, the fast and the direct are preferred."""
    rng, shape = np.random.default_rng(seed), (decisions, 4)
    price, minutes, changes = (rng.integers(limit, size=shape) for limit in (50, 120, 3))
    utility = 2 * (price < 15) - minutes / 40 + (changes == 0) + rng.gumbel(size=shape)
    trip, offer = np.indices(shape)
    columns = {"trip": trip, "offer": offer, "price": price, "minutes": minutes, "changes": changes}
    columns["chosen"] = utility == utility.max(axis=1, keepdims=True)
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()})


def _generate_bandit(rows: int, seed: int) -> pd.DataFrame:
    """Games of 20 pulls, whose player mostly keeps an arm after a payout above 0."""
    rng, shape = np.random.default_rng(seed), (rows // 20, 20)
    means, arm, payout = rng.normal(size=(shape[0], 3)), np.zeros(shape, int), np.zeros(shape)
    for step in range(shape[1]):
        is_kept = rng.random(len(arm)) < np.where(payout[:, step - 1] > 0, 0.9, 0.1 * bool(step))
        arm[:, step] = np.where(is_kept, arm[:, step - 1], rng.integers(3, size=len(arm)))
        payout[:, step] = rng.normal(means[range(len(arm)), arm[:, step]]).round(2)
    return pd.DataFrame(
        {"game": np.indices(shape)[0].ravel(), "arm": arm.ravel(), "payout": payout.ravel()}
    )


def _generate_amounts(rows: int, seed: int) -> pd.DataFrame:
    """The dose is a clipped linear term plus a step, over 3 of 10 features."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(10, rows)).round(2)
    dose = rng.normal(5 + 2 * x[0].clip(-1, 1) + 3 * ((x[1] > 0.5) & (x[2] < 0))).round(2)
    return pd.DataFrame(x.T).add_prefix("x").assign(dose=dose)


def _write_parquet_dataset(directory: Path, rows: int, seed: int) -> None:
    directory.mkdir()
    for index, part in _generate_log(rows, seed).groupby(np.arange(rows) // _PARQUET_PART_ROWS):
        part.to_parquet(directory / f"part-{index:03}.parquet", index=False)


def _write_pendulum_dataset(directory: Path, episodes: int, seed: int) -> None:
    """Record a controller that pumps energy, and near the top switches to a PD law."""
    from imitation.data import serialize

    def select_torques(observations: np.ndarray) -> np.ndarray:
        cos, sin, spin = observations.T
        pumping = -spin * (spin**2 / 2 + 15 * (cos - 1))
        return np.where(cos > 0.85, -10 * sin - 2 * spin, pumping).clip(-2, 2)[:, None]

    make_env = partial(gym.make, "Pendulum-v1")
    serialize.save(directory, record_trajectories(make_env, select_torques, episodes, seed))


def _write_training_problems(name: str, directory: Path, count: int, seed: int) -> None:
    write_problems(directory, name, [1 + index % 6 for index in range(count)], seed)


def _write_test_problem(name: str, path: Path, size: int, seed: int) -> None:
    write_problems(path.with_suffix(""), name, [size], seed)[0].rename(path)


def _write_blocks_problem(path: Path, blocks: int, seed: int) -> None:
    """Write a PDDL problem from the first and last states of an expert episode."""
    (episode,) = logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0", size=blocks), 1, seed=seed)
    start, goal = dynamics.get_supports(episode.obs[[0, -1]])[:, :blocks].tolist()

    def format_supports(supports: list[int]) -> str:
        return " ".join(
            f"(on b{block} b{below})" if below else f"(ontable b{block})"
            for block, below in enumerate(supports, start=1)
        )

    block_ids = range(1, blocks + 1)
    objects = " ".join(f"b{block}" for block in block_ids)
    clear = " ".join(f"(clear b{block})" for block in block_ids if block not in start)
    (path.parent / "domain.pddl").write_text(_DOMAIN, "utf-8")
    path.write_text(
        f"(define (problem p) (:domain blocks) (:objects {objects})\n"
        f"(:init (handempty) {clear} {format_supports(start)})\n"
        f"(:goal (and {format_supports(goal)})))",
        "utf-8",
    )


def _write_csv(generate: Callable[..., pd.DataFrame], path: Path, size: int, seed: int) -> None:
    generate(size, seed).to_csv(path, index=False)


# The stem of each file is its placeholder. A writer takes the path, the size and the seed.
_WRITERS: dict[str, Callable[[Path, int, int], object]] = {
    "log.csv": partial(_write_csv, _generate_log),
    "narrow_log.csv": partial(_write_csv, partial(_generate_log, columns=8)),
    "offers.csv": partial(_write_csv, _generate_offers),
    "bandit.csv": partial(_write_csv, _generate_bandit),
    "amounts.csv": partial(_write_csv, _generate_amounts),
    "visits.csv": partial(_write_csv, generate_visits),
    "excel.xlsx": lambda path, size, seed: _generate_log(size, seed).to_excel(path, index=False),
    "parquet": _write_parquet_dataset,
    "pendulum": _write_pendulum_dataset,
    "mimic": write_mimic,
    "blocks_problem.pddl": _write_blocks_problem,
    "gripper_problems": partial(_write_training_problems, "gripper"),
    "visitall_problems": partial(_write_training_problems, "visitall"),
    "gripper_problem.pddl": partial(_write_test_problem, "gripper"),
    "visitall_problem.pddl": lambda path, goals, seed: _write_test_problem(
        "visitall", path, goals // 2, seed
    ),
}


def get_input_path(root: Path, name: str, size: int, seed: int) -> Path:
    """Return the input `name` in a directory of its own under `root`, and write it if it is new."""
    [file] = (file for file in _WRITERS if Path(file).stem == name)
    if not (path := root / f"{name}-{size}-{seed}" / file).exists():
        path.parent.mkdir(exist_ok=True)
        _WRITERS[file](path, size, seed)
    return path
