"""The discriminator of the adversarial loop, whose update is a search for rules."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from logic_envs import Facts
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.data.envs import AnyEnv
from logic_reward.metrics.episodes import compute_decision_likelihoods
from logic_reward.metrics.size_table import build_size_table
from logic_reward.objectives.choice import Adversarial
from logic_reward.objectives.likelihood import make_likelihood
from logic_reward.pipelines.warm_start import (
    average_top_trees,
    make_training_evaluator,
    run_warm_start,
)
from logic_reward.rules.distributions import OutputDistribution
from logic_reward.rules.sizes import SizeTable
from logic_reward.rules.tree import Tree
from logic_reward.search.config import RuleSettings
from logic_reward.search.evaluator import CandidateEvaluator, is_material_gain
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.local_search import search_rules
from logic_reward.selection.cross_validation import Selection
from logic_reward.selection.rollout import is_no_worse_in_rollouts
from logic_reward.selection.rollout_evaluator import RolloutEvaluator
from logic_reward.selection.significance import is_significant_gain

PolicyFunction = Callable[[Facts], tuple[OutputDistribution, np.ndarray]]
"""Maps facts to a policy's distribution and its `[N, outputs]` scores."""

_MAX_NEW_RULES = 2
# With `polish=False`, a search runs all of its rounds.
_N_ITER_NO_CHANGE = 2


@dataclass(frozen=True)
class DiscriminatorBatch:
    """The expert's and the policy's choices, with the objective that separates them."""

    dataset: DecisionDataset
    objective: Adversarial

    def compute_statistics(self, tree: Tree) -> dict[str, float]:
        """Return the discriminator's loss and accuracy under `tree`."""
        logits = compute_decision_likelihoods(tree, self.dataset) - self.objective.log_policy
        losses = np.logaddexp(0, np.where(self.objective.is_expert, -logits, logits))
        return {"disc_loss": float(losses.mean()), "disc_acc": float((losses < np.log(2)).mean())}

    def make_evaluator(self, constraints: RuleSettings) -> CandidateEvaluator:
        """Return the evaluator of a search: adversarial, or else of the expert's likelihood."""
        if self.dataset.distribution.is_single_choice:
            return CandidateEvaluator(self.dataset, self.objective, constraints)
        expert = self.dataset.select_rows(self.objective.is_expert)
        return CandidateEvaluator(expert.split_components(), make_likelihood(expert), constraints)


