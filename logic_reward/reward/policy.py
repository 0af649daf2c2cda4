"""Step 1 of PQR: a calibrated maximum-likelihood policy. PPO's has too little entropy."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn

from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.reward.linear import build_design_matrix
from logic_reward.reward.mlp import (
    MLP,
    compute_pattern_inputs,
    compute_state_inputs,
    to_tensor,
    train_module,
)
from logic_reward.reward.transition_batch import Choices, TransitionBatch
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules
from logic_reward.selection.cross_validation import search_and_validate


class Policy(ABC):
    """The expert's action probabilities, as a function of the state."""

    is_fitted = True
    """False for a user's source, which saw none of the steps and cannot be stored."""

    @abstractmethod
    def compute_log_probabilities(
        self, choices: Choices, anchor_schema: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the `[D]` log-probabilities of the chosen action, and those of the anchor."""

    @abstractmethod
    def refit_weights(self, batch: TransitionBatch, sample_weight: np.ndarray) -> Policy:
        """Return a policy of the same form, fitted with `[N]` sample weights."""

    def score_choices(self, choices: Choices) -> np.ndarray:
        """Return the `[D]` log-probabilities of the chosen actions."""
        schemas = choices.facts.layout.decode_schemas(choices.actions)
        return self.compute_log_probabilities(choices, schemas)[0]


@dataclass(frozen=True, eq=False)
class TreePolicy(Policy):
    """The softmax of a tree's scores, mixed with uniform action noise."""

    tree: Tree

    @classmethod
    def fit(cls, batch: TransitionBatch, max_rules: int) -> TreePolicy:
        """Search for a tree, and select its size on a validation fold."""
        constraints = Constraints(max_rules=max_rules)
        evaluator = CandidateEvaluator(batch.decisions, ChoiceLikelihood(), constraints)
        selection = search_and_validate(evaluator, batch.decisions.folds, ~batch.held_out)
        (fitted,) = evaluator.fit([selection.fitted.rules])
        return cls(evaluator.to_tree(fitted))

    @classmethod
    def fit_pilot(cls, batch: TransitionBatch) -> TreePolicy:
        """Search for a small tree. A held-out fifth of a rare action's steps could not size it."""
        evaluator = CandidateEvaluator(batch.decisions, ChoiceLikelihood(), Constraints())
        return cls(evaluator.to_tree(search_rules(evaluator, proposers=())))

    def compute_log_probabilities(
        self, choices: Choices, anchor_schema: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        anchored = replace(choices.sets, chosen=_find_anchor_patterns(choices.sets, anchor_schema))
        compute_losses = ChoiceLikelihood().compute_tree_losses
        return -compute_losses(self.tree, choices.sets), -compute_losses(self.tree, anchored)

    def refit_weights(self, batch: TransitionBatch, sample_weight: np.ndarray) -> TreePolicy:
        choice_sets = replace(batch.choices.sets, sample_weight=sample_weight)
        names = dict(self.tree.intercepts)
        features = build_design_matrix(self.tree.rules, choice_sets.patterns)
        fit = ChoiceLikelihood().fit(choice_sets.merge_duplicates(), features[None])
        values = fit.coefficients[0].tolist()
        nodes = tuple(map(Node, self.tree.rules, values[len(names) :]))
        intercepts = tuple(zip(names, values, strict=False))
        return TreePolicy(Tree(nodes, intercepts, noise=float(fit.noise[0])))


@dataclass(frozen=True, eq=False)
class NetworkPolicy(Policy):
    """An action's logit is a network of its atoms plus a per-schema network of the state."""

    action_network: MLP
    state_network: MLP

    @classmethod
    def fit(cls, batch: TransitionBatch, sample_weight: np.ndarray | None = None) -> NetworkPolicy:
        row_weights = np.ones(len(batch)) if sample_weight is None else sample_weight
        choice_sets = replace(
            batch.choices.sets, targets=batch.held_out[:, None], sample_weight=row_weights
        ).merge_duplicates()
        tensors, schemas = _TensorBatch(choice_sets), len(choice_sets.patterns.actions)
        policy = cls(MLP(tensors.patterns.numpy()), MLP(tensors.states.numpy(), schemas))
        held_out = choice_sets.targets[:, 0]
        loss_weights = to_tensor(
            np.stack([~held_out, held_out]) * choice_sets.sample_weight / row_weights.sum()
        )

        def compute_losses() -> tuple[Tensor, Tensor]:
            training_loss, validation_loss = (
                -loss_weights @ tensors.compute_log_probabilities(policy, choice_sets.chosen)[0]
            )
            return training_loss, validation_loss

        train_module(nn.ModuleList([policy.action_network, policy.state_network]), compute_losses)
        return policy

    @torch.no_grad()
    def compute_log_probabilities(
        self, choices: Choices, anchor_schema: int | np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        anchors = _find_anchor_patterns(choices.sets, anchor_schema)
        tensors = _TensorBatch(choices.sets)
        chosen, anchor = tensors.compute_log_probabilities(self, choices.sets.chosen, anchors)
        return chosen.double().numpy(), anchor.double().numpy()

    def refit_weights(self, batch: TransitionBatch, sample_weight: np.ndarray) -> NetworkPolicy:
        return NetworkPolicy.fit(batch, sample_weight)


class _TensorBatch:
    """Choice sets as tensors."""

    def __init__(self, choice_sets: ChoiceSets) -> None:
        self.patterns = to_tensor(compute_pattern_inputs(choice_sets.patterns))
        self.states = to_tensor(compute_state_inputs(choice_sets))
        entries = choice_sets.pattern_counts.tocoo()
        self._schema = torch.tensor(choice_sets.patterns.schema)
        self._pattern, self._counts = torch.tensor(entries.col).long(), to_tensor(entries.data)
        cells = (
            entries.row * len(choice_sets.patterns.actions)
            + choice_sets.patterns.schema[entries.col]
        )
        self._cell = torch.tensor(cells).long()

    def compute_log_probabilities(
        self, policy: NetworkPolicy, *choices: np.ndarray
    ) -> list[Tensor]:
        """Return `[D]` log-probabilities for each array of one pattern per choice set."""
        action_logits = policy.action_network(self.patterns)[:, 0]
        schema_logits = policy.state_network(self.states)
        action_logits = action_logits.log_softmax(dim=0)
        odds = action_logits.exp().index_select(0, self._pattern) * self._counts
        sums = (
            odds.new_zeros(schema_logits.numel())
            .index_add(0, self._cell, odds)
            .view_as(schema_logits)
        )
        schema_logits = schema_logits - (schema_logits + sums.clamp(min=1e-30).log()).logsumexp(
            dim=1, keepdim=True
        )
        return [
            action_logits.index_select(0, patterns)
            + schema_logits.gather(1, self._schema[patterns, None])[:, 0]
            for patterns in map(torch.from_numpy, choices)
        ]


def _find_anchor_patterns(choice_sets: ChoiceSets, anchor_schema: int | np.ndarray) -> np.ndarray:
    """Return the `[D]` pattern of the anchor, which is unique because it has no arguments."""
    entries, patterns = choice_sets.pattern_counts.tocoo(), np.zeros(len(choice_sets), dtype=int)
    schemas = np.broadcast_to(anchor_schema, len(choice_sets))
    is_anchor = choice_sets.patterns.schema[entries.col] == schemas[entries.row]
    patterns[entries.row[is_anchor]] = entries.col[is_anchor]
    return patterns
