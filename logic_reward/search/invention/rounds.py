"""The invention loop: fit a tree, offer it the candidates that its residuals rank first, refit."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from logic_reward.data.choice_sets import build_choice_sets
from logic_reward.data.dataset import DecisionDataset
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.predicates.definitions import define_predicate
from logic_reward.rules.predicates.expressions import Expression, build_expression
from logic_reward.rules.tree import Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.invention.candidates import CandidateEnumerator
from logic_reward.search.invention.config import InventionConfig
from logic_reward.search.invention.residuals import ResidualRanker
from logic_reward.search.invention.sample import select_states
from logic_reward.search.local_search import search_rules


def invent_predicates(
    dataset: DecisionDataset,
    constraints: Constraints,
    seed: int,
    config: InventionConfig | None = None,
) -> list[Expression]:
    """Return the expressions that the best tree for `dataset` uses, shortest first."""
    if not any(schema.arity for schema in dataset.vocabulary.schemas):
        raise ValueError(
            "Predicates are invented from relations among objects, but no action of "
            f"{dataset.vocabulary.name} takes an object."
        )
    config = config or InventionConfig()
    rng, trees = np.random.default_rng(seed), list[Tree]()
    names: dict[Expression, str] = {}
    for subsample in _iter_subsamples(dataset, config.steps_by_stage, rng):
        stage = _InventionStage(subsample, constraints, config, names, rng)
        trees = [stage.run_rounds(stage.fit_tree([], *trees))]
    used = stage.list_expressions(trees[0])
    # A rule cannot state r(X,X), but a goal may require it of every X, and a head can then name it.
    return used + [
        build_expression("itself", found) for found in used if found.name == "same_count"
    ]


def _iter_subsamples(
    dataset: DecisionDataset, step_counts: tuple[int, ...], rng: np.random.Generator
) -> Iterator[DecisionDataset]:
    for step_count in step_counts:
        if len(dataset) <= step_count:
            yield dataset
            return
        episodes = np.unique(dataset.episode)
        count = math.ceil(len(episodes) * step_count / len(dataset))
        yield dataset.select_rows(
            np.isin(dataset.episode, rng.choice(episodes, count, replace=False))
        )


class _InventionStage:
    """Fits trees to one dataset, with changing sets of candidate predicates.

    `names` is shared by all stages, so that one stage's tree can start the next.
    """

    def __init__(
        self,
        dataset: DecisionDataset,
        constraints: Constraints,
        config: InventionConfig,
        names: dict[Expression, str],
        rng: np.random.Generator,
    ) -> None:
        self._dataset, self._constraints, self._names, self._rng = dataset, constraints, names, rng
        self._config = config
        self._given = [
            Expression(predicate.name, predicate.arity)
            for predicate in dataset.vocabulary.offered
            if predicate.arity and not predicate.numeric and predicate.name not in constraints.bans
        ]

    def run_rounds(self, tree: Tree) -> Tree:
        """Add predicates until none helps, then prune, and continue if that changed the tree.

        Several rules over weak predicates can absorb the residuals that would reveal a better one.
        """
        learned: list[Expression] = []
        for _ in range(self._config.max_rounds):
            used = self.list_expressions(tree)
            learned = [expression for expression in learned if expression not in used] + used
            previous, tree = tree, self.fit_tree(self._find_candidates(tree, learned), tree)
            if set(previous.rules) == set(tree.rules):
                tree = self._prune_predicates(tree)
                if set(previous.rules) == set(tree.rules):
                    return tree
        return self._prune_predicates(tree)

    def _prune_predicates(self, tree: Tree) -> Tree:
        """Search again without each invented predicate, since removing one takes several edits."""
        for expression in reversed(self.list_expressions(tree)):
            if expression in (used := self.list_expressions(tree)):
                alternative = self.fit_tree([other for other in used if other != expression])
                tree = self.fit_tree([], tree, alternative)
        return tree

    def fit_tree(self, candidates: list[Expression], *start: Tree) -> Tree:
        kept = [expression for tree in start for expression in self.list_expressions(tree)]
        dataset = self._extend_dataset([*kept, *candidates])
        evaluator = CandidateEvaluator(dataset, ChoiceLikelihood(), self._constraints)
        return evaluator.to_tree(
            search_rules(evaluator, start=[t.rules for t in start], proposers=())
        )

    def list_expressions(self, tree: Tree) -> list[Expression]:
        mentioned = {atom.name for atom in tree.atoms}
        used = (expression for expression, name in self._names.items() if name in mentioned)
        return sorted(used, key=lambda expression: expression.size)

    def _find_candidates(self, tree: Tree, learned: list[Expression]) -> list[Expression]:
        dataset, config = self._extend_dataset(self.list_expressions(tree)), self._config
        losses = ChoiceLikelihood().compute_tree_losses(
            tree, build_choice_sets(dataset, tree.atoms)
        )
        # If the states must be subsampled, prefer those on which the tree is least certain.
        priority = self._rng.random(len(losses)) * (config.min_priority + np.minimum(losses, 1))
        sample = select_states(dataset, priority, config.max_object_pairs)
        enumerator = CandidateEnumerator(sample.evaluator, self._given, learned, config)
        ranker = ResidualRanker(sample, tree, config)
        ranks = ranker.rank_candidates(enumerator.iter_concepts(), 1)
        ranks |= ranker.rank_candidates(enumerator.iter_relations(), 2)
        ranked = sorted(ranks, key=lambda found: (ranks[found], found.size))
        return ranked[: config.candidates_per_round]

    def _extend_dataset(self, expressions: list[Expression]) -> DecisionDataset:
        """Return the dataset with these expressions offered after the given predicates."""
        base = self._dataset.vocabulary
        vocabulary = base.only(predicate.name for predicate in base.offered)
        for expression in sorted(dict.fromkeys(expressions), key=lambda found: found.size):
            name = self._names.setdefault(expression, f"candidate {len(self._names)}")
            vocabulary.add_predicate(define_predicate(name, expression))
        return self._dataset.replace_vocabulary(vocabulary)
