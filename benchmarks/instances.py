"""The instances of the three tasks, and the number of moves that an actor takes on them."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from logic_envs import Vocabulary
from logic_envs.core.demonstrations import make_instance_rng
from logic_envs.core.options import Size
from logic_envs.core.simulator import Simulator, get_setup
from logic_envs.core.task import WAIT, Actor, get_task
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.tree import Tree

TASKS = ("BlocksWorld", "Sorting", "ShortestPath")
_TEST_DISTANCE = 4


def make_env(task: str, size: Size) -> gym.Env:
    return gym.make(f"Logic{task}-v0", size=size)


def make_test_env(task: str, size: int) -> gym.Env:
    """Make a test env. As in NLM's tests, the ShortestPath target is always 4 edges away."""
    if task == "ShortestPath":
        return gym.make(f"Logic{task}-v0", size=size, distance=_TEST_DISTANCE)
    return make_env(task, size)


@dataclass(frozen=True)
class Instances:
    """A slice of the random instances that `demonstrate` generates for `seed`."""

    env: gym.Env
    count: int
    seed: int
    offset: int = 0
    """The index of the first instance of the slice."""

    def count_moves(self, act: Actor) -> np.ndarray:
        """Return the step count of a deterministic actor per instance, or infinity if unsolved.

        An episode that revisits a state would loop until truncation, so it is stopped there.
        """
        streams = make_instance_rng(self.seed).spawn(self.offset + self.count)[self.offset :]
        simulator = Simulator(get_setup(self.env), streams)
        simulator.reset()
        move_counts, running, steps = np.where(simulator.solved, 0, np.inf), ~simulator.solved, 0
        visited = set()
        while True:
            for row in np.flatnonzero(running).tolist():
                visit = row, simulator.states[row].tobytes()
                running[row] = visit not in visited
                visited.add(visit)
            if not running.any():
                return move_counts
            actions = np.full(self.count, WAIT)
            actions[running] = act(simulator.states[running])
            _, terminated, truncated = simulator.step(actions)
            steps += 1
            move_counts[running & terminated] = steps
            running &= ~(terminated | truncated)

    def count_expert_moves(self, name: str | None = None) -> np.ndarray:
        """Return an expert's step counts. Experts break ties at random but revisit no state."""
        return self.count_moves(get_task(self.env).expert(name)(np.random.default_rng(self.seed)))


def make_rule_actor(tree: Tree, vocabulary: Vocabulary) -> Actor:
    """Return the greedy policy of `tree`, for instances of any size."""
    return lambda states: score_actions(tree, vocabulary.facts(states)).argmax(axis=1)


def summarize_moves(move_counts: np.ndarray) -> tuple[float, float | None]:
    """Return the success rate and the mean step count of the solved instances."""
    solved = move_counts[np.isfinite(move_counts)]
    return len(solved) / len(move_counts), float(solved.mean()) if len(solved) else None
