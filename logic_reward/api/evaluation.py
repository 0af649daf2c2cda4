"""Evaluate a model's policies in an env, beside an expert and a random policy."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from logic_envs.core.demonstrations import MAX_EPISODES, MAX_SEED
from logic_envs.core.options import check_boolean, check_integer, describe_value
from logic_envs.core.task import Actor
from logic_envs.pddl.env import find_pddl_env, require_pddl_env
from logic_reward.api.episode_runner import EpisodeRunner, Outcomes, Predictor
from logic_reward.api.model.base import Model, PolicyKind
from logic_reward.api.model.planning import PlanningModel
from logic_reward.api.policy_weights import select_policy_weights
from logic_reward.api.reference_policies import make_random_predictor, resolve_expert
from logic_reward.data.portable_env import PortableEnv
from logic_reward.data.signature import check_signature, find_suite_env
from logic_reward.data.wrappers import find_time_limit
from logic_reward.parallel import check_n_jobs, map_in_parallel
from logic_reward.progress import show_activity
from logic_reward.rules.returns import ReturnEstimate, compute_scaled_score

if TYPE_CHECKING:
    from logic_reward.data.envs import AnyEnv

EVALUATION_SEED = 1_000_003
"""The default seed, which differs from the small seeds that demonstrations usually use."""
DEFAULT_MAX_STEPS = 1_000
"""The step limit of an episode in an env that declares none."""


@dataclass(frozen=True)
class Score:
    """The evaluation result of one policy."""

    policy: str
    """`ppo`, `rules`, `random`, or `expert` with its name if it has one."""
    solved: float | None
    """The fraction of episodes that reached the goal, if the env reports `info["is_success"]`."""
    moves: float | None
    """The mean number of steps to the goal, over the solved episodes."""
    as_short: float | None
    """The fraction of episodes solved in no more steps than the expert took on that instance."""
    mean_return: float
    """The mean undiscounted sum of an episode's rewards."""
    standard_error: float | None
    """The standard error of `mean_return`, or None for a single episode."""
    scaled_score: float | None
    """The return where random is 0 and the expert 1, if both ran and the expert is better."""
    unfinished: float
    """The fraction of episodes that were stopped at `max_steps` before the env ended them."""


