"""Rules as a linear model of the rewards of an MDP's pairs, and their weights with intervals.

A rule over the state is a rule for a pseudo-action, which has one pattern per distinct state. The
search therefore treats it like any other rule.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse, stats

from logic_reward.reward.anchor import Anchor
from logic_reward.reward.mdp import TabularMDP
from logic_reward.rules.evaluate import compute_activations
from logic_reward.rules.patterns import Patterns, find_distinct_rows
from logic_reward.rules.reward_rules import NEXT_STATE, STATE, RewardRules
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.evaluator import RuleSet

_MIN_PERCENTILE_RESAMPLES = 100
ActionTerms = Literal["none", "intercepts", "rules"]
"""The terms that may depend on the action. Rules come with intercepts."""


@dataclass(frozen=True, eq=False)
class RewardBasis:
    """The `[R]` rewards are `matrix @ scores + offset`, for the `[P]` scores of `patterns`."""

    patterns: Patterns
    matrix: sparse.csr_array
    offset: np.ndarray

    def build_features(self, rules: RuleSet) -> np.ndarray:
        """Return the `[R, actions + rules]` derivatives of the rewards by the weights."""
        return self.matrix @ build_design_matrix(rules, self.patterns)


def build_anchored_basis(mdp: TabularMDP, anchor: Anchor) -> RewardBasis:
    """Return a basis of action rules, which do not apply to the anchor's pairs."""
    known, patterns = mdp.compute_known_rewards(anchor), mdp.legal.patterns
    matrix = build_indicators(mdp.legal.pattern, len(patterns), np.isnan(known))
    return RewardBasis(patterns, matrix, np.nan_to_num(known))


def build_state_basis(mdp: TabularMDP, action_terms: ActionTerms) -> RewardBasis:
    """Return a basis of state rules, and of the given terms for each action.

    Without termination, r(s) and γ r(s') differ by potential-based shaping, so one of them
    suffices. Only r(s') can distinguish terminal states, so it is used if any is observed.
    """
    patterns, pattern = mdp.legal.patterns, mdp.legal.pattern
    if action_terms != "rules":
        schemas = np.arange(len(patterns.actions))
        pattern, zeros = patterns.schema[pattern], np.zeros((len(patterns.atoms), 1), np.float32)
        patterns = Patterns(patterns.actions, patterns.atoms, schemas, zeros, 0 * schemas)
    if mdp.terminal:
        action, parts = NEXT_STATE, [mdp.facts, mdp.terminal.facts]
        occupancy = sparse.hstack([mdp.transitions, mdp.terminal.probabilities], format="csr")
    else:
        action, parts = STATE, [mdp.facts]
        occupancy = build_indicators(mdp.legal.state, len(mdp.facts))
    values = np.zeros((len(patterns.atoms), occupancy.shape[1]), np.float32)
    for row, atom in zip(values, patterns.atoms, strict=True):
        if not atom.arguments:
            row[:] = np.concatenate([facts[atom.name] for facts in parts])
    context, examples = find_distinct_rows([np.zeros(values.shape[1]), *values])
    contexts = patterns.context_values.shape[1] + np.arange(len(examples))
    extended = Patterns(
        (*patterns.actions, action),
        patterns.atoms,
        np.append(patterns.schema, np.full(len(examples), len(patterns.actions))),
        np.hstack([patterns.context_values, values[:, examples]]),
        np.append(patterns.context_indices, contexts),
    )
    state_matrix = occupancy @ build_indicators(context, len(examples))
    action_matrix = build_indicators(pattern, len(patterns), action_terms != "none")
    matrix = sparse.hstack([action_matrix, state_matrix], format="csr")
    return RewardBasis(extended, sparse.csr_array(matrix), np.zeros(len(pattern)))


def build_indicators(
    columns: np.ndarray, column_count: int, values: np.ndarray | float = 1.0
) -> sparse.csr_array:
    """Return a matrix whose only entry in row i is `values[i]`, in column `columns[i]`."""
    entries = np.ones(len(columns)) * values, columns, np.arange(len(columns) + 1)
    return sparse.csr_array(entries, shape=(len(columns), column_count))


def build_design_matrix(rules: RuleSet, patterns: Patterns) -> np.ndarray:
    """Return the `[P, schemas + rules]` features of a score."""
    intercepts = np.eye(len(patterns.actions))[patterns.schema]
    return np.hstack([intercepts, compute_activations(rules, patterns)])


def build_reward_rules(
    actions: list[str],
    rules: RuleSet,
    activations: np.ndarray,
    weights: np.ndarray,
    intervals: np.ndarray,
) -> RewardRules:
    """Return the rules with their weights, the largest effect first.

    Args:
        actions: The names of the action schemas.
        rules: The rules.
        activations: `[N, actions + rules]`: the features of the observed steps.
        weights: `[actions + rules]`: the intercepts, then the rules' weights.
        intervals: `[actions + rules, 2]`.
    """
    effects = np.abs(weights) * np.where(activations.any(axis=0), np.abs(activations).max(0), 1)
    order = len(actions) + np.argsort(-effects[len(actions) :], kind="stable")
    shares = (activations != 0).mean(axis=0).tolist()
    values = (weights + 0.0).tolist()
    nodes = (Node(rules[index - len(actions)], values[index], shares[index]) for index in order)
    tree = Tree(tuple(nodes), tuple(zip(actions, values, strict=False)))
    bounds = intervals[[*range(len(actions)), *order]] + 0.0
    return RewardRules(tree, tuple((low, high) for low, high in bounds.tolist()))


def compute_intervals(weights: np.ndarray, resampled: np.ndarray) -> np.ndarray:
    """Return `[K, 2]` 95% intervals for `[K]` weights from `[B, K]` bootstrap estimates.

    Percentiles are shifted by the bootstrap's median bias, so each interval contains its weight.
    With too few resamples for percentiles, the interval is Student's t.
    """
    if len(resampled) >= _MIN_PERCENTILE_RESAMPLES:
        low, median, high = np.percentile(resampled, [2.5, 50, 97.5], axis=0)
        return weights[:, None] + np.column_stack([low - median, high - median])
    spread = np.sqrt(((resampled - weights) ** 2).mean(axis=0))
    return weights[:, None] + np.outer(spread, stats.t.ppf([0.025, 0.975], len(resampled)))
