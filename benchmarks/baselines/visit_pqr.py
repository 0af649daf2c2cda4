"""Deep PQR (Geng et al. 2020) for diagnoses: a history is a state, and each code an action.

Only the first step, the energy-based policy, affects the ranking. The Q step adds the same constant
to all actions of a state. So does the reward step, since a visit's codes share one next state.
"""

import torch
from torch import Tensor, nn

from benchmarks.baselines.visit_nets import Batch, VisitNet, make_embedding, make_output_layer
from logic_reward.applications.diagnoses.visits import Visits

WIDTH = 128
DROPOUT = 0.5


class VisitPqr(VisitNet):
    def __init__(self, training: Visits) -> None:
        super().__init__()
        self.codes = make_embedding(len(training.codes), WIDTH)
        self.hidden = nn.Sequential(nn.Linear(2 * WIDTH, WIDTH), nn.ReLU())
        self.classify = make_output_layer(WIDTH, training, DROPOUT)
        # The softmax needs log-probabilities as biases, whereas the other networks use log-odds.
        bias = self.classify.get_parameter("1.bias")
        bias.data = nn.functional.logsigmoid(bias.data)

    def forward(self, batch: Batch) -> Tensor:
        visits = batch.sum_embeddings(self.codes)
        return self.classify(self.hidden(torch.cat([visits.mean(dim=1), visits[:, -1]], dim=1)))

    def compute_loss(self, batch: Batch, targets: Tensor) -> Tensor:
        return -(self(batch).log_softmax(dim=1) * targets).sum()
