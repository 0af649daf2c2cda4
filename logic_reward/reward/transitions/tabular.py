"""A transition model from counts, for data whose states recur.

The counts of a state-action pair are smoothed towards the best of three priors from the action's
other pairs: its successors, its displacements, and the rate at which it acts like each action.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy import sparse

from logic_envs import Facts
from logic_envs.core.state_space import TooManyStatesError
from logic_reward.data.dataset import DecisionBatch
from logic_reward.reward.anchor import NotIdentifiedError
from logic_reward.reward.config import CONFIG
from logic_reward.reward.mdp import TabularMDP, TerminalStates, ground_pairs
from logic_reward.reward.policy import Policy
from logic_reward.reward.recovered import TabularEstimate, split_columns
from logic_reward.reward.transition_batch import Choices, TransitionBatch
from logic_reward.reward.transitions.base import TransitionModel
from logic_reward.rules.patterns import GroundActions, find_distinct_rows

MAX_PAIRS = 6000
MIN_PROBABILITY = 1e-3
"""Smoothing gives every successor some probability, which would make each solve dense."""
_MAX_SHIFTS = 64
# Leave-one-out selects the smoothing from this grid.
_SHIFT_WEIGHTS = (0.0, 0.01, 0.5, 0.99, 1.0)
_PRIOR_COUNTS = (1e-3, 0.1, 1.0, 10.0, 100.0, 1e4)
_SHIFT_DIGITS = 6
_MIN_MODE_COUNT, _EM_ITERATIONS = 5, 20
_EPSILON = 1e-12


@dataclass(frozen=True, eq=False)
class TabularModel(TransitionModel):
    """Computes expectations from a table. It is exact given the true policy and frequencies."""

    mdp: TabularMDP
    description: str
    """The origin of the transitions, as the reward's notes state it."""
    is_complete: bool = False
    """Whether the successors of an action are known even if no observed transition shows it."""

    def compute_rewards(self, policy: Policy, sample_weight: np.ndarray) -> np.ndarray:
        return self.solve_rewards(policy)[self.mdp.taken]

    def build_estimate(self, policy: Policy, rewards: np.ndarray) -> TabularEstimate:
        table = np.zeros(self.mdp.legal.shape)
        table[self.mdp.legal.state, self.mdp.legal.action] = self.solve_rewards(policy)
        return TabularEstimate(self.mdp.facts.observations, table)

    @cached_property
    def _pairs(self) -> Choices:
        return Choices(self.mdp.facts.take(self.mdp.legal.state), self.mdp.legal.action)

    def solve_rewards(self, policy: Policy) -> np.ndarray:
        """Return the `[R]` rewards. Q-iteration is linear, so its limit is one solve."""
        mdp, batch = self.mdp, self.batch
        log_policy = policy.score_choices(self._pairs)
        known = mdp.compute_known_rewards(batch.get_anchor())
        always_anchor = np.isfinite(known).astype(float)
        if always_anchor.sum() < len(mdp.facts):
            raise NotIdentifiedError("The anchor must be legal in every state.")
        values = mdp.evaluate_policy(always_anchor, np.nan_to_num(known) - log_policy, batch.gamma)
        return log_policy + values[mdp.legal.state] - batch.gamma * (mdp.transitions @ values)


