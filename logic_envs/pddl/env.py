"""A Gymnasium env for the problems of any STRIPS domain."""

from __future__ import annotations

import copy
import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from logic_envs.core.demonstrations import Episode
from logic_envs.core.env import RESET_NEEDED_MESSAGE
from logic_envs.core.options import check_boolean, check_count, check_integer
from logic_envs.core.task import STATE_DTYPE, WAIT
from logic_envs.core.vocabulary import Vocabulary
from logic_envs.pddl import predicates
from logic_envs.pddl.grounding import GroundProblem, ground_problem
from logic_envs.pddl.plans import read_plans
from logic_envs.pddl.predicates import FIRST_ARGUMENT, GOAL_SIGN, SYMBOL, VALUE
from logic_envs.pddl.problems import read_problems
from logic_envs.pddl.structures import format_fact

_STEPS_PER_OBJECT = 10
_MAX_STEPS = 1_000_000


class PDDLEnv(gym.Env[np.ndarray, Any]):
    """Each episode is one of the problems. Its reward is minus the cost of the plan.

    Action 0 waits, and action i applies the problem's i-th ground action. An action that is not
    applicable changes nothing. A dead end ends the episode, and costs all its remaining steps.

    Args:
        problems: A problem file, a directory of them, or a list of either.
        domain: The domain file. By default, the `domain.pddl` in or above the problems' directory.
        max_steps: The step limit. By default, 10 per object and goal of the largest problem.
        fixed_horizon: Make goals and dead ends absorbing, so that episodes run to the step limit.
        render_mode: `"ansi"` for text.
    """

    metadata = {"render_modes": ["ansi"], "render_fps": 2}  # noqa: RUF012
    action_space: gym.spaces.Discrete

    def __init__(
        self,
        problems: str | Path | Sequence[str | Path],
        domain: str | Path | None = None,
        *,
        max_steps: int | None = None,
        fixed_horizon: bool = False,
        render_mode: str | None = None,
    ) -> None:
        if render_mode not in (None, "ansi"):
            raise ValueError(f"render_mode must be ansi or None, got {render_mode!r}.")
        self.render_mode = render_mode
        self.fixed_horizon = check_boolean("fixed_horizon", fixed_horizon)
        paths = [problems] if isinstance(problems, str | os.PathLike) else problems
        parsed = read_problems(paths, domain)
        size = max(len(problem.objects) + len(problem.goal) for problem in parsed)
        check_count("objects and goals", size, np.iinfo(STATE_DTYPE).max)
        default_steps = _STEPS_PER_OBJECT * max(size, 1)
        self.max_steps = check_integer(
            "max_steps", default_steps if max_steps is None else max_steps, 1, _MAX_STEPS
        )
        self.domain, self.problems = parsed[0].domain, list(map(ground_problem, parsed))
        self._action_count = max(1, *(len(ground.actions) for ground in self.problems))
        self._tables = [self._build_table(ground) for ground in self.problems]
        self._indices = {table.tobytes(): index for index, table in enumerate(self._tables)}
        row_count = max(map(len, self._tables))
        high = max(size, 2 + len(self.domain.actions) + len(self.domain.predicates))
        shape = row_count, self._tables[0].shape[1]
        self.observation_space = gym.spaces.Box(0, high, shape, STATE_DTYPE)
        self.action_space = gym.spaces.Discrete(1 + self._action_count)
        self._shape, self._index, self._step_count = shape, 0, 0
        self._state: np.ndarray | None = None
        self._update_status(self.problems[0].initial_state)

    def __deepcopy__(self, memo: dict[int, Any]) -> PDDLEnv:
        # The problems never change, so the copies of an env share them.
        memo.update({id(x): x for x in (self.domain, self.problems, self._tables, self._indices)})
        duplicate = memo[id(self)] = copy.copy(self)
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate

    @cached_property
    def vocabulary(self) -> Vocabulary:
        """The actions and predicates that `LogicPolicy` and `LogicRewardNet` read."""
        names = {goal.predicate for ground in self.problems for goal in ground.problem.goal}
        return predicates.build_vocabulary(self.domain, names)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Start a random problem, or the one at index `options["problem"]`."""
        super().reset(seed=seed)
        if unknown := set(options or ()) - {"problem"}:
            raise ValueError(f"The only option is problem, got {', '.join(map(str, unknown))}.")
        index = (options or {}).get("problem", self.np_random.integers(len(self.problems)))
        self._index = check_integer("problem", index, 0, len(self.problems) - 1)
        self._state, self._step_count = self.problems[self._index].initial_state.copy(), 0
        self._update_status(self._state)
        return self._build_observation(self._state), {"action_mask": self.action_masks()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        index = check_integer("action", np.asarray(action)[()], 0, self._action_count)
        ground = self.problems[self._index]
        max_cost = ground.costs.max(initial=1.0)
        cost = 0.0 if self._is_solved else max_cost
        if index != WAIT and self._mask[index]:
            cost = ground.costs[index - 1]
            ground.apply_action(self._state, index - 1)
            self._update_status(self._state)
        self._step_count += 1
        terminated = bool(self._mask[WAIT]) and not self.fixed_horizon
        if terminated and not self._is_solved:
            cost += max_cost * max(0, self.max_steps - self._step_count)
        truncated = not terminated and self._step_count >= self.max_steps
        info = {"action_mask": self.action_masks(), "is_success": self._is_solved}
        return self._build_observation(self._state), 0.0 - float(cost), terminated, truncated, info

    def action_masks(self) -> np.ndarray:
        """Return the mask of applicable actions. At a goal or a dead end, only waiting is."""
        return self._mask.copy()

    def render(self) -> Any:
        if self._state is None:
            raise gym.error.ResetNeeded(RESET_NEEDED_MESSAGE)
        if self.render_mode is None:
            gym.logger.warn("Nothing to render: make the env with a render_mode.")
            return None
        ground = self.problems[self._index]
        atoms = [atom for atom, holds in zip(ground.atoms, self._state[::2], strict=False) if holds]
        goals = zip(ground.problem.goal, self._state[ground.goal], strict=True)
        steps = (ground.actions[index] for index in np.flatnonzero(self._mask[1:]))
        sections = {
            "state": sorted(format_fact(atom) for atom in atoms if atom[0] in self.domain.fluents),
            "unachieved": [str(goal) for goal, holds in goals if not holds],
            "applicable": [
                f"{ground.actions.index(step) + 1}:{format_fact(step)}" for step in steps
            ],
        }
        return "\n".join(" ".join([f"{title}:", *items]) for title, items in sections.items())

    def read_demonstrations(self, directory: str | Path) -> list[Episode]:
        """Replay the plans in `directory` whose problems this env has, and return the episodes."""
        indices = {ground.problem.source.text: index for index, ground in enumerate(self.problems)}
        episodes = []
        for problem, steps in read_plans(directory, self.domain):
            if (index := indices.get(problem.source.text)) is None:
                continue
            numbers = {step: number for number, step in enumerate(self.problems[index].actions, 1)}
            plan = [numbers[step] for step in steps] + [WAIT] * self.max_steps
            observations, rewards = [self.reset(options={"problem": index})[0]], list[float]()
            terminated = truncated = False
            while not (terminated or truncated):
                observation, reward, terminated, truncated, _ = self.step(plan[len(rewards)])
                observations.append(observation)
                rewards.append(reward)
            actions = np.array(plan[: len(rewards)])
            episodes.append(Episode(np.array(observations), actions, np.array(rewards), terminated))
        if not episodes:
            raise ValueError(f"{directory}: found no plan for a problem of this env.")
        return episodes

    def find_problem(self, observation: np.ndarray) -> tuple[GroundProblem, np.ndarray]:
        """Return the problem of `observation`, and the value of each of its atoms."""
        table = observation[observation.any(axis=1)].astype(STATE_DTYPE)
        values, table[:, VALUE] = table[self._action_count :, VALUE] == 1, 0
        if (index := self._indices.get(table.tobytes())) is None:
            raise ValueError("The observation belongs to no problem of this env.")
        return self.problems[index], values

    def _update_status(self, state: np.ndarray) -> None:
        ground = self.problems[self._index]
        self._is_solved = bool(state[ground.goal].all())
        self._mask = np.zeros(1 + self._action_count, dtype=bool)
        if self._is_solved or ground.is_dead_end(state):
            self._mask[WAIT] = True
        else:
            self._mask[1 : 1 + len(ground.actions)] = ground.mask_applicable(state)

    def _build_observation(self, state: np.ndarray) -> np.ndarray:
        table, observation = self._tables[self._index], np.zeros(self._shape, STATE_DTYPE)
        observation[: len(table)] = table
        observation[: len(table), VALUE] = np.concatenate([self._mask[1:], state[:-2:2]])
        return observation

    def _build_table(self, ground: GroundProblem) -> np.ndarray:
        """Return the problem's rows of an observation, without their values."""
        signatures = [
            *self.domain.predicates.values(),
            *(x.parameters for x in self.domain.actions.values()),
        ]
        shape = self._action_count + len(ground.atoms), FIRST_ARGUMENT + max(map(len, signatures))
        table = np.zeros(shape, STATE_DTYPE)
        table[: self._action_count, SYMBOL] = predicates.PADDING
        objects = {name: number for number, name in enumerate(ground.problem.objects, start=1)}
        parts = ground.actions, ground.atoms
        symbols = predicates.number_symbols(self.domain)
        for start, facts, numbers in zip((0, self._action_count), parts, symbols, strict=True):
            for row, (name, arguments) in zip(table[start:], facts, strict=False):
                row[SYMBOL] = numbers[name]
                row[FIRST_ARGUMENT : FIRST_ARGUMENT + len(arguments)] = [
                    objects[x] for x in arguments
                ]
        signs = np.where(ground.goal % 2, predicates.NEGATIVE_GOAL, predicates.POSITIVE_GOAL)
        table[self._action_count + ground.goal // 2, GOAL_SIGN] = signs
        return table


def require_pddl_env(env: Any) -> PDDLEnv:
    """Return the result of `find_pddl_env`, or raise `ValueError` if there is none."""
    if not hasattr(env, "observation_space") or (inner := find_pddl_env(env)) is None:
        raise ValueError(f"A model of PDDL problems needs a LogicPDDL-v0 env, got {env!r:.80}.")
    return inner


def find_pddl_env(env: Any) -> PDDLEnv | None:
    """Return the `PDDLEnv` inside an env or a `VecEnv`, unless a wrapper changes a space."""
    if env.observation_space.dtype != STATE_DTYPE:
        return None
    inner = env.unwrapped if isinstance(env, gym.Env) else env.get_attr("unwrapped", 0)[0]
    has_same_spaces = (inner.observation_space, inner.action_space) == (
        env.observation_space,
        env.action_space,
    )
    return inner if isinstance(inner, PDDLEnv) and has_same_spaces else None
