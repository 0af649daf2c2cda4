"""Backward chaining: each rule becomes a child of the goal or rule whose condition it achieves."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.rules.evaluate import compute_activations
from logic_reward.rules.predicates.definitions import list_definitions
from logic_reward.rules.rule import Rule
from logic_reward.rules.text.formatting import round_weight
from logic_reward.rules.tree import Effect, Node, Tree
from logic_reward.search.arrangement.effects import EffectEstimator
from logic_reward.search.arrangement.goals import Subgoal, find_goal_conditions

Edge = tuple[Node, Node | None, Effect | None]
"""An edge holds a node, its parent (None for the root) and the effect that links them."""


class TreeArranger:
    """Assigns parents to the rules of flat trees, using only effects significant in `dataset`."""

    def __init__(self, dataset: DecisionDataset, choice_sets: ChoiceSets) -> None:
        self._dataset, self._choice_sets = dataset, choice_sets
        self._estimator = EffectEstimator(dataset)
        self._schemas = {schema.name: schema for schema in dataset.vocabulary.schemas}

    @cached_property
    def _goal_conditions(self) -> list[Subgoal]:
        return find_goal_conditions(self._dataset)

    def arrange_tree(self, flat_tree: Tree) -> Tree:
        """Return the same rules with shares, heads and parents, and weights rounded as printed."""
        activations = compute_activations(flat_tree.rules, self._choice_sets.patterns)
        is_active = activations[self._choice_sets.chosen] != 0
        step_masks = dict(zip(flat_tree.rules, is_active.T, strict=True))
        # Steps with one legal action, such as those at an absorbing goal, are not choices.
        is_choice = self._choice_sets.action_counts > 1
        nodes = [
            Node(
                node.rule,
                round_weight(node.weight),
                _compute_share(step_masks[node.rule], is_choice),
                other_weights=node.other_weights,
            )
            for node in sorted(flat_tree, key=lambda node: -abs(node.weight))
        ]
        preorder: list[Node] = []
        _append_subtree(self._assign_parents(nodes, step_masks), None, preorder)
        intercepts = tuple((name, round_weight(value)) for name, value in flat_tree.intercepts)
        vocabulary = self._dataset.vocabulary
        tree = replace(
            flat_tree, nodes=tuple(preorder), intercepts=intercepts, goal=vocabulary.goal
        )
        return replace(tree, definitions=list_definitions(tree.predicates, vocabulary))

    def _assign_parents(self, nodes: list[Node], step_masks: dict[Rule, np.ndarray]) -> list[Edge]:
        """Grow the tree from the goal, greedily adding the edge with the highest effect rate.

        A node that achieves no subgoal becomes a child of the root, with no effect.
        """
        edges: list[Edge] = []
        subgoals: list[tuple[Node | None, Subgoal]] = [
            (None, subgoal) for subgoal in self._goal_conditions
        ]
        unassigned = list(nodes)
        while candidates := [
            (node, parent, effect)
            for node in unassigned
            for parent, subgoal in subgoals
            for effect in self._iter_effects(subgoal, node.rule, step_masks[node.rule])
        ]:
            edge = max(candidates, key=lambda edge: (round(edge[2].follows, 1), -edge[2].base_rate))
            edges.append(edge)
            unassigned.remove(edge[0])
            subgoals += [(edge[0], subgoal) for subgoal in self._list_subgoals(edge[0].rule)]
        edges += [(node, None, None) for node in unassigned]
        return sorted(edges, key=lambda edge: nodes.index(edge[0]))

    def _iter_effects(
        self, subgoal: Subgoal, rule: Rule, step_mask: np.ndarray
    ) -> Iterator[Effect]:
        for head in self._estimator.iter_heads(subgoal.predicate, subgoal.positive, rule.action):
            effect = self._estimator.estimate_effect(head, step_mask)
            if effect and (
                subgoal.guard is None
                or self._estimator.is_associated(replace(head, predicate=subgoal.guard), step_mask)
            ):
                yield effect

    def _list_subgoals(self, rule: Rule) -> list[Subgoal]:
        preconditions = [Subgoal(name) for name in self._schemas[rule.action.name].preconditions]
        literals = (literal for literal in rule.literals if not literal.atom.numeric)
        return preconditions + [
            Subgoal(literal.atom.name, literal.positive) for literal in literals
        ]


def _compute_share(step_mask: np.ndarray, is_choice: np.ndarray) -> float:
    return float((step_mask & is_choice).sum() / max(is_choice.sum(), 1))


def _append_subtree(edges: list[Edge], root: Node | None, preorder: list[Node]) -> None:
    """Append the descendants of `root`, which is the last node of `preorder`, in pre-order."""
    root_index = len(preorder) - 1 if root else None
    for node, parent, effect in edges:
        if parent is root:
            preorder.append(replace(node, effect=effect, parent=root_index))
            _append_subtree(edges, node, preorder)
