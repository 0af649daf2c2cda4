"""Explain control agents with rules, beside decision trees of several sizes."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import logic_reward
from benchmarks.agents import (
    AGENT_NAMES,
    BINNED_AGENT,
    SAVED_AGENTS,
    Agent,
    BatchFunction,
    compute_mean_return,
    load_agent,
    make_random_policy,
    record_trajectories,
)
from benchmarks.baselines.trees import fit_cloned_tree, fit_viper
from benchmarks.tables import FIRST_SEED, format_range, get_seeds, print_header, print_row
from logic_reward.rules.complexity import count_numbers

_LEAF_COUNTS = (8, 32, 256)


class _Scorer:
    """Scales mean returns on one seed's fresh episodes, so that random is 0 and the agent 1."""

    def __init__(self, agent: Agent, seed: int, quick: bool) -> None:
        self._compute = partial(
            compute_mean_return, agent.make_env, seed=seed, count=2 if quick else 100
        )
        self.expert_return = self._compute(agent.predict)
        self._random_return = self._compute(make_random_policy(agent.make_env(), seed))

    def compute_score(self, predict: BatchFunction) -> float:
        gain = self._compute(predict) - self._random_return
        return gain / (self.expert_return - self._random_return)


def run_control(quick: bool, data: Path | None, *, has_queries: bool = False) -> None:
    print_header("Agent", "Its return", "Score", "Seeds at 0.95", "Rules", "Numbers", "CPU seconds")
    seeds = get_seeds(quick or has_queries)
    for agent in _iter_agents(quick, data):
        rows = [_measure_fit(agent, seed, quick, has_queries) for seed in seeds]
        returns, scores, rules, numbers, seconds = zip(*rows, strict=True)
        print_row(
            agent.name,
            format_range(returns, ".0f"),
            format_range(scores, ".3f"),
            f"{sum(score >= 0.95 for score in scores)} of {len(scores)}",
            *(format_range(values, ".0f") for values in (rules, numbers, seconds)),
        )


def run_control_with_queries(quick: bool, data: Path | None) -> None:
    run_control(quick, data, has_queries=True)


def run_control_trees(quick: bool, data: Path | None) -> None:
    """One seed only, since VIPER takes several minutes per agent."""
    leaf_counts, seed = _LEAF_COUNTS[: 1 if quick else None], FIRST_SEED
    print_header("Agent", *(f"{name}, {n}" for name in ("Clone", "VIPER") for n in leaf_counts))
    for agent in _iter_agents(quick, data):
        scorer, episodes = _Scorer(agent, seed, quick), _record_episodes(agent, seed, quick)
        budget: dict[str, Any] = {"rounds": 2, "episodes_per_round": 1} if quick else {}
        trees = [fit_cloned_tree(episodes, count, seed) for count in leaf_counts]
        trees += [fit_viper(agent, episodes, count, seed, **budget) for count in leaf_counts]
        print_row(agent.name, *(f"{scorer.compute_score(tree.predict):.3f}" for tree in trees))


def measure_score(name: str, data: Path | None, seed: int, **options: Any) -> float:
    """Return the score of one fit, for the ablations."""
    return _measure_fit(load_agent(name, data), seed, False, False, **options)[1]


def _iter_agents(quick: bool, data: Path | None) -> Iterator[Agent]:
    names = [name for name in AGENT_NAMES if data or name not in (*SAVED_AGENTS, BINNED_AGENT)]
    for name in names[-1:] if quick else names:
        yield load_agent(name, data, seed=FIRST_SEED, quick=quick)


def _record_episodes(agent: Agent, seed: int, quick: bool) -> list[Any]:
    return record_trajectories(agent.make_env, agent.predict, 2 if quick else 60, seed)


def _measure_fit(
    agent: Agent, seed: int, quick: bool, has_queries: bool, **options: Any
) -> tuple[float, ...]:
    env, episodes = agent.make_env(), _record_episodes(agent, seed, quick)
    expert = SimpleNamespace(predict=lambda batch, deterministic: (agent.predict(batch), None))
    start = time.process_time()
    model = logic_reward.fit(
        episodes,
        env,
        feature_names=agent.feature_names,
        action_names=agent.action_names,
        expert=expert if has_queries else None,
        time_limit=1 if quick else None,
        seed=seed,
        progress_bar=False,
        **options,
    )
    seconds = time.process_time() - start
    rules, default = model.policy(env, "rules"), model.policy(env)

    def predict(observations: np.ndarray) -> np.ndarray:
        return rules.predict(observations)[0]

    # The default policy has the same score if it takes the same actions.
    states = np.concatenate([episode.obs for episode in episodes])
    np.testing.assert_array_equal(default.predict(states, deterministic=True)[0], predict(states))
    scorer, numbers = _Scorer(agent, seed, quick), count_numbers(model.rules, model.vocabulary)
    return scorer.expert_return, scorer.compute_score(predict), len(model.rules), numbers, seconds
