"""The batched episode simulator behind the single and vector envs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from logic_envs.core.task import STATE_DTYPE, Generators, Task, get_task

if TYPE_CHECKING:
    import gymnasium as gym

GOAL_REWARD = 1.0
STEP_REWARD = -0.01
_REWARDS = np.array([STEP_REWARD, GOAL_REWARD])


@dataclass(frozen=True)
class Setup:
    """A task with the settings of one env."""

    task: Task
    sizes: tuple[int, int]
    fixed_horizon: bool = False
    slip: float = 0.0

    @property
    def capacity(self) -> int:
        return self.sizes[1]


def get_setup(env: gym.Env) -> Setup:
    """Return the task and settings of an env of this suite, which may be wrapped."""
    get_task(env)
    return env.unwrapped.get_wrapper_attr("setup")


def check_observation(env: gym.Env, observation: Any) -> np.ndarray:
    """Check that `observation` is a valid state of `env`, and return it as a state array."""
    setup, array = get_setup(env), np.asarray(observation)
    task, space = setup.task, env.unwrapped.observation_space
    if array.shape != space.shape:
        raise ValueError(f"observation must have shape {space.shape}, got {array.shape}.")
    state = array.astype(STATE_DTYPE)
    # The round trip through reset options rejects invalid instances, such as a cycle of blocks.
    if space.contains(state) and state[0] >= setup.sizes[0]:
        rebuilt = task.from_options(task.to_options(state), setup.capacity)
        if np.array_equal(rebuilt, array):
            return state
    raise ValueError(f"observation {array} is not a valid state of this env.")


class Simulator:
    """A batch of N episodes, each with its own random generator.

    `states` is updated in place. `masks` and `solved` are replaced, so old references stay valid.
    """

    solved: np.ndarray
    masks: np.ndarray

    def __init__(self, setup: Setup, rngs: Generators) -> None:
        self.setup = setup
        self.generators = list(rngs)
        self._rows = np.arange(len(rngs))
        width = len(setup.task.upper_bounds(setup.capacity))
        self.states = np.zeros((len(rngs), width), dtype=STATE_DTYPE)
        self._step_count = 0
        self._truncation_steps = np.zeros(len(rngs), dtype=np.int64)
        self._update_masks()

    def reset(
        self, rows: np.ndarray | None = None, options: Mapping[str, Any] | None = None
    ) -> None:
        """Start new episodes in `rows` (default: all), from `options` or a random instance."""
        rows = self._rows if rows is None else rows
        states = self.parse_options(options) if options else self._sample_states(rows)
        self.set_states(rows, states)

    def set_states(self, rows: np.ndarray, states: np.ndarray) -> None:
        """Start new episodes in `rows` from `states`, which are not validated."""
        task = self.setup.task
        self.states[rows] = states
        self._truncation_steps[rows] = self._step_count + task.steps_per_object * states[
            :, 0
        ].astype(np.int64)
        solved = task.solved(states)
        self.solved, self.masks = self.solved.copy(), self.masks.copy()
        self.solved[rows], self.masks[rows] = solved, task.legal(states, solved)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Apply one in-range action per row, and return (rewards, terminated, truncated)."""
        # `wait` is action 0, so this selects the rows with any other legal action.
        rows = np.logical_and(self.masks[self._rows, actions], actions).nonzero()[0]
        if self.setup.slip:
            # Only moves consume a random number, so `wait` does not advance a row's generator.
            draws = np.array([self.generators[row].random() for row in rows.tolist()])
            rows = rows[draws >= self.setup.slip]
        if len(rows):
            self.setup.task.apply(self.states, rows, actions[rows])
            self._update_masks()
        self._step_count += 1
        terminated = np.zeros_like(self.solved) if self.setup.fixed_horizon else self.solved.copy()
        truncated = (self._truncation_steps <= self._step_count) & ~terminated
        return _REWARDS.take(self.solved), terminated, truncated

    def parse_options(self, options: Mapping[str, Any]) -> np.ndarray:
        """Validate reset `options` and return their state as `[1, D]`."""
        state = self.setup.task.from_options(options, self.setup.capacity)
        if state[0] < self.setup.sizes[0]:
            raise ValueError(
                f"The instance has size {state[0]}, but the env's minimum size is "
                f"{self.setup.sizes[0]}. Make the env with size={state[0]}, or a range of sizes."
            )
        return state[None]

    def _update_masks(self) -> None:
        self.solved = self.setup.task.solved(self.states)
        self.masks = self.setup.task.legal(self.states, self.solved)

    def _sample_states(self, rows: np.ndarray) -> np.ndarray:
        min_size, max_size = self.setup.sizes
        rngs = [self.generators[row] for row in rows]
        if min_size == max_size:
            return self._sample_unsolved(rngs, max_size)
        sizes = np.array([rng.integers(min_size, max_size + 1) for rng in rngs])
        states = np.empty_like(self.states[rows])
        for size in np.unique(sizes):
            indices = np.flatnonzero(sizes == size)
            states[indices] = self._sample_unsolved([rngs[i] for i in indices], int(size))
        return states

    def _sample_unsolved(self, rngs: Generators, size: int) -> np.ndarray:
        states = self.setup.task.sample(rngs, size, self.setup.capacity)
        solved_rows = self.setup.task.solved(states).nonzero()[0]
        if len(solved_rows):
            states[solved_rows] = self._sample_unsolved(
                [rngs[i] for i in solved_rows.tolist()], size
            )
        return states
