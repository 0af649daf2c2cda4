"""`LogicShortestPath-v0`."""

from dataclasses import replace
from functools import partial
from typing import Any

from logic_envs.core.env import LogicEnv
from logic_envs.core.options import Size, check_integer, parse_size_range
from logic_envs.core.task import Task
from logic_envs.core.vector import LogicVectorEnv
from logic_envs.shortest_path import dynamics, instances
from logic_envs.shortest_path.experts import EXPERTS
from logic_envs.shortest_path.predicates import VOCABULARY
from logic_envs.shortest_path.render import VIEW


class ShortestPathEnv(LogicEnv):
    """Walk a graph of m nodes from a source to a target.

    Args:
        distance: Edges from source to target, up to 5; by default uniform in 1..min(5, size - 1).
    """

    task = Task(
        vocabulary=VOCABULARY,
        size_limits=(2, 1000),
        steps_per_object=2,
        upper_bounds=dynamics.get_upper_bounds,
        sample=instances.sample_states,
        from_options=instances.from_options,
        to_options=instances.to_options,
        solved=dynamics.solved,
        legal=dynamics.legal,
        apply=dynamics.apply,
        experts=EXPERTS,
        view=VIEW,
    )

    def __init__(self, size: Size = 8, *, distance: int | None = None, **settings: Any) -> None:
        if distance is not None:
            min_size, _ = parse_size_range(size, self.task.size_limits)
            max_distance = min(instances.MAX_DISTANCE, min_size - 1)
            distance = check_integer("distance", distance, 1, max_distance)
            self.task = replace(
                self.task, sample=partial(instances.sample_states, distance=distance)
            )
        super().__init__(size, **settings)
        self.settings["distance"] = distance


class ShortestPathVectorEnv(LogicVectorEnv):
    single_env = ShortestPathEnv
