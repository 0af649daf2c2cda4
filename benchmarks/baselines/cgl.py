"""CGL (Lu et al. 2021): collaborative graph learning over patients, codes and their hierarchy."""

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

PREFIX_LENGTHS = (1, 2, 3)
LEVEL_DIM, PATIENT_DIMS, CODE_DIMS, HIDDEN_DIM = 32, (16, 32), (128, 64, 128), 200
DROPOUT = 0.2


class Cgl(VisitNet):
    # Every step propagates over the whole graph, so batches are large.
    batch_size = 512

    def __init__(self, training: Visits) -> None:
        super().__init__()
        ancestors = [
            np.unique([code[:length] for code in training.codes], return_inverse=True)[1]
            for length in (*PREFIX_LENGTHS, None)
        ]
        self.ancestors = torch.tensor(np.array(ancestors))
        self.levels = nn.ParameterList(
            make_embedding(level.max() + 1, LEVEL_DIM) for level in ancestors
        )
        self.patients = make_embedding(len(training), PATIENT_DIMS[0])
        observed = training.sum_by_patient(training.age > 0).sign()
        self.to_patients, self.to_codes = (
            normalize_rows(observed),
            normalize_rows(observed.T.tocsr()),
        )
        self.ontology = _build_ontology(training, ancestors[:-1])
        self.slope, self.offset = (nn.Parameter(torch.zeros(len(training.codes))) for _ in range(2))
        self.code_to_patient = nn.Linear(CODE_DIMS[0], PATIENT_DIMS[0])
        self.patient_layer = _make_layer(*PATIENT_DIMS)
        self.patient_to_code = nn.ModuleList(map(nn.Linear, PATIENT_DIMS, CODE_DIMS))
        self.code_layers = nn.ModuleList(map(_make_layer, CODE_DIMS, CODE_DIMS[1:]))
        self.gru = nn.GRU(CODE_DIMS[-1], HIDDEN_DIM, batch_first=True)
        self.pool, self.classify = (
            Pooling(HIDDEN_DIM),
            make_output_layer(HIDDEN_DIM, training, DROPOUT),
        )

    def forward(self, batch: Batch) -> Tensor:
        visits = batch.sum_embeddings(self._embed_codes()) / (batch.codes >= 0).sum(
            dim=2, keepdim=True
        )
        return self.classify(self.pool(self.gru(visits)[0]))

    def _embed_codes(self) -> Tensor:
        """Return `[C, E]` code embeddings after two rounds of message passing."""
        codes = torch.cat(list(map(functional.embedding, self.ancestors, self.levels)), dim=1)
        messages = multiply_sparse(self.to_patients, self.code_to_patient(codes))
        patients = self.patients, self.patient_layer(self.patients + messages)
        depths = torch.arange(1, len(PREFIX_LENGTHS) + 1)[:, None]
        weights = torch.sigmoid(self.slope * depths + self.offset)[..., None]
        totals = multiply_sparse(self.ontology, weights.flatten(0, 1)).clamp(min=1e-9)
        for source, convert, layer in zip(
            patients, self.patient_to_code, self.code_layers, strict=True
        ):
            related = multiply_sparse(self.ontology, (weights * codes).flatten(0, 1)) / totals
            codes = layer(codes + convert(multiply_sparse(self.to_codes, source)) + related)
        return codes


def _make_layer(inputs: int, outputs: int) -> nn.Module:
    # The batch is always the whole graph, so running statistics are unnecessary.
    normalise = nn.BatchNorm1d(outputs, track_running_stats=False)
    return nn.Sequential(nn.Linear(inputs, outputs), normalise, nn.ReLU())


def _build_ontology(training: Visits, ancestors: list[np.ndarray]) -> sparse.csr_array:
    """Return the `[C, levels * C]` adjacency of co-occurring codes, by common ancestor depth."""
    first, second = (training.code_matrix.T @ training.code_matrix).nonzero()
    depth = np.sum([level[first] == level[second] for level in ancestors], axis=0)
    linked, count = (depth > 0) & (first != second), len(training.codes)
    indices = first[linked], (second + count * (depth - 1))[linked]
    entries = np.ones(linked.sum(), np.float32), indices
    return sparse.csr_array(entries, shape=(count, count * len(ancestors)))
