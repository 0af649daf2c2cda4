"""Settings and training code for the baselines that use `imitation` and Stable-Baselines3."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from typing import Any, cast

import gymnasium as gym
import torch
from imitation.algorithms.adversarial.common import AdversarialTrainer
from imitation.rewards.reward_nets import RewardNet
from imitation.util import logger
from imitation.util.networks import build_mlp
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecEnv
from torch import Tensor

from benchmarks.baselines.training import TrainingResult, TrainingSetup, make_greedy_actor
from logic_envs import Vocabulary
from logic_reward import LogicPolicy
from logic_reward.data.envs import vectorize_env
from logic_reward.nets.tensors import compute_facts
from logic_reward.reward.mlp import compute_pattern_inputs
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import list_atoms

ENV_COUNT, ROUND_STEPS, ROUNDS, DEMO_BATCH_SIZE = 64, 1024, 50, 256
# As in `fit`, γ is 0.
PPO_SETTINGS: dict[str, Any] = {
    "gamma": 0.0,
    "learning_rate": 3e-3,
    "ent_coef": 0.01,
    "n_steps": ROUND_STEPS // ENV_COUNT,
    "batch_size": 256,
    "n_epochs": 4,
}
DISCRIMINATOR_SETTINGS: dict[str, Any] = {
    "demo_batch_size": DEMO_BATCH_SIZE,
    "n_disc_updates_per_round": 8,
    "disc_opt_kwargs": {"lr": 1e-2},
    "allow_variable_horizon": True,
}
_WIDTH = 64


class PredicateReward(RewardNet):
    """An MLP reward over the action's atoms, which are the inputs that a rule can read."""

    def __init__(self, env: gym.Env, vocabulary: Vocabulary) -> None:
        super().__init__(env.observation_space, env.action_space, normalize_images=False)
        self.vocabulary, self.atoms = vocabulary, list_atoms(vocabulary)
        inputs = len(vocabulary.schemas) + len(self.atoms)
        self.network = build_mlp(inputs, (_WIDTH, _WIDTH), squeeze_output=True)

    def forward(self, state: Tensor, action: Tensor, next_state: Tensor, done: Tensor) -> Tensor:
        legal = ground_atoms(
            compute_facts(self.vocabulary, self.observation_space, state), self.atoms
        )
        chosen = legal.pattern[legal.find_actions(action.argmax(dim=1).numpy())[0]]
        return self.network(
            torch.from_numpy(compute_pattern_inputs(legal.patterns)[chosen]).float()
        )


def make_logic_ppo(vocabulary: Vocabulary, venv: VecEnv, seed: int, **settings: Any) -> PPO:
    options = {**PPO_SETTINGS, **settings, "policy_kwargs": {"vocabulary": vocabulary}}
    return PPO(LogicPolicy, venv, seed=seed, device="cpu", **options)


def train_adversarially(
    trainer_class: type[AdversarialTrainer], setup: TrainingSetup
) -> TrainingResult:
    """Train an `imitation` trainer with the predicate reward and the size-invariant policy."""
    venv = vectorize_env(setup.env, ENV_COUNT)
    ppo = make_logic_ppo(setup.vocabulary, venv, setup.seed)
    with suppress_output() as silent_logger:
        trainer = trainer_class(
            demonstrations=setup.make_trajectories(DEMO_BATCH_SIZE),
            venv=venv,
            gen_algo=ppo,
            reward_net=PredicateReward(setup.env, setup.vocabulary),
            custom_logger=silent_logger,
            **DISCRIMINATOR_SETTINGS,
        )
        act = make_greedy_actor(cast(LogicPolicy, ppo.policy).logits, setup.vocabulary)
        return setup.train_network(ppo.policy, act, lambda: trainer.train(ROUND_STEPS), ROUNDS)


@contextlib.contextmanager
def suppress_output() -> Iterator[logger.HierarchicalLogger]:
    """Yield a logger with no outputs, and suppress `imitation`'s progress bars."""
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stderr(io.StringIO()):
        yield logger.configure(directory, format_strs=[])
