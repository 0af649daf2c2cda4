from dataclasses import asdict
from pathlib import Path
from typing import Literal

from logic_reward.cli.envs import select_env
from logic_reward.cli.logs import NO_FILE_OPTIONS, FileOptions, filter_given, reject_options
from logic_reward.cli.output import AsJson, print_json, print_note, print_result, print_scores
from logic_reward.cli.planning import NOT_FOR_PDDL, ONLY_FOR_PDDL, evaluate_problems


def evaluate_model(
    directory: Path,
    log: Path | None = None,
    /,
    *,
    env: str | None = None,
    env_kwargs: str | None = None,
    size: int | None = None,
    episodes: int | None = None,
    kind: Literal["ppo", "rules"] | None = None,
    strategy: int = 0,
    expert: str | None = None,
    random: bool | None = None,
    max_steps: int | None = None,
    distance: int | None = None,
    seed: int | None = None,
    domain: Path | None = None,
    search: bool | None = None,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    as_json: AsJson = False,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Run a saved model on new episodes of its env, or score it on a log or on PDDL problems.

    Args:
        directory: The directory of a saved model.
        log: For a model fitted on a log, a log with the same columns. For a model of PDDL
            problems, a problem file or a directory of them.
        env: The id of any registered env, or MODULE:ID. [default: the model's]
        env_kwargs: Keyword arguments for `gym.make`, as a JSON object.
        size: For an env of the suite, the problem size, which may exceed the training sizes.
            [default: 8]
        episodes: The number of episodes. [default: 100]
        kind: Run only the printed rules, or only `ppo`: an SB3 policy that selects actions by the
            rules (by its network, for a model saved by 0.3.0 or earlier). [default: both]
        strategy: The index of the strategy to run.
        expert: For an env of the suite, the expert to compare with. [default: the demonstrator]
        random: Also run a random policy, and print the returns. [default: outside the suite]
        max_steps: The step limit of an episode. [default: the env's, or 1000 if it has none]
        distance: For ShortestPath, the distance to the target. [default: 1 to 5]
        seed: The seed of the instances. [default: one that training does not use]
        domain: For PDDL, the domain file, as for `solve`.
        search: For PDDL, search where the rules get stuck.
        time_limit: For PDDL, the seconds allowed for each problem. [default: 60]
        n_jobs: The number of policies or PDDL problems to run at once, or -1 for one on each core.
        as_json: Print the results as JSON.
    """
    from logic_reward.api.model import load
    from logic_reward.api.model.planning import PlanningModel

    model = load(directory)
    env_options = filter_given(
        size=size, episodes=episodes, kind=kind, expert=expert, distance=distance, seed=seed
    ) | filter_given(
        env=env,
        env_kwargs=env_kwargs,
        random=random,
        max_steps=max_steps,
        strategy=strategy or None,
    )
    pddl_options = filter_given(domain=domain, search=search, time_limit=time_limit)
    job_options = filter_given(n_jobs=n_jobs)
    if isinstance(model, PlanningModel):
        reject_options(env_options | file.get_given(), NOT_FOR_PDDL)
        evaluate_problems(model, log, pddl_options | job_options, as_json=as_json)
        return
    reject_options(pddl_options, ONLY_FOR_PDDL)
    if log:
        if not model.layout:
            raise ValueError(
                f"This model was fitted on an env, so it takes no log ({log}). To run it at "
                "another size, give --size."
            )
        reject_options(env_options | job_options, "does not apply to a log")
        assessment = model.assess(log, **file.get_given())
        if as_json:
            print_json(asdict(assessment))
        else:
            print_result(assessment)
        return
    reject_options(file.get_given(), "applies to a log")
    episodes = 100 if episodes is None else episodes
    env_id, size, environment = select_env(
        model, env, env_kwargs, {"size": size, "distance": distance}
    )
    from logic_reward.api import evaluation
    from logic_reward.rules.returns import read_return_summary

    print_note(f"Running {episodes:,} episodes of {env_id}{f' at size {size}' if size else ''}...")
    scores = evaluation.evaluate(
        model,
        environment,
        episodes=episodes,
        kinds=[kind] if kind else None,
        strategy=strategy,
        expert=expert or model.about.get("expert"),
        random=random,
        max_steps=max_steps,
        seed=evaluation.EVALUATION_SEED if seed is None else seed,
        n_jobs=n_jobs,
    )
    if as_json:
        results = [asdict(score) for score in scores]
        print_json({"env": env_id, "size": size, "episodes": episodes, "results": results})
        return
    print_scores(scores)
    summary = read_return_summary(model.about)
    if (
        summary
        and summary.expert
        and not any(score.policy.startswith("expert") for score in scores)
    ):
        print_result(f"In the env of the fit, the expert's mean return was {summary.expert}.")
