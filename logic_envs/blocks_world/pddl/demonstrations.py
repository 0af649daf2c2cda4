"""Read a directory of problems and plans as demonstrations."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from logic_envs.blocks_world import dynamics
from logic_envs.blocks_world.dynamics import TABLE
from logic_envs.blocks_world.pddl.problems import Problem, convert_problem
from logic_envs.core.demonstrations import Episode
from logic_envs.core.simulator import Setup, Simulator
from logic_envs.core.task import WAIT
from logic_envs.pddl.plans import read_plans
from logic_envs.pddl.structures import Fact


def read_demonstrations(folder: str | Path, domain: str | Path | None = None) -> list[Episode]:
    """Return one episode, at its problem's size, for each plan that changes the arrangement.

    Args:
        folder: A directory with plans such as `p01.plan` or `p01.pddl.soln` and problems such
            as `p01.pddl`, at any depth.
        domain: The domain file, as for `read_problem`.
    """
    episodes = [
        _convert_plan(convert_problem(problem), steps)
        for problem, steps in read_plans(folder, domain)
    ]
    if not any(map(len, episodes)):
        raise ValueError(f"{folder}: found no *.plan or *.soln file that moves a block.")
    return [episode for episode in episodes if len(episode)]


def _convert_plan(problem: Problem, steps: Sequence[Fact]) -> Episode:
    """Return the episode of a valid plan, with the plan's final arrangement as its goal."""
    if len(steps) % 2:
        raise ValueError(f"The plan for {problem.path} ends with a block in the hand.")
    supports, moves = problem.start.copy(), []
    # In a valid plan, every second step sets down the block that the step before it lifted.
    for name, arguments in steps[1::2]:
        _, *operands = problem.domain.actions.to_canonical((name, *arguments))
        block, support, *_ = *(problem.block_numbers[operand] for operand in operands), TABLE
        move = dynamics.encode_action(block, support, problem.setup.capacity)
        moves.append(WAIT if supports[block - 1] == support else move)
        supports[block - 1] = support
    return _replay_moves(problem.setup, problem.encode_state(supports), moves)


def _replay_moves(setup: Setup, state: np.ndarray, moves: list[int]) -> Episode:
    """Simulate `moves` until the goal is first reached, ignoring the env's step limit."""
    simulator = Simulator(setup, [np.random.default_rng(0)])
    simulator.set_states(np.array([0]), state[None])
    states, rewards = [state], []
    for move in moves:
        if simulator.solved[0]:
            break
        rewards.append(simulator.step(np.array([move]))[0].item())
        states.append(simulator.states[0].copy())
    return Episode(np.array(states), np.array(moves[: len(rewards)]), np.array(rewards), True)
