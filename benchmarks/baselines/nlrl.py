"""NLRL (Jiang and Luo 2019): weights over candidate clauses, with fuzzy deduction.

A clause is `diagnose(X) ← h(X), g(X)`, where h is about the history and g about the code. Each slot
holds a softmax over all such clauses, and the slots are joined by probabilistic sum.
"""

import numpy as np
import torch
from torch import Tensor, nn

from benchmarks.baselines.visit_nets import Batch, VisitNet
from logic_reward.applications.diagnoses.evidence import Evidence
from logic_reward.applications.diagnoses.statistics import Statistics
from logic_reward.applications.diagnoses.visits import Visits

SLOTS = 2
HISTORY_PREDICATES = ("true", "had", "had_last", "share", "had_related", "follows")
CODE_PREDICATES = ("usual", "recurs", "true")
_HOLDOUT_STRIDE = 4
_LOGIT_EPSILON = 1e-6


class Nlrl(VisitNet):
    learning_rates = (0.03, 0.3)

    def __init__(self, training: Visits) -> None:
        super().__init__()
        # Statistics from the patients that the weights are fitted on would leak their targets.
        self.is_held_out = np.arange(len(training)) % _HOLDOUT_STRIDE == 0
        self.training_statistics, self.full_statistics = map(
            Statistics.from_visits, (training.take(~self.is_held_out), training)
        )
        weights = 0.1 * torch.randn(SLOTS, len(HISTORY_PREDICATES), len(CODE_PREDICATES))
        # As in the other networks, initialise near the base rates, divided among the slots.
        weights[:, 0, 0] += 8
        self.weights = nn.Parameter(weights)

    def select_training_patients(self, training: Visits) -> Visits:
        return training.take(self.is_held_out)

    def forward(self, batch: Batch) -> Tensor:
        statistics = self.training_statistics if self.training else self.full_statistics
        evidence = Evidence(batch.histories, statistics)
        recurs = (statistics.recurred + statistics.rate) / (statistics.exposure + 1)
        code_values = torch.tensor(
            np.array([statistics.rate / SLOTS, recurs, np.ones_like(recurs)])
        )
        # `follows(X) ← had(Y), leads_to(Y,X)`, with the mean over Y as the quantifier.
        follows = (statistics.rate * np.exp(evidence.association())).clip(max=1)
        history_values = [*map(evidence.compute_values, HISTORY_PREDICATES[1:-1]), follows]
        clauses = self.weights.flatten(1).softmax(dim=1).view_as(self.weights) @ code_values.float()
        deduced = clauses[:, :1]
        for index, values in enumerate(history_values, start=1):
            deduced = deduced + clauses[:, index, None] * torch.tensor(values).float()
        return torch.logit(1 - (1 - deduced).prod(dim=0), _LOGIT_EPSILON)
