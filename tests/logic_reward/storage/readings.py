"""For each kind of stored file, a function that loads it and computes its outputs.

A release's `expected.json` holds these functions' results under that release.
"""

import json
import shutil
import tempfile
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env

import logic_envs
import logic_reward
from logic_envs.maze import experts as maze_experts
from logic_reward import (
    LogicAIRL,
    LogicPolicy,
    LogicRewardNet,
    LogicShapedRewardNet,
    LogicVecEnv,
    PQRRewardNet,
)
from tests.logic_reward.examples import Signals, make_bits_env, make_bits_vocabulary

STEPS_PER_ROUND = 512
LATEST = Path(__file__).parent / "release_0_2_0"
INPUTS = json.loads((Path(__file__).parent / "inputs.json").read_text("utf-8"))
ACTION_SPACES = {
    "linear": spaces.Discrete(2),
    "memory": spaces.Discrete(3),
    "comparison": spaces.Discrete(2),
    "control": spaces.Box(-1, 1, (2,)),
    "multi-discrete": spaces.MultiDiscrete([2, 3]),
    "multi-binary": spaces.MultiBinary(2),
}
MODES = ["bus", "car", "rail"]


def make_values(*shape):
    """Return pseudo-random values in [-1, 1] that do not depend on NumPy's generators."""
    return np.sin(np.arange(np.prod(shape)) ** 2.0).reshape(shape).round(3)


def make_signal_env(name):
    is_integer = name == "comparison"
    env = Signals(spaces.MultiDiscrete([7] * 3) if is_integer else spaces.Box(-1, 1, (3,)), None)
    env.action_space = ACTION_SPACES[name]
    return env


def make_observations(env, *shape):
    values, space = make_values(*shape, 3), env.observation_space
    return (values if space.dtype.kind == "f" else (3 * values + 3).round()).astype(space.dtype)


def make_table(row_count):
    """Return episodes of 10 rows, with an action column of each type."""
    x, y, noise, outcome, *costs = make_values(row_count, 7).T
    episode, step = np.divmod(np.arange(row_count), 10)
    return pd.DataFrame(
        {"episode": episode, "step": step, "x": x, "y": y, "won": outcome > 0}
        | {f"{mode}_cost": cost for mode, cost in zip(MODES, costs, strict=True)}
        | {
            "mode": np.take(MODES, np.argmin(costs + np.outer([1, 0, -1], noise) / 3, axis=0)),
            "amount": 5 + 2 * x + 3 * (y > 0.3) + noise / 4,
            "level": np.digitize(x + noise / 3, [-0.4, 0.4]),
            "after_win": np.where((np.roll(outcome, 1) > 0) ^ (noise > 0.99), "stay", "switch"),
            "by_episode": np.where(np.where(episode % 2, x, y) + noise / 9 > 0, "yes", "no"),
        }
    )


def make_long_table(row_count):
    wide = make_table(row_count).rename(columns={f"{mode}_cost": mode for mode in MODES})
    long = wide.reset_index().melt(["index", "mode"], MODES, "offer", "cost")
    return long.assign(chosen=long.pop("mode") == long["offer"]).sort_values(["index", "offer"])


def load_steps(name):
    """Return an env, with sample observations and actions."""
    sample = INPUTS[name]
    env = gym.make(f"logic_envs:{sample['env']}", size=sample["size"])
    observations = np.array(sample["observations"], dtype=env.observation_space.dtype)
    return env, observations, np.array(sample["actions"])


def compute_max_probabilities(policy, observations):
    """Return each observation's maximum action probability, which depends on every weight."""
    distribution = policy.get_distribution(policy.obs_to_tensor(observations)[0]).distribution
    return distribution.probs.amax(dim=1).tolist()


