"""Add a more general rule beneath one that the goal depends on.

An invented predicate may hold for some action in every demonstrated state, and for none in a larger
one. If the goal is unreachable without a rule, but reachable when one of its invented literals is
generalised, then the literal is a preference and the general rule is added.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product

import numpy as np

from logic_envs import Vocabulary
from logic_reward.rules.predicates.definitions import get_expression
from logic_reward.rules.rule import Literal, Rule
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.selection.rollout_evaluator import RolloutEvaluator

_MAX_CANDIDATES = 3
# Of the rule's weight. Where it is active alone, a fallback must still outweigh the weaker rules.
_WEIGHT_SHARES = (0.5, 0.9)


def add_fallback_rules(
    tree: Tree, evaluator: CandidateEvaluator, rollouts: RolloutEvaluator
) -> Tree:
    """Return the tree with the fallback rules that it needs; the same object if there are none."""
    extended, vocabulary = tree, evaluator.dataset.vocabulary
    for node in tree if rollouts.checks_goal else ():
        is_free = node.rule not in evaluator.constraints.pins
        has_room = len(extended) < evaluator.constraints.max_rules
        if (
            is_free
            and has_room
            and any(_is_invented(lit, vocabulary) for lit in node.rule.literals)
        ):
            extended = _add_fallback_rule(extended, node, evaluator, rollouts)
    return tree if extended is tree else evaluator.arrange_tree(extended)


def _add_fallback_rule(
    tree: Tree, node: Node, evaluator: CandidateEvaluator, rollouts: RolloutEvaluator
) -> Tree:
    others, success_rate = _replace_node(tree, node), rollouts.compute_success_rate(tree)
    if success_rate and rollouts.compute_success_rate(others) >= success_rate:
        return tree
    general_rules = _generalize_rule(node.rule, others, evaluator)[:_MAX_CANDIDATES]
    for rule, share in product(general_rules, _WEIGHT_SHARES):
        fallback = Node(rule, node.weight * share)
        # Both are active wherever the rule was, so those actions keep their scores.
        both = _replace_node(tree, node, Node(node.rule, node.weight - fallback.weight), fallback)
        variants = _replace_node(tree, node, fallback), both
        if all(0 < rollouts.compute_success_rate(variant) >= success_rate for variant in variants):
            return both
    return tree


def _generalize_rule(rule: Rule, others: Tree, evaluator: CandidateEvaluator) -> list[Rule]:
    """Return the rule with an invented literal removed or weakened, the most specific first."""
    vocabulary = evaluator.dataset.vocabulary
    replacements = [
        literal
        for literal in evaluator.pools[rule.action].literals
        if literal.atom.name in others.predicates or not _is_invented(literal, vocabulary)
    ]
    base_rules = [
        rule.remove_literal(lit) for lit in rule.literals if _is_invented(lit, vocabulary)
    ]
    rules = [base_rule for base_rule in base_rules if base_rule.literals]
    rules += [
        base_rule.add_literal(lit)
        for base_rule in base_rules
        for lit in replacements
        if base_rule.can_add(lit)
    ]
    specific, general = evaluator.compute_activations([rule]), evaluator.compute_activations(rules)
    is_general = (general >= specific).all(axis=0) & (general > specific).any(axis=0)
    coverage = evaluator.choice_sets.pattern_counts.sum(axis=0) @ general
    # Among rules with equal activations, the first is the shortest.
    _, distinct = np.unique(coverage[is_general], return_index=True)
    return [rules[index] for index in np.flatnonzero(is_general)[distinct]]


def _is_invented(literal: Literal, vocabulary: Vocabulary) -> bool:
    return get_expression(vocabulary.predicates[literal.atom.name]) is not None


def _replace_node(tree: Tree, old: Node, *new: Node) -> Tree:
    return replace(tree, nodes=(*(node for node in tree if node is not old), *new))
