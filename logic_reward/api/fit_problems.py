"""Fit rules to a directory of PDDL problems."""

import warnings
from pathlib import Path

from logic_envs.core.options import check_count, check_integer
from logic_envs.pddl.plans import read_plans
from logic_envs.pddl.problems import read_problems
from logic_reward.api.model.planning import PlanningModel
from logic_reward.deadline import limit_time
from logic_reward.planning.config import PlanningConfig
from logic_reward.planning.learner import learn_policy
from logic_reward.rules.limits import MAX_TREE_RULES
from logic_reward.storage.archive import AnyPath

FIT_TIME_LIMIT = 280.0
MAX_TRAINING_SIZE = 10_000
"""The number of objects, facts and goals in a training problem, of which a fit makes copies."""


def fit_problems(
    directory: AnyPath,
    *,
    domain: AnyPath | None = None,
    max_rules: int = PlanningConfig.max_rules,
    time_limit: float | None = FIT_TIME_LIMIT,
    seed: int = 0,
) -> PlanningModel:
    """Learn rules that solve the problems of a STRIPS domain.

    Args:
        directory: Holds the problems at any depth, and plans such as `p01.plan` for any of them.
            Without any plan, a search solves the smallest problems first.
        domain: The domain file. By default, the `domain.pddl` in or above the problems' directory.
        max_rules: The maximum number of rules.
        time_limit: The seconds after which the best rules so far are returned.
        seed: The same seed gives the same rules, unless `time_limit` cuts a stage short.
    """
    config = PlanningConfig(max_rules=check_integer("max_rules", max_rules, 1, MAX_TREE_RULES))
    seed = check_integer("seed", seed, 0, 2**32 - 1)
    with limit_time(time_limit):
        problems = read_problems([Path(directory)], Path(domain) if domain else None)
        for problem in problems:
            size = len(problem.objects) + sum(map(len, problem.init.values())) + len(problem.goal)
            description = f"objects, facts and goals in the training problem {problem.source.path}"
            check_count(description, size, MAX_TRAINING_SIZE)
        by_path = {problem.source.path: problem for problem in problems}
        plans = {
            by_path[problem.source.path]: steps
            for problem, steps in read_plans(Path(directory), problems[0].domain)
        }
        policy, failed = learn_policy(problems, plans, config, seed)
    if failed:
        warnings.warn(
            f"The rules do not solve {len(failed)} of the {len(problems)} training problems, such "
            f"as {failed[0].source.path}. `solve --search` may.",
            stacklevel=2,
        )
    about = {"problem_count": len(problems), "plan_count": len(plans), "seed": seed}
    return PlanningModel.from_policy(policy, problems[0].domain, **about)