class Discriminator:
    """Holds the current tree, and searches for better ones. It never reads held-out episodes.

    Args:
        demonstrations: The expert's decisions.
        env: The env for rollouts.
        tree: The initial tree.
        settings: The search options.
        tree_generator: It is trained during the searches.
        rng: The source of every random draw.
    """

    def __init__(
        self,
        demonstrations: DecisionDataset,
        env: AnyEnv,
        tree: Tree,
        settings: RuleSettings,
        tree_generator: TreeGenerator,
        rng: np.random.Generator,
    ) -> None:
        self.demonstrations, self.tree = demonstrations.assign_folds(), tree
        self.settings, self.tree_generator, self.rng = settings, tree_generator, rng
        self._is_held_out = self.demonstrations.folds.is_held_out
        training = self.demonstrations.select_rows(~self._is_held_out)
        self.rollouts = RolloutEvaluator(env, training, int(rng.integers(2**31)))
        self.is_frozen = False
        """Whether searches are skipped, so that the tree stays as it is."""
        self._selection: Selection | None = None
        self._held_out_likelihoods: dict[Tree, float] = {}

    @cached_property
    def _evaluator(self) -> CandidateEvaluator:
        return make_training_evaluator(self.demonstrations, self.settings)

    def run_warm_start(self, n_jobs: int | None) -> None:
        """Fit rules to the demonstrations alone."""
        result = run_warm_start(
            self._evaluator, self.settings, self.tree_generator, self.rollouts, self.rng, n_jobs
        )
        self.tree, self._selection = result.tree, result.selection

    def build_size_table(self) -> SizeTable:
        """Return the warm start's trees and the current one; no rows without a warm start."""
        return build_size_table(self._selection, self.tree) if self._selection else SizeTable()

    def sample_expert_steps(self, count: int) -> DecisionDataset:
        """Return up to `count` of the training decisions."""
        rows = self.rng.permutation(np.flatnonzero(~self._is_held_out))[:count]
        return self.demonstrations.select_rows(np.isin(np.arange(len(self.demonstrations)), rows))

    def build_batch(
        self, expert: DecisionDataset, visited: Facts, policy: PolicyFunction
    ) -> DiscriminatorBatch:
        """Add as many of the policy's choices: half in its own states, and half in the expert's.

        With only the policy's states, a rule could separate the states and not the choices.
        """
        policy_states = visited.take(self.rng.permutation(len(visited))[: len(expert) // 2])
        shared = expert.select_rows(self.rng.permutation(len(expert)) >= len(policy_states))
        batches = list(expert.batches)
        log_probabilities = []
        for batch in batches:
            distribution, scores = policy(batch.facts)
            log_probabilities.append(distribution.log_prob(scores, batch.actions))
        for facts in filter(len, (policy_states, *(batch.facts for batch in shared.batches))):
            distribution, scores = policy(facts)
            actions = distribution.sample(scores, self.rng)
            # No rule changes the reward of an illegal action, so those samples are dropped.
            outputs = distribution.index_outputs(actions)
            is_legal = np.logical_and.reduce(np.take_along_axis(facts.legal, outputs, 1), axis=1)
            if is_legal.any():
                batches.append(
                    DecisionBatch.from_transitions(facts.take(is_legal), actions[is_legal])
                )
                log_probabilities.append(distribution.log_prob(scores, actions)[is_legal])
        dataset = DecisionDataset(
            expert.vocabulary, tuple(batches), distribution=expert.distribution
        )
        is_expert = np.arange(len(dataset)) < len(expert)
        return DiscriminatorBatch(
            dataset, Adversarial(is_expert, np.concatenate(log_probabilities))
        )

    def update_tree(self, batch: DiscriminatorBatch, max_rounds: int) -> bool:
        """Search for a tree that separates the batch. Return whether it replaced the current one.

        It must also explain the demonstrations significantly better. Transient errors of the policy
        therefore never become rules, and a saturated discriminator changes nothing.
        """
        if self.is_frozen:
            return False
        settings = self.settings
        max_rules = max(
            min(settings.max_rules, len(self.tree) + _MAX_NEW_RULES), len(settings.pins)
        )
        constraints = replace(settings, max_rules=max_rules)
        evaluator = batch.make_evaluator(constraints)
        search_rules(
            evaluator,
            self.rng,
            start=[self.tree.rules],
            proposers=[self.tree_generator.propose_trees],
            max_rounds=max_rounds,
            n_iter_no_change=_N_ITER_NO_CHANGE if settings.polish else max_rounds,
            size_radius=0,
            polish=settings.polish,
        )
        trees = [
            evaluator.arrange_tree(evaluator.to_tree(f)) for f in evaluator.best_by_size.values()
        ]
        best = min(trees, key=lambda tree: self._compute_mdl_terms(tree).sum())
        tree = average_top_trees(best, evaluator, settings.top_k, self.tree_generator)
        new, old = self._compute_mdl_terms(tree), self._compute_mdl_terms(self.tree)
        clusters = self._evaluator.dataset.folds.cluster[self._evaluator.sample_weight > 0]
        is_accepted = (
            is_material_gain(new.sum(), old.sum())
            and is_significant_gain(old - new, clusters)
            and is_no_worse_in_rollouts(tree, self.tree, self._evaluator, self.rollouts)
        )
        if is_accepted:
            self.tree = self._evaluator.arrange_tree(tree)
        return is_accepted

    def compute_held_out_log_likelihood(self, tree: Tree) -> float | None:
        """Return the mean over the held-out choices, or None if there are too few episodes."""
        if self._is_held_out.any() and tree not in self._held_out_likelihoods:
            held_out = self.demonstrations.select_rows(self._is_held_out)
            self._held_out_likelihoods[tree] = float(
                compute_decision_likelihoods(tree, held_out).mean()
            )
        return self._held_out_likelihoods.get(tree)

    def _compute_mdl_terms(self, tree: Tree) -> np.ndarray:
        """Return each training decision's loss plus an equal share of the description length."""
        (losses,) = self._evaluator.compute_tree_losses(
            [tree], np.flatnonzero(self._evaluator.sample_weight)
        )
        return losses + self._evaluator.compute_description_length(tree.rules) / len(losses)