def read_env_model(directory, env, observations, predicates=None):
    model = logic_reward.load(directory, predicates)
    outputs = {"text": str(model), "about": repr(model.about), "fit": str(model.assessment)}
    for strategy in range(len(model.strategies)):
        outputs[f"sizes {strategy}"] = str(model.sizes(strategy))
        for kind in ("ppo", "rules"):
            policy = model.policy(env, kind, strategy=strategy)
            actions, _ = policy.predict(observations, deterministic=True)
            outputs[f"{kind} {strategy}"] = actions.tolist()
        ppo = model.policy(env, strategy=strategy)
        outputs[f"confidence {strategy}"] = compute_max_probabilities(ppo, observations)
    return outputs | {"wants": model.reward_rules and str(model.reward_rules)}


def read_blocks_model(directory):
    return read_env_model(directory, *load_steps("blocks")[:2])


def read_sorting_model(directory):
    return read_env_model(directory, *load_steps("sorting")[:2])


def read_derived_model(directory):
    return read_env_model(directory, gym.make("CartPole-v1"), np.float32(INPUTS["cart"]))


def read_custom_model(directory):
    return read_env_model(
        directory, make_bits_env(), np.int8(INPUTS["bits"]), make_bits_vocabulary()
    )


def read_log_model(directory):
    model = logic_reward.load(directory)
    probabilities = model.predict_proba(pd.DataFrame(INPUTS["ward"])).to_dict("list")
    return {"text": str(model), "sizes": str(model.sizes()), **probabilities}


def read_signal_model(name, directory):
    """Run both policies along one episode, since a model may have memory."""
    model, env, outputs = logic_reward.load(directory), make_signal_env(name), {}
    for kind in ("ppo", "rules"):
        policy, state, outputs[kind] = model.policy(env, kind), None, []
        for observation in make_observations(env, 40):
            action, state = policy.predict(observation, state, state is None, deterministic=True)
            outputs[kind] += np.ravel(action).tolist()
    return outputs


def read_category_model(directory):
    log = pd.DataFrame(INPUTS["ward"]).assign(unit=["north"] * 4 + ["south"] * 3 + [None])
    return logic_reward.load(directory).predict_proba(log).to_dict("list")


def read_table_model(directory, make_rows=make_table):
    model, table = logic_reward.load(directory), make_rows(20)
    if model.layout.action_type == "continuous":
        return {"amount": model.predict(table).tolist()}
    probabilities = model.predict_proba(table).add_prefix("p_").to_dict("list")
    return {"action": model.predict(table).tolist(), **probabilities}


def read_planning_model(directory):
    return {"plan": logic_reward.load(directory).solve(Path(__file__).with_name("problem.pddl"))}


def read_linear_reward_net(directory):
    """On continuous features, 0.3.0's reward net has linear terms beside its tree."""
    net = LogicRewardNet.load(directory, gym.make("CartPole-v1"))
    observations = np.float32(INPUTS["cart"])
    actions, done = np.arange(len(observations)) % 2, np.zeros(len(observations), dtype=bool)
    return {"rewards": net.predict(observations, actions, observations, done).tolist()}


def read_state_reward(env_id, directory):
    env = gym.make(env_id)
    space = env.observation_space
    shares = np.abs(make_values(40, *space.shape))
    states = (space.low + shares * (space.high - space.low)).astype(space.dtype)
    actions = np.zeros((len(states), *env.action_space.shape), env.action_space.dtype)
    return {"rewards": PQRRewardNet.load(directory, env).rewards(states, actions, states).tolist()}


def read_reward_net(directory):
    env, observations, actions = load_steps("sorting")
    net = LogicRewardNet.load(directory, env)
    rewards = net.predict(observations, actions, observations, np.zeros(len(actions), dtype=bool))
    return {"text": str(net.rules), "paid": rewards.tolist()}


def read_env_reward(directory):
    env, observations, actions = load_steps("blocks")
    net = PQRRewardNet.load(directory, env)
    return {"text": str(net), "pays": net.pays, "paid": net.rewards(observations, actions).tolist()}


def read_log_reward(directory):
    net, rows = PQRRewardNet.load(directory), pd.DataFrame(INPUTS["machines"])
    return {"text": str(net), "pays": net.pays, "paid": net.rewards(rows, ["run"] * 3).tolist()}


def read_diagnoses(directory):
    model = logic_reward.load_diagnoses(directory)
    return {"text": repr(model), **model.predict(pd.DataFrame(INPUTS["visits"]), 3).to_dict("list")}


