"""Recovery of a state reward by adversarial training, where states cannot be listed."""

from __future__ import annotations

from typing import Any

from gymnasium import spaces
from stable_baselines3 import PPO

from logic_envs.core.options import check_integer
from logic_reward.data.envs import AnyEnv, vectorize_env
from logic_reward.data.trajectories.preparation import PreparedInputs
from logic_reward.nets.shaped import LogicShapedRewardNet
from logic_reward.reward.reward_net import PQRRewardNet
from logic_reward.search.config import RuleSettings
from logic_reward.training.airl import LogicAIRL
from logic_reward.training.config import STATE_REWARD

ENV_COUNT = 64
ROUND_STEPS = 3200
# Few epochs over large batches take a fifth of the time of SB3's defaults.
PPO_SETTINGS: dict[str, Any] = {
    "learning_rate": 3e-3,
    "batch_size": 400,
    "n_epochs": 4,
    "gae_lambda": 0.9,
}
_MAX_TIMESTEPS = 10**9


def recover_by_airl(
    env: AnyEnv,
    prepared: PreparedInputs,
    *,
    gamma: float,
    max_rules: int,
    seed: int,
    timesteps: int | None = None,
) -> PQRRewardNet:
    """Train a `LogicShapedRewardNet` against PPO, and return its rules alone."""
    net = LogicShapedRewardNet(
        env.observation_space, env.action_space, prepared.vocabulary, seed=seed
    )
    net.probes, venv = prepared.probes, vectorize_env(env, ENV_COUNT)
    steps_per_env = max(1, ROUND_STEPS // venv.num_envs)
    timesteps = STATE_REWARD.timesteps if timesteps is None else timesteps
    # The first search is in the second round.
    check_integer("timesteps", timesteps, 2 * steps_per_env * venv.num_envs, _MAX_TIMESTEPS)
    is_composite = isinstance(env.observation_space, spaces.Dict)
    # A small MLP is faster on the CPU than on a GPU.
    ppo = PPO(
        "MultiInputPolicy" if is_composite else "MlpPolicy",
        venv,
        n_steps=steps_per_env,
        gamma=gamma,
        seed=seed,
        device="cpu",
        **PPO_SETTINGS,
    )
    trainer = LogicAIRL(
        demonstrations=prepared.decisions,
        venv=venv,
        gen_algo=ppo,
        reward_net=net,
        settings=RuleSettings(max_rules=max_rules),
    )
    trainer.train(timesteps)
    return trainer.reward_test
