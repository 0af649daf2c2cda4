"""Repair a tree whose episodes fail, by adding labels for the states that they visit (DAgger)."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from logic_reward.data.dataset import DecisionBatch
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.deadline import is_past_deadline
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.tree import Tree
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules
from logic_reward.selection.config import ROLLOUT_CONFIG
from logic_reward.selection.recovery_paths import RecoveryGraph
from logic_reward.selection.rollout_evaluator import Labeller, RolloutEvaluator


def repair_tree(
    tree: Tree, evaluator: CandidateEvaluator, rollouts: RolloutEvaluator, max_rules: int
) -> Tree:
    """Return the flat tree of the round with the fewest failures. It has up to `max_rules`.

    The labels are the expert's if it can be queried, and otherwise lead back to its states.
    """
    dataset = evaluator.dataset.select_rows(evaluator.sample_weight > 0)
    constraints = replace(evaluator.constraints, max_rules=max_rules)
    graph, failure_counts = RecoveryGraph(dataset), dict[Tree, int]()
    for _ in range(ROLLOUT_CONFIG.max_rounds):
        weights = np.full(len(dataset), max(ROLLOUT_CONFIG.penalty_divisors))
        relaxed = CandidateEvaluator(dataset, evaluator.objective, constraints, weights)
        # The previous rules are often a local optimum, which treats the new labels as noise.
        search_rules(relaxed, proposers=())
        tree = relaxed.to_tree(search_rules(relaxed, start=[tree.rules], proposers=()))
        seed, failures = rollouts.sample_failures(tree)
        failure_counts[tree] = len(failures)
        if not failures or is_past_deadline():
            break
        if rollouts.labeller is None:
            graph.add_episodes([*failures, *rollouts.run_noisy_episodes(tree, seed)])
            labels = graph.label_paths(failures)
        else:
            labels = _query_expert(rollouts.labeller, failures)
        if not labels:
            break
        observations, actions = zip(*labels, strict=True)
        facts = dataset.vocabulary.facts(np.concatenate(observations))
        encoded = dataset.distribution.encode_actions(np.array(actions))
        batch = DecisionBatch.from_transitions(facts, encoded)
        if np.array_equal(score_actions(tree, facts).argmax(axis=1), encoded):
            break
        batch = batch.take(facts.legal[np.arange(len(batch)), batch.actions])
        dataset = replace(dataset, batches=(*dataset.batches, batch), assigned_folds=None)
    return min(reversed(failure_counts), key=failure_counts.__getitem__)


def _query_expert(labeller: Labeller, episodes: list[Trajectory]) -> list[tuple[np.ndarray, int]]:
    """Return each distinct observation, as a batch of one, with the expert's action."""
    labels = {}
    for episode in episodes:
        observations = episode.observations[:-1]
        for observation, action in zip(observations[:, None], labeller(observations), strict=True):
            labels[observation.tobytes()] = observation, action
    return list(labels.values())
