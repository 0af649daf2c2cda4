"""HiTANet (Luo et al. 2020): a time-aware Transformer, with local and global attention fused."""

import torch
from torch import Tensor, nn

from benchmarks.baselines.visit_nets import (
    MAX_VISITS,
    Batch,
    VisitNet,
    make_embedding,
    make_output_layer,
)
from logic_reward.applications.diagnoses.visits import Visits

WIDTH, HEAD_COUNT, TIME_DIM, QUERY_DIM = 128, 4, 64, 64
TIME_SCALE_DAYS = 180
DROPOUT = 0.5


class TimeEmbedding(nn.Module):
    """Embed elapsed days with learned basis functions, each of which selects a time range."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.select, self.mix = nn.Linear(1, TIME_DIM), nn.Linear(TIME_DIM, width)

    def forward(self, days: Tensor) -> Tensor:
        return self.mix(1 - torch.tanh(self.select(days / TIME_SCALE_DAYS) ** 2))


class HiTaNet(VisitNet):
    def __init__(self, training: Visits) -> None:
        super().__init__()
        self.codes = make_embedding(len(training.codes), WIDTH)
        # The extra position is for the patient summary token.
        self.positions = make_embedding(MAX_VISITS + 1, WIDTH)
        self.time_embedding, self.key = TimeEmbedding(WIDTH), TimeEmbedding(QUERY_DIM)
        self.encode = nn.TransformerEncoderLayer(WIDTH, HEAD_COUNT, 2 * WIDTH, batch_first=True)
        self.local, self.query = nn.Linear(WIDTH, 1), nn.Linear(WIDTH, QUERY_DIM)
        self.balance = nn.Linear(WIDTH, 2)
        self.classify = make_output_layer(WIDTH, training, DROPOUT)

    def forward(self, batch: Batch) -> Tensor:
        visits = batch.sum_embeddings(self.codes) + self.time_embedding(batch.days)
        tokens = nn.functional.pad(visits, (0, 0, 0, 1))
        encoded = self.encode(tokens + self.positions[-tokens.shape[1] :])
        states, summary = encoded[:, :-1], encoded[:, -1:]
        time_scores = self.key(batch.days).relu() @ self.query(summary).relu().mT / QUERY_DIM**0.5
        attentions = torch.cat([self.local(states), time_scores], dim=2).softmax(dim=1)
        fused = attentions @ self.balance(summary).softmax(dim=2).mT
        return self.classify((fused * states).sum(dim=1))
