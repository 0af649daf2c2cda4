"""Benchmark the recovery of strategy mixtures and of planted rules from demonstrations."""

import time
from collections.abc import Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import cast

import gymnasium as gym
import numpy as np

import logic_envs
import logic_reward
from benchmarks import planted_experts
from benchmarks.generalisation import BLOCKS_WORLD, TRAINING_SIZES, get_task_name
from benchmarks.tables import format_range, get_seeds, print_header, print_row
from logic_envs import Episode
from logic_envs.blocks_world import pddl
from logic_envs.core.experts import UniformExpert
from logic_envs.core.task import get_task
from logic_envs.registration import ENTRY_POINTS
from logic_reward.api.fit_env import ROUND_STEPS
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.pipelines.mixture import split_by_strategy
from logic_reward.rules.tree import Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator

SORTING = "LogicSorting-v0"
EXPERT_PAIRS = ((BLOCKS_WORLD, ("gn1", "unstack-all")), (SORTING, ("optimal", "selection")))
STRATEGY_COUNT_CASES = (
    (BLOCKS_WORLD, ("gn1",)),
    (BLOCKS_WORLD, ("optimal",)),
    (SORTING, ("optimal",)),
    (BLOCKS_WORLD, ("optimal", "unstack-all")),
    (BLOCKS_WORLD, ("gn1", "gn2")),
)
EPISODES, HELD_OUT_EPISODES, LARGER_SIZE = 200, 1000, 20
PLANTED_SEEDS, PLANTED_SIZES, PLANTED_EPISODES = range(100, 150), (3, 6), 3000
OUTCOMES = "Same rules", "Equivalent rules", "Others fit as well", "Search fell short"


class LinearController:
    """A linear controller for CartPole, which thresholds can only approximate."""

    def predict(self, observations: np.ndarray, deterministic: bool) -> tuple[np.ndarray, None]:
        return (observations @ [0.1, 0.3, 4.0, 1.0] > 0).astype(int), None


def run_mixtures(quick: bool, data: Path | None) -> None:
    """Print the range of each mixture metric over the seeds."""
    print_header(
        "Experts", "Noise", "Strategies", "Held-out size", "Accuracy", "With the true experts"
    )
    for env_id, experts in EXPERT_PAIRS:
        for noise in (0.1,) if quick else (0.0, 0.1):
            _print_assignment_accuracy(env_id, experts, noise, get_seeds(quick, 2))
    print_header("Demonstrations", "Strategies found")
    for name, counts in _iter_strategy_counts(get_seeds(quick, 2), data):
        print_row(name, format_range(counts, "d"))


def _print_assignment_accuracy(
    env_id: str, experts: Sequence[str], noise: float, run_seeds: range
) -> None:
    env, fitted = gym.make(env_id, size=TRAINING_SIZES), []
    for seed in run_seeds:
        demos, expert_indices = _collect_mixed_episodes(env, experts, EPISODES, noise, seed)
        # The policies are not evaluated here, so they train for one round.
        model = logic_reward.fit(demos, env, seed=seed, timesteps=ROUND_STEPS)
        # Map each tree to the expert that generated most of the episodes assigned to it.
        tree_to_expert = (model.strategy_probabilities(demos).T @ np.eye(2)[expert_indices]).argmax(
            axis=1
        )
        fitted.append((seed, model, tree_to_expert))
    counts = format_range((len(model.strategies) for _, model, _ in fitted), "d")
    for size, label in ((TRAINING_SIZES, "{}-{}".format(*TRAINING_SIZES)), (LARGER_SIZE,) * 2):
        env, accuracies, oracle_accuracies = gym.make(env_id, size=size), [], []
        for seed, model, tree_to_expert in fitted:
            episodes, expert_indices = _collect_mixed_episodes(
                env, experts, HELD_OUT_EPISODES, noise, 10_000 + seed
            )
            differ, likelier = np.transpose(
                [_compare_experts(env, experts, episode, noise) for episode in episodes]
            )
            accuracies.append(
                (tree_to_expert[model.strategy_of(episodes)] == expert_indices)[differ].mean()
            )
            oracle_accuracies.append((likelier == expert_indices)[differ].mean())
        name = _format_name(env_id, experts)
        print_row(
            name,
            f"{noise:.0%}",
            counts,
            label,
            format_range(accuracies, ".1%"),
            format_range(oracle_accuracies, ".1%"),
        )


def _collect_mixed_episodes(
    env: gym.Env, experts: Sequence[str], count: int, noise: float, seed: int
) -> tuple[list[Episode], np.ndarray]:
    """Return equally many episodes per expert, on distinct instances, and the expert indices."""
    episodes_per_expert = count // len(experts)
    episodes = [
        episode
        for index, name in enumerate(experts)
        for episode in logic_envs.demonstrate(
            env, episodes_per_expert, expert=name, noise=noise, seed=2 * seed + index
        )
    ]
    return episodes, np.repeat(range(len(experts)), episodes_per_expert)


