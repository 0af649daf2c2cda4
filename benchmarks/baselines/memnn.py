"""An end-to-end memory network (Sukhbaatar et al. 2015), adapted to objects as in NLM's paper.

Each object has a random identifier vector. The memory has one slot per pair of objects, with their
identifiers and predicate values. Each object queries the memory in several hops.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.baselines.relational import (
    LikelihoodTrainer,
    build_relation_tensors,
    compute_action_logits,
    count_channels,
)
from benchmarks.baselines.training import TrainingResult, TrainingSetup, make_greedy_actor
from logic_envs import Facts, Vocabulary

ROUNDS, UPDATES, BATCH_SIZE, LEARNING_RATE = 30, 100, 32, 0.005
_HOPS, _ID_DIM, _WIDTH = 3, 16, 32


class MemoryNetwork(nn.Module):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        nullary, unary, binary = count_channels(vocabulary)
        self.query = nn.Linear(_ID_DIM + unary, _WIDTH)
        slot_dim = 2 * (_ID_DIM + unary) + 2 * binary
        self.keys, self.values = nn.Linear(slot_dim, _WIDTH), nn.Linear(slot_dim, _WIDTH)
        self.carry = nn.Linear(_WIDTH, _WIDTH)
        self.state_head, self.object_head = nn.Linear(nullary, 1), _make_head(_WIDTH)
        self.pair_head = _make_head(2 * _WIDTH + 2 * binary)
        # Initialise each query to attend to the slots of its own object.
        with torch.no_grad():
            for layer in (self.query, self.keys):
                layer.weight[:_ID_DIM, :_ID_DIM] += 1.5 * torch.eye(_ID_DIM)

    def forward(self, facts: Facts) -> Tensor:
        nullary, unary, binary = (tensor.movedim(1, -1) for tensor in build_relation_tensors(facts))
        objects = torch.cat([self._sample_identifiers(*unary.shape[:2]), unary], dim=-1)
        slots = _make_pair_features(objects, binary).flatten(1, 2)
        keys, values = self.keys(slots)[:, None], self.values(slots)[:, None]
        present = torch.from_numpy(facts.present)
        slot_mask = (present[:, :, None] & present[:, None, :]).flatten(1)[:, None, None]
        state = self.query(objects)[:, None]
        for _ in range(_HOPS):
            read = functional.scaled_dot_product_attention(state, keys, values, slot_mask)
            state = self.carry(state) + read
        embeddings = state[:, 0]
        scores = (
            self.state_head(nullary),
            self.object_head(embeddings),
            self.pair_head(_make_pair_features(embeddings, binary)),
        )
        return compute_action_logits(facts, [score[..., 0] for score in scores])

    def _sample_identifiers(self, states: int, objects: int) -> Tensor:
        """Sample identifiers per state in training, for size invariance; fix them otherwise."""
        if self.training:
            return torch.randn(states, objects, _ID_DIM).sign()
        identifiers = torch.randn(objects, _ID_DIM, generator=torch.Generator().manual_seed(0))
        return identifiers.sign().expand(states, -1, -1)


def _make_pair_features(objects: Tensor, binary: Tensor) -> Tensor:
    first, second = torch.broadcast_tensors(objects[:, :, None], objects[:, None])
    return torch.cat([first, second, binary, binary.transpose(1, 2)], dim=-1)


def _make_head(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1))


def train_policy(setup: TrainingSetup) -> TrainingResult:
    torch.manual_seed(setup.seed)
    network, (states, actions) = MemoryNetwork(setup.vocabulary), setup.steps
    trainer = LikelihoodTrainer(
        network, setup.vocabulary.facts(states), actions, LEARNING_RATE, BATCH_SIZE
    )
    act = make_greedy_actor(network, setup.vocabulary)
    return setup.train_network(network, act, lambda: trainer.run_updates(UPDATES), ROUNDS)
