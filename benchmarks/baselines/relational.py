"""Relation tensors, action logits and the training step that NLM and MemNN share."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from logic_envs import Facts, Vocabulary
from logic_reward.nets.tensors import ILLEGAL_LOGIT


def count_channels(vocabulary: Vocabulary) -> list[int]:
    """Return the channel count of `build_relation_tensors` for each arity."""
    return [
        1 + sum(predicate.arity == arity for predicate in vocabulary.offered) for arity in range(3)
    ]


def build_relation_tensors(facts: Facts) -> list[Tensor]:
    """Return `[N, C]`, `[N, C, m]` and `[N, C, m, m]` tensors.

    Their first channels are the constant true, object existence and equality.
    """
    present = facts.present
    equal = present[:, :, None] & np.eye(present.shape[1], dtype=bool)
    channels = [[np.ones(len(facts), dtype=bool)], [present], [equal]]
    for predicate in facts.vocabulary.offered:
        channels[predicate.arity].append(facts[predicate.name])
    return [torch.from_numpy(np.stack(arrays, axis=1)).float() for arrays in channels]


def compute_action_logits(facts: Facts, by_arity: Sequence[Tensor]) -> Tensor:
    """Return masked `[N, actions]` logits from `[N]`, `[N, m]` and `[N, m, m]` scores."""
    layout = facts.layout
    tables = [by_arity[schema.arity].reshape(len(facts), -1) for schema in facts.vocabulary.schemas]
    offsets = np.cumsum([0, *(table.shape[1] for table in tables[:-1])]) - layout.starts
    columns = torch.from_numpy(offsets[layout.schema] + np.arange(len(layout.schema)))
    logits = torch.cat(tables, dim=1).index_select(1, columns)
    return logits.masked_fill(torch.from_numpy(~facts.legal), ILLEGAL_LOGIT)


class LikelihoodTrainer:
    """Maximise the likelihood of the demonstrated steps with Adam."""

    def __init__(
        self,
        network: nn.Module,
        facts: Facts,
        actions: np.ndarray,
        learning_rate: float,
        batch_size: int,
    ) -> None:
        self._network, self._facts, self._actions, self._batch_size = (
            network,
            facts,
            actions,
            batch_size,
        )
        self.optimiser = torch.optim.Adam(network.parameters(), learning_rate, fused=True)

    def run_updates(self, update_count: int, *, sharpening: bool = False) -> None:
        """Maximise the mean log-probability or, with `sharpening`, the mean probability.

        If the expert chooses among many good actions, the log-probability requires mass on all of
        them. The mean probability is maximised by any one of them, which suffices for a greedy
        policy.
        """
        self._network.train()
        for _ in range(update_count):
            rows = torch.randperm(len(self._actions))[: self._batch_size].numpy()
            logits = self._network(self._facts.take(rows))
            log_probabilities = logits.log_softmax(dim=1)[np.arange(len(rows)), self._actions[rows]]
            self.optimiser.zero_grad()
            (-log_probabilities.exp() if sharpening else -log_probabilities).mean().backward()
            nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
            self.optimiser.step()
        self._network.eval()
