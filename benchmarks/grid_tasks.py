"""Envs with grid or factored observations, and experts that read no predicate."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map

from logic_envs.minigrid import GridObservation
from logic_envs.minigrid import observation as encoding

Cell = tuple[int, int]
Item = tuple[int, ...]
"""The kind, color and state of an object, and whether the mission names it."""
_OFFSETS = ((1, 0), (0, 1), (-1, 0), (0, -1))
_LEFT, _RIGHT, _FORWARD, _PICKUP, _DROP, _TOGGLE = range(6)
_BIN_COUNT = 20


class GridState(NamedTuple):
    """The part of a MiniGrid state that actions change."""

    cell: Cell
    direction: int
    carried: Item | None
    items: frozenset[tuple[Cell, Item]]


def is_at_goal(state: GridState) -> bool:
    return any(cell == state.cell and item[0] == encoding.GOAL for cell, item in state.items)


def has_open_door(state: GridState) -> bool:
    return any(item[0] == encoding.DOOR and item[2] == encoding.OPEN for _, item in state.items)


def has_mission_object(state: GridState) -> bool:
    return bool(state.carried and state.carried[encoding.IN_MISSION])


def make_grid_env(name: str) -> gym.Env:
    return GridObservation(gym.make(f"minigrid:MiniGrid-{name}-v0"))


class GridPlanner:
    """Follows a shortest plan to a state that satisfies `is_solved`, by breadth-first search."""

    def __init__(self, is_solved: Callable[[GridState], bool], can_drop: bool = False) -> None:
        self._is_solved, self._can_drop = is_solved, can_drop
        self._actions: dict[tuple[frozenset[Cell], GridState], int] = {}

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        keys = list(map(_decode_observation, observations))
        for key in keys:
            if key not in self._actions:
                self._store_plan(*key)
        return np.array([self._actions[key] for key in keys])

    def _store_plan(self, obstacles: frozenset[Cell], start: GridState) -> None:
        parents, queue = {start: (start, 0)}, deque([start])
        while not self._is_solved(state := queue.popleft()):
            for action, successor in self._iterate_successors(obstacles, state):
                if successor not in parents:
                    parents[successor] = state, action
                    queue.append(successor)
        while state != start:
            state, action = parents[state]
            self._actions[obstacles, state] = action

    def _iterate_successors(
        self, obstacles: frozenset[Cell], state: GridState
    ) -> Iterator[tuple[int, GridState]]:
        (x, y), direction, carried, items = state
        yield _LEFT, state._replace(direction=(direction - 1) % 4)
        yield _RIGHT, state._replace(direction=(direction + 1) % 4)
        front = x + _OFFSETS[direction][0], y + _OFFSETS[direction][1]
        if front in obstacles:
            return
        if (item := dict(items).get(front)) is None:
            yield _FORWARD, state._replace(cell=front)
            if carried and self._can_drop:
                yield _DROP, state._replace(carried=None, items=items | {(front, carried)})
            return
        (kind, color, status, in_mission), others = item, items - {(front, item)}
        if kind == encoding.GOAL or (kind == encoding.DOOR and status == encoding.OPEN):
            yield _FORWARD, state._replace(cell=front)
        elif kind == encoding.DOOR:
            if status == encoding.CLOSED or (carried and carried[:2] == (encoding.KEY, color)):
                opened = front, (kind, color, encoding.OPEN, in_mission)
                yield _TOGGLE, state._replace(items=others | {opened})
        elif not carried and (self._can_drop or in_mission or kind == encoding.KEY):
            yield _PICKUP, state._replace(carried=item, items=others)


def _decode_observation(observation: np.ndarray) -> tuple[frozenset[Cell], GridState]:
    """Return the cells of walls and lava, and the state."""
    kinds = observation[..., encoding.KIND]
    is_obstacle = np.isin(kinds, (encoding.WALL, encoding.LAVA))
    (cell,) = _list_cells(observation[..., encoding.DIRECTION])
    carried = tuple(observation[cell][encoding.CARRIED].tolist())
    return frozenset(_list_cells(is_obstacle)), GridState(
        cell,
        int(observation[cell][encoding.DIRECTION]) - 1,
        None if carried[0] == encoding.EMPTY else carried,
        frozenset(
            (other, tuple(observation[other][encoding.CELL].tolist()))
            for other in _list_cells(~is_obstacle & (kinds != encoding.EMPTY))
        ),
    )


def _list_cells(mask: np.ndarray) -> list[Cell]:
    return [(x, y) for x, y in np.argwhere(mask).tolist()]


class _FactoredTable(gym.ObservationWrapper):
    """A deterministic env with a table `P`, whose state index is observed as one of `_rows`."""

    _rows: list[Any]

    def observation(self, observation: int) -> np.ndarray:
        return np.array(self._rows[observation])

    def make_expert(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return the optimal policy, by value iteration. Ties go to the lowest action index."""
        env: Any = self.unwrapped
        outcomes = [[outcome[0] for outcome in state.values()] for state in env.P.values()]
        _, successors, rewards, terminated = np.array(outcomes, dtype=int).transpose(2, 0, 1)
        values = np.zeros(rewards.shape)
        for _ in range(50):
            values = rewards + 0.99 * (1 - terminated) * values.max(axis=1)[successors]
        actions = dict(zip(self._rows, values.argmax(axis=1), strict=True))
        return lambda batch: np.array([actions[tuple(row)] for row in batch])


