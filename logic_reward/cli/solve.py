from pathlib import Path
from typing import Literal

from logic_reward.cli.logs import reject_options
from logic_reward.cli.output import print_result
from logic_reward.cli.planning import NOT_FOR_PDDL, ONLY_FOR_PDDL


def solve_problem(
    directory: Path,
    problem: Path,
    /,
    *,
    domain: Path | None = None,
    search: bool = False,
    time_limit: float | None = None,
    kind: Literal["ppo", "rules"] = "rules",
    strategy: int = 0,
) -> None:
    """Print a plan for a problem in PDDL.

    Args:
        directory: The directory of a model of PDDL problems, or of LogicBlocksWorld-v0.
        problem: The problem file.
        domain: The domain file, if it is not the domain.pddl in or above the problem's directory.
        search: Where the rules get stuck, use them to guide a bounded search.
        time_limit: The seconds after which to give up. [default: 60]
        kind: For an env's model, run the printed rules, or `ppo`: an SB3 policy that selects
            actions by the rules (by its network, for a model saved by 0.3.0 or earlier).
        strategy: The index of the strategy to run.
    """
    from logic_envs.pddl.plans import format_plan
    from logic_reward.api.model import load
    from logic_reward.api.model.planning import SOLVE_TIME_LIMIT, PlanningModel

    model = load(directory)
    if isinstance(model, PlanningModel):
        reject_options({"kind": kind == "ppo" or None, "strategy": strategy or None}, NOT_FOR_PDDL)
        limit = SOLVE_TIME_LIMIT if time_limit is None else time_limit
        parsed, steps = model.find_plan(problem, domain, search=search, time_limit=limit)
        if steps is None:
            cause = (
                f"the search ran out of states, memory or time ({limit:g} s)"
                if search
                else f"the rules got stuck or ran out of time ({limit:g} s). `explain` shows "
                "where, and --search may get further"
            )
            raise ValueError(f"No plan found for {problem}: {cause}.")
        print_result(format_plan(parsed, steps))
        return
    from logic_envs.blocks_world import pddl
    from logic_reward.api.evaluation import make_actor

    reject_options({"search": search or None, "time_limit": time_limit}, ONLY_FOR_PDDL)
    instance = pddl.read_problem(problem, domain)
    plan = pddl.solve(instance, make_actor(model.policy(instance.env(), kind, strategy=strategy)))
    if plan is None:
        raise ValueError(f"No plan found: the model did not solve {problem} within the step limit.")
    print_result("\n".join([*plan, f"; cost = {len(plan)} (unit cost)"]))