@dataclass(frozen=True, eq=False)
class TransitionCounts:
    """M transitions, as indices into the S distinct states and their R legal pairs."""

    facts: Facts
    legal: GroundActions
    taken: np.ndarray
    """`[M]` pair indices."""
    successors: np.ndarray
    """`[M]` state indices. The index S represents termination."""
    is_counted: np.ndarray
    """`[M]`: False where the successor is unknown."""
    terminal_facts: Facts | None
    """The observation after each transition that terminates, if there is one."""

    @classmethod
    def from_batches(
        cls, groups: Sequence[DecisionBatch], has_terminal_states: bool = True
    ) -> TransitionCounts:
        """Index the transitions of `groups` in order, or raise `TooManyStatesError`."""
        continues = [group.has_successor & ~group.terminated for group in groups]
        observations = np.concatenate(
            [group.facts.observations for group in groups]
            + [g.successors.observations[mask] for g, mask in zip(groups, continues, strict=True)]
        )
        indices, examples = find_distinct_rows(split_columns(observations))
        vocabulary = groups[0].facts.vocabulary
        facts = vocabulary.facts(observations[examples])
        if len(facts) > MAX_PAIRS or facts.legal.sum() > MAX_PAIRS:
            raise TooManyStatesError(f"There are more than {MAX_PAIRS:,} state-action pairs.")
        legal = ground_pairs(facts)
        actions = np.concatenate([group.actions for group in groups])
        successors = np.full(len(actions), len(facts))
        successors[np.concatenate(continues)] = indices[len(actions) :]
        taken = legal.locate_pairs(indices[: len(actions)], actions)
        has_successor = np.concatenate([group.has_successor for group in groups])
        ends = np.concatenate([group.successors.observations[group.terminated] for group in groups])
        terminal_facts = vocabulary.facts(ends) if has_terminal_states and len(ends) else None
        return cls(facts, legal, taken, successors, has_successor, terminal_facts)

    @property
    def has_recurring_pairs(self) -> bool:
        """Whether the Good-Turing estimate of the probability of a new pair is small."""
        pair_counts = np.bincount(self.taken, minlength=len(self.legal.state))
        unseen_mass = (pair_counts == 1).sum() / len(self.taken)
        return bool(pair_counts.all() or unseen_mass <= CONFIG.max_unseen_mass)

    def build_mdp(self, step_count: int, *, smooth: bool, min_probability: float = 0) -> TabularMDP:
        """Return the estimated MDP.

        Args:
            step_count: The number of transitions, from the first, that are the expert's.
            smooth: Whether to smooth observed pairs too, by an amount selected by leave-one-out.
            min_probability: Less likely successors are dropped.
        """
        table = self._estimate_transitions(smooth)[0]
        table[table < np.minimum(min_probability, table.max(axis=1, keepdims=True))] = 0
        table /= table.sum(axis=1, keepdims=True)
        transitions, terminal = sparse.csr_array(table[:, :-1]), self._build_terminal(table[:, -1])
        return TabularMDP(self.facts, self.legal, transitions, self.taken[:step_count], terminal)

    def build_log_model(self, batch: TransitionBatch, description: str) -> TabularModel:
        """Return the smoothed model of `batch`, or one of self-loops if no action has an effect.

        A state reward of any size could otherwise fit the sampling error of the counts.
        """
        mdp = self.build_mdp(len(batch), smooth=True, min_probability=MIN_PROBABILITY)
        if not self.has_action_effects():
            loops = sparse.csr_array(
                sparse.identity(len(self.facts), format="csr")[self.legal.state]
            )
            mdp = replace(mdp, transitions=loops, terminal=None)
            description += (
                ". No action measurably changes the next state, so the rules only restate the "
                "policy, and any reward of the state may be added"
            )
        return TabularModel(batch, mdp, description)

    def _build_terminal(self, probabilities: np.ndarray) -> TerminalStates | None:
        """Divide each pair's probability of termination among its observed terminal states."""
        if self.terminal_facts is None:
            return None
        pairs = self.taken[self.is_counted & (self.successors == len(self.facts))]
        indices, examples = find_distinct_rows(split_columns(self.terminal_facts.observations))
        entries = probabilities[pairs] / np.bincount(pairs)[pairs], (pairs, indices)
        matrix = sparse.csr_array(entries, shape=(len(probabilities), len(examples)))
        return TerminalStates(self.terminal_facts.take(examples), matrix)

    def compute_log_likelihoods(self) -> np.ndarray:
        """Return the `[M]` log-probabilities of the successors under the smoothed counts."""
        probabilities = self._estimate_transitions(smooth=True)[0][self.taken, self.successors]
        return np.log(np.maximum(probabilities, _EPSILON))

    def has_action_effects(self) -> bool:
        """Return whether successors are better predicted with the action than without it."""
        state = np.arange(len(self.facts))
        pooled = np.add.reduceat(self._count_successors(), self.legal.state.searchsorted(state))
        shift = _compute_shift_prior(pooled, state, _compute_coordinates(self.facts.observations))
        gain = self._estimate_transitions(True)[1] - _smooth_counts(pooled, shift, [], True)[1]
        other_count = len(self.taken) - np.bincount(self.legal.action[self.taken]).max()
        return bool(gain > CONFIG.min_action_gain * other_count)

    def _estimate_transitions(self, smooth: bool) -> tuple[np.ndarray, float]:
        """Return `[R, S + 1]` probabilities, and their leave-one-out log-likelihood."""
        legal, table, score = self.legal, self._count_successors(), 0.0
        coordinates = _compute_coordinates(self.facts.observations)
        modes = np.full(legal.shape, -1)
        is_known = table.max(axis=1) >= _MIN_MODE_COUNT
        modes[legal.state, legal.action] = np.where(is_known, table.argmax(axis=1), -1)
        for action in np.unique(legal.action):
            rows = legal.action == action
            counts, state = table[rows], legal.state[rows]
            if not counts.any():
                table[rows, state] = 1
                continue
            shift = _compute_shift_prior(counts, state, coordinates)
            confusion = _compute_confusion_prior(counts, modes[state], shift)
            table[rows], action_score = _smooth_counts(counts, shift, [confusion], smooth)
            score += action_score
        return table, score

    def _count_successors(self) -> np.ndarray:
        table = np.zeros((len(self.legal.state), len(self.facts) + 1))
        np.add.at(table, (self.taken, self.successors), self.is_counted)
        return table


