"""STRIPS domains in PDDL: the reader, indexed states and a Gymnasium env."""

from logic_envs.pddl.domains import read_domain
from logic_envs.pddl.problems import read_problem
from logic_envs.pddl.structures import Domain, Problem

__all__ = ["Domain", "Problem", "read_domain", "read_problem"]
