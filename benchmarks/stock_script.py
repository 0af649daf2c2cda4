"""Change only the reward net of a stock AIRL script, and compare the policies' returns."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from imitation.algorithms.adversarial.airl import AIRL
from imitation.rewards.reward_nets import BasicShapedRewardNet, RewardNet
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed

from benchmarks.agents import compute_mean_return, load_agent, record_trajectories
from benchmarks.drop_in import build_vec_env, train_cartpole_agent
from benchmarks.experiments import Cell, Experiment, Options, make_grid
from benchmarks.tables import format_range, print_header, print_row
from logic_reward import LogicRewardNet

SEALS_CARTPOLE = "seals:seals/CartPole-v0"
ENV_COUNT, EPISODE_COUNT, STEPS = 8, 60, 100_000
# The settings of the AIRL example in `imitation`'s documentation.
DOCUMENTED_PPO: dict[str, Any] = {
    "batch_size": 64,
    "ent_coef": 0.0,
    "learning_rate": 0.0005,
    "gamma": 0.95,
    "clip_range": 0.1,
    "vf_coef": 0.1,
    "n_epochs": 5,
}
DOCUMENTED_AIRL: dict[str, Any] = {
    "demo_batch_size": 2048,
    "gen_replay_buffer_capacity": 512,
    "n_disc_updates_per_round": 16,
}
# PPO's default gamma, entropy coefficient and advantage normalisation, with faster updates.
FAST_PPO: dict[str, Any] = {"n_steps": 256, "batch_size": 256, "n_epochs": 4, "learning_rate": 2e-3}
FAST_AIRL: dict[str, Any] = {"demo_batch_size": 512, "n_disc_updates_per_round": 4}
FAST_STEPS = 40_960
NETS: dict[str, Callable[..., RewardNet]] = {
    "BasicShapedRewardNet": partial(BasicShapedRewardNet, normalize_input_layer=RunningNorm),
    "LogicRewardNet": LogicRewardNet,
}


def measure_script(
    env_id: str, demos: Any, make_net: Callable[..., RewardNet], seed: int, quick: bool
) -> tuple[float, float]:
    """Return the trained policy's mean return, and the CPU seconds from the net's creation."""
    is_documented = env_id == SEALS_CARTPOLE
    ppo_settings, airl_settings, steps = (
        (DOCUMENTED_PPO, DOCUMENTED_AIRL, STEPS)
        if is_documented
        else (FAST_PPO, FAST_AIRL, FAST_STEPS)
    )
    venv = build_vec_env(env_id, seed, ENV_COUNT)
    ppo, start = PPO("MlpPolicy", venv, seed=seed, **ppo_settings), time.process_time()
    with tempfile.TemporaryDirectory() as log_directory, contextlib.redirect_stderr(io.StringIO()):
        trainer = AIRL(
            demonstrations=demos,
            venv=venv,
            gen_algo=ppo,
            reward_net=make_net(venv.observation_space, venv.action_space),
            custom_logger=configure(log_directory, []),
            allow_variable_horizon=not is_documented,
            **airl_settings,
        )
        trainer.train(trainer.gen_train_timesteps if quick else steps)
    seconds = time.process_time() - start
    mean_return = compute_mean_return(
        partial(gym.make, env_id), lambda batch: ppo.predict(batch, deterministic=True)[0], seed, 30
    )
    return mean_return, seconds


def load_expert(env_id: str, data: Path | None, quick: bool) -> Callable[[np.ndarray], np.ndarray]:
    if "CartPole" in env_id:
        agent = train_cartpole_agent(0, quick)
        return lambda batch: agent.predict(batch, deterministic=False)[0]
    return load_agent("dqn-Acrobot" if "Acrobot" in env_id else "ppo-Pendulum", data).predict


def list_cells(options: Options) -> list[Cell]:
    """Acrobot, whose goal ends an episode, and Pendulum need the agents in the data directory."""
    if options.quick:
        return make_grid(env=["CartPole-v1"], net=NETS)
    others = ["Acrobot-v1", "Pendulum-v1"] if options.data else []
    return make_grid(env=[SEALS_CARTPOLE, "CartPole-v1", *others], net=NETS)


def measure_cell(options: Options, seed: int, env: str, net: str) -> dict[str, Any]:
    expert = load_expert(env, options.data, options.quick)
    # An expert that samples its actions uses torch's global generator.
    set_random_seed(seed)
    demos = record_trajectories(partial(gym.make, env), expert, EPISODE_COUNT, seed)
    mean_return, seconds = measure_script(env, demos, NETS[net], seed, options.quick)
    expert_return = np.mean([episode.rews.sum() for episode in demos])
    return {"return": mean_return, "seconds": seconds, "expert": expert_return}


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    print_header("Env", "Expert", "Reward net", "Return of each seed", "CPU seconds")
    for (env, net), runs in results.groupby(["env", "net"], sort=False):
        returns = ", ".join(f"{value:.0f}" for value in runs["return"])
        expert, seconds = f"{runs['expert'].mean():.0f}", format_range(runs["seconds"], ".0f")
        print_row(f"`{env}`", expert, f"`{net}`", returns, seconds)


EXPERIMENT = Experiment(list_cells, measure_cell, print_report)
