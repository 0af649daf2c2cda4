"""The demonstrations, validation instances and test instances that all methods share."""

from dataclasses import dataclass

import logic_envs
from benchmarks.baselines.training import TrainingSetup
from benchmarks.experiments import Options
from benchmarks.generalisation import TRAINING_SIZES
from benchmarks.instances import Instances, make_env, make_test_env, summarize_moves
from logic_envs.core.task import Actor

_LARGE_VALIDATION_SIZE, _LARGE_VALIDATION_COUNT = 24, 10
_VALIDATION_SEED_OFFSET, _TEST_SEED_OFFSET = 20_000, 10_000


@dataclass(frozen=True)
class Protocol:
    """Small instances are split into training, validation and test. Large ones use other seeds."""

    task: str
    seed: int
    training_count: int = 200
    validation_count: int = 30
    test_count: int = 40
    max_rounds: int | None = None

    @classmethod
    def from_options(cls, options: Options, task: str, seed: int) -> "Protocol":
        if options.quick:
            return cls(task, seed, 20, 4, 2, max_rounds=1)
        return cls(task, seed, 700, 150, 150) if options.paper else cls(task, seed)

    def make_training_setup(self, episodes: int | None = None, noise: float = 0.0) -> TrainingSetup:
        env, count = make_env(self.task, TRAINING_SIZES), episodes or self.training_count
        large_env = make_test_env(self.task, _LARGE_VALIDATION_SIZE)
        validation = (
            Instances(
                env, self.validation_count, self.seed, offset=max(count, self.training_count)
            ),
            Instances(large_env, _LARGE_VALIDATION_COUNT, self.seed + _VALIDATION_SEED_OFFSET),
        )
        demonstrations = logic_envs.demonstrate(env, count, noise=noise, seed=self.seed)
        vocabulary = logic_envs.vocabulary(env)
        return TrainingSetup(
            env, demonstrations, vocabulary, self.seed, validation, self.max_rounds
        )

    def make_small_tests(self) -> Instances:
        env, offset = (
            make_env(self.task, TRAINING_SIZES),
            self.training_count + self.validation_count,
        )
        return Instances(env, self.test_count, self.seed, offset)

    def make_tests(self, size: int) -> Instances:
        return Instances(
            make_test_env(self.task, size), self.test_count, self.seed + _TEST_SEED_OFFSET
        )

    def evaluate_actor(self, act: Actor, size: int = 80) -> dict[str, float | None]:
        solved, moves = summarize_moves(self.make_tests(size).count_moves(act))
        return {"solved": solved, "moves": moves}
