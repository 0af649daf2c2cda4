"""Distillation of soft rules into a tree by search. Rounding the memberships gives wrong rules."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from logic_reward.data.choice_sets import build_choice_sets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.likelihood import make_likelihood
from logic_reward.pipelines.warm_start import average_top_trees, search_with_generator
from logic_reward.rules.tree import Tree
from logic_reward.search.arrangement.arranger import TreeArranger
from logic_reward.search.config import RuleSettings
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.local_search import search_rules


def distill_tree(
    transitions: DecisionDataset, logits: np.ndarray, initial_tree: Tree, settings: RuleSettings
) -> Tree:
    """Return the tree that best explains actions sampled from `logits` in the observed states.

    Args:
        transitions: Observed transitions of one size, on which shares and heads are measured.
        logits: The `[N, actions]` scores to explain.
        initial_tree: The rules that are evaluated first.
        settings: The constraints on the tree, and the search options.
    """
    (group,) = transitions.batches
    rng, tree_generator = np.random.default_rng(0), TreeGenerator()
    actions = initial_tree.distribution.sample(logits, rng)
    sampled = replace(transitions, batches=(replace(group, actions=actions),))
    evaluator = CandidateEvaluator(sampled.split_components(), make_likelihood(sampled), settings)
    if settings.polish:
        search_rules(evaluator, start=[initial_tree.rules], proposers=())
    else:
        search_with_generator(evaluator, settings, tree_generator, rng, [initial_tree.rules])
    best = evaluator.arrange_tree(evaluator.to_tree(evaluator.best))
    tree = average_top_trees(best, evaluator, settings.top_k, tree_generator)
    components = transitions.split_components()
    is_legal = [
        batch.facts.legal[np.arange(len(batch)), batch.actions] for batch in components.batches
    ]
    legal = components.select_rows(np.concatenate(is_legal))
    return (
        TreeArranger(legal, build_choice_sets(legal, tree.atoms)).arrange_tree(tree)
        if len(legal)
        else tree
    )