def evaluate(
    model: Model,
    env: AnyEnv,
    *,
    episodes: int = 100,
    kinds: PolicyKind | Iterable[PolicyKind] | None = None,
    strategy: int = 0,
    expert: Any = None,
    random: bool | None = None,
    max_steps: int | None = None,
    seed: int = EVALUATION_SEED,
    n_jobs: int | None = None,
    progress_bar: bool = True,
) -> list[Score]:
    """Score the model's policies, then the expert, then a random policy, on the same episodes.

    Args:
        model: A model that was fitted on an env, or on PDDL problems for a `LogicPDDL-v0` env.
        env: A Gymnasium env, which is copied, or an SB3 `VecEnv`, which is reset and stepped.
        episodes: The number of episodes of each policy.
        kinds: By default both kinds, or `"rules"` if the model has no policy weights. A `"ppo"`
            policy acts by the rules too, so they differ only for a model from 0.3.0 or earlier.
        strategy: The index of the strategy to run.
        expert: An agent with SB3's `predict`, which may be recurrent; a function from one
            observation to an action; an `imitation` policy callable; or the name of a suite
            env's expert. By default a suite env's first expert runs, and elsewhere none.
        random: Whether to score a uniformly random policy. By default, only outside the suite.
        max_steps: The step limit of an episode. By default the env's, or 1,000 if it has none.
        seed: The seed of the initial states.
        n_jobs: The number of policies that joblib runs at once, each on a copy of a Gymnasium env.
        progress_bar: Whether to show progress on a terminal.
    """
    # The arguments are validated first, because creating a policy may import torch, which is slow.
    if not isinstance(model, Model):
        raise TypeError(
            f"Expected a model first, evaluate(model, env); got {describe_value(model)}."
        )
    if model.layout:
        raise ValueError("This model was fitted on a log, so it has no env. Use model.assess(log).")
    if isinstance(model, PlanningModel):
        vocabulary = require_pddl_env(env).vocabulary
    else:
        check_signature(model.spaces, env, vocabulary := model.vocabulary)
    check_integer("episodes", episodes, 1, MAX_EPISODES)
    check_integer("seed", seed, 0, MAX_SEED)
    check_n_jobs(n_jobs)
    if max_steps is not None:
        check_integer("max_steps", max_steps, 1, 2**40)
    suite_env, references = find_suite_env(env), {}
    if expert is None and suite_env:
        expert = next(iter(suite_env.task.experts))
    expert_name = f"expert ({expert})" if isinstance(expert, str) else "expert"
    if expert is not None:
        references[expert_name] = resolve_expert(env, expert, vocabulary, seed)
    if suite_env is None if random is None else check_boolean("random", random):
        references["random"] = make_random_predictor(env, vocabulary, seed)
    if kinds is None:
        has_weights = select_policy_weights(model.policy_weights, strategy)
        kinds = ["ppo", "rules"] if has_weights else "rules"
    predictors: dict[str, Predictor] = {
        kind: make_predictor(model.policy(env, kind, strategy=strategy))
        for kind in ([kinds] if isinstance(kinds, str) else kinds)
    }
    predictors |= references
    portable, step_limit = PortableEnv(env), max_steps or find_step_limit(env) or DEFAULT_MAX_STEPS

    def run_policy(predict: Predictor) -> Outcomes:
        return EpisodeRunner(portable.env, seed, step_limit).run(predict, episodes)

    with show_activity("Running episodes", progress_bar):
        results = map_in_parallel(run_policy, [*predictors.values()], portable.limit_jobs(n_jobs))
    outcomes = dict(zip(predictors, results, strict=True))
    return [
        _compute_score(name, outcome, outcomes.get(expert_name), outcomes.get("random"))
        for name, outcome in outcomes.items()
    ]


def find_step_limit(env: AnyEnv) -> int | None:
    """Return the limit of a `TimeLimit` wrapper or of a `logic_envs` env, if there is one."""
    if time_limit := find_time_limit(env):
        return time_limit
    if suite_env := find_suite_env(env):
        return suite_env.task.steps_per_object * suite_env.setup.capacity
    return pddl_env.max_steps if (pddl_env := find_pddl_env(env)) else None


def make_predictor(policy: Any) -> Predictor:
    """Return the deterministic form of a policy with SB3's `predict`."""
    return partial(policy.predict, deterministic=True)


def make_actor(policy: Any) -> Actor:
    """Return a function from a batch of observations to the policy's deterministic actions.

    It holds the recurrent state, so a policy with memory needs a new actor for each episode.
    """
    state = None

    def select_actions(observations: np.ndarray) -> np.ndarray:
        nonlocal state
        episode_start = np.full(len(observations), state is None)
        actions, state = policy.predict(observations, state, episode_start, deterministic=True)
        return actions

    return select_actions


def _compute_score(
    policy: str, outcomes: Outcomes, expert: Outcomes | None, random: Outcomes | None
) -> Score:
    estimate, scaled_score = ReturnEstimate.from_returns(outcomes.returns), None
    if expert and random:
        references = (ReturnEstimate.from_returns(other.returns) for other in (expert, random))
        scaled_score = compute_scaled_score(estimate.mean, *references)
    steps = outcomes.goal_steps
    solved, has_goal = np.isfinite(steps), not np.isnan(steps).all()
    return Score(
        policy,
        solved=float(solved.mean()) if has_goal else None,
        moves=float(steps[solved].mean()) if solved.any() else None,
        as_short=float((solved & ~(steps > expert.goal_steps)).mean())
        if expert and has_goal
        else None,
        mean_return=estimate.mean,
        standard_error=estimate.standard_error,
        scaled_score=scaled_score,
        unfinished=float(outcomes.unfinished.mean()),
    )
