"""Select the most accurate transition model that applies."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from logic_envs.core.state_space import TooManyStatesError
from logic_reward.data.envs import AnyEnv
from logic_reward.reward.config import CONFIG
from logic_reward.reward.policy import TreePolicy
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.base import LearnedModel, TransitionModel
from logic_reward.reward.transitions.binned import build_binned_model, can_bin_states
from logic_reward.reward.transitions.listed import read_env_model, read_listed_model
from logic_reward.reward.transitions.sampled import sample_transitions
from logic_reward.reward.transitions.simulated import SimulatedModel
from logic_reward.reward.transitions.tabular import TabularModel, TransitionCounts


@dataclass(frozen=True)
class Dynamics:
    """What is known about the dynamics, besides the observed transitions."""

    env: AnyEnv | None = None
    env_id: str | None = None
    """The id of the `logic_envs` task that produced the transitions."""
    transitions: Any = None
    """The user's table of outcomes."""
    has_terminal_states: bool = True
    """Whether an observation follows a termination, which it does not in a log."""


def select_tabular_model(batch: TransitionBatch, dynamics: Dynamics) -> TabularModel:
    """Return a model that lists the states, if need be as bins.

    Raises:
        TooManyStatesError: If the env can be stepped but not listed, or the states not be binned.
    """
    if dynamics.transitions is None and (simulated := SimulatedModel.fit(batch, dynamics.env_id)):
        if listed := simulated.tabular_model:
            state_count = len(listed.mdp.aggregate_states().facts)
            if state_count > CONFIG.max_simulated_states:
                raise ValueError(
                    f"These instances have {state_count:,} distinct states, and the limit without "
                    f"an anchor is {CONFIG.max_simulated_states:,}. Record smaller instances."
                )
            return listed
    elif model := _read_dynamics(batch, dynamics):
        return model
    elif counts := _count_transitions(batch, dynamics):
        return counts.build_log_model(batch, _describe_counts(counts))
    if not can_bin_states(batch):
        raise TooManyStatesError("The states are too many to list. Record smaller instances.")
    return build_binned_model(batch, TreePolicy.fit_pilot(batch).tree)


def select_pqr_model(batch: TransitionBatch, dynamics: Dynamics, smooth: bool) -> TransitionModel:
    """Return a model for PQR. `smooth` is false for a source, whose counts may be exact."""
    if dynamics.transitions is None and (simulated := SimulatedModel.fit(batch, dynamics.env_id)):
        if simulated.supports_anchor:
            return simulated
        return simulated.tabular_model or LearnedModel(batch)
    with suppress(TooManyStatesError):
        if model := _read_dynamics(batch, dynamics):
            return model
    if counts := _count_transitions(batch, dynamics):
        mdp = counts.build_mdp(len(batch), smooth=smooth)
        return TabularModel(batch, mdp, _describe_counts(counts))
    return LearnedModel(batch)


def _read_dynamics(batch: TransitionBatch, dynamics: Dynamics) -> TabularModel | None:
    if dynamics.transitions is not None:
        return read_listed_model(batch, dynamics.transitions)
    if dynamics.env is None:
        return None
    return read_env_model(batch, dynamics.env) or sample_transitions(batch, dynamics.env)


def _count_transitions(batch: TransitionBatch, dynamics: Dynamics) -> TransitionCounts | None:
    with suppress(TooManyStatesError):
        counts = TransitionCounts.from_batches([batch.group], dynamics.has_terminal_states)
        return counts if counts.has_recurring_pairs else None
    return None


def _describe_counts(counts: TransitionCounts) -> str:
    return f"counted in the data, among {len(counts.facts):,} states"
