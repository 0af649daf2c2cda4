"""Read BlocksWorld problems and plans in PDDL, and write plans."""

from logic_envs.blocks_world.pddl.demonstrations import read_demonstrations
from logic_envs.blocks_world.pddl.problems import Problem, read_problem
from logic_envs.blocks_world.pddl.solving import solve

__all__ = ["Problem", "read_demonstrations", "read_problem", "solve"]