def read_episodes(path):
    env, played = logic_envs.load_episodes(path)
    return {
        "settings": repr(env.unwrapped.settings),
        "observations": json.dumps(played[0].obs.tolist()),
        "returns": [episode.rews.sum().item() for episode in played],
        "terminal": [episode.terminal for episode in played],
    }


def make_trainer(episodes_file, checkpoint_dir):
    _, played = logic_envs.load_episodes(episodes_file)
    env = load_steps("sorting")[0]
    venv, net = LogicVecEnv(env, 16), LogicRewardNet.from_env(env)
    settings = {"gamma": 0, "learning_rate": 3e-3, "n_steps": 32, "batch_size": 128, "seed": 0}
    ppo = PPO(LogicPolicy, venv, policy_kwargs={"vocabulary": net.vocabulary}, **settings)
    return LogicAIRL(
        demonstrations=played,
        venv=venv,
        gen_algo=ppo,
        reward_net=net,
        checkpoint_dir=checkpoint_dir,
    )


def read_checkpoint(directory):
    """Resume from a copy, since training writes to the checkpoint."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(directory, copy, dirs_exist_ok=True)
        resumed, rounds = make_trainer(Path(directory).with_name("episodes.json"), copy), []
        outputs = {
            "text": str(resumed.rules),
            "timesteps": resumed.gen_algo.num_timesteps,
            "confidence": compute_max_probabilities(resumed.policy, load_steps("sorting")[1]),
        }
        resumed.train(3 * STEPS_PER_ROUND, rounds.append, stop_on_convergence=False)
    return outputs | {"further rounds": rounds}


def make_shaped_trainer(checkpoint_dir):
    demos = maze_experts.demonstrate(gym.make("LogicMaze-v0"), 10)
    venv = make_vec_env("LogicMaze-v0", 8, seed=0)
    ppo = PPO("MlpPolicy", venv, 3e-3, n_steps=100, batch_size=400, n_epochs=2, gamma=0.9, seed=0)
    net = LogicShapedRewardNet.from_env(venv, demos)
    return LogicAIRL(
        demonstrations=demos, venv=venv, gen_algo=ppo, reward_net=net, checkpoint_dir=checkpoint_dir
    )


def read_shaped_checkpoint(directory):
    with tempfile.TemporaryDirectory() as copy:
        trainer = make_shaped_trainer(shutil.copytree(directory, copy, dirs_exist_ok=True))
    states = np.float32(np.abs(make_values(20, 2)))
    rewards = trainer.reward_train.predict(states, states, states[::-1].copy(), np.zeros(20, bool))
    return {"timesteps": trainer.gen_algo.num_timesteps, "rewards": rewards.tolist()}


READERS = {
    "model": read_blocks_model,
    "invented": read_sorting_model,
    "mixture": read_blocks_model,
    "derived": read_derived_model,
    "custom": read_custom_model,
    "log-model": read_log_model,
    "reward-net": read_reward_net,
    "reward-rules": read_env_reward,
    "reward-simulated": read_env_reward,
    "reward-network": read_env_reward,
    "reward-log": read_log_reward,
    "reward-table": read_log_reward,
    "diagnoses": read_diagnoses,
    "checkpoint": read_checkpoint,
    "episodes.json": read_episodes,
    # Since 0.3.0.
    "log-categories": read_category_model,
    "log-goal": read_log_model,
    "reward-net-linear": read_linear_reward_net,
    # Since 0.4.0.
    **{name: partial(read_signal_model, name) for name in ACTION_SPACES},
    **{
        f"log-{name}": read_table_model
        for name in ("continuous", "ordered", "outcomes", "mixture", "wide")
    },
    "log-long": partial(read_table_model, make_rows=make_long_table),
    "planning": read_planning_model,
    "reward-unanchored": partial(read_state_reward, "LogicObjectworld-v0"),
    "reward-shaped": partial(read_state_reward, "LogicMaze-v0"),
    "checkpoint-shaped": read_shaped_checkpoint,
}
