"""The steps of the adversarial loop when the rules are the expert's strategy."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from logic_reward.data.dataset import DecisionDataset
from logic_reward.nets.energy import make_initial_tree
from logic_reward.nets.reward_net import LogicRewardNet
from logic_reward.search.config import RuleSettings
from logic_reward.search.generator import TreeGenerator
from logic_reward.training.discriminator import Discriminator
from logic_reward.training.policies import compute_regret, predict_distribution
from logic_reward.training.rollouts import Transitions
from logic_reward.training.schedule import SearchSchedule
from logic_reward.training.settings import is_valid_tree

_CONVERGED_SUBSAMPLE_STRIDE = 7
# The rules have converged after this many failed searches. Sampling alone needs more attempts.
_N_ITER_NO_CHANGE, _N_ITER_NO_CHANGE_WITHOUT_POLISH = 2, 10


class StrategyLearner(Discriminator):
    """A `Discriminator` with a schedule. It starts from the net's rules, if they are valid.

    Fitted per-unit rules are kept, so that only the policy trains.
    """

    def __init__(
        self,
        net: LogicRewardNet,
        demonstrations: DecisionDataset,
        venv: VecEnv,
        algorithm: OnPolicyAlgorithm,
        settings: RuleSettings,
        rng: np.random.Generator,
        tree_generator: TreeGenerator,
    ) -> None:
        tree, energy = net.rules, net.energy
        is_fitted = len(tree) > 0 and (energy.is_fitted or not energy.is_equal_to_tree())
        if not (is_fitted and is_valid_tree(tree, settings)):
            tree = make_initial_tree(
                demonstrations.vocabulary, settings, demonstrations.distribution
            )
            is_fitted = False
        super().__init__(demonstrations, venv, tree, settings, tree_generator, rng)
        self._net, self._algorithm = net, algorithm
        # Such rules may have been selected by rollouts, which a search by likelihood would undo.
        self.is_frozen = is_fitted and energy.is_frozen
        self.schedule = SearchSchedule(
            _N_ITER_NO_CHANGE if settings.polish else _N_ITER_NO_CHANGE_WITHOUT_POLISH,
            is_warm_started=is_fitted or not settings.warm_start,
        )

    @property
    def is_update_due(self) -> bool:
        return self.schedule.is_search_due

    def get_test_reward(self) -> LogicRewardNet:
        return self._net

    def get_modules(self) -> dict[str, torch.nn.Module]:
        return {"tree_generator": self.tree_generator.network}

    def get_optimisers(self) -> dict[str, torch.optim.Optimizer]:
        return {"tree_generator_optimiser": self.tree_generator.optimiser}

    def train_on_batch(
        self, expert: DecisionDataset, generated: Transitions, update_count: int
    ) -> dict[str, float]:
        """Search for a better tree, and return the discriminator's loss and accuracy."""
        visited = self._net.vocabulary.facts(generated.states)
        policy = partial(predict_distribution, self._algorithm.policy)
        batch = self.build_batch(expert, visited, policy)
        self.schedule.record_search(self.update_tree(batch, update_count))
        return batch.compute_statistics(self.tree)

    def record_round(self, visited: np.ndarray, expert_step_count: int) -> dict[str, float]:
        """Measure the policy's regret in its states and the expert's. Return the values to log."""
        # Convergence is decided on all states. After that, a subsample detects divergence.
        stride = _CONVERGED_SUBSAMPLE_STRIDE if self.schedule.converged else 1
        expert = self.sample_expert_steps(max(1, expert_step_count // stride))
        states = self._net.vocabulary.facts(visited[::stride]), *(b.facts for b in expert.batches)
        statistics = {"policy_regret": compute_regret(self._algorithm.policy, self.tree, states)}
        self.schedule.record_round(statistics["policy_regret"])
        if (likelihood := self.compute_held_out_log_likelihood(self.tree)) is not None:
            statistics["held_out_log_likelihood"] = likelihood
        return statistics
