"""Benchmark the components in `imitation`'s trainers."""

import contextlib
import io
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
from imitation.algorithms.adversarial.airl import AIRL
from imitation.util.logger import configure
from imitation.util.util import make_vec_env
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv

import logic_envs
import logic_reward
from benchmarks.generalisation import BLOCKS_WORLD
from benchmarks.tables import format_range, get_seeds, print_header, print_row
from logic_envs.core.demonstrations import roll_out
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet, LogicVecEnv
from logic_reward.api.evaluation import make_actor
from logic_reward.training.rollouts import LearnedReward

# These settings match docs/airl.md.
ENV_COUNT, STEPS = 32, 65_536
PPO_SETTINGS: dict[str, Any] = {
    "gamma": 0.0,
    "learning_rate": 1e-3,
    "n_steps": 64,
    "batch_size": 512,
    "n_epochs": 4,
    "ent_coef": 1.0,
    "normalize_advantage": False,
}
MLP_SETTINGS = {"learning_rate": 3e-3, "ent_coef": 0.01, "normalize_advantage": True}
PPO_DEFAULTS = {"gamma": 0.99, "ent_coef": 0.0, "normalize_advantage": True}
AIRL_SETTINGS: dict[str, Any] = {"demo_batch_size": 256, "n_disc_updates_per_round": 8}


def build_vec_env(env_id: str, seed: int, count: int = ENV_COUNT, **settings: Any) -> VecEnv:
    rng = np.random.default_rng(seed)
    return make_vec_env(env_id, rng=rng, n_envs=count, env_make_kwargs=settings)


def train_ppo(
    trainer_class: Any,
    venv: VecEnv,
    demos: Any,
    net: LogicRewardNet,
    policy: Any,
    seed: int,
    steps: int,
    **overrides: Any,
) -> tuple[PPO, float]:
    """Return the trained PPO and the CPU seconds of training."""
    policy_settings: dict[str, Any] = MLP_SETTINGS
    if policy is LogicPolicy:
        policy_settings = {"policy_kwargs": {"vocabulary": net.vocabulary}}
    ppo = PPO(policy, venv, seed=seed, **PPO_SETTINGS | policy_settings | overrides)
    with tempfile.TemporaryDirectory() as log_directory, contextlib.redirect_stderr(io.StringIO()):
        trainer = trainer_class(
            demonstrations=demos,
            venv=venv,
            gen_algo=ppo,
            reward_net=net,
            custom_logger=configure(log_directory, []),
            **AIRL_SETTINGS,
        )
        start = time.process_time()
        trainer.train(
            steps, **({"stop_on_convergence": False} if trainer_class is LogicAIRL else {})
        )
        return ppo, time.process_time() - start


def train_on_blocks_world(
    trainer_class: Any,
    venv: VecEnv,
    policy: Any,
    warm_start: bool,
    seed: int,
    steps: int,
    **overrides: Any,
) -> tuple[PPO, float]:
    episodes = logic_envs.demonstrate(gym.make(BLOCKS_WORLD, fixed_horizon=True), seed=seed)
    demos = logic_reward.as_trajectories(episodes)
    net = LogicRewardNet.from_env(venv, warm_start=warm_start, seed=seed)
    return train_ppo(trainer_class, venv, demos, net, policy, seed, steps, **overrides)


def run_stock_airl(quick: bool, data: Path | None) -> None:
    steps = 4096 if quick else STEPS

    def measure_success_rate(policy: Any, warm_start: bool, seed: int, **overrides: Any) -> float:
        venv = build_vec_env(BLOCKS_WORLD, seed, fixed_horizon=True)
        ppo, _ = train_on_blocks_world(AIRL, venv, policy, warm_start, seed, steps, **overrides)
        episodes = roll_out(gym.make(BLOCKS_WORLD), make_actor(ppo), 200, 10_000 + seed)
        return float(np.mean([episode.terminal for episode in episodes]))

    print_header("Policy", "Rules at the start", "PPO", "Steps", "BlocksWorld 8 solved")
    for policy, warm_start, overrides in (
        (LogicPolicy, True, PPO_DEFAULTS),
        (LogicPolicy, True, {}),
        (LogicPolicy, False, {}),
        ("MlpPolicy", True, {}),
    ):
        solved = [
            measure_success_rate(policy, warm_start, seed, **overrides)
            for seed in get_seeds(quick, 1)
        ]
        print_row(
            f"`{getattr(policy, '__name__', policy)}`",
            "fitted" if warm_start else "none",
            "default γ, entropy and advantages" if overrides else "`gamma=0`",
            f"{steps:,}",
            format_range(solved, ".1%"),
        )


def run_trainer_speed(quick: bool, data: Path | None) -> None:
    """Compare the trainers' steps per CPU second with the same env, networks and PPO settings.

    Every round of `AIRL` does the same work, so a short run is enough. `LogicAIRL` does most of its
    searching early, so it runs in full, and its time includes every search.
    """
    short_steps, full_steps = (2048, 4096) if quick else (16_384, 200_704)
    results = []
    for seed in get_seeds(quick, 1):
        stock_env, venv = (
            LogicVecEnv(BLOCKS_WORLD, ENV_COUNT, fixed_horizon=True) for _ in range(2)
        )
        _, stock_seconds = train_on_blocks_world(
            AIRL, stock_env, LogicPolicy, False, seed, short_steps
        )
        with (
            _time_calls(PPO, "learn") as learn_seconds,
            _time_calls(LearnedReward, "step") as step_seconds,
        ):
            _, logic_seconds = train_on_blocks_world(
                LogicAIRL, venv, LogicPolicy, True, seed, full_steps
            )
        ppo_seconds = sum(learn_seconds) - sum(step_seconds)
        results.append(
            [
                short_steps / stock_seconds,
                full_steps / logic_seconds,
                full_steps / logic_seconds * stock_seconds / short_steps,
                ppo_seconds / logic_seconds,
            ]
        )
    print_header(
        "`AIRL`, steps/s", "`LogicAIRL`, steps/s", "Ratio", "PPO's own share of the latter"
    )
    print_row(*map(format_range, np.transpose(results), (",.0f", ",.0f", ".1f", ".0%")))


@contextlib.contextmanager
def _time_calls(owner: type, method: str) -> Iterator[list[float]]:
    """Yield a list that collects the CPU seconds of each call to `owner.method`."""
    original, seconds = getattr(owner, method), []

    def call_with_timer(*args: Any, **kwargs: Any) -> Any:
        start = time.process_time()
        result = original(*args, **kwargs)
        seconds.append(time.process_time() - start)
        return result

    with mock.patch.object(owner, method, call_with_timer):
        yield seconds


def compute_mean_return(policy: Any, env_id: str, episodes: int = 100) -> float:
    return float(np.mean(evaluate_policy(policy, build_vec_env(env_id, 1, episodes), episodes)[0]))


@cache
def train_cartpole_agent(seed: int, quick: bool) -> PPO:
    """Train PPO on the env's own reward until its mean return is 500."""
    agent = PPO(
        "MlpPolicy", build_vec_env("CartPole-v1", seed, 8), n_steps=256, batch_size=128, seed=seed
    )
    agent.learn(4096 if quick else 40_000)
    while not quick and compute_mean_return(agent, "CartPole-v1") < 500:
        agent.learn(10_000, reset_num_timesteps=False)
    return agent
