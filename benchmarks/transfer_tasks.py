"""Tabular tasks whose dynamics change between the demonstrations and the test."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.transition_table import TransitionTable, read_transition_table

Outcomes = dict[Any, list[list[tuple[float, Any, float, bool]]]]
TransitionReward = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""Maps observations, actions and next observations to rewards."""

_TEST_MAP_OFFSET = 10_000
_STEPS = ((-1, 0), (0, 1), (1, 0), (0, -1))
_GRID_SIZE, _WALL_COLUMN = 10, 5
_TIME_LIMIT = 60
_EVALUATION_STEPS = 400


class OutcomeEnv(gym.Env):
    """An env that samples from outcomes in the format of `P`, but does not expose that table."""

    def __init__(self, outcomes: Outcomes, starts: list[Any], space: gym.Space) -> None:
        self.outcomes, self.starts = outcomes, starts
        self.observation_space, self.action_space = space, gym.spaces.Discrete(len(_STEPS))

    def __deepcopy__(self, memo: dict[int, Any]) -> "OutcomeEnv":
        return type(self)(self.outcomes, self.starts, self.observation_space)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict]:
        super().reset(seed=seed)
        self._state = self.starts[self.np_random.integers(len(self.starts))]
        return np.array(self._state)[()], {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict]:
        draw = self.np_random.random()
        for outcome in self.outcomes[self._state][action]:
            if (draw := draw - outcome[0]) < 0:
                break
        _, self._state, reward, terminated = outcome
        return np.array(self._state)[()], reward, terminated, False, {}


class ListedEnv(OutcomeEnv):
    @property
    def P(self) -> Outcomes:
        return self.outcomes


@dataclass(frozen=True)
class TransferTask:
    """An env with a table for the expert, the env that the learner gets, and the test envs."""

    env: gym.Env
    learner_env: gym.Env
    test_envs: list[gym.Env]
    gamma: float
    encode_features: Callable[[np.ndarray], np.ndarray]
    """Maps observations to the binary features that the baselines read."""
    noise: float = 0.0
    feature_names: tuple[str, ...] | None = None

    def score_reward(self, compute_rewards: TransitionReward) -> float:
        """Return the re-optimised policy's true return, where random is 0 and optimal is 1."""
        returns = np.mean(
            [self._compute_returns(env, compute_rewards) for env in self.test_envs], 0
        )
        return float((returns[0] - returns[1]) / (returns[2] - returns[1]))

    def _compute_returns(self, env: gym.Env, compute_rewards: TransitionReward) -> list[float]:
        table = read_env_table(env)
        learned = replace(table, reward=compute_rewards(*list_transitions(env, table)))
        learned_q, true_q = (item.compute_q_values(self.gamma) for item in (learned, table))
        starts = list_start_states(env, table)
        return [
            _evaluate_greedy_policy(table, q, self.gamma)[starts].mean()
            for q in (learned_q, 0 * true_q, true_q)
        ]


def read_env_table(env: Any) -> TransitionTable:
    return read_transition_table(env.unwrapped.P, int(env.action_space.n))


def list_observations(env: Any, table: TransitionTable) -> np.ndarray:
    return table.states.reshape(-1, *env.observation_space.shape)


def list_transitions(env: gym.Env, table: TransitionTable) -> tuple[np.ndarray, ...]:
    """Return the observation, the action and the next observation of every outcome."""
    observations, (state, action) = (
        list_observations(env, table),
        divmod(table.pair, table.action_count),
    )
    return observations[state], action, observations[table.successor]


def list_start_states(env: Any, table: TransitionTable) -> np.ndarray:
    starts = getattr(env.unwrapped, "starts", table.states)
    return table.find_states(np.array(starts))


def make_objectworld(seed: int) -> TransferTask:
    env = gym.make("LogicObjectworld-v0", size=24, wind=0.3, map_seed=seed)
    test_envs = [
        gym.make(
            "LogicObjectworld-v0", size=32, wind=0.1, map_seed=_TEST_MAP_OFFSET + 2 * seed + index
        )
        for index in range(2)
    ]

    def encode_features(observations: np.ndarray) -> np.ndarray:
        return (observations[:, 2:, None] <= np.arange(10)).reshape(len(observations), -1)

    return TransferTask(env, env, test_envs, 0.9, encode_features)


