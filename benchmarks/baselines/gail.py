"""GAIL (Ho and Ermon 2016): `imitation`'s trainer, with our predicates and size-free policy."""

from imitation.algorithms.adversarial.gail import GAIL

from benchmarks.baselines.adversarial import train_adversarially
from benchmarks.baselines.training import TrainingResult, TrainingSetup


def train_policy(setup: TrainingSetup) -> TrainingResult:
    return train_adversarially(GAIL, setup)