def _compute_coordinates(observations: np.ndarray) -> np.ndarray:
    """Return `[S, columns]` coordinates. Categories are numbered, so no change is a zero shift."""
    columns = split_columns(observations)
    numeric = (
        find_distinct_rows([column])[0] if column.dtype == object else column for column in columns
    )
    return np.nan_to_num(np.column_stack(list(numeric)).astype(float))


def _smooth_counts(
    counts: np.ndarray, shift: np.ndarray, other_priors: list[np.ndarray], smooth: bool
) -> tuple[np.ndarray, float]:
    """Return one action's `[pairs, S + 1]` probabilities, and the leave-one-out log-likelihood."""
    marginal = counts.sum(axis=0) / counts.sum()
    priors = [weight * shift + (1 - weight) * marginal for weight in _SHIFT_WEIGHTS] + other_priors
    pair_counts, entries = counts.sum(axis=1), counts.nonzero()

    def score_leave_one_out(setting: tuple[np.ndarray, float]) -> float:
        prior, prior_count = setting
        others = counts[entries] - 1 + prior_count * prior[entries]
        probabilities = others / (pair_counts[entries[0]] - 1 + prior_count)
        return float(counts[entries] @ np.log(np.maximum(probabilities, 1e-300)))

    prior, prior_count = setting = max(product(priors, _PRIOR_COUNTS), key=score_leave_one_out)
    prior_counts = np.where(smooth | (pair_counts == 0), prior_count, 0.0)[:, None]
    probabilities = (counts + prior_counts * prior) / (pair_counts[:, None] + prior_counts)
    return probabilities, score_leave_one_out(setting)


def _compute_confusion_prior(
    counts: np.ndarray, modes: np.ndarray, default: np.ndarray
) -> np.ndarray:
    """Model action noise as a mixture of each state's `[pairs, actions]` likeliest successors.

    EM fits one mixture for all states. A state with an unknown mode, -1, keeps `default`.
    """
    states, prior = np.flatnonzero((modes >= 0).all(axis=1)), default.copy()
    rows, ends = counts[states].nonzero()
    matches, weights = modes[states[rows]] == ends[:, None], np.ones(modes.shape[1])
    for _ in range(_EM_ITERATIONS):
        shares = matches * weights / (matches @ weights + _EPSILON)[:, None]
        weights = counts[states[rows], ends] @ shares
    prior[states] = 0
    np.add.at(prior, (states[:, None], modes[states]), weights / (weights.sum() + _EPSILON))
    return prior


def _compute_shift_prior(
    counts: np.ndarray, state: np.ndarray, coordinates: np.ndarray
) -> np.ndarray:
    """Apply the action's frequent shifts to every state. An unobserved result is a self-loop."""
    rows, ends = counts[:, :-1].nonzero()
    shifts = (coordinates[ends] - coordinates[state[rows]]).round(_SHIFT_DIGITS)
    shift_indices, examples = find_distinct_rows(shifts.T)
    frequencies = np.bincount(shift_indices, counts[rows, ends]) / counts.sum()
    state_indices = {
        tuple(point): row for row, point in enumerate(coordinates.round(_SHIFT_DIGITS).tolist())
    }
    probabilities = np.zeros_like(counts)
    probabilities[:, -1] = counts[:, -1].sum() / counts.sum()
    for index in np.argsort(-frequencies)[:_MAX_SHIFTS]:
        moved = (coordinates[state] + shifts[examples[index]]).round(_SHIFT_DIGITS).tolist()
        targets = [
            state_indices.get(tuple(point), current)
            for point, current in zip(moved, state, strict=True)
        ]
        probabilities[np.arange(len(state)), targets] += frequencies[index]
    return probabilities / probabilities.sum(axis=1, keepdims=True)
