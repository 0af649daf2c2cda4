"""`imitation`'s MCE IRL and state-only AIRL, on the features of a `TransferTask`.

Both need a fixed horizon, so a terminal state is absorbing, and the demonstrations are padded.
"""

import numpy as np
from imitation.algorithms.adversarial.airl import AIRL
from imitation.algorithms.mce_irl import MCEIRL
from imitation.data.types import Trajectory
from imitation.rewards.reward_nets import BasicRewardNet, BasicShapedRewardNet, RewardNet
from seals.base_envs import TabularModelPOMDP
from stable_baselines3 import PPO
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv

from benchmarks.baselines.adversarial import suppress_output
from benchmarks.transfer_tasks import (
    TransferTask,
    TransitionReward,
    list_observations,
    read_env_table,
)
from logic_envs import Episode

MCE_ITERATIONS = 200
AIRL_STEPS = 20_480
_AIRL_ENV_COUNT, _AIRL_ROUND_STEPS = 16, 1024


def train_mce(
    task: TransferTask,
    demonstrations: list[Episode],
    seed: int,
    learning_rate: float,
    *,
    is_linear: bool,
) -> TransitionReward:
    set_random_seed(seed)
    env, paths = _build_model(task, demonstrations)
    net = BasicRewardNet(
        env.observation_space,
        env.action_space,
        use_action=False,
        hid_sizes=[] if is_linear else [32, 32],
    )
    # The trainer compares these with its own discounted visits, which include the final state.
    discounts = np.tile(task.gamma ** np.arange(paths.shape[1]), len(paths))
    occupancy = np.bincount(paths.ravel(), discounts, env.state_dim) / len(paths)
    with suppress_output() as logger:
        MCEIRL(
            occupancy,
            env,
            net,
            rng=np.random.default_rng(seed),
            discount=task.gamma,
            optimizer_kwargs={"lr": learning_rate},
            log_interval=None,
            custom_logger=logger,
        ).train(MCE_ITERATIONS)
    return _make_transition_reward(task, net)


def train_airl(
    task: TransferTask, demonstrations: list[Episode], seed: int, learning_rate: float
) -> TransitionReward:
    env, paths = _build_model(task, demonstrations)
    trajectories = [
        Trajectory(env.observation_matrix[path], np.resize(episode.acts, len(path) - 1), None, True)
        for path, episode in zip(paths, demonstrations, strict=True)
    ]
    venv = DummyVecEnv([lambda: _copy_model(env)] * _AIRL_ENV_COUNT)
    ppo = PPO(
        "MlpPolicy",
        venv,
        n_steps=_AIRL_ROUND_STEPS // _AIRL_ENV_COUNT,
        batch_size=256,
        n_epochs=4,
        learning_rate=3e-3,
        ent_coef=0.01,
        gamma=task.gamma,
        seed=seed,
        device="cpu",
    )
    net = BasicShapedRewardNet(
        env.observation_space, env.action_space, use_action=False, discount_factor=task.gamma
    )
    with suppress_output() as logger:
        trainer = AIRL(
            demonstrations=trajectories,
            demo_batch_size=256,
            venv=venv,
            gen_algo=ppo,
            reward_net=net,
            n_disc_updates_per_round=4,
            disc_opt_kwargs={"lr": learning_rate},
            custom_logger=logger,
            allow_variable_horizon=True,
        )
        trainer.train(AIRL_STEPS)
    return _make_transition_reward(task, trainer.reward_test)


def _build_model(
    task: TransferTask, demonstrations: list[Episode]
) -> tuple[TabularModelPOMDP, np.ndarray]:
    """Return the true model, and the `[episodes, horizon + 1]` demonstrated state indices."""
    table = read_env_table(task.env)
    state_count, horizon = len(table.states), max(map(len, demonstrations))
    transitions: np.ndarray = np.zeros((state_count * table.action_count, state_count))
    np.add.at(transitions, (table.pair, table.successor), table.probability)
    transitions = transitions.reshape(state_count, table.action_count, state_count)
    terminal = np.unique(table.successor[table.terminated])
    transitions[terminal] = np.eye(state_count)[terminal, None]
    paths = np.array(
        [
            np.pad(table.find_states(episode.obs), (0, horizon - len(episode)), "edge")
            for episode in demonstrations
        ]
    )
    env = TabularModelPOMDP(
        transition_matrix=transitions,
        observation_matrix=_encode_states(task, list_observations(task.env, table)),
        reward_matrix=np.zeros(state_count),
        horizon=horizon,
        initial_state_dist=np.bincount(paths[:, 0], minlength=state_count) / len(paths),
    )
    return env, paths


def _copy_model(env: TabularModelPOMDP) -> TabularModelPOMDP:
    names = (
        "transition_matrix",
        "observation_matrix",
        "reward_matrix",
        "horizon",
        "initial_state_dist",
    )
    return TabularModelPOMDP(**{name: getattr(env, name) for name in names})


def _encode_states(task: TransferTask, observations: np.ndarray) -> np.ndarray:
    return task.encode_features(observations).astype(np.float32)


def _make_transition_reward(task: TransferTask, net: RewardNet) -> TransitionReward:
    """Return the reward in the env that terminates, where an absorbing state's is paid at once."""
    table = read_env_table(task.env)
    terminal = np.unique(table.successor[table.terminated])

    def predict_rewards(observations: np.ndarray) -> np.ndarray:
        features, zeros = _encode_states(task, observations), np.zeros(len(observations), dtype=int)
        return net.predict(features, zeros, features, zeros > 0).astype(float)

    def compute_rewards(states: np.ndarray, _: np.ndarray, successors: np.ndarray) -> np.ndarray:
        is_terminal = np.isin(table.find_states(successors), terminal)
        absorbed = task.gamma / (1 - task.gamma) * predict_rewards(successors)
        return predict_rewards(states) + is_terminal * absorbed

    return compute_rewards
