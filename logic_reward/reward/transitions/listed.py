"""A tabular model from a table of outcomes: the user's, or the env's attribute `P`."""

from __future__ import annotations

from typing import Any

import gymnasium as gym
import numpy as np
from scipy import sparse

from logic_envs.core.transition_table import TransitionTable, read_transition_table
from logic_reward.data.envs import AnyEnv
from logic_reward.reward.mdp import TabularMDP, TerminalStates, ground_pairs
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.tabular import TabularModel


def read_env_model(batch: TransitionBatch, env: AnyEnv) -> TabularModel | None:
    """Return the model of `env.P`, or None if there is none that fits the transitions.

    A wrapper may change the observations or the dynamics, which the transitions then show.
    """
    inner = env.unwrapped
    if not isinstance(inner, gym.Env):
        if not hasattr(inner, "envs"):
            return None
        inner = inner.envs[0].unwrapped
    try:
        return read_listed_model(batch, inner.P) if hasattr(inner, "P") else None
    except ValueError:
        return None


def read_listed_model(batch: TransitionBatch, outcomes: Any) -> TabularModel:
    """Return the model of a table, or raise `ValueError` if it contradicts a transition."""
    group = batch.group
    table = read_transition_table(outcomes, group.facts.layout.size)
    states, successors = (
        table.find_states(facts.observations) for facts in (group.facts, group.successors)
    )
    continuing, terminating = (_build_matrix(table, is_end) for is_end in (False, True))
    _check_transitions(batch, continuing, terminating, states, successors)
    observed = group.facts.observations
    observations = table.states.reshape(-1, *observed.shape[1:]).astype(observed.dtype)
    facts = group.facts.vocabulary.facts(observations)
    legal = ground_pairs(facts)
    rows = legal.state * table.action_count + legal.action
    terminal = TerminalStates(facts, terminating[rows]) if terminating.nnz else None
    taken = legal.locate_pairs(states, group.actions)
    mdp = TabularMDP(facts, legal, continuing[rows], taken, terminal)
    return TabularModel(batch, mdp, f"a table of {len(facts):,} states", is_complete=True)


def _build_matrix(table: TransitionTable, terminated: bool) -> sparse.csr_array:
    """Return the `[S × A, S]` probabilities of the outcomes that terminate, or of the others."""
    mask = (table.terminated == terminated) & (table.probability > 0)
    entries = table.probability[mask], (table.pair[mask], table.successor[mask])
    state_count = len(table.states)
    return sparse.csr_array(entries, shape=(state_count * table.action_count, state_count))


def _check_transitions(
    batch: TransitionBatch,
    continuing: sparse.csr_array,
    terminating: sparse.csr_array,
    states: np.ndarray,
    successors: np.ndarray,
) -> None:
    group = batch.group
    rows = np.maximum(states, 0) * group.facts.layout.size + group.actions
    probabilities = (continuing + terminating)[rows, np.maximum(successors, 0)]
    # An array has no terminal observations: the missing probability of a row is termination.
    is_unlisted_end = group.terminated & (continuing.sum(axis=1)[rows] < 1 - 1e-9)
    is_possible = (successors >= 0) & (probabilities > 0) | is_unlisted_end | ~group.has_successor
    if len(invalid := np.flatnonzero((states < 0) | ~is_possible)):
        row = invalid[0]
        raise ValueError(
            f"transitions gives probability 0 to step {group.step[row]} of episode "
            f"{group.episode[row]}: from {group.facts.observations[row]}, by action "
            f"{group.actions[row]}, to {group.successors.observations[row]}."
        )
