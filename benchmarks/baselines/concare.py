"""ConCare (Ma et al. 2020): a GRU for each feature, then self-attention across the features."""

import math

import torch
from torch import Tensor, nn

from benchmarks.baselines.visit_nets import Batch, VisitNet, make_embedding, make_output_layer
from logic_reward.applications.diagnoses.visits import Visits

# The original's features are a few dozen measurements. Thousands of codes are projected instead.
FEATURE_COUNT, FEATURE_DIM, HIDDEN_DIM, HEAD_COUNT, KEY_DIM = 8, 16, 64, 4, 8
DAYS_PER_MONTH = 30
DROPOUT = 0.5


class Channel(nn.Module):
    """The GRU of one feature, pooled by attention with a learned time decay."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(FEATURE_DIM, HIDDEN_DIM, batch_first=True)
        self.query, self.key = nn.Linear(HIDDEN_DIM, KEY_DIM), nn.Linear(HIDDEN_DIM, KEY_DIM)
        self.decay_rate = nn.Parameter(torch.tensor(0.8))

    def forward(self, values: Tensor, days: Tensor) -> Tensor:
        states = self.gru(values)[0]
        scores = torch.sigmoid(self.key(states) @ self.query(states[:, -1:]).mT)
        decay = self.decay_rate.sigmoid() * torch.log(math.e + (1 - scores) * days / DAYS_PER_MONTH)
        return (torch.tanh(scores / decay).softmax(dim=1) * states).sum(dim=1)


class ConCare(VisitNet):
    def __init__(self, training: Visits) -> None:
        super().__init__()
        self.codes = make_embedding(len(training.codes), FEATURE_COUNT * FEATURE_DIM)
        self.channels = nn.ModuleList(Channel() for _ in range(FEATURE_COUNT))
        self.attend = nn.MultiheadAttention(HIDDEN_DIM, HEAD_COUNT, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.Linear(HIDDEN_DIM, 2 * HIDDEN_DIM), nn.ReLU(), nn.Linear(2 * HIDDEN_DIM, HIDDEN_DIM)
        )
        self.norms = nn.ModuleList(nn.LayerNorm(HIDDEN_DIM) for _ in range(2))
        self.query, self.key = nn.Linear(HIDDEN_DIM, HIDDEN_DIM), nn.Linear(HIDDEN_DIM, HIDDEN_DIM)
        self.classify = make_output_layer(HIDDEN_DIM, training, DROPOUT)

    def forward(self, batch: Batch) -> Tensor:
        values = batch.sum_embeddings(self.codes).split(FEATURE_DIM, dim=2)
        outputs = [
            channel(channel_values, batch.days)
            for channel, channel_values in zip(self.channels, values, strict=True)
        ]
        features = torch.stack(outputs, dim=1)
        self.heads = self.attend(features, features, features, need_weights=False)[0]
        features = self.norms[0](features + self.heads)
        features = self.norms[1](features + self.feed_forward(features))
        scores = self.key(features) @ self.query(features.mean(dim=1, keepdim=True)).mT
        return self.classify((scores.tanh().softmax(dim=1) * features).sum(dim=1))

    def compute_loss(self, batch: Batch, targets: Tensor) -> Tensor:
        """Add the cross-head decorrelation loss."""
        loss = super().compute_loss(batch, targets)
        centred = (self.heads - self.heads.mean(dim=0)).transpose(0, 1)
        covariance = centred.mT @ centred / len(targets)
        return loss + len(targets) * (covariance * (1 - torch.eye(HIDDEN_DIM))).square().sum() / 2
