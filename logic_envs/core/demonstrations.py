"""Record episodes by rolling out an actor."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from logic_envs.core.options import check_actions, check_integer, check_probability
from logic_envs.core.sampling import sample_columns
from logic_envs.core.simulator import Setup, Simulator, get_setup
from logic_envs.core.soft import GAMMA, check_gamma, soft_expert
from logic_envs.core.task import SOFT, WAIT, Actor, RewardFunction, get_task
from logic_envs.core.transition_table import read_transition_table

if TYPE_CHECKING:
    import gymnasium as gym

MAX_EPISODES = 1_000_000
MAX_SEED = 2**32 - 1
# The limit on (episode, action) pairs per batch bounds the memory of predicate evaluation.
_PAIRS_PER_BATCH = 2**19
# An env with a table of outcomes may have no time limit.
_MAX_TABLE_EPISODE_STEPS = 1000
_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Episode:
    """An episode of T steps, with the field names of `imitation`'s trajectories."""

    obs: np.ndarray
    """The `[T + 1, D]` observations, including the final one."""
    acts: np.ndarray
    """The `[T]` actions."""
    rews: np.ndarray
    """The task's `[T]` rewards, which the learner never reads."""
    terminal: bool
    """True if the episode terminated at the goal, false if it was truncated."""

    def __len__(self) -> int:
        return len(self.acts)


def demonstrate(
    env: gym.Env,
    episodes: int = 200,
    *,
    expert: str | Callable[[np.ndarray], Any] | None = None,
    noise: float = 0.0,
    seed: int = 0,
    reward: RewardFunction | None = None,
    gamma: float | None = None,
) -> list[Episode]:
    """Record an expert on random instances.

    Args:
        env: An env of this suite. Its settings are used; the env itself is not stepped. It may
            also be any env with a table of outcomes `P`, whose expert is `"optimal"` or `"soft"`.
        episodes: The number of episodes.
        expert: The name of one of the task's experts, or a function from observation to action.
            `"soft"` is soft-optimal for a known reward, and sometimes waits.
        noise: The probability that a step takes a uniformly random legal action instead.
        seed: Determines the instances, which are the same for every expert, and the tie-breaking.
        reward: The soft expert's reward function, which maps facts to a number per action.
        gamma: The discount factor of a soft expert, or of one for a table; by default 0.9.
    """
    noise = check_probability("noise", noise)
    rng = np.random.default_rng(check_integer("seed", seed, 0, MAX_SEED))
    if hasattr(getattr(env, "unwrapped", None), "P"):
        if reward is not None or expert not in (None, "optimal", SOFT):
            raise ValueError(
                f"An env with a table P takes expert='optimal' or {SOFT!r}, no reward."
            )
        gamma = check_gamma(GAMMA if gamma is None else gamma)
        return _demonstrate_table(env, episodes, expert == SOFT, gamma, noise, rng)
    task = get_task(env)
    if isinstance(expert, str) and expert.lower() == SOFT:
        act = soft_expert(env, reward, GAMMA if gamma is None else gamma).make_actor(rng)
    elif reward is not None or gamma is not None:
        raise ValueError(f"reward and gamma only apply to expert={SOFT!r}.")
    else:
        act = _make_batched_actor(expert) if callable(expert) else task.expert(expert)(rng)

    def select_noisy_actions(states: np.ndarray) -> np.ndarray:
        random_actions = sample_columns(
            task.legal(states, task.solved(states)), rng.random(len(states))
        )
        return np.where(rng.random(len(states)) < noise, random_actions, act(states))

    return roll_out(env, select_noisy_actions if noise else act, episodes, seed)


def roll_out(env: gym.Env, act: Actor, episodes: int, seed: int) -> list[Episode]:
    """Run a batched actor on the random instances that `seed` generates."""
    simulators = generate_simulators(env, episodes, seed)
    return [episode for simulator in simulators for episode in record_episodes(simulator, act)]