def make_hazard_grid(seed: int) -> TransferTask:
    """A step has reward -1, a hazard -10 more, and the goal ends the episode.

    Grass and sand have no effect. The test moves the wall's gap from the top to the bottom.
    """
    rng, last = np.random.default_rng(seed), _GRID_SIZE - 1
    terrain = rng.choice(4, (_GRID_SIZE, _GRID_SIZE), p=[0.45, 0.15, 0.2, 0.2])
    goal = (_GRID_SIZE // 2, last)
    terrain[:, _WALL_COLUMN] = terrain[goal] = 0
    cells = list(product(range(_GRID_SIZE), repeat=2))
    states = {
        cell: (*cell, *(int(terrain[cell] == kind) for kind in (1, 2, 3)), int(cell == goal))
        for cell in cells
    }
    outcomes: Outcomes = {}
    for cell in cells:
        targets = [tuple(np.clip(np.add(cell, step), 0, last).tolist()) for step in _STEPS]
        outcomes[states[cell]] = [
            [(1.0, states[target], -1.0 - 10 * (terrain[target] == 1), target == goal)]
            for target in targets
        ]
    space = gym.spaces.Box(0, np.array([last, last, 1, 1, 1, 1]), dtype=np.int64)
    starts = [states[cell] for cell in cells if cell[1] != _WALL_COLUMN and cell != goal]

    def make_env(kind: type[OutcomeEnv], gap: range, slip: float) -> gym.Env:
        wall = {states[row, _WALL_COLUMN] for row in range(_GRID_SIZE) if row not in gap}
        env = kind(add_slip(add_wall(outcomes, wall), slip), starts, space)
        return gym.wrappers.TimeLimit(env, _TIME_LIMIT)

    def encode_features(observations: np.ndarray) -> np.ndarray:
        return observations[:, 2:] > 0

    return TransferTask(
        make_env(ListedEnv, range(2), 0.1),
        make_env(OutcomeEnv, range(2), 0.1),
        [make_env(ListedEnv, range(last - 1, last + 1), 0.2)],
        0.95,
        encode_features,
        noise=0.1,
        feature_names=("row", "column", "hazard", "grass", "sand", "goal"),
    )


def make_cliff_walking(seed: int, slip: float = 0.1, has_one_start: bool = False) -> TransferTask:
    """Gymnasium's table with `slip`. The test has 20%, and a wall across the two upper rows.

    Without `has_one_start`, the demonstrations start in any cell but the cliff and the goal.
    """
    from gymnasium.envs.toy_text import CliffWalkingEnv

    cliff = CliffWalkingEnv()
    outcomes: Outcomes = {
        state: [[(p, int(to), r, end) for p, to, r, end in row[action]] for action in range(4)]
        for state, row in cliff.P.items()
    }

    start = int(cliff.start_state_index)

    def make_env(wall: set[int], slip: float, starts: list[int]) -> gym.Env:
        table = add_slip(add_wall(outcomes, wall), slip)
        env = ListedEnv(table, starts, cliff.observation_space)
        return gym.wrappers.TimeLimit(env, _TIME_LIMIT)

    env = make_env(set(), slip, [start] if has_one_start else list(range(start + 1)))
    return TransferTask(
        env, env, [make_env({6, 18}, 0.2, [start])], 0.95, np.eye(len(outcomes)).__getitem__
    )


def add_wall(outcomes: Outcomes, wall: set[Any]) -> Outcomes:
    """Make a move into one of the states in `wall` cost a step and have no effect."""
    return {
        state: [
            [(p, state, -1.0, False) if to in wall else (p, to, r, end) for p, to, r, end in listed]
            for listed in actions
        ]
        for state, actions in outcomes.items()
    }


def add_slip(outcomes: Outcomes, slip: float) -> Outcomes:
    """Replace the action by a uniformly random one with probability `slip`."""
    return {
        state: [
            [
                (p * (slip / len(actions) + (1 - slip) * (taken == action)), to, r, end)
                for taken, listed in enumerate(actions)
                for p, to, r, end in listed
            ]
            for action in range(len(actions))
        ]
        for state, actions in outcomes.items()
    }


def _evaluate_greedy_policy(table: TransitionTable, q: np.ndarray, gamma: float) -> np.ndarray:
    """Return the `[S]` true values of the policy that is uniform over the best actions of `q`."""
    is_best = q >= q.max(axis=1, keepdims=True) - 1e-9 * np.abs(q).max()
    weights = (is_best / is_best.sum(axis=1, keepdims=True)).ravel()[table.pair] * table.probability
    rows = np.flatnonzero(weights)
    state = table.pair[rows] // table.action_count
    values: np.ndarray = np.zeros(len(q))
    for _ in range(_EVALUATION_STEPS):
        returns = (
            table.reward[rows] + gamma * values[table.successor[rows]] * ~table.terminated[rows]
        )
        values = np.bincount(state, weights[rows] * returns, len(q))
    return values
