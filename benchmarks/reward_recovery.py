"""Benchmark reward recovery against known or published rewards.

NMSE is the mean squared error divided by the true reward's variance. In BlocksWorld it is measured
on held-out episodes of the same expert. A cell shows the mean over the seeds, and the worst value
in parentheses.
"""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd

import logic_envs
from benchmarks import tables
from benchmarks.baselines.rule_cloning import fit_cloning_rules
from benchmarks.baselines.training import concatenate_steps
from benchmarks.known_rewards import (
    PLANTED,
    UNIDENTIFIABLE_AT_SIZE_4,
    PlantedReward,
    RandomMdp,
    RandomToyTextEnv,
    SpacesOnlyEnv,
    simulate_machine_log,
    simulate_toy_text_log,
)
from benchmarks.tabular_world import TabularWorld
from logic_envs import Episode
from logic_envs.core.soft import soft_expert
from logic_reward import PQRRewardNet, recover_reward
from logic_reward.reward.anchor import NotIdentifiedError
from logic_reward.rules.evaluate import score_actions

GAMMA = 0.9
SMALL_STEPS = 10_000
TOY_TEXT_STEPS = 1_000
ACTION_NOISE = 0.2
# Quoted from Table IX of Rust (1987), group 4: each estimate and its standard error.
RUST_ESTIMATES = {"keep": (10.075, 1.582), "keep, per mileage_bin": (-0.002293, 0.000639)}
_TEST_SEED_OFFSET = 10_000


