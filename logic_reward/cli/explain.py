from pathlib import Path

from logic_reward.cli.envs import make_model_env
from logic_reward.cli.logs import NO_FILE_OPTIONS, FileOptions, reject_options
from logic_reward.cli.output import print_result
from logic_reward.cli.planning import NOT_FOR_PDDL


def explain_episode(
    directory: Path,
    demos: Path | None = None,
    /,
    *,
    episode: str | None = None,
    size: int | None = None,
    seed: int | None = None,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Print an episode's tree, and each step's active rules and margin over the runner-up.

    Args:
        directory: The directory of a saved model.
        demos: A file of episodes, such as one from `play`, a log, or a PDDL problem.
            [default: one rollout of the rules]
        episode: The episode's index from 0, or its id in a log. Without episodes, a row's index.
        size: The problem size of the rollout. [default: 8]
        seed: The seed of the rollout's instance. [default: 0]
    """
    from logic_envs.core.demonstrations import roll_out
    from logic_envs.core.options import check_integer
    from logic_reward.api.evaluation import make_actor
    from logic_reward.api.model import load
    from logic_reward.api.model.planning import PlanningModel
    from logic_reward.data.trajectories.reader import read_trajectories

    model = load(directory)
    if isinstance(model, PlanningModel):
        options = {"episode": episode, "size": size, "seed": seed, **file.get_given()}
        reject_options(options, NOT_FOR_PDDL)
        if demos is None:
            raise ValueError("This model was fitted on PDDL problems, so give a problem file.")
        print_result(f"{model}\n\n{model.explain(demos)}")
        return
    if model.layout and demos:
        reject_options({"size": size, "seed": seed}, "does not apply to a log")
        print_result(model.explain(demos, episode, **file.get_given()))
        return
    reject_options(file.get_given(), "applies to a log")
    if demos is None:
        env = make_model_env(model, size=size)
        act = make_actor(model.policy(env, "rules"))
        recordings = read_trajectories(roll_out(env, act, 1, seed or 0))
    elif size is not None or seed is not None:
        raise ValueError(f"--size and --seed apply to a rollout of the rules, not to {demos}.")
    elif not (recordings := read_trajectories(demos)):
        raise ValueError(f"{demos} contains no episodes.")
    index = int(episode) if episode and episode.isdecimal() else episode or 0
    print_result(
        model.explain([recordings[check_integer("--episode", index, 0, len(recordings) - 1)]])
    )
