"""What the transitions leave unidentified, and how a reward's policy compares with the expert."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from logic_reward.reward.anchor import NotIdentifiedError
from logic_reward.reward.mdp import TabularMDP
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.rules.reward_rules import UNBOUNDED, RewardRules, is_undetermined

_MAX_HORIZON = 1000
_TRUNCATED_CAUSE = (
    "it is taken only in the last row of truncated episodes, so its successor is unknown"
)


def compute_placeholders(
    batch: TransitionBatch, rewards: np.ndarray
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Return a reward and a note for each action schema that has no observed transition.

    The odds of that reward are 1/N of those of the lowest of the `[N]` estimated `rewards`.
    """
    group, placeholders, notes = batch.group, {}, []
    schema = group.facts.layout.schema[group.actions]
    placeholder = float(np.nanmin(rewards, initial=0) - np.log(len(rewards)))
    for index, action in enumerate(group.facts.vocabulary.schemas):
        if index not in schema[group.has_successor]:
            cause = _TRUNCATED_CAUSE if index in schema else "it is never taken"
            placeholders[action.name] = placeholder
            notes.append(
                f"No estimate for {action.name!r}: {cause}. The net returns the placeholder "
                f"{placeholder:.3g}, so that a policy avoids it."
            )
    return placeholders, tuple(notes)


def apply_placeholders(rules: RewardRules, placeholders: Mapping[str, float]) -> RewardRules:
    """Replace the fitted terms of each action in `placeholders` by its placeholder reward."""
    tree = rules.tree
    terms = [*tree.actions, *(node.rule.action.name for node in tree)]
    intervals = (
        UNBOUNDED if action in placeholders else interval
        for index, (action, interval) in enumerate(zip(terms, rules.intervals, strict=True))
        if action not in placeholders or index < len(tree.intercepts)
    )
    nodes = tuple(node for node in tree if node.rule.action.name not in placeholders)
    intercepts = tuple((dict(tree.intercepts) | dict(placeholders)).items())
    return replace(
        rules,
        tree=replace(tree, nodes=nodes, intercepts=intercepts),
        intervals=tuple(intervals),
        unidentified_actions=tuple(placeholders),
    )


def check_terms(rules: RewardRules) -> None:
    """Raise if the data determine neither the sign nor the size of most free weights."""
    if rules.rejected or rules.is_optimal_expert:
        return
    terms = zip(rules.weights, rules.intervals, strict=True)
    free = {term: bounds for term, bounds in terms if bounds[0] < bounds[1] and bounds != UNBOUNDED}
    undetermined = [term for term, bounds in free.items() if is_undetermined(bounds)]
    if undetermined and 2 * len(undetermined) >= len(free):
        low, high = free[undetermined[0]]
        raise NotIdentifiedError(
            f"No reward is identified: the data determine neither the sign nor the size of "
            f"{len(undetermined)} of {len(free)} weights. That of `{undetermined[0]}` lies between "
            f"{low:.3g} and {high:.3g}. Record more decisions, in states where several actions are "
            "taken, or lower gamma."
        )


def describe_optimal_policy(batch: TransitionBatch, mdp: TabularMDP, rewards: np.ndarray) -> str:
    """Return a note on how the optimal policy of `[R]` rewards compares with the expert."""
    policy, group = mdp.solve_optimal_policy(rewards, batch.gamma), batch.group
    state = mdp.legal.state[mdp.taken]
    chance = (mdp.build_policy_matrix(mdp.uniform_policy) @ (policy > 0))[state].mean()
    note = (
        f"Optimal policy: {(policy[mdp.taken] > 0).mean():.0%} of the expert's choices are "
        f"optimal, against {chance:.0%} of random ones."
    )
    is_first = group.step == 0
    if not mdp.can_terminate or is_first.all() or not is_first.any():
        return note
    horizon = min(int(group.step.max()) + 1, _MAX_HORIZON)
    survival, step_matrix = np.ones(len(mdp.facts)), mdp.build_policy_matrix(policy)
    for _ in range(horizon):
        survival = step_matrix @ (mdp.transitions @ survival)
    rate = abs(1 - survival[state[is_first]].mean())
    expert_rate = (group.terminated & (group.step < horizon)).sum() / is_first.sum()
    return (
        f"{note} It ends {rate:.0%} of episodes within {horizon} steps, and the expert "
        f"{expert_rate:.0%}."
    )
