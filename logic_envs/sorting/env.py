"""`LogicSorting-v0`."""

from logic_envs.core.env import LogicEnv
from logic_envs.core.task import Task
from logic_envs.core.vector import LogicVectorEnv
from logic_envs.sorting import dynamics, instances
from logic_envs.sorting.experts import EXPERTS
from logic_envs.sorting.predicates import VOCABULARY
from logic_envs.sorting.render import VIEW


class SortingEnv(LogicEnv):
    """Sort m distinct values, swapping any two at a time."""

    task = Task(
        vocabulary=VOCABULARY,
        size_limits=(2, 2000),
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


class SortingVectorEnv(LogicVectorEnv):
    single_env = SortingEnv
