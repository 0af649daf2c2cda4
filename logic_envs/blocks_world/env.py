"""`LogicBlocksWorld-v0`."""

from logic_envs.blocks_world import dynamics, instances
from logic_envs.blocks_world.experts import EXPERTS
from logic_envs.blocks_world.predicates import VOCABULARY
from logic_envs.blocks_world.render import VIEW
from logic_envs.core.env import LogicEnv
from logic_envs.core.task import Task
from logic_envs.core.vector import LogicVectorEnv


class BlocksWorldEnv(LogicEnv):
    """Restack m blocks into a goal arrangement, one clear block at a time."""

    task = Task(
        vocabulary=VOCABULARY,
        size_limits=(2, 2000),
        steps_per_object=4,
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


class BlocksWorldVectorEnv(LogicVectorEnv):
    single_env = BlocksWorldEnv
