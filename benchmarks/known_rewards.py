"""MDPs with a known reward, for scoring a recovered reward."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from scipy.special import logsumexp

from logic_envs import Facts
from logic_reward.rules.evaluate import compute_activations, score_actions
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree

X, Y = 0, 1
_ITERATIONS = 3000


def make_literal(name: str, *arguments: int, positive: bool = True) -> Literal:
    return Literal(Atom(name, arguments), positive)


@dataclass(frozen=True)
class PlantedReward:
    """A BlocksWorld reward: a base reward per move, plus the weight of each satisfied rule."""

    move: float
    rules: dict[tuple[Literal, ...], float]

    @property
    def tree(self) -> Tree:
        action = Atom("move", (X, Y))
        nodes = tuple(
            Node(Rule(action, literals), weight) for literals, weight in self.rules.items()
        )
        return Tree(nodes, (("wait", 0.0), ("move", self.move)))

    def __call__(self, facts: Facts) -> np.ndarray:
        return score_actions(self.tree, facts)

    def is_equivalent_to(self, learned: Tree, facts: Facts) -> bool:
        """Check that `learned` has the same rule count and spans the same features on `facts`.

        The test is on the linear span, so `not a` may replace `a`.
        """
        patterns = ground_atoms(facts, [*self.tree.atoms, *learned.atoms]).patterns
        moves = patterns.schema == 1
        activations = compute_activations([*self.tree.rules, *learned.rules], patterns)[moves]
        rank = np.linalg.matrix_rank(np.insert(activations, 0, 1, axis=1))
        return len(learned) == len(self.rules) and rank == len(self.rules) + 1


PLANTED = {
    "build the goal": PlantedReward(
        -3,
        {
            (make_literal("goal_on", X, Y), make_literal("placed", Y)): 6,
            (make_literal("table", Y),): 2,
            (make_literal("placed", X),): -4,
        },
    ),
    "flatten the towers": PlantedReward(
        -1.5, {(make_literal("table", Y),): 3, (make_literal("on_goal_support", X),): -2}
    ),
    "keep the goal's order": PlantedReward(
        -1,
        {
            (make_literal("goal_above", X, Y),): 2.5,
            (make_literal("goal_top", Y),): -2,
            (make_literal("on_table", X), make_literal("goal_on_table", X)): -1.5,
            (make_literal("table", Y), make_literal("placed", X, positive=False)): 1,
        },
    ),
}
# With 4 blocks, `highest(X)` holds for every move to the table, so it is not identifiable.
UNIDENTIFIABLE_AT_SIZE_4 = PlantedReward(
    -1.5,
    {
        (make_literal("table", Y), make_literal("highest", X)): 3,
        (make_literal("on_goal_support", X),): -2,
    },
)


def compute_soft_optimal_policy(
    rewards: np.ndarray, transitions: np.ndarray, gamma: float
) -> np.ndarray:
    """Return `[S, A]` log-probabilities for `[S, A]` rewards and `[S, A, S]` transitions."""
    q = rewards
    for _ in range(_ITERATIONS):
        q = rewards + gamma * transitions @ logsumexp(q, axis=1)
    return q - logsumexp(q, axis=1, keepdims=True)


class RandomMdp(gym.Env):
    """An MDP with random rewards (0 for action 0) and random, sometimes terminal, transitions.

    Each state-action pair has `outcomes` equally likely outcomes, so a log that lists each outcome
    once has the exact transition frequencies.
    """

    def __init__(self, seed: int, states: int = 30, actions: int = 4, outcomes: int = 10) -> None:
        rng = np.random.default_rng(seed)
        self.observation_space = gym.spaces.Discrete(states)
        self.action_space = gym.spaces.Discrete(actions)
        self.rewards = rng.normal(size=(states, actions)) * (np.arange(actions) > 0)
        self.successors = rng.integers(states, size=(states, actions, outcomes))
        self.ends = rng.random(self.successors.shape) < 0.05

    def compute_log_policy(self, gamma: float) -> np.ndarray:
        reached = np.eye(len(self.rewards))[self.successors] * ~self.ends[..., None]
        return compute_soft_optimal_policy(self.rewards, reached.mean(axis=2), gamma)

    def list_transitions(self) -> dict[str, np.ndarray]:
        state, action, _ = np.indices(self.successors.shape).reshape(3, -1)
        next_state, dones = self.successors.ravel(), self.ends.ravel()
        return {"obs": state, "acts": action, "next_obs": next_state, "dones": dones}


def simulate_machine_log(
    seed: int,
    *,
    levels: int,
    gain: float = 4.0,
    idle: int = 0,
    episodes: int = 100,
    gamma: float = 0.9,
) -> pd.DataFrame:
    """Simulate a log of machine replacement decisions, with wear from 0 to 10.

    The reward of `run` is `gain - 0.5 * wear`, and `fix` resets the wear. `idle` is the number of
    additional monthly outcomes that leave the wear unchanged.
    """
    rng, wear = np.random.default_rng(seed), np.linspace(0, 10, levels)
    increments = np.pad(np.arange(1, max(levels // 10, 3)), (idle, 0))
    next_levels = np.minimum(np.arange(levels)[:, None] + increments, levels - 1)
    successors = np.stack([np.broadcast_to(next_levels[0], next_levels.shape), next_levels], axis=1)
    transitions = (successors[..., None] == np.arange(levels)).mean(axis=2)
    rewards = np.column_stack([np.zeros(levels), gain - 0.5 * wear])
    run_probability = np.exp(compute_soft_optimal_policy(rewards, transitions, gamma)[:, 1])
    level, months = rng.integers(levels // 2, size=episodes), []
    for month in range(100):
        runs = (rng.random(episodes) < run_probability[level]).astype(int)
        decision = np.array(["fix", "run"])[runs]
        columns = {"month": month, "wear": wear[level], "decision": decision}
        months.append(pd.DataFrame({"machine": np.arange(episodes), **columns}))
        level = successors[level, runs, rng.integers(len(increments), size=episodes)]
    return pd.concat(months, ignore_index=True)


class RandomToyTextEnv(RandomMdp):
    """A `RandomMdp` that can be stepped, with the outcome table `P` of a toy-text env."""

    def __init__(self, seed: int) -> None:
        super().__init__(seed, outcomes=3)
        self.P = [
            [
                [(1 / 3, successor, 0.0, end) for successor, end in zip(*pair, strict=True)]
                for pair in zip(*state, strict=True)
            ]
            for state in zip(self.successors.tolist(), self.ends.tolist(), strict=True)
        ]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self._state = 0
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        _, self._state, reward, terminated = self.P[self._state][action][self.np_random.integers(3)]
        return self._state, reward, terminated, False, {}


class SpacesOnlyEnv(gym.Env):
    """The spaces of `env` without its dynamics, so that no transition can be sampled."""

    def __init__(self, env: gym.Env) -> None:
        self.observation_space, self.action_space = env.observation_space, env.action_space


def simulate_toy_text_log(
    env: gym.Env, seed: int, step_count: int, gamma: float
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return a soft expert's transitions in a Gymnasium toy-text env, and its `[S, A]` rewards.

    Action 0 has reward 0, and each other action a random reward. Action 1 gains 3 in state 0.
    """
    rng, outcomes = np.random.default_rng(seed), env.get_wrapper_attr("P")
    shape = len(outcomes), len(outcomes[0])
    rewards = np.tile(np.append(0, rng.normal(size=shape[1] - 1)), (shape[0], 1))
    rewards[0, 1] += 3
    transitions = np.zeros((*shape, shape[0]))
    for state, action in np.ndindex(shape):
        for probability, successor, _, terminated in outcomes[state][action]:
            transitions[state, action, successor] += probability * (not terminated)
    policy = np.exp(compute_soft_optimal_policy(rewards, transitions, gamma))
    state, steps = env.reset(seed=seed)[0], []
    for _ in range(step_count):
        action = rng.choice(shape[1], p=policy[state])
        successor, _, terminated, truncated, _ = env.step(action)
        is_done, info = terminated or truncated, {"TimeLimit.truncated": not terminated}
        steps.append((state, action, successor, is_done, info if is_done else {}))
        state = env.reset()[0] if is_done else successor
    keys = "obs", "acts", "next_obs", "dones", "infos"
    return dict(zip(keys, map(np.array, zip(*steps, strict=True)), strict=True)), rewards
