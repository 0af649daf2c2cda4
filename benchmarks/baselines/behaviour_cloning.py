"""Behaviour cloning: `imitation`'s trainer, with our predicates and size-free policy."""

import numpy as np
import torch
from imitation.algorithms.bc import BC

from benchmarks.baselines.adversarial import suppress_output
from benchmarks.baselines.training import TrainingResult, TrainingSetup, make_greedy_actor
from logic_reward import LogicPolicy

ROUNDS, UPDATES, BATCH_SIZE, LEARNING_RATE = 40, 25, 64, 0.01


def train_policy(setup: TrainingSetup) -> TrainingResult:
    torch.manual_seed(setup.seed)
    observation_space, action_space = setup.env.observation_space, setup.env.action_space
    policy = LogicPolicy(
        observation_space, action_space, lambda _: LEARNING_RATE, vocabulary=setup.vocabulary
    )
    with suppress_output() as logger:
        trainer = BC(
            observation_space=observation_space,
            action_space=action_space,
            rng=np.random.default_rng(setup.seed),
            policy=policy,
            demonstrations=setup.make_trajectories(BATCH_SIZE),
            batch_size=BATCH_SIZE,
            optimizer_kwargs={"lr": LEARNING_RATE},
            device="cpu",
            custom_logger=logger,
        )
        act = make_greedy_actor(policy.logits, setup.vocabulary)
        return setup.train_network(
            policy, act, lambda: trainer.train(n_batches=UPDATES, progress_bar=False), ROUNDS
        )
