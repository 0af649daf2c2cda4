"""A tabular MDP, and its exact optimal and soft-optimal policies."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from logic_envs import Facts, Vocabulary
from logic_reward.reward.anchor import Anchor
from logic_reward.reward.factorization import PolicyFactorizer
from logic_reward.rules.patterns import GroundActions, find_distinct_rows, ground_atoms
from logic_reward.rules.rule import list_atoms

_MAX_ITERATIONS = 100
_TOLERANCE = 1e-9
_SIGNATURE_DIGITS = 9


@dataclass(frozen=True, eq=False)
class TerminalStates:
    """The T observations in which episodes terminate, and the `[R, T]` probabilities of each."""

    facts: Facts
    probabilities: sparse.csr_array


@dataclass(frozen=True, eq=False)
class TabularMDP:
    """An MDP with S states and R legal state-action pairs."""

    facts: Facts
    legal: GroundActions
    transitions: sparse.csr_array
    """`[R, S]`. One minus a row's sum is the probability of termination."""
    taken: np.ndarray
    """`[N]`: the pair of each observed decision."""
    terminal: TerminalStates | None = None
    """None if no observation follows a termination, as in a log."""

    @cached_property
    def first_pair(self) -> np.ndarray:
        """The `[S]` index of each state's first pair."""
        return np.searchsorted(self.legal.state, np.arange(len(self.facts)))

    @cached_property
    def uniform_policy(self) -> np.ndarray:
        """The `[R]` probabilities of uniformly random legal actions."""
        return self.normalize_policy(np.ones(len(self.legal.state)))

    @cached_property
    def can_terminate(self) -> bool:
        return bool((self.transitions.sum(axis=1) < 1 - 1e-6).any())

    def replace_vocabulary(self, vocabulary: Vocabulary) -> TabularMDP:
        """Return the same MDP with the facts of another vocabulary over the same actions."""
        facts, terminal = vocabulary.facts(self.facts.observations), self.terminal
        if terminal:
            terminal = replace(terminal, facts=vocabulary.facts(terminal.facts.observations))
        return replace(self, facts=facts, legal=ground_pairs(facts), terminal=terminal)

    def compute_known_rewards(self, anchor: Anchor) -> np.ndarray:
        """Return `[R]` rewards: the anchor's on its pairs, and NaN on the others."""
        state = self.legal.state
        is_anchor = self.legal.action == anchor.select_actions(self.facts)[state]
        return np.where(is_anchor, anchor.compute_rewards(self.facts)[state], np.nan)

    def normalize_policy(self, weights: np.ndarray) -> np.ndarray:
        """Scale `[R]` weights so that they sum to 1 in each state."""
        return weights / np.add.reduceat(weights, self.first_pair)[self.legal.state]

    def build_policy_matrix(self, policy: np.ndarray) -> sparse.csr_array:
        """Return the `[S, R]` matrix that averages over each state's pairs."""
        ends = np.append(self.first_pair, len(policy))
        return sparse.csr_array((policy, np.arange(len(policy)), ends))

    @cached_property
    def factorizer(self) -> PolicyFactorizer:
        return PolicyFactorizer(self.transitions, self.legal.state)

    def evaluate_policy(self, policy: np.ndarray, rewards: np.ndarray, gamma: float) -> np.ndarray:
        """Return the `[S, ...]` expected discounted sums of `[R, ...]` rewards under `policy`."""
        means = np.add.reduceat((policy * rewards.T).T, self.first_pair)
        return self.factorizer.factorize(policy, gamma)(means, False)

    def solve_policy(
        self, rewards: np.ndarray, gamma: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `[R]` soft-optimal log-probabilities by policy iteration, which suits γ near 1."""
        segments = self.first_pair, self.legal.state
        log_policy = normalize_logits(rewards, *segments) if start is None else start
        for _ in range(_MAX_ITERATIONS):
            policy = np.exp(log_policy)
            values = self.evaluate_policy(policy, rewards - log_policy, gamma)
            log_policy = normalize_logits(rewards + gamma * (self.transitions @ values), *segments)
            # Convergence is quadratic, so the remaining error is about the square of this change.
            if np.abs(np.exp(log_policy) - policy).max() ** 2 < _TOLERANCE * (1 - gamma):
                break
        return log_policy

    def solve_optimal_policy(
        self, rewards: np.ndarray, gamma: float, start: np.ndarray | None = None
    ) -> np.ndarray:
        """Return `[R]` probabilities that are uniform over each state's optimal actions."""
        policy = self.uniform_policy if start is None else start
        for _ in range(_MAX_ITERATIONS):
            q = rewards + gamma * (self.transitions @ self.evaluate_policy(policy, rewards, gamma))
            regrets = np.maximum.reduceat(q, self.first_pair)[self.legal.state] - q
            is_optimal = regrets <= _TOLERANCE * np.abs(q).max()
            previous, policy = policy, self.normalize_policy(is_optimal * 1.0)
            if not previous[~is_optimal].any():
                break
        return policy

    def aggregate_states(self, anchor: Anchor | None = None) -> TabularMDP:
        """Return the bisimulation quotient, which merges states that no reward can distinguish.

        For example, states that differ only in the names of their objects are merged.
        """
        labels, terminal = [self.legal.pattern], self.terminal
        if anchor:
            labels.append(self.compute_known_rewards(anchor))
        if terminal:
            atoms = list_atoms(self.facts.vocabulary, numeric=True)
            columns = [terminal.facts[atom.name] for atom in atoms if not atom.arguments]
            context = find_distinct_rows([np.zeros(len(terminal.facts)), *columns])[0]
            labels.append(_hash_distributions(terminal.probabilities, context))
        block, representatives, pair_class = self._compute_bisimulation(labels)
        order = np.argsort(representatives)
        representatives, block = representatives[order], np.argsort(order)[block]
        pairs = np.flatnonzero(np.isin(self.legal.state, representatives))
        representative = np.empty(pair_class.max() + 1, dtype=int)
        representative[pair_class[pairs]] = np.arange(len(pairs))
        legal = GroundActions(
            self.legal.patterns,
            block[self.legal.state[pairs]],
            self.legal.action[pairs],
            self.legal.pattern[pairs],
            (len(representatives), self.legal.shape[1]),
        )
        merging = sparse.csr_array((np.ones(len(block)), (np.arange(len(block)), block)))
        return TabularMDP(
            self.facts.take(representatives),
            legal,
            self.transitions[pairs] @ merging,
            representative[pair_class[self.taken]],
            terminal and replace(terminal, probabilities=terminal.probabilities[pairs]),
        )

    def _compute_bisimulation(
        self, labels: list[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each state's block, one state per block, and each pair's equivalence class."""
        rng, state, label = (
            np.random.default_rng(0),
            self.legal.state,
            find_distinct_rows(labels)[0],
        )
        block, count = np.zeros(len(self.facts), dtype=int), 1
        while True:
            signature = _hash_distributions(self.transitions, block)
            pair_class, examples = find_distinct_rows([block[state], label, signature])
            hashes = rng.integers(2**62, size=len(examples))
            block, representatives = find_distinct_rows(
                [block, np.add.reduceat(hashes[pair_class], self.first_pair)]
            )
            if len(representatives) == count:
                return block, representatives, pair_class
            count = len(representatives)


def ground_pairs(facts: Facts) -> GroundActions:
    """Return the legal pairs of `facts`, with patterns over every atom that a reward may read."""
    return ground_atoms(facts, list_atoms(facts.vocabulary, numeric=True))


def normalize_logits(logits: np.ndarray, starts: np.ndarray, segment: np.ndarray) -> np.ndarray:
    """Return the log-softmax within each segment, given their starts and each entry's segment."""
    shifted = logits - np.maximum.reduceat(logits, starts)[segment]
    return shifted - np.log(np.add.reduceat(np.exp(shifted), starts))[segment]


def _hash_distributions(probabilities: sparse.csr_array, classes: np.ndarray) -> np.ndarray:
    """Return equal numbers for the rows that give equal probability to each class of columns."""
    salts = np.random.default_rng(0).random(classes.max() + 1)
    return (probabilities @ salts[classes]).round(_SIGNATURE_DIGITS)
