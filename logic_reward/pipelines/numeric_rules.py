"""Learn rules over an env's numeric features: refined thresholds, or linear rules if they pay."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from logic_reward.data.choice_sets import build_choice_sets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.envs import AnyEnv
from logic_reward.data.tables.predicates import extend_vocabulary
from logic_reward.data.trajectories.rollouts import can_step
from logic_reward.deadline import is_past_deadline, share_remaining_time
from logic_reward.metrics.episodes import compute_decision_likelihoods
from logic_reward.parallel import map_in_parallel
from logic_reward.pipelines.warm_start import make_training_evaluator
from logic_reward.rules.complexity import count_numbers
from logic_reward.rules.predicates.columns import Column
from logic_reward.rules.predicates.conditions import find_numeric_columns
from logic_reward.rules.sizes import SizeRow, SizeTable
from logic_reward.rules.tree import Tree
from logic_reward.search.arrangement.arranger import TreeArranger
from logic_reward.search.config import RuleSettings
from logic_reward.search.linear.config import LINEAR
from logic_reward.search.linear.features import FeatureMap, select_columns
from logic_reward.search.linear.growth import fit_fixed_rules
from logic_reward.search.linear.model import LinearRules
from logic_reward.search.linear.problem import LinearProblem
from logic_reward.search.linear.proposals import propose_linear_rules
from logic_reward.search.local_search import search_rules
from logic_reward.search.thresholds import ThresholdRefiner
from logic_reward.selection.halving import run_successive_halving
from logic_reward.selection.linear_rollouts import LinearRollouts
from logic_reward.selection.rollout_evaluator import Labeller
from logic_reward.selection.significance import is_significant_gain

# Lets the penalties rank candidates that all reproduce the expert's episodes.
_MIN_DISTANCE = 0.01


@dataclass(frozen=True, eq=False)
class NumericFit:
    """The decisions in a vocabulary with the new predicates, and a linear tree if one was found."""

    dataset: DecisionDataset
    tree: Tree | None = None
    size_table: SizeTable = SizeTable()  # noqa: RUF009


def fit_numeric_rules(
    env: AnyEnv,
    dataset: DecisionDataset,
    settings: RuleSettings,
    seed: int,
    labeller: Labeller | None = None,
    n_jobs: int | None = 1,
) -> NumericFit:
    """Search for linear rules, and keep them if they explain a sample better than thresholds do.

    Args:
        env: The env for rollouts. Its reward is not read.
        dataset: The demonstrations, with their folds.
        settings: The search options.
        seed: Fixes every random draw.
        labeller: If given, each search after the first also fits the expert's actions in the
            states that the previous one's rules visited (DAgger).
        n_jobs: The number of searches, or of candidates' rollouts, that joblib runs at once.
    """
    vocabulary, has_pinned_term = dataset.vocabulary, any(r.per_unit for r in settings.pins)
    training = dataset.select_rows(~dataset.folds.is_held_out)
    columns = []
    if any(predicate.numeric for predicate in vocabulary.offered) and _is_flat(dataset):
        columns = select_columns(find_numeric_columns(vocabulary, settings.bans), training, seed)
    if not columns or not settings.warm_start:
        return NumericFit(dataset)
    search, rng = _LinearSearch(training, columns, settings), np.random.default_rng([seed, 2])
    rows, problem = search.sample_problem(rng)
    with share_remaining_time(1 / 3):
        is_allowed = (
            _allows_linear_rules(settings) and len(vocabulary.schemas) <= LINEAR.max_outputs
        )
        candidates = search.propose_rules(problem, rng) if is_allowed else []
    if not (has_pinned_term and candidates):
        sample = training.select_rows(np.isin(np.arange(len(training)), rows))
        with share_remaining_time(1 / 4):
            sample, tree, mdl_score = _fit_thresholds(sample, settings)
        if not (candidates and search.is_better(candidates[0], problem, tree, mdl_score, sample)):
            return NumericFit(dataset.replace_vocabulary(sample.vocabulary))
    rollouts = LinearRollouts(env, training, columns, search.features)
    can_run = can_step(env)

    def repeat_search(index: int) -> list[_Candidate]:
        if is_past_deadline():
            return []
        search_rng = np.random.default_rng([seed, 2, index])
        # A noise term absorbs an expert's random actions, but also its rare, decisive ones.
        return search.propose_rules(
            search.sample_problem(search_rng)[1], search_rng, index % 2 == 0
        )

    def compute_costs(remaining: Sequence[_Candidate]) -> np.ndarray:
        rounded = [candidate.rounded for candidate in remaining]
        return _compute_costs(remaining, rollouts.compute_distances(rounded, rng, n_jobs))

    results, indices = [candidates], range(1, LINEAR.search_count)
    with share_remaining_time(1 / 2):
        if labeller and can_run:
            for index in indices:
                latest = results[-1] or candidates
                search.add_visited_states(latest[0].rounded, rollouts, labeller, rng)
                results.append(repeat_search(index))
        else:
            results += map_in_parallel(repeat_search, indices, n_jobs)
    candidates = [candidate for result in results for candidate in result]
    best = run_successive_halving(candidates, compute_costs, 2) if can_run else candidates[0]
    return _build_result(dataset, search.features, best, candidates)


@dataclass(frozen=True, eq=False)
class _Candidate:
    scaled: LinearRules
    rounded: LinearRules
    number_count: int
    gain: float
    """The fall in loss per decision, from the model without rules."""


class _LinearSearch:
    """Proposes linear rules for samples of the training decisions."""

    def __init__(
        self, training: DecisionDataset, columns: Sequence[Column], settings: RuleSettings
    ) -> None:
        self._vocabulary, self._distribution = training.vocabulary, training.distribution
        self._settings = settings
        self._observations = np.concatenate([b.facts.observations for b in training.batches])
        self._actions = np.concatenate([batch.actions for batch in training.batches])
        self.features = FeatureMap(training.vocabulary, columns, settings.pins, self._observations)

    def sample_problem(self, rng: Generator) -> tuple[np.ndarray, LinearProblem]:
        """Return the indices of a sample of the decisions, and the sample."""
        rows = np.sort(rng.permutation(len(self._actions))[: LINEAR.sample_size])
        return rows, self.features.build_problem(self._observations[rows], self._actions[rows])

    def propose_rules(
        self, problem: LinearProblem, rng: Generator, has_noise: bool = True
    ) -> list[_Candidate]:
        vocabulary, max_rules = self._vocabulary, self._settings.max_rules
        fixed = fit_fixed_rules(
            problem,
            self._distribution,
            len(vocabulary.schemas),
            self.features.pinned_outputs,
            has_noise,
        )
        candidates = []
        for rules in propose_linear_rules(problem, fixed, max_rules, rng):
            rounded = self.features.round_rules(rules, problem)
            tree, predicates = self.features.build_tree(rounded)
            count = count_numbers(tree, extend_vocabulary(vocabulary, predicates))
            gain = (fixed.loss - rules.loss) / len(problem.actions)
            candidates.append(_Candidate(rules, rounded, count, gain))
        return candidates

    def is_better(
        self,
        candidate: _Candidate,
        problem: LinearProblem,
        tree: Tree,
        mdl_score: float,
        sample: DecisionDataset,
    ) -> bool:
        """Thresholds read best, so linear rules must win by more than chance."""
        rules = candidate.scaled
        losses = problem.compute_losses(rules, rules.compute_scores(problem.features))
        gains = -compute_decision_likelihoods(tree, sample) - losses
        return rules.mdl_score < mdl_score and is_significant_gain(gains, sample.folds.cluster)

    def add_visited_states(
        self, rules: LinearRules, rollouts: LinearRollouts, labeller: Labeller, rng: Generator
    ) -> None:
        """Add about one sample's worth of the states that `rules` visit, with their labels."""
        count = len(self._actions) + LINEAR.sample_size
        while len(self._actions) < count and not is_past_deadline():
            for episode in rollouts.run_episodes(rules, int(rng.integers(2**30))):
                actions = self._distribution.encode_actions(labeller(episode.observations[:-1]))
                self._observations = np.concatenate([self._observations, episode.observations[:-1]])
                self._actions = np.concatenate([self._actions, actions])