class FactoredTaxi(_FactoredTable):
    """Taxi, observed as `decode(state)` or with the passenger and destination as coordinates."""

    def __init__(self, coordinates: bool) -> None:
        super().__init__(gym.make(max(name for name in gym.registry if name.startswith("Taxi-"))))
        taxi: Any = self.unwrapped
        self.feature_names = ["row", "column", "passenger", "destination"]
        self._rows = [tuple(taxi.decode(state)) for state in taxi.P]
        if coordinates:
            places = [
                f"{name}_{axis}" for name in self.feature_names[2:] for axis in ("row", "column")
            ]
            self.feature_names = ["row", "column", *places, "aboard"]
            self._rows = [
                (
                    *cell,
                    *[*taxi.locs, cell][passenger],
                    *taxi.locs[destination],
                    int(passenger == 4),
                )
                for *cell, passenger, destination in self._rows
            ]
        self.observation_space = gym.spaces.MultiDiscrete(np.max(self._rows, axis=0) + 1)


class FactoredLake(_FactoredTable):
    """A 16 x 16 FrozenLake without slipping, from any frozen cell, observed as row and column."""

    def __init__(self) -> None:
        cells = generate_random_map(16, seed=0)
        super().__init__(gym.make("FrozenLake-v1", desc=cells, is_slippery=False))
        lake: Any = self.unwrapped
        is_start = np.isin(lake.desc.ravel(), [b"S", b"F"])
        lake.initial_state_distrib = is_start / is_start.sum()
        self._rows = [divmod(state, 16) for state in lake.P]
        self.observation_space = gym.spaces.MultiDiscrete([16, 16])


class NavigationEnv(gym.Env):
    """The agent walks to a goal in an empty 10 x 10 grid. Each step has reward -1."""

    action_space = gym.spaces.Discrete(4)
    observation_space = gym.spaces.MultiDiscrete([10] * 4)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        cells = self.np_random.choice(100, 2, replace=False)
        self._state = np.column_stack(np.divmod(cells, 10)).ravel()
        return self._state.copy(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._state[:2] = (self._state[:2] + _OFFSETS[action]).clip(0, 9)
        return self._state.copy(), -1.0, np.array_equal(*self._state.reshape(2, 2)), False, {}


def select_nearest_step(observations: np.ndarray) -> np.ndarray:
    """Return the first action of least Manhattan distance to the goal."""
    differences = (observations[:, :2] - observations[:, 2:])[:, None] + _OFFSETS
    return np.abs(differences).sum(axis=2).argmin(axis=1)


class DispatchEnv(gym.Env):
    """Each step sends a job to one of 3 queues, and has minus that queue's length as its reward."""

    action_space = gym.spaces.Discrete(3)
    observation_space = gym.spaces.Box(0, 30, (3,), np.int64)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._lengths = self.np_random.integers(30, size=3)
        return self._lengths.copy(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward = -float(self._lengths[action])
        self._lengths[action] += 1
        self._lengths = (self._lengths - (self.np_random.random(3) < 1 / 3)).clip(0, 30)
        return self._lengths.copy(), reward, False, False, {}


def select_shortest_queue(observations: np.ndarray) -> np.ndarray:
    return observations.argmin(axis=1)


def make_binned_mountain_car() -> gym.Env:
    """Return MountainCar with 20 bins of position and of velocity, as for tabular Q-learning."""
    return _BinnedObservation(gym.make("MountainCar-v0"))


def select_push(observations: np.ndarray) -> np.ndarray:
    """Push the binned car in the direction of its velocity."""
    return 2 * (observations[:, 1] >= _BIN_COUNT // 2)


class _BinnedObservation(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space: Any = env.observation_space
        self._edges = np.linspace(space.low, space.high, _BIN_COUNT + 1)[1:-1]
        self.observation_space = gym.spaces.MultiDiscrete([_BIN_COUNT] * len(space.low))

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return (observation >= self._edges).sum(axis=0)


def select_basic_strategy(observations: np.ndarray) -> np.ndarray:
    """Return the action of Blackjack's basic strategy: 1 to hit, and 0 to stick."""
    total, dealer, has_ace = observations.T
    is_weak = (dealer >= 2) & (dealer <= 6)
    hard_limit = np.where(is_weak, 12 + (dealer <= 3), 17)
    soft_limit = 18 + ((dealer == 1) | (dealer >= 9))
    return (total < np.where(has_ace, soft_limit, hard_limit)).astype(int)
