from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter

from logic_reward.cli.envs import (
    NOT_FOR_REGISTERED_ENVS,
    find_suite_id,
    make_env,
    make_registered_env,
    parse_sizes,
)
from logic_reward.cli.logs import (
    NO_FILE_OPTIONS,
    NO_LOG_OPTIONS,
    FileOptions,
    LogOptions,
    Names,
    filter_given,
    reject_options,
)
from logic_reward.cli.output import AsJson, print_note
from logic_reward.cli.planning import fit_planning_model, is_planning_source
from logic_reward.cli.show import show

if TYPE_CHECKING:
    import gymnasium as gym

    from logic_envs import Episode

DEFAULT_SIZES = "4-12"
_LOG_NAME = re.compile(r"\.(csv|tsv|dat|parquet|pq|xls[xm]?)(\.gz)?$", re.IGNORECASE)
_NOT_FOR_LOGS = "applies to an env or its demonstrations, not to a log"


def fit_model(
    source: str,
    /,
    *more_logs: str,
    out: Path,
    seed: int = 0,
    env: str | None = None,
    env_kwargs: str | None = None,
    feature_names: Names = None,
    action_names: Names = None,
    sizes: str | None = None,
    expert: str | None = None,
    episodes: int | None = None,
    noise: float | None = None,
    domain: Path | None = None,
    predicates: str | None = None,
    max_rules: int | None = None,
    strategies: int | Literal["auto"] | None = None,
    pin: list[str] | None = None,
    ban: list[str] | None = None,
    memory: Annotated[bool | None, Parameter(negative="--no-memory")] = None,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    overwrite: bool = False,
    as_json: AsJson = False,
    log: LogOptions = NO_LOG_OPTIONS,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Learn rules from demonstrations or a log, and for an env a policy. Save and print them.

    Args:
        source: An env whose expert to record (LogicBlocksWorld-v0, LogicSorting-v0 or
            LogicShortestPath-v0), a file from `play`, a directory of PDDL problems with or
            without plans, a log (CSV, gzipped CSV, Parquet or Excel) or, with --env, a dataset that
            `imitation`'s `serialize.save` wrote.
        more_logs: Further files of the same log.
        out: The directory to save the model in.
        seed: The same seed gives the same model.
        env: The id of the dataset's env: any registered env, or MODULE:ID. For a PDDL directory,
            LogicPDDL-v0 selects lifted rules even for BlocksWorld.
        env_kwargs: With --env, keyword arguments for `gym.make`, as a JSON object.
        feature_names: With --env, a name for each entry of an observation.
        action_names: With --env, a name for each action.
        sizes: The problem sizes to train on. [default: 4-12]
        expert: Which of the env's experts to record, such as gn1 or optimal. [default: its first]
        episodes: How many episodes to record. [default: 200]
        noise: The share of the recorded steps that are random. [default: 0]
        domain: The PDDL domain file, if it is not beside or above the problems.
        predicates: For an env: full (hand-written; the default), primitive (invent from its bare
            relations) or invent (invent from the full ones). For a log: a file of definitions.
        max_rules: The maximum number of rules. [default: 10 for a log; 40 for PDDL; in an env 8, or
            64 if those fail]
        strategies: The number of strategies that the episodes mix, or auto to select it by
            validation. [default: auto, or 1 for a log]
        pin: A rule that the tree must hold, written as it is printed. May be repeated.
        ban: A predicate that no other rule may use. May be repeated.
        memory: Whether rules for an env's observations may read earlier steps. [default: they may]
        time_limit: The seconds after which the best model so far is saved.
        n_jobs: The number of worker processes, or -1 for every core. [default: 1]
        overwrite: Replace a model that is already in the directory.
        as_json: Print the rules as JSON.
    """
    import logic_reward
    from logic_reward.progress import mute_messages
    from logic_reward.search.config import Constraints
    from logic_reward.storage.formats import MODEL_ARCHIVE

    MODEL_ARCHIVE.check_writable(out, overwrite=overwrite)
    Constraints(**filter_given(max_rules=max_rules))
    options = filter_given(
        seed=seed,
        predicates=predicates,
        max_rules=max_rules,
        pins=pin,
        bans=ban,
        time_limit=time_limit,
        n_jobs=n_jobs,
    )
    if strategies is not None:
        options["strategies"] = None if strategies == "auto" else strategies
    recording_options = {"expert": expert, "episodes": episodes, "noise": noise}
    names = filter_given(feature_names=feature_names, action_names=action_names)
    env_options = filter_given(memory=memory)
    if not (log.get_given() or more_logs) and is_planning_source(source, env, domain):
        given = options | recording_options | names | env_options | file.get_given()
        others = filter_given(domain=domain, sizes=sizes, env_kwargs=env_kwargs)
        fit_planning_model(source, given | others, out, overwrite=overwrite, as_json=as_json)
        return
    if env is None:
        reject_options(names | {"env_kwargs": env_kwargs}, "needs --env")
    if find_suite_id(source) and not Path(source).is_file():
        reject_options(log.get_given(), f"applies to a log, and {source} is an env")
    if log.get_given() or _LOG_NAME.search(source):
        if log.action is None:
            raise ValueError("A log needs the name of its action column: give --action.")
        reject_options(
            recording_options | env_options | filter_given(sizes=sizes, domain=domain, env=env),
            _NOT_FOR_LOGS,
        )
        sources = [source, *more_logs]
        if missing := [name for name in sources if not Path(name).expanduser().exists()]:
            raise FileNotFoundError(f"There is no file {missing[0]}.")
        model = logic_reward.fit(sources, **options, **log.get_given(), **file.get_given())
    else:
        if more_logs:
            raise ValueError(f"Only a log can have several files, but {more_logs[0]} is a second.")
        reject_options(file.get_given(), "applies to a log")
        _check_for_env(predicates, options.get("strategies"))
        loaded: tuple[gym.Env, Any]
        if env is None:
            loaded = _load_demonstrations(source, sizes, domain, recording_options, seed)
        else:
            suite_options = recording_options | {"sizes": sizes, "domain": domain}
            reject_options(suite_options, NOT_FOR_REGISTERED_ENVS)
            loaded = make_registered_env(env, env_kwargs), Path(source).expanduser()
        from logic_reward.data.trajectories.reader import read_trajectories

        environment, demonstrations = loaded[0], read_trajectories(loaded[1])
        steps = sum(len(trajectory.actions) for trajectory in demonstrations)
        print_note(f"Learning from {steps:,} steps in {len(demonstrations):,} episodes...")
        # The rules' return is printed with the rules, below.
        with mute_messages():
            model = logic_reward.fit(demonstrations, environment, **options, **names, **env_options)
        model = replace(model, about={**model.about, "expert": expert})
    model.save(out, overwrite=overwrite)
    print_note(f"Saved the model in {out}.")
    show(out, as_json=as_json)


def _check_for_env(predicates: str | None, strategies: int | None) -> None:
    """Validate the options before recording episodes and importing torch, which are slow."""
    from logic_reward.data.signature import check_suite_predicates

    check_suite_predicates(predicates)
    if strategies is not None:
        from logic_envs.core.options import check_integer
        from logic_reward.search.config import MAX_STRATEGIES

        check_integer("strategies", strategies, 1, MAX_STRATEGIES)


def _load_demonstrations(
    source: str,
    sizes: str | None,
    domain: Path | None,
    recording_options: dict[str, Any],
    seed: int,
) -> tuple[gym.Env, list[Episode]]:
    import logic_envs
    from logic_envs.registration import ENTRY_POINTS, get_env_id
    from logic_reward.data.limits import check_trainable

    size, path = parse_sizes(sizes or DEFAULT_SIZES), Path(source)
    if domain and (find_suite_id(source) or not path.is_dir()):
        raise ValueError("--domain only applies to a directory of PDDL problems and plans.")
    if find_suite_id(source):
        env = make_env(source, size=size)
        check_trainable(env.action_space)
        return env, logic_envs.demonstrate(env, seed=seed, **filter_given(**recording_options))
    if not path.exists():
        raise ValueError(
            f"{source!r} is not a file, a directory or one of {', '.join(ENTRY_POINTS)}. "
            "For another env, give a saved dataset and --env ID."
        )
    reject_options(recording_options, f"applies to an env's expert, not to {source}")
    if (path / "state.json").is_file():
        raise ValueError(f"{source} is a saved dataset, so give the id of its env with --env.")
    if path.is_dir():
        from logic_envs.blocks_world.pddl import read_demonstrations

        return make_env("LogicBlocksWorld-v0", size=size), read_demonstrations(path, domain)
    env, episodes = logic_envs.load_episodes(path)
    return make_env(get_env_id(env), size=size), episodes