def _compute_costs(candidates: Sequence[_Candidate], distances: np.ndarray) -> np.ndarray:
    """Raise `[candidates, episodes]` distances for each number, and for a worse fit."""
    counts, gains = np.transpose([(other.number_count, other.gain) for other in candidates])
    misfits = 1 - gains / max(1e-9, gains.max())
    penalties = LINEAR.number_price * counts + LINEAR.misfit_price * misfits
    return (distances + _MIN_DISTANCE) * (1 + penalties[:, None])


def _is_flat(dataset: DecisionDataset) -> bool:
    """Return whether every action is always legal, and takes no arguments."""
    return not any(schema.arity or schema.legal for schema in dataset.vocabulary.schemas)


def _allows_linear_rules(settings: RuleSettings) -> bool:
    """A linear rule has two literals and its own weight, and the generator cannot sample it."""
    is_default_energy = settings.hinge and not settings.shared_weight and settings.top_k == 1
    return settings.linear and settings.polish and settings.max_literals > 1 and is_default_energy


def _fit_thresholds(
    sample: DecisionDataset, settings: RuleSettings
) -> tuple[DecisionDataset, Tree, float]:
    """Return the sample with the refined thresholds in its vocabulary, their tree and its score."""
    evaluator = make_training_evaluator(sample, settings)
    best = search_rules(evaluator, proposers=())
    if sample.distribution.is_single_choice and len(sample.batches) == 1:
        refiner = ThresholdRefiner(sample, settings)
        rules = refiner.refine_rules(evaluator.to_tree(best))
        sample = sample.replace_vocabulary(refiner.vocabulary)
        evaluator = make_training_evaluator(sample, settings)
        best = search_rules(evaluator, start=[rules], proposers=())
    return sample, evaluator.to_tree(best), best.mdl_score


def _build_result(
    dataset: DecisionDataset,
    features: FeatureMap,
    best: _Candidate,
    candidates: Sequence[_Candidate],
) -> NumericFit:
    """The size table has `best`, and the candidate of lowest loss of each other size."""
    vocabulary, trees = dataset.vocabulary, dict[int, Tree]()
    for candidate in (best, *sorted(candidates, key=lambda c: -c.gain)):
        tree, predicates = features.build_tree(candidate.rounded)
        if trees.setdefault(len(tree), tree) is tree:
            vocabulary = extend_vocabulary(vocabulary, predicates)
    dataset = dataset.replace_vocabulary(vocabulary)
    components = dataset.select_rows(~dataset.folds.is_held_out).split_components()
    held_out, rows = dataset.select_rows(dataset.folds.is_held_out), []
    for _, flat_tree in sorted(trees.items()):
        choice_sets = build_choice_sets(components, flat_tree.atoms)
        tree = TreeArranger(components, choice_sets).arrange_tree(flat_tree)
        loss = (
            -float(compute_decision_likelihoods(tree, held_out).mean()) if len(held_out) else None
        )
        rows.append(SizeRow(tree, loss, ()))
    table = SizeTable(tuple(rows), next(iter(trees)))
    return NumericFit(dataset, table[next(iter(trees))].tree, table)
