"""Learn a reward in the maze, move the wall, and optimise the reward again."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
from imitation.algorithms.adversarial.airl import AIRL
from imitation.algorithms.bc import BC
from imitation.data import rollout
from imitation.rewards.reward_nets import BasicShapedRewardNet
from imitation.rewards.reward_wrapper import RewardVecEnvWrapper
from imitation.util.logger import configure
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from benchmarks.experiments import Cell, Experiment, Options, make_grid
from benchmarks.tables import format_range, group_runs, print_header, print_row
from logic_envs.maze.dynamics import HORIZON, WALL_Y, Wall, is_in_goal
from logic_envs.maze.env import MazeEnv
from logic_envs.maze.experts import demonstrate, select_action
from logic_envs.maze.instances import LEFT_WALL, RIGHT_WALL
from logic_reward import as_trajectories, recover_reward
from logic_reward.training.config import STATE_REWARD
from logic_reward.training.recovery import ENV_COUNT, PPO_SETTINGS, ROUND_STEPS

BatchFunction = Callable[[np.ndarray], np.ndarray]
MAZE = "LogicMaze-v0"
GAMMA, TRANSFER_GAMMA, STEPS = 0.9, 0.95, 64_000


def make_venv(wall: Wall) -> VecEnv:
    return DummyVecEnv([lambda: gym.wrappers.TimeLimit(MazeEnv(wall), HORIZON)] * ENV_COUNT)


def make_ppo(venv: VecEnv, gamma: float, seed: int, **overrides: Any) -> PPO:
    settings: dict[str, Any] = PPO_SETTINGS | {"n_steps": ROUND_STEPS // ENV_COUNT} | overrides
    return PPO("MlpPolicy", venv, gamma=gamma, seed=seed, device="cpu", **settings)


def get_actor(model: Any) -> BatchFunction:
    return lambda states: model.predict(states, deterministic=True)[0]


def compute_return(act: BatchFunction, wall: Wall) -> float:
    """Return the mean true return from 64 fixed starts below the wall."""
    venv, starts = make_venv(wall), np.random.default_rng(0).uniform(-1, (1, WALL_Y), (64, 2))
    venv.set_options([{"start": start} for start in starts])
    states, total = venv.reset(), 0.0
    for _ in range(HORIZON):
        states, rewards, *_ = venv.step(act(np.asarray(states)))
        total += rewards.mean()
    return total


def compute_score(act: BatchFunction, wall: Wall) -> float:
    """Scale the return so that random actions score 0, and the expert without noise 1."""
    rng = np.random.default_rng(0)
    low = compute_return(lambda states: rng.uniform(-1, 1, states.shape), wall)
    high = compute_return(lambda states: np.array([select_action(s, wall) for s in states]), wall)
    return (compute_return(act, wall) - low) / (high - low)


def optimize_reward(compute_rewards: BatchFunction, steps: int, seed: int) -> PPO:
    """Train a new policy with the wall moved. Every reward is standardised in the same way."""
    sample = compute_rewards(np.random.default_rng(0).uniform(-1, 1, (4096, 2)).astype(np.float32))
    mean, scale = sample.mean(), (1 - TRANSFER_GAMMA) / (sample.std() or 1)
    venv = RewardVecEnvWrapper(
        make_venv(RIGHT_WALL), lambda states, *_: (compute_rewards(states) - mean) * scale
    )
    return make_ppo(venv, TRANSFER_GAMMA, seed).learn(steps)


def compute_true_rewards(states: np.ndarray) -> np.ndarray:
    return np.array([*map(is_in_goal, states)], dtype=np.float32)


def predict_state_rewards(net: Any, states: np.ndarray) -> np.ndarray:
    return net.predict(states, np.zeros_like(states), states, np.zeros(len(states), dtype=bool))


def recover_rules(demos: Any, steps: int, seed: int) -> Any:
    """Train until convergence, unless `steps` is that of a quick run."""
    timesteps = steps if steps < STEPS else None
    return recover_reward(demos, gym.make(MAZE), gamma=GAMMA, seed=seed, timesteps=timesteps)


def recover_without_rounds(demos: Any, steps: int, seed: int) -> Any:
    """Train the same discriminator against a policy that stays random."""
    with mock.patch.dict(PPO_SETTINGS, learning_rate=0.0, n_epochs=1):
        return recover_rules(demos, steps, seed)


def train_network(demos: Any, steps: int, seed: int) -> Any:
    """Run state-only AIRL with the same PPO, optimiser, batch size and updates per round.

    It takes twice `steps`, which is about what `recover_reward` takes to converge.
    """
    venv, size = make_venv(LEFT_WALL), STATE_REWARD.batch_size // 2
    ppo = make_ppo(venv, GAMMA, seed)
    net = BasicShapedRewardNet(
        venv.observation_space,
        venv.action_space,
        reward_hid_sizes=(64, 64),
        potential_hid_sizes=(64, 64),
        use_action=False,
        discount_factor=GAMMA,
        normalize_input_layer=RunningNorm,
    )
    # Prepared batches avoid the time of `imitation`'s data loader.
    fields = vars(rollout.flatten_trajectories(as_trajectories(demos)))
    indices = np.random.default_rng(seed).integers(len(fields["obs"]), size=(100, size))
    batches: Any = [{key: fields[key][rows] for key in fields} for rows in indices]
    with tempfile.TemporaryDirectory() as log_directory, contextlib.redirect_stderr(io.StringIO()):
        trainer = AIRL(
            demonstrations=batches,
            demo_batch_size=size,
            venv=venv,
            gen_algo=ppo,
            reward_net=net,
            n_disc_updates_per_round=2 * STATE_REWARD.steps_per_update,
            disc_opt_kwargs={"lr": STATE_REWARD.learning_rate},
            gen_replay_buffer_capacity=2 * steps,
            custom_logger=configure(log_directory, []),
        )
        trainer.train(2 * steps)
    return trainer.reward_test


def clone_policy(demos: Any, seed: int) -> Any:
    venv = make_venv(LEFT_WALL)
    with tempfile.TemporaryDirectory() as log_directory:
        cloner = BC(
            observation_space=venv.observation_space,
            action_space=venv.action_space,
            policy=make_ppo(venv, GAMMA, seed).policy,
            demonstrations=as_trajectories(demos),
            rng=np.random.default_rng(seed),
            batch_size=100,
            optimizer_kwargs={"lr": 1e-2},
            device="cpu",
            custom_logger=configure(log_directory, []),
        )
        cloner.train(n_epochs=20, progress_bar=False)
    return cloner.policy


TRAINERS: dict[str, Callable[[Any, int, int], Any]] = {
    "ours": recover_rules,
    "ours-without-rounds": recover_without_rounds,
    "airl": train_network,
}
CLONES = {"clone": RIGHT_WALL, "clone-same-wall": LEFT_WALL}


def list_cells(options: Options) -> list[Cell]:
    return make_grid(method=["ours", "clone"] if options.quick else [*TRAINERS, *CLONES, "truth"])


def measure_cell(options: Options, seed: int, method: str) -> dict[str, Any]:
    """Return the score, and the CPU seconds of learning from the demonstrations."""
    steps = 2 * ROUND_STEPS if options.quick else STEPS
    demos, start = demonstrate(MazeEnv(), seed=seed), time.process_time()
    if method in CLONES:
        actor = get_actor(clone_policy(demos, seed))
        return {
            "seconds": time.process_time() - start,
            "score": compute_score(actor, CLONES[method]),
        }
    net = TRAINERS[method](demos, steps, seed) if method in TRAINERS else None
    seconds = time.process_time() - start
    compute_rewards = compute_true_rewards if net is None else partial(predict_state_rewards, net)
    actor = get_actor(optimize_reward(compute_rewards, steps, seed))
    return {"seconds": seconds, "score": compute_score(actor, RIGHT_WALL), "text": str(net)}


def print_report(results: pd.DataFrame, plot_path: Path) -> None:
    print_header("Method", "Score of each seed", "Mean", "CPU seconds")
    for method, runs in group_runs(results, "method", [*TRAINERS, *CLONES, "truth"]):
        scores = ", ".join(f"{score:.2f}" for score in runs["score"])
        print_row(
            method, scores, f"{runs['score'].mean():.2f}", format_range(runs["seconds"], ".0f")
        )


EXPERIMENT = Experiment(list_cells, measure_cell, print_report)
