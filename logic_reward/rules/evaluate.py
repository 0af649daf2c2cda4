"""Compute rule activations, and the action scores and probabilities of a tree."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache, reduce

import numpy as np

from logic_envs import Facts
from logic_reward.rules.distributions import Categorical
from logic_reward.rules.patterns import Patterns, ground_atoms
from logic_reward.rules.rule import Literal, Rule
from logic_reward.rules.text.formatting import format_node
from logic_reward.rules.tree import Tree

EPSILON = 0.5
"""The ε of Eq. 7. Activations are divided by it, so that a satisfied rule counts 1."""
_PAIRS_PER_BATCH = 2**18


def compute_activations(
    rules: Sequence[Rule], patterns: Patterns, *, hinge: bool = True
) -> np.ndarray:
    """Return `[P, rules]` activations, the summands of Eq. 7."""
    activations = np.zeros((len(rules), len(patterns)), dtype=np.float32)
    action_activations = iter_action_activations(rules, patterns, hinge=hinge)
    for row, rule, values in zip(activations, rules, action_activations, strict=True):
        row[patterns.get_action_indices(rule.action)[0]] = values
    return activations.T


def iter_action_activations(
    rules: Iterable[Rule], patterns: Patterns, *, hinge: bool = True
) -> Iterator[np.ndarray]:
    """Yield each rule's activations on the patterns of its own action.

    The hinge makes each activation a conjunction.
    """
    all_true = np.ones(patterns.context_values.shape[1], dtype=bool)
    # A search's candidates share most of their literals.
    get_truths = cache(lambda literal: patterns.evaluate_in_contexts(literal) != 0)
    for rule in rules:
        truths = [get_truths(literal) for literal in rule.literals if not literal.atom.numeric]
        if hinge:
            # max(1 - violated / ε, 0) is 1 where all literals hold, and 0 elsewhere.
            values = reduce(np.logical_and, truths, all_true)
        else:
            values = all_true - sum(~truth for truth in truths) / EPSILON
        if feature := rule.per_unit:
            values = values * patterns.evaluate_in_contexts(Literal(feature))
        yield values.take(patterns.get_action_indices(rule.action)[1])


def add_rule_scores(
    scores: np.ndarray,
    rules: Sequence[Rule],
    weights: Iterable[float],
    patterns: Patterns,
    *,
    hinge: bool = True,
) -> np.ndarray:
    """Return `[P]` scores plus the weighted activations of some rules."""
    scores = scores.astype(float)
    action_activations = iter_action_activations(rules, patterns, hinge=hinge)
    for rule, weight, values in zip(rules, weights, action_activations, strict=True):
        scores[patterns.get_action_indices(rule.action)[0]] += np.float64(weight) * values
    return scores


def score_patterns(tree: Tree, patterns: Patterns) -> np.ndarray:
    """Return the `[P]` negated energies."""
    intercepts = np.array([intercept for _, intercept in tree.intercepts])[patterns.schema]
    tree = tree.split_nodes()
    weights = (node.weight for node in tree)
    return add_rule_scores(intercepts, tree.rules, weights, patterns, hinge=tree.hinge)


def score_actions(tree: Tree, facts: Facts) -> np.ndarray:
    """Return the `[N, outputs]` negated energies, with -inf for an illegal action."""
    ground_actions = ground_atoms(facts, tree.atoms)
    return ground_actions.to_dense_scores(score_patterns(tree, ground_actions.patterns))


def compute_action_probabilities(tree: Tree, facts: Facts) -> np.ndarray:
    """Return the `[N, outputs]` softmax of the scores, mixed with uniform action noise."""
    if not isinstance(distribution := tree.distribution, Categorical):
        raise ValueError(f"Action probabilities need categorical actions, got {distribution}.")
    probabilities = np.empty(facts.legal.shape)
    for rows, batch in _iter_batches(facts):
        scores = score_actions(tree, batch)
        probabilities[rows] = distribution.compute_probabilities(scores, tree.noise)
    return probabilities


def compute_log_likelihoods(tree: Tree, facts: Facts, actions: np.ndarray) -> np.ndarray:
    """Return the `[N]` log-probabilities of encoded actions, with the tree's action noise."""
    distribution, values = tree.distribution, np.empty(len(facts))
    for rows, batch in _iter_batches(facts):
        scores = score_actions(tree, batch)
        if tree.noise and isinstance(distribution, Categorical):
            with np.errstate(divide="ignore"):
                scores = np.log(distribution.compute_probabilities(scores, tree.noise))
        values[rows] = distribution.log_prob(scores, actions[rows])
    return values


def find_active_rules(tree: Tree, facts: Facts, actions: np.ndarray) -> np.ndarray:
    """Return the `[N, rules]` mask of the rules active for `actions`; all False if illegal."""
    ground_actions = ground_atoms(facts, tree.atoms)
    is_active = compute_activations(tree.rules, ground_actions.patterns) != 0
    components = map(ground_actions.find_actions, tree.distribution.index_outputs(actions).T)
    masks = (
        is_active[ground_actions.pattern[pairs]] & legal[:, None] for pairs, legal in components
    )
    return reduce(np.logical_or, masks)


def explain_actions(tree: Tree, facts: Facts, actions: np.ndarray) -> list[str]:
    """Return a line for each action, with its active rule of highest weight."""
    lines = []
    for action, row in zip(actions, find_active_rules(tree, facts, actions), strict=True):
        nodes = [node for node, is_active in zip(tree, row, strict=True) if is_active]
        reason = format_node(max(nodes, key=lambda node: node.weight)) if nodes else "no rule fires"
        if tree.distribution.is_single_choice:
            text = facts.vocabulary.action_text(action, facts.object_count)
        else:
            text = np.array2string(tree.distribution.decode_actions(action), precision=3)
        lines.append(f"{text}: {reason}")
    return lines


def _iter_batches(facts: Facts) -> Iterator[tuple[slice, Facts]]:
    """Yield batches of `facts`, because grounding takes memory for every legal action."""
    batch_size = max(1, _PAIRS_PER_BATCH // facts.legal_counts.max(initial=1))
    for start in range(0, len(facts), batch_size):
        rows = slice(start, start + batch_size)
        yield rows, facts if batch_size >= len(facts) else facts.take(rows)
