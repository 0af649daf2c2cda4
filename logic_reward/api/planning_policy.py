"""The rules of a planning model as a policy for `LogicPDDL-v0`."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from logic_envs.core.task import WAIT
from logic_envs.pddl.env import require_pddl_env
from logic_envs.pddl.matching import QueryCompiler
from logic_envs.pddl.state import State
from logic_envs.pddl.structures import Domain, Row
from logic_reward.planning.execution import Executor
from logic_reward.planning.rules import DecisionList


class PlanningPolicy:
    """Has SB3's `predict` method. It waits where no rule matches."""

    def __init__(self, env: Any, bind_rules: Callable[[Domain], DecisionList]) -> None:
        inner = require_pddl_env(env)
        self._env, self._policy = inner, bind_rules(inner.domain)
        self._compiler = QueryCompiler(State(inner.problems[-1].problem))

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
    ) -> tuple[np.ndarray, Any]:
        """Return the action for one observation, or for each of a batch, and `state`."""
        tables = np.asarray(observation)
        actions = [self._select_action(table) for table in tables.reshape(-1, *tables.shape[-2:])]
        return np.reshape(actions, tables.shape[:-2]), state

    def _select_action(self, observation: np.ndarray) -> int:
        ground, values = self._env.find_problem(observation)
        init: dict[str, list[Row]] = {name: [] for name in ground.problem.init}
        for name, row in compress(ground.atoms, values):
            init[name].append(row)
        executor = Executor(replace(ground.problem, init=init), self._compiler)
        steps = executor.run_policy(self._policy, max_steps=1).steps
        return ground.actions.index(steps[0]) + 1 if steps else WAIT
