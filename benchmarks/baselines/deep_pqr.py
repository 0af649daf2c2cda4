"""Deep PQR (Geng et al. 2020), as `recover_reward(rules=False)` runs it, used as a policy.

Its Q-function is the log of its fitted policy plus a function of the state, so acting greedily on
one is acting greedily on the other, and needs none of the later steps.
"""

import numpy as np
import torch

from benchmarks.baselines.training import TrainingResult, TrainingSetup
from logic_envs.core.task import WAIT
from logic_reward.data.trajectories.preparation import read_env_decisions
from logic_reward.reward.mlp import compute_pattern_inputs
from logic_reward.reward.policy import NetworkPolicy
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import list_atoms


def train_policy(setup: TrainingSetup) -> TrainingResult:
    torch.manual_seed(setup.seed)
    vocabulary = setup.vocabulary
    (group,) = read_env_decisions(setup.env, setup.demonstrations, vocabulary).batches
    policy = NetworkPolicy.fit(TransitionBatch(group, None, gamma=0.0, seed=setup.seed))

    def select_actions(states: np.ndarray) -> np.ndarray:
        legal = ground_atoms(vocabulary.facts(states), list_atoms(vocabulary, numeric=True))
        scores = legal.to_dense_scores(
            policy.action_network.predict(compute_pattern_inputs(legal.patterns))[:, 0]
        )
        # The policy's second network only chooses between waiting and moving, so `wait` is masked.
        scores[:, WAIT] = -np.inf
        return scores.argmax(axis=1)

    return TrainingResult(select_actions)
