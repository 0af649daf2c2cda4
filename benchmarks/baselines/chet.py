"""Chet (Lu, Han and Ning 2022): transition functions on dynamic disease graphs."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn
from torch.nn import functional

from benchmarks.baselines.visit_nets import (
    Batch,
    Pooling,
    VisitNet,
    make_embedding,
    make_output_layer,
    multiply_sparse,
    normalize_rows,
)
from logic_reward.applications.diagnoses.visits import Visits

CODE_DIM, GRAPH_DIM, ATTENTION_DIM, HIDDEN_DIM = 48, 32, 32, 150
MIN_EDGE_WEIGHT = 0.01
DROPOUT = 0.45
_UNRELATED, _NEIGHBOUR, _DIAGNOSED = range(3)


class Chet(VisitNet):
    learning_rates = (1e-2, 3e-3)

    def __init__(self, training: Visits) -> None:
        super().__init__()
        count = len(training.codes)
        cooccurrence = training.code_matrix.T @ training.code_matrix
        edge_weights = normalize_rows(cooccurrence - sparse.diags_array(cooccurrence.diagonal()))
        edges = normalize_rows(edge_weights.multiply(edge_weights >= MIN_EDGE_WEIGHT))
        self.graph = (edges + sparse.eye_array(count, dtype=np.float32)).tocsr()
        # Neighbour embeddings, then diagnosis embeddings. A smaller scale stalls under max-pooling.
        self.role_embeddings = nn.Parameter(0.3 * torch.randn(2 * count, CODE_DIM))
        self.unrelated = make_embedding(count, GRAPH_DIM)
        self.convolve = nn.Sequential(nn.Linear(CODE_DIM, GRAPH_DIM), nn.LeakyReLU())
        self.gru_cell = nn.GRUCell(GRAPH_DIM, HIDDEN_DIM)
        self.query, self.key = (
            nn.Linear(GRAPH_DIM, ATTENTION_DIM),
            nn.Linear(GRAPH_DIM, ATTENTION_DIM),
        )
        self.value = nn.Linear(GRAPH_DIM, HIDDEN_DIM)
        self.pool, self.classify = (
            Pooling(HIDDEN_DIM),
            make_output_layer(HIDDEN_DIM, training, DROPOUT),
        )

    def forward(self, batch: Batch) -> Tensor:
        codes, present = batch.codes, batch.codes >= 0
        roles = self._compute_roles(batch)
        visit = torch.arange(len(roles)).view(len(codes), -1, 1).expand_as(codes)
        previous_visit = (visit - 1).clamp(min=0)
        previous_roles = torch.from_numpy(roles)[previous_visit, codes]
        previous_roles[:, 0] = _DIAGNOSED
        persistent, from_neighbour = (
            present & (previous_roles == _DIAGNOSED),
            present & (previous_roles == _NEIGHBOUR),
        )
        embeddings = self._embed_nodes(roles, visit, codes, present)
        origin = torch.where(
            from_neighbour[..., None],
            self._embed_nodes(roles, previous_visit, codes, from_neighbour),
            functional.embedding(codes.clamp(min=0), self.unrelated),
        )

        hidden = self.gru_cell(embeddings[:, 0].flatten(0, 1)).unflatten(0, codes[:, 0].shape)
        states = [hidden]
        for t in range(1, codes.shape[1]):
            kept, emerging = persistent[:, t], present[:, t] & ~persistent[:, t]
            previous_hidden = (codes[:, t, :, None] == codes[:, t - 1, None]).float() @ hidden
            scores = self.query(origin[:, t]) @ self.key(origin[:, t]).mT / ATTENTION_DIM**0.5
            attention = scores.masked_fill(~emerging[:, None], -1e9).softmax(dim=-1)
            hidden = self.value(attention @ embeddings[:, t]).tanh()
            hidden = hidden.index_put(
                (kept,), self.gru_cell(embeddings[:, t][kept], previous_hidden[kept])
            )
            states.append(hidden)
        visits = torch.stack(states, dim=1).masked_fill(~present[..., None], -1).max(dim=2).values
        return self.classify(self.pool(visits))

    def _compute_roles(self, batch: Batch) -> np.ndarray:
        """Return each code's `[B * T, C]` role in each visit: unrelated, neighbour or diagnosed."""
        return ((batch.coded @ self.graph).sign() + batch.coded).astype(np.int8).toarray()

    def _embed_nodes(self, roles: np.ndarray, visit: Tensor, codes: Tensor, mask: Tensor) -> Tensor:
        """Apply the graph layer to the (visit, code) nodes in `mask`, as `[B, T, M, GRAPH_DIM]`."""
        edges = self.graph[codes[mask].numpy()].tocoo()
        role = roles[visit[mask].numpy()[edges.row], edges.col]
        source = edges.col + len(self.unrelated) * (role == _DIAGNOSED)
        entries = edges.data * (role != _UNRELATED), (edges.row, source)
        messages = sparse.csr_array(entries, shape=(edges.shape[0], len(self.role_embeddings)))
        nodes = self.convolve(multiply_sparse(messages, self.role_embeddings))
        return torch.zeros(*codes.shape, GRAPH_DIM).index_put((mask,), nodes)
