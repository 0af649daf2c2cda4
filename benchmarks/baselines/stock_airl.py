"""`imitation`'s AIRL with its own networks, which read raw observations of one shape."""

from imitation.algorithms.adversarial.airl import AIRL
from imitation.policies.base import NormalizeFeaturesExtractor
from imitation.rewards.reward_nets import BasicShapedRewardNet, RewardNet
from imitation.util.logger import HierarchicalLogger
from imitation.util.networks import RunningNorm
from stable_baselines3 import PPO

from benchmarks.baselines import adversarial
from benchmarks.baselines.training import TrainingResult, TrainingSetup
from logic_reward.api.evaluation import make_actor
from logic_reward.data.envs import vectorize_env

ROUNDS, GAMMA = 100, 0.9


def train_policy(setup: TrainingSetup) -> TrainingResult:
    with adversarial.suppress_output() as logger:
        trainer = _make_trainer(setup, logger, GAMMA)
        policy = trainer.policy
        return setup.train_network(
            policy, make_actor(policy), lambda: trainer.train(adversarial.ROUND_STEPS), ROUNDS
        )


def train_reward(setup: TrainingSetup, gamma: float, rounds: int) -> RewardNet:
    """Train AIRL with discount factor `gamma` and return the unshaped reward."""
    with adversarial.suppress_output() as logger:
        trainer = _make_trainer(setup, logger, gamma)
        trainer.train(rounds * adversarial.ROUND_STEPS)
    return trainer.reward_test


def _make_trainer(setup: TrainingSetup, logger: HierarchicalLogger, gamma: float) -> AIRL:
    env, venv = setup.env, vectorize_env(setup.env, adversarial.ENV_COUNT)
    ppo = PPO(
        "MlpPolicy",
        venv,
        policy_kwargs={"features_extractor_class": NormalizeFeaturesExtractor},
        seed=setup.seed,
        device="cpu",
        **{**adversarial.PPO_SETTINGS, "gamma": gamma},
    )
    net = BasicShapedRewardNet(
        env.observation_space,
        env.action_space,
        discount_factor=gamma,
        normalize_input_layer=RunningNorm,
    )
    return AIRL(
        demonstrations=setup.make_trajectories(adversarial.DEMO_BATCH_SIZE),
        venv=venv,
        gen_algo=ppo,
        reward_net=net,
        custom_logger=logger,
        **adversarial.DISCRIMINATOR_SETTINGS,
    )