@dataclass(frozen=True)
class Trial:
    """A soft-optimal expert's demonstrations, and held-out steps with their true rewards."""

    env: gym.Env
    planted: PlantedReward | None
    seed: int
    demonstrations: list[Episode]
    states: np.ndarray
    actions: np.ndarray
    true_rewards: np.ndarray

    @classmethod
    def from_settings(
        cls, size: int, action_noise: float, planted: PlantedReward | None, steps: int, seed: int
    ) -> "Trial":
        env = gym.make("LogicBlocksWorld-v0", size=size, slip=action_noise)
        held_out = _collect_steps(env, planted, steps // 2, seed + _TEST_SEED_OFFSET)
        states, actions = concatenate_steps(held_out)
        true_rewards = soft_expert(env, planted).reward(states, actions)
        return cls(
            env,
            planted,
            seed,
            _collect_steps(env, planted, steps, seed),
            states,
            actions,
            true_rewards,
        )

    def recover_with_rules(self, **options: Any) -> PQRRewardNet:
        return recover_reward(
            self.demonstrations, self.env, anchor=0, gamma=GAMMA, seed=self.seed, **options
        )

    def compute_nmse(self, net: PQRRewardNet) -> float:
        errors = net.rewards(self.states, self.actions) - self.true_rewards
        return float((errors**2).mean() / self.true_rewards.var())

    def recover_without_rules(self) -> PQRRewardNet:
        """Run plain Deep PQR. `recover_with_rules` validates the anchor on the same data."""
        return self.recover_with_rules(rules=False, trust_anchor=True)


RecoveredRewards = dict[str, list[tuple[Trial, PQRRewardNet]]]


def run_reward_recovery(quick: bool, data: Path | None) -> None:
    seeds = tables.get_seeds(quick)
    planted = dict(list(PLANTED.items())[: 1 if quick else None])
    if data and (path := data / "bus-engines" / "group4.csv").is_file():
        _run_bus_engines(pd.read_csv(path), seeds)
    else:
        print("The bus engines were skipped: pass --data, the directory that holds bus-engines/.")
    _run_exact_policy(seeds)
    learned = _run_planted_rewards(planted, seeds)
    # Both rewards give the same expert at size 4, and therefore the same demonstrations.
    if flatten_runs := learned.get("flatten the towers"):
        name = "flatten from the top, which size 4 cannot show"
        planted[name], learned[name] = UNIDENTIFIABLE_AT_SIZE_4, flatten_runs
    _run_transfer(planted, learned)
    _run_rare_anchor(seeds)
    _run_sampled_transitions(seeds)


def _run_exact_policy(seeds: Sequence[int]) -> None:
    def compute_max_error(seed: int, gamma: float) -> float:
        mdp = RandomMdp(seed)
        net = recover_reward(
            mdp.list_transitions(),
            mdp,
            anchor=0,
            gamma=gamma,
            source=mdp.compute_log_policy(gamma).__getitem__,
            max_rules=1,
        )
        states, actions = np.indices(mdp.rewards.shape).reshape(2, -1)
        return np.abs(net.rewards(states, actions) - mdp.rewards.ravel()).max()

    rows = [
        (gamma, _format_cell(compute_max_error(seed, gamma) for seed in seeds))
        for gamma in (0.9, 0.99)
    ]
    _print_table("The exact policy on random stochastic MDPs", ("γ", "Largest error"), rows)


def _run_planted_rewards(
    planted: dict[str, PlantedReward], seeds: Sequence[int]
) -> RecoveredRewards:
    rows = []
    learned: RecoveredRewards = {}
    for action_noise in (0.0, ACTION_NOISE):
        for name, reward in planted.items():
            trials = [
                Trial.from_settings(4, action_noise, reward, SMALL_STEPS, seed) for seed in seeds
            ]
            runs = [(trial, trial.recover_with_rules()) for trial in trials]
            learned.setdefault(name, runs)
            rule_errors = np.array([trial.compute_nmse(net) for trial, net in runs])
            plain_errors = np.array(
                [trial.compute_nmse(trial.recover_without_rules()) for trial in trials]
            )
            recovered_count = sum(
                reward.is_equivalent_to(net.rules.tree, _make_facts(trial)) for trial, net in runs
            )
            cells = (
                _format_cell(rule_errors),
                _format_cell(plain_errors),
                _format_cell(rule_errors / plain_errors),
            )
            rows.append((name, f"{action_noise:.0%}", *cells, f"{recovered_count} of {len(seeds)}"))
    header = "Reward", "Action noise", "NMSE", "Plain Deep PQR", "Ratio", "Planted rules found"
    _print_table(f"Planted rewards at size 4, {SMALL_STEPS:,} steps", header, rows)
    return learned


def _make_facts(trial: Trial) -> logic_envs.Facts:
    return logic_envs.vocabulary(trial.env).facts(trial.states)


def _run_transfer(planted: dict[str, PlantedReward], learned: RecoveredRewards) -> None:
    env = gym.make("LogicBlocksWorld-v0", size=6, slip=ACTION_NOISE)
    world, rows = TabularWorld(env, instances=3, gamma=GAMMA, seed=_TEST_SEED_OFFSET), []
    space = world.space
    for name, runs in learned.items():
        true_rewards = world.gather_pairs(planted[name](world.facts))
        optimal_return, return_ratios = (
            world.evaluate_policy(world.compute_optimal_policy(true_rewards), true_rewards),
            [],
        )
        for trial, net in runs:
            strategy = fit_cloning_rules(trial.demonstrations, trial.env)
            scores = world.gather_pairs(score_actions(strategy, world.facts))
            policies = (
                world.compute_optimal_policy(net.rewards(space.states[space.state], space.action)),
                world.make_greedy_policy(scores),
                world.normalize_policy(np.exp(scores)),
            )
            return_ratios.append(
                [
                    world.evaluate_policy(policy, true_rewards) / optimal_return
                    for policy in policies
                ]
            )
        cells = (
            f"{ratios.mean():.1%} ({ratios.min():.1%})" for ratios in np.transpose(return_ratios)
        )
        rows.append((name, *cells))
    header = "Reward", "Recovered reward, optimised", "Clone, greedy", "Clone, sampled"
    _print_table(
        "From size 4 to size 6 with action noise: fraction of the optimal return", header, rows
    )


def _run_rare_anchor(seeds: Sequence[int]) -> None:
    recover = partial(
        recover_reward, episode="machine", time="month", action="decision", anchor="fix"
    )
    rows = []
    for gain in (4.0, 8.0, 11.0):
        frames = [
            simulate_machine_log(seed, levels=41, gain=gain, idle=12, episodes=40) for seed in seeds
        ]
        intervals = []
        for frame in frames:
            with contextlib.suppress(NotIdentifiedError):
                intervals.append(recover(frame, gamma=GAMMA).rules.intervals[1])
        anchors = np.mean([(frame["decision"] == "fix").sum() for frame in frames])
        widths = _format_cell(high - low for low, high in intervals) if intervals else "-"
        covered = f"{sum(low <= gain <= high for low, high in intervals)} of {len(intervals)}"
        rows.append((gain, f"{anchors:.0f}", len(seeds) - len(intervals), widths, covered))
    header = (
        "True intercept",
        "Anchor steps",
        "Refused",
        "Width of its interval",
        "Covers the truth",
    )
    _print_table("A rarer anchor: a simulated machine, 4,000 steps", header, rows)


def _run_sampled_transitions(seeds: Sequence[int]) -> None:
    def compute_errors(env: gym.Env, seed: int) -> list[float]:
        log, rewards = simulate_toy_text_log(env, seed, TOY_TEXT_STEPS, GAMMA)
        pairs = log["obs"], log["acts"]
        nets = (
            recover_reward(log, given, anchor=0, gamma=GAMMA, trust_anchor=True, seed=seed)
            for given in (env, SpacesOnlyEnv(env))
        )
        return [((net.rewards(*pairs) - rewards[pairs]) ** 2).mean() for net in nets]

    rows = []
    for name, make_env in (
        ("FrozenLake8x8-v1", lambda _: gym.make("FrozenLake8x8-v1")),
        ("A random MDP", RandomToyTextEnv),
    ):
        errors = np.array([compute_errors(make_env(seed), seed) for seed in seeds])
        rows.append((name, *map(_format_cell, errors.T)))
    header = "Env", "MSE with samples from the env", "MSE from the log alone"
    _print_table(f"Sampled transitions, {TOY_TEXT_STEPS:,} demonstrated steps", header, rows)


def _run_bus_engines(frame: pd.DataFrame, seeds: Sequence[int]) -> None:
    columns: dict[str, Any] = {"episode": "bus", "time": "month", "action": "decision"}
    recover = partial(recover_reward, frame, anchor="replace", gamma=0.9999)
    fitted_rules = [recover(seed=seed, **columns).rules for seed in seeds]
    intervals, rows = dict(zip(fitted_rules[0].weights, fitted_rules[0].intervals, strict=True)), []
    for term, (published, error) in RUST_ESTIMATES.items():
        weights = np.array([rules.weights.get(term, np.nan) for rules in fitted_rules])
        low, high = intervals.get(term, (np.nan, np.nan))
        estimate_columns = f"{weights.mean():.4g}", f"{low:.3g} to {high:.3g}"
        z_scores = _format_cell(np.abs(weights - published) / error)
        rows.append((f"`{term}`", *estimate_columns, f"{published} ({error})", z_scores))
    header = "Term", "Ours", "95% interval, first seed", "Rust, quoted (s.e.)", "Gap in his s.e."
    _print_table("Bus engines, with `replace` as the anchor", header, rows)


def _collect_steps(
    env: gym.Env, planted: PlantedReward | None, steps: int, seed: int
) -> list[Episode]:
    """Collect exactly `steps` steps, truncating the last episode."""
    # The mean episode length of these experts is at least the instance size.
    count = steps // env.get_wrapper_attr("setup").capacity
    episodes = logic_envs.demonstrate(env, count, expert="soft", reward=planted, seed=seed)
    totals = np.cumsum([len(episode) for episode in episodes])
    last_index = int(np.searchsorted(totals, steps))
    last = episodes[last_index]
    step_count = len(last) - (totals[last_index] - steps)
    terminated = last.terminal and step_count == len(last)
    truncated = replace(
        last, obs=last.obs[: step_count + 1], acts=last.acts[:step_count], terminal=terminated
    )
    return [*episodes[:last_index], truncated]


def _format_cell(values: Iterable[float]) -> str:
    value_list = list(values)
    return f"{np.mean(value_list):.3g} ({np.max(value_list):.3g})"


def _print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}")
    tables.print_header(*columns)
    for cells in rows:
        tables.print_row(*cells)
