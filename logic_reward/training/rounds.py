"""Running an SB3 algorithm one round at a time, with schedules that span all rounds."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm

_SCHEDULE_ATTRIBUTES = {
    "learning_rate": "lr_schedule",
    "clip_range": "clip_range",
    "clip_range_vf": "clip_range_vf",
}


class _RoundFinishedError(Exception):
    """Leaves `learn` between an update and the next rollout, where SB3 has no other exit."""


class _StopAtTimestep(CallbackList):
    """Runs `callbacks`, and ends training before the first rollout at or after `timestep`."""

    def __init__(self, callbacks: list[BaseCallback], timestep: int) -> None:
        super().__init__(callbacks)
        self._timestep = timestep

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps >= self._timestep:
            self.on_training_end()
            raise _RoundFinishedError
        super()._on_rollout_start()


def train_round(
    algorithm: OnPolicyAlgorithm, step_count: int, final_timestep: int, **learn_kwargs: Any
) -> None:
    """Train for `step_count` steps of a run whose schedules end at `final_timestep`.

    SB3 derives `progress_remaining` from the argument of `learn`, so that is the rest of the run.
    """
    remaining_steps = final_timestep - algorithm.num_timesteps
    if step_count < remaining_steps:
        timestep = algorithm.num_timesteps + step_count
        learn_kwargs["callback"] = _StopAtTimestep(learn_kwargs.get("callback", []), timestep)
    with suppress(_RoundFinishedError):
        algorithm.learn(remaining_steps, reset_num_timesteps=False, **learn_kwargs)


def round_up_to_rollouts(algorithm: OnPolicyAlgorithm, step_count: int) -> int:
    """Return the number of steps that `learn(step_count)` takes, a multiple of the rollout size."""
    rollout_steps = algorithm.n_steps * algorithm.n_envs
    return -(-step_count // rollout_steps) * rollout_steps


def check_schedules(algorithm: OnPolicyAlgorithm, step_count: int) -> None:
    """Reject a schedule in a run of one update, which SB3 makes at `progress_remaining=0`."""
    if step_count > algorithm.n_steps * algorithm.n_envs:
        return
    for name, attribute in _SCHEDULE_ATTRIBUTES.items():
        schedule = getattr(algorithm, attribute, None)
        if schedule is not None and schedule(0.0) != schedule(1.0):
            raise ValueError(
                f"gen_algo's {name} is a schedule, but train_gen({step_count}) makes one update, "
                f"at the end of that schedule. Call train(total_timesteps), or use a constant."
            )
