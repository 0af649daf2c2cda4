"""Collect the contents of a model's report. This module does not import torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.demonstrations import roll_out
from logic_envs.core.task import get_task
from logic_envs.registration import ENTRY_POINTS
from logic_reward.api.episodes import read_model_decisions
from logic_reward.api.evaluation import EVALUATION_SEED, make_actor
from logic_reward.api.logs import EvaluatedLog
from logic_reward.api.model.base import EpisodeSelection, Model
from logic_reward.data.logs import FormatOptions
from logic_reward.data.tables.layout import Layout
from logic_reward.data.trajectories.reader import Trajectory, read_trajectories
from logic_reward.explain.episode import explain
from logic_reward.explain.report.episode_trace import EpisodeTrace, build_episode_trace
from logic_reward.explain.report.page import Report
from logic_reward.explain.report.rule_table import build_glossary, build_rule_table
from logic_reward.metrics.assessment import assess_strategies
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.returns import read_return_summary
from logic_reward.rules.sizes import SizeTable

MAX_STEPS = 500
# By default an env's report shows this many episodes, or one if they exceed the step limit.
_DEFAULT_EPISODE_COUNT, _MAX_DEFAULT_STEPS = 3, 150


def build_table_report(
    model: Model, layout: Layout, log: Any, selection: EpisodeSelection, options: FormatOptions
) -> Report:
    """Return aggregate statistics, and traces only of the episodes in `selection`."""
    report = _build_rules_report(model, layout.action)
    if log is None:
        _reject_selection(selection, "log")
        return report
    evaluated = EvaluatedLog(model, log, options)
    explained = evaluated.explain_episodes(selection, MAX_STEPS) if selection else {}
    return replace(
        report,
        given_fit=evaluated.compute_assessment("the log given for this report"),
        episodes=[
            build_episode_trace(f"{layout.episode_name} {name}", explanation)
            for name, explanation in explained.items()
        ],
    )


def build_env_report(model: Model, demonstrations: Any, selection: EpisodeSelection) -> Report:
    """Trace the demonstrations or, if there are none, rollouts of the rules in a suite env."""
    report, env = _build_rules_report(model, model.about.get("env")), _make_suite_env(model)
    if demonstrations is None:
        if env and (selection is None or isinstance(selection, int)):
            return replace(report, episodes=_trace_rollouts(model, env, selection), played=True)
        _reject_selection(selection, "demonstrations")
        return report
    recordings, view = read_trajectories(demonstrations), get_task(env).view if env else None
    indices = _select_episode_indices(recordings, selection)
    fit, traces = _assess_demonstrations(model, recordings), []
    for index in indices:
        decisions = read_model_decisions(model, [recordings[index]])
        explanation = explain(model.strategies, decisions, MAX_STEPS)
        traces.append(build_episode_trace(f"Episode {index}", explanation, view))
    return replace(report, given_fit=fit, episodes=traces)


def _build_rules_report(model: Model, subject: str | None) -> Report:
    """Return the parts of a report that need no data."""
    vocabulary, trees, reward = model.vocabulary, [tree for _, tree in model.strategies], None
    if model.reward_rules is not None:
        trees.append(model.reward_rules)
        reward = build_rule_table(1, model.reward_rules, SizeTable(), vocabulary)
    return Report(
        title="Rules behind the decisions" + (f": {subject}" if subject else ""),
        decisions=model.about.get("demonstrated_steps"),
        layout=model.layout,
        strategies=[
            build_rule_table(prior, tree, model.sizes(index), vocabulary)
            for index, (prior, tree) in enumerate(model.strategies)
        ],
        reward=reward,
        glossary=build_glossary(trees, vocabulary, model.layout),
        saved_fit=model.assessment,
        returns=read_return_summary(model.about),
    )


def _reject_selection(selection: EpisodeSelection, source: str) -> None:
    if selection:
        raise ValueError(f"A model holds no episodes. To show some, give the {source} too.")


def _select_episode_indices(
    recordings: Sequence[Trajectory], selection: EpisodeSelection
) -> list[int]:
    """Return the indices of the episodes to show."""
    present = [index for index, recording in enumerate(recordings) if len(recording.actions)]
    if selection is None:
        steps = sum(len(recordings[index].actions) for index in present[:_DEFAULT_EPISODE_COUNT])
        selection = _DEFAULT_EPISODE_COUNT if steps <= _MAX_DEFAULT_STEPS else 1
    if isinstance(selection, int):
        return present[:selection]
    indices = {str(index): index for index in present}
    if unknown := [episode_id for episode_id in selection if str(episode_id) not in indices]:
        raise ValueError(
            f"The demonstrations have no episode {unknown[0]!r} with a step in it. "
            f"They are numbered from 0, and there are {len(recordings):,}."
        )
    return [indices[str(episode_id)] for episode_id in selection]


def _assess_demonstrations(model: Model, recordings: Sequence[Trajectory]) -> Assessment:
    """Score each episode under its most probable strategy."""
    decisions = read_model_decisions(model, recordings)
    followed = np.zeros(len(decisions), dtype=int)
    if len(model.strategies) > 1:
        followed = model.strategy_of(recordings)[decisions.episode]
    strategies = np.unique(followed).tolist()
    return assess_strategies(
        [decisions.select_rows(followed == strategy) for strategy in strategies],
        [model.tree(strategy) for strategy in strategies],
        "the demonstrations given for this report",
    )


def _trace_rollouts(model: Model, env: gym.Env, count: int | None) -> list[EpisodeTrace]:
    """Roll out the strategies in rotation, each on a new problem instance."""
    strategies, episodes = len(model.strategies), []
    for index in range(max(_DEFAULT_EPISODE_COUNT, strategies) if count is None else count):
        strategy = index % strategies
        act = make_actor(model.policy(env, "rules", strategy=strategy))
        (episode,) = roll_out(env, act, 1, EVALUATION_SEED + index)
        explained = explain(
            [(1.0, model.tree(strategy))], read_model_decisions(model, [episode]), MAX_STEPS
        )
        title = f"Instance {index + 1}: {'solved' if episode.terminal else 'not solved'}"
        episodes.append(
            build_episode_trace(title, replace(explained, strategy=strategy), get_task(env).view)
        )
    return episodes


def _make_suite_env(model: Model) -> gym.Env | None:
    """Return the model's env if it is in the suite. Other ids could make `gym.make` import code."""
    return gym.make(name) if (name := model.about.get("env")) in list(ENTRY_POINTS) else None
