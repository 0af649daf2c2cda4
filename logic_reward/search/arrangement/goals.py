"""Infer the conditions of a goal from the states that satisfy it."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from logic_envs import Facts
from logic_reward.data.dataset import DecisionDataset


@dataclass(frozen=True)
class Subgoal:
    """A subgoal is a literal, without arguments, that the goal or a rule requires."""

    predicate: str
    positive: bool = True
    guard: str | None = None
    """If set, the literal is required only of the objects that satisfy this predicate."""


def find_goal_conditions(dataset: DecisionDataset) -> list[Subgoal]:
    """Return the goal, and the literals true in every goal state and in at most half of the others.

    The literals have the form "all objects are P" if such a P exists, and otherwise "all G are P".
    """
    vocabulary = dataset.vocabulary
    if vocabulary.goal is None:
        return []
    predicates = [predicate for predicate in vocabulary.offered if not predicate.numeric]
    unguarded = [
        Subgoal(predicate.name) for predicate in predicates if predicate.name != vocabulary.goal
    ]
    guarded = [
        Subgoal(required.name, guard=guard.name)
        for required, guard in permutations(predicates, 2)
        if required.arity == guard.arity > 0
    ]
    for candidates in (unguarded, guarded):
        if conditions := [
            subgoal
            for subgoal in candidates
            if _is_goal_condition(subgoal, dataset, vocabulary.goal)
        ]:
            return [Subgoal(vocabulary.goal), *conditions]
    return [Subgoal(vocabulary.goal)]


def _is_goal_condition(subgoal: Subgoal, dataset: DecisionDataset, goal: str) -> bool:
    is_satisfied = np.concatenate(
        [_evaluate_subgoal(subgoal, batch.successors) for batch in dataset.batches]
    )
    is_goal = np.concatenate([batch.successors[goal] for batch in dataset.batches])
    is_rare_elsewhere = 2 * is_satisfied[~is_goal].sum() <= (~is_goal).sum()
    return bool(is_goal.any() and is_satisfied[is_goal].all() and is_rare_elsewhere)


def _evaluate_subgoal(subgoal: Subgoal, facts: Facts) -> np.ndarray:
    violated = ~facts[subgoal.predicate]
    if subgoal.guard:
        violated &= facts[subgoal.guard]
    if violated.ndim == 3:
        violated = (violated & facts.present[:, None, :]).any(axis=2)
    if violated.ndim == 2:
        violated = (violated & facts.present).any(axis=1)
    return ~violated