def _compare_experts(
    env: gym.Env, experts: Sequence[str], episode: Episode, noise: float
) -> tuple[bool, bool]:
    """Return whether the experts' action sets ever differ, and whether the second is likelier."""
    facts = planted_experts.collect_states(env, [episode])
    allowed = np.array(
        [
            cast(UniformExpert, get_task(env).experts[name])
            .acceptable(facts)
            .reshape(len(facts), -1)
            for name in experts
        ]
    )
    allowed &= facts.legal
    action_probabilities = allowed[:, np.arange(len(facts)), episode.acts] / allowed.sum(
        axis=2
    ).clip(min=1)
    first, second = ((1 - noise) * action_probabilities + noise / facts.legal.sum(axis=1)).prod(
        axis=1
    )
    return bool((allowed[0] != allowed[1]).any()), bool(second > first)


def _iter_strategy_counts(run_seeds: range, data: Path | None) -> Iterator[tuple[str, list[int]]]:
    """Yield the number of strategies that `fit` selects, per data set and seed."""

    def count_strategies(env: gym.Env, demonstrations: object, seed: int) -> int:
        decisions = cast(DecisionDataset, prepare_inputs(env, demonstrations, seed=seed).decisions)
        return len(split_by_strategy(decisions, Constraints(), seed=seed))

    for env_id, experts in STRATEGY_COUNT_CASES:
        env = gym.make(env_id, size=TRAINING_SIZES)
        for noise in (0.0, 0.1):
            counts = [
                count_strategies(
                    env, _collect_mixed_episodes(env, experts, EPISODES, noise, s)[0], s
                )
                for s in run_seeds
            ]
            yield f"{_format_name(env_id, experts)}, {noise:.0%} noise", counts
    yield (
        "CartPole, a linear controller",
        [count_strategies(gym.make("CartPole-v1"), LinearController(), s) for s in run_seeds],
    )
    if data:
        plans = pddl.read_demonstrations(data / "ipc2023")
        yield (
            "The IPC 2023 training plans",
            [count_strategies(gym.make(BLOCKS_WORLD), plans, s) for s in run_seeds],
        )


def _format_name(env_id: str, experts: Sequence[str]) -> str:
    return f"{get_task_name(env_id)} {' + '.join(experts)}"


def run_planted_experts(quick: bool, data: Path | None) -> None:
    """Recover planted rules, cycling through the tasks; then fit uniformly random experts."""
    envs = [gym.make(env_id, size=PLANTED_SIZES) for env_id in ENTRY_POINTS]
    trials = zip(cycle(envs), PLANTED_SEEDS[: 3 if quick else None])
    episodes = EPISODES if quick else PLANTED_EPISODES
    outcomes, seconds = zip(
        *(run_planted_trial(env, episodes, seed) for env, seed in trials),
        strict=True,
    )
    counts = np.bincount(outcomes, minlength=len(OUTCOMES))
    print_header("Recovered", *OUTCOMES, "Max CPU seconds")
    print_row(f"{counts[:2].sum()} of {len(outcomes)}", *counts, f"{max(seconds):.0f}")
    print_header("Uniformly random expert", "Runs", 'Reported as "no rule helps"')
    for env_id in ENTRY_POINTS:
        env = gym.make(env_id)
        trees = [
            _fit_rules(env, planted_experts.collect_random_episodes(env, EPISODES, s), s)
            for s in get_seeds(quick)
        ]
        print_row(
            get_task_name(env_id), len(trees), sum("no rule helps" in str(tree) for tree in trees)
        )


def run_planted_trial(env: gym.Env, episodes: int, seed: int) -> tuple[int, float]:
    """Return an index into `OUTCOMES` and the CPU seconds of the search."""
    planted_tree = planted_experts.sample_tree(env, seed)
    demos = planted_experts.roll_out_tree(env, planted_tree, episodes, seed)
    start = time.process_time()
    learned = _fit_rules(env, demos, seed)
    seconds = time.process_time() - start
    held_out = planted_experts.roll_out_tree(env, planted_tree, EPISODES, 10_000 + seed)
    held_out += planted_experts.collect_random_episodes(env, EPISODES, 20_000 + seed)
    states = planted_experts.collect_states(env, held_out)
    if planted_experts.has_same_rules(planted_tree, learned, states):
        return 0, seconds
    if planted_experts.is_equivalent(planted_tree, learned, states):
        return 1, seconds
    return 3 if _has_lower_mdl(planted_tree, learned, env, demos) else 2, seconds


def _has_lower_mdl(planted_tree: Tree, learned: Tree, env: gym.Env, demos: list[Episode]) -> bool:
    """Check that the refitted planted rules have an MDL score more than 1 nat below `learned`."""
    decisions = cast(DecisionDataset, prepare_inputs(env, demos).decisions)
    evaluator = CandidateEvaluator(decisions, ChoiceLikelihood())
    planted_fit, learned_fit = evaluator.fit([planted_tree.rules, learned.rules])
    return planted_fit.mdl_score < learned_fit.mdl_score - 1


def _fit_rules(env: gym.Env, demos: list[Episode], seed: int) -> Tree:
    """Run the initial search of `fit` with the default settings."""
    return logic_reward.LogicRewardNet.from_env(env, demos, seed=seed).rules
