"""Measure the throughput of the envs relative to Gymnasium's CartPole in the same run.

Episodes take uniformly random legal actions. Sampling an action costs as much as a step, so each
run is played once to sample the actions and then replayed from the same seed for timing.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

import logic_envs
from logic_envs.core.sampling import sample_columns
from logic_envs.core.vector import RESETS_IN_SAME_STEP
from logic_envs.registration import ENTRY_POINTS

SIZES = (10, 80)
VECTOR_ENVS = 1024
BASELINE = "CartPole-v1"
# This env's episodes last a few steps, so graph generation would dominate a rate with resets.
SHORT_EPISODE_ENV = "LogicShortestPath-v0"

Timer = Callable[[], float]
"""A function that runs a workload once and returns the CPU seconds per unit of work."""


@dataclass(frozen=True)
class Case:
    name: str
    timer: Timer
    baseline: Timer | None = None


def run_env_speed(quick: bool) -> None:
    """Print the throughput table."""
    repeats = 3 if quick else 15
    print("| Case | Per second | µs each | Ratio to CartPole |\n|---|--:|--:|--:|")
    for case in _iter_cases(steps=400 if quick else 3000, vector_steps=41 if quick else 123):
        # Interleave the two timers so that changes in machine load affect both equally.
        pairs = [(case.timer(), case.baseline() if case.baseline else 0) for _ in range(repeats)]
        seconds = statistics.median(case_seconds for case_seconds, _ in pairs)
        ratio = statistics.median(baseline / case_seconds for case_seconds, baseline in pairs)
        ratio_text = f"{ratio:.2f}" if case.baseline else ""
        print(
            f"| {case.name} | {1 / seconds:,.0f} | {seconds * 1e6:,.2f} | {ratio_text} |",
            flush=True,
        )
    milliseconds = 1000 * statistics.median(_time_import() for _ in range(repeats))
    print(f"\n`import logic_envs` adds {milliseconds:.0f} ms to `import gymnasium`.")
    print(f"Gymnasium {gym.__version__}, NumPy {np.__version__}.")


def _iter_cases(steps: int, vector_steps: int) -> Iterator[Case]:
    names = {env_id: gym.spec(env_id).name.removeprefix("Logic") for env_id in ENTRY_POINTS}
    cartpole = _make_step_timer(gym.make(BASELINE), steps)
    yield Case("CartPole, one env: step", cartpole)
    for env_id, name in names.items():
        for size in SIZES:
            exclude_resets = env_id == SHORT_EPISODE_ENV
            timer = _make_step_timer(
                gym.make(env_id, size=size), steps, count_resets=not exclude_resets
            )
            yield Case(
                f"{name} {size}, one env: step{' without resets' * exclude_resets}", timer, cartpole
            )

    vector_cartpole = _make_vector_timer(_make_vec(BASELINE), vector_steps)
    yield Case(f"CartPole, {VECTOR_ENVS:,} envs: step", vector_cartpole)
    for env_id, name in names.items():
        label = f"{name} {SIZES[0]}, {VECTOR_ENVS:,} envs: step"
        yield Case(
            label,
            _make_vector_timer(_make_vec(env_id, size=SIZES[0]), vector_steps),
            vector_cartpole,
        )
        if env_id == SHORT_EPISODE_ENV:
            # With a fixed horizon, no episode ends within this many steps.
            envs = _make_vec(env_id, size=SIZES[0], fixed_horizon=True)
            timer = _make_vector_timer(envs, envs.task.steps_per_object * SIZES[0] - 1)
            yield Case(f"{label} without resets", timer, vector_cartpole)

    for kind, make_timer in (
        ("reset", _make_reset_timer),
        ("label a state", _make_predicate_timer),
    ):
        for env_id, name in names.items():
            for size in SIZES:
                timer = make_timer(gym.make(env_id, size=size), steps // 10)
                yield Case(f"{name} {size}: {kind}", timer)


def _make_vec(env_id: str, **settings: Any) -> Any:
    if RESETS_IN_SAME_STEP:
        return gym.make_vec(env_id, VECTOR_ENVS, "custom", vector_kwargs=settings)
    return gym.make_vec(env_id, VECTOR_ENVS, **settings)


def _sample_actions(info: dict[str, Any], count: int, rng: np.random.Generator) -> np.ndarray:
    """Sample legal actions. CartPole has two actions and no action mask."""
    masks = np.atleast_2d(info.get("action_mask", np.ones((count, 2), dtype=bool)))
    return sample_columns(masks, rng.random(count))


def _make_step_timer(env: gym.Env, steps: int, count_resets: bool = True) -> Timer:
    rng, (_, info) = np.random.default_rng(0), env.reset(seed=0)
    episodes: list[list[int]] = [[]]
    for _ in range(steps):
        episodes[-1].append(_sample_actions(info, 1, rng).item())
        _, _, terminated, truncated, info = env.step(episodes[-1][-1])
        if terminated or truncated:
            _, info = env.reset()
            episodes.append([])

    def time_steps() -> float:
        env.reset(seed=0)
        start, reset_seconds = time.process_time(), 0.0
        for actions in episodes:
            for action in actions:
                env.step(action)
            if count_resets:
                env.reset()
            else:
                reset_seconds += _time_call(env.reset)
        return (time.process_time() - start - reset_seconds) / steps

    return time_steps


def _make_vector_timer(envs: Any, steps: int) -> Timer:
    rng, (_, info), batches = np.random.default_rng(0), envs.reset(seed=0), []
    for _ in range(steps):
        batches.append(_sample_actions(info, VECTOR_ENVS, rng))
        *_, info = envs.step(batches[-1])

    def replay_actions() -> None:
        for actions in batches:
            envs.step(actions)

    def time_steps() -> float:
        envs.reset(seed=0)
        return _time_call(replay_actions) / (steps * VECTOR_ENVS)

    return time_steps


def _make_reset_timer(env: gym.Env, resets: int) -> Timer:
    env.reset(seed=0)
    return lambda: sum(_time_call(env.reset) for _ in range(resets)) / resets


def _make_predicate_timer(env: gym.Env, count: int) -> Timer:
    """Make a timer that evaluates every predicate of the full vocabulary on a batch of states."""
    vocabulary = logic_envs.vocabulary(env)
    states = np.array([env.reset(seed=seed)[0] for seed in range(count)])

    def evaluate_predicates() -> list[np.ndarray]:
        facts = vocabulary.facts(states)
        return [facts[name] for name in vocabulary.predicates]

    return lambda: _time_call(evaluate_predicates) / count


def _time_call(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def _time_import() -> float:
    """Time `import logic_envs`, first unloading it because Gymnasium 0.29 imports it."""
    code = """
import sys, time, gymnasium
for name in [name for name in sys.modules if name.startswith("logic_envs")]:
    del sys.modules[name]
start = time.thread_time()
import logic_envs
print(time.thread_time() - start)
"""
    return float(subprocess.check_output([sys.executable, "-c", code]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="fewer steps and repeats")
    run_env_speed(parser.parse_args().quick)


if __name__ == "__main__":
    main()
