"""Sample trees from the pretrained network, and fine-tune it on their MDL scores."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.special import softmax

from logic_reward.rules.tree import Tree
from logic_reward.search.evaluator import CandidateEvaluator, FittedRuleSet, get_mdl_score
from logic_reward.search.generator.config import GENERATOR_CONFIG
from logic_reward.search.generator.decoding import END, Step, decode_tree
from logic_reward.search.generator.network import WEIGHTS_PATH, TreeNetwork

OptimiserFactory = Callable[[Iterable[torch.nn.Parameter]], torch.optim.Optimizer]


class TreeGenerator:
    """Proposes trees from p(tree | demonstrations), starting from the shipped weights.

    Args:
        optimiser: A function from the parameters to their optimiser. The default is Adam.
    """

    def __init__(self, optimiser: OptimiserFactory | None = None) -> None:
        # The random initial weights are replaced, so they must not advance the caller's generator.
        with torch.random.fork_rng(devices=[]):
            self.network = TreeNetwork()
        self.network.load_state_dict(load_file(WEIGHTS_PATH))
        self._make_optimiser = optimiser or partial(
            torch.optim.Adam, lr=GENERATOR_CONFIG.learning_rate
        )

    @cached_property
    def optimiser(self) -> torch.optim.Optimizer:
        return self._make_optimiser(self.network.parameters())

    def predict_tree(self, evaluator: CandidateEvaluator) -> FittedRuleSet:
        """Return the tree that takes the likeliest option at each step."""
        (empty,) = evaluator.fit([()])
        return decode_tree(evaluator, empty, lambda step: int(self._score_options(step).argmax()))

    def propose_trees(
        self, evaluator: CandidateEvaluator, rng: np.random.Generator
    ) -> list[FittedRuleSet]:
        """Complete random subsets of the best tree, and take one gradient step (Eq. 11).

        Returns:
            The best sample that differs from the best tree, if there is one.
        """
        best, samples = evaluator.best, list[FittedRuleSet]()
        features, masks, sample_indices = [], [], []

        def sample_option(step: Step) -> int:
            index = int((self._score_options(step) + rng.gumbel(size=len(step.options))).argmax())
            features.append(step.features)
            masks.append(np.arange(len(step.options)) == index)
            sample_indices.append(len(samples))
            return index

        for _ in range(GENERATOR_CONFIG.sample_count):
            removed_count = rng.integers(min(len(best), GENERATOR_CONFIG.max_new_rules) + 1)
            kept = [best.rules[index] for index in rng.permutation(len(best))[removed_count:]]
            (start,) = evaluator.fit([kept], best)
            samples.append(decode_tree(evaluator, start, sample_option))
        # Ranks make the step size independent of the amount of data, and their mean is a baseline.
        scores = np.array([sample.mdl_score for sample in samples])
        advantages = np.sign(scores - scores[:, None]).mean(axis=1)[sample_indices]
        if advantages.any():
            log_likelihoods = self.network.compute_log_likelihoods(features, masks)
            self.optimiser.zero_grad()
            (-log_likelihoods @ log_likelihoods.new_tensor(advantages)).backward()
            self.optimiser.step()
        return sorted((sample for sample in samples if sample is not best), key=get_mdl_score)[:1]

    def compute_tree_probabilities(
        self, evaluator: CandidateEvaluator, trees: Sequence[Tree]
    ) -> list[float]:
        """Return the probabilities of `trees`, normalised to sum to 1: the weights of Eq. 8."""
        return softmax([self._compute_log_probability(evaluator, tree) for tree in trees]).tolist()

    def _compute_log_probability(self, evaluator: CandidateEvaluator, tree: Tree) -> float:
        """A rule that decoding does not reach has the probability of its description length."""
        factors = []

        def select_target(step: Step) -> int:
            if not (mask := step.mask_options(tree.rules)).any():
                return END
            log_probabilities = np.where(mask, self._score_options(step), -np.inf)
            factors.append(np.logaddexp.reduce(log_probabilities))
            return int(log_probabilities.argmax())

        decoded = decode_tree(evaluator, evaluator.fit([()])[0], select_target)
        missing = [rule for rule in tree.rules if rule not in decoded.rules]
        return sum(factors) - evaluator.compute_description_length(missing)

    @torch.no_grad()
    def _score_options(self, step: Step) -> np.ndarray:
        return self.network(torch.from_numpy(step.features)[None])[0].numpy()