def generate_simulators(env: gym.Env, episodes: int, seed: int) -> Iterator[Simulator]:
    """Yield reset simulators that together hold the `episodes` instances of `seed`."""
    setup = get_setup(env)
    episodes = check_integer("episodes", episodes, 1, MAX_EPISODES)
    instance_rng = make_instance_rng(seed)
    batch_size = max(1, _PAIRS_PER_BATCH // Simulator(setup, []).masks.shape[1])
    for start in range(0, episodes, batch_size):
        simulator = Simulator(setup, instance_rng.spawn(min(batch_size, episodes - start)))
        simulator.reset()
        yield simulator


def make_instance_rng(seed: int) -> np.random.Generator:
    """Make the RNG that spawns one child per episode, so that nearby seeds share no instance."""
    return np.random.default_rng(check_integer("seed", seed, 0, MAX_SEED))


def roll_out_from(setup: Setup, states: np.ndarray, act: Actor) -> list[Episode]:
    """Run a batched actor from the given valid states."""
    simulator = Simulator(setup, np.random.default_rng(0).spawn(len(states)))
    simulator.set_states(np.arange(len(states)), states)
    return record_episodes(simulator, act)


def record_episodes(simulator: Simulator, act: Actor) -> list[Episode]:
    """Run every row of a newly reset `simulator` to the end of its episode."""
    count = len(simulator.states)
    running, lengths = np.ones(count, dtype=bool), np.zeros(count, dtype=int)
    terminal = np.zeros(count, dtype=bool)
    states, actions, rewards = [simulator.states.copy()], [], []
    while running.any():
        step_actions = np.full(count, WAIT)
        if len(active_rows := np.flatnonzero(running & ~simulator.solved)):
            actor_output = act(simulator.states[active_rows])
            step_actions[active_rows] = check_actions(
                actor_output, len(active_rows), simulator.masks.shape[1]
            )
        reward, terminated, truncated = simulator.step(step_actions)
        states.append(simulator.states.copy())
        actions.append(step_actions)
        rewards.append(reward)
        lengths += running
        terminal |= running & terminated
        running &= ~(terminated | truncated)
    return [
        Episode(
            np.array([batch[row] for batch in states[: length + 1]]),
            np.array([batch[row] for batch in actions[:length]]),
            np.array([batch[row] for batch in rewards[:length]]),
            bool(terminal[row]),
        )
        for row, length in enumerate(lengths)
    ]


def _demonstrate_table(
    env: Any, episodes: int, is_soft: bool, gamma: float, noise: float, rng: np.random.Generator
) -> list[Episode]:
    """Solve the env's table, and step a copy of the env. Ties are broken at random."""
    check_integer("episodes", episodes, 1, MAX_EPISODES)
    outcomes = env.unwrapped.P
    table = read_transition_table(outcomes, int(env.action_space.n))
    q = table.compute_q_values(gamma, soft=is_soft)
    regrets = q.max(axis=1, keepdims=True) - q
    odds = np.exp(-regrets) if is_soft else regrets <= _TIE_TOLERANCE * np.abs(q).max()
    policy = (1 - noise) * odds / odds.sum(axis=1, keepdims=True) + noise / table.action_count
    rows = dict(zip(map(tuple, table.states.tolist()), policy, strict=True))
    env, recorded = copy.deepcopy(env, {id(outcomes): outcomes}), []
    for seed in rng.integers(MAX_SEED, size=episodes).tolist():
        states, actions, rewards = [env.reset(seed=seed)[0]], [], []
        for _ in range(_MAX_TABLE_EPISODE_STEPS):
            actions.append(int(rng.choice(table.action_count, p=rows[tuple(np.ravel(states[-1]))])))
            state, reward, terminated, truncated, _ = env.step(actions[-1])
            states.append(state)
            rewards.append(float(reward))
            if terminated or truncated:
                break
        recorded.append(
            Episode(np.array(states), np.array(actions), np.array(rewards), bool(terminated))
        )
    return recorded


def _make_batched_actor(expert: Callable[[np.ndarray], Any]) -> Actor:
    return lambda states: np.array([expert(state) for state in states])
