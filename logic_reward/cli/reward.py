from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any

from logic_reward.cli.envs import make_model_env
from logic_reward.cli.logs import (
    NO_FILE_OPTIONS,
    FileOptions,
    Names,
    filter_given,
    reject_options,
    require_keys,
)
from logic_reward.cli.output import AsJson, print_json, print_note, print_result

if TYPE_CHECKING:
    from logic_reward.api.model import Model
    from logic_reward.reward.reward_net import PQRRewardNet

_SIZE, _EPISODES, _SOFT_EPISODES = 4, 200, 1000


def run_reward_recovery(
    source: Path,
    /,
    *,
    gamma: float,
    anchor: str | None = None,
    anchor_reward: float = 0.0,
    out: Path | None = None,
    demos: Path | None = None,
    size: int | None = None,
    episode: str | None = None,
    time: str | None = None,
    action: str | None = None,
    group: str | None = None,
    terminated: str | None = None,
    ignore: Names = None,
    keep: Names = None,
    categorical: Names = None,
    max_rules: int = 8,
    trust_anchor: bool = False,
    seed: int = 0,
    overwrite: bool = False,
    as_json: AsJson = False,
    file: FileOptions = NO_FILE_OPTIONS,
) -> None:
    """Recover the reward behind some decisions, and print it as rules.

    Args:
        source: A log, the directory of a model, whose predicates are then used, or an env's id.
        gamma: The expert's discount factor, which the data do not identify.
        anchor: An action whose reward is known, for PQR. [default: none, and the simplest reward]
        anchor_reward: The anchor's reward.
        out: A directory to save the reward in. If it is the model's, `show` prints the reward too.
        demos: A file of episodes, or a log for a log's model. [default: record the env's expert, or
            with --anchor its soft expert]
        size: The size at which to record the expert of a task of the suite. [default: 4]
        episode: The log's column of episode ids.
        time: The log's column that orders an episode's rows.
        action: The log's column of actions.
        group: The log's column, such as the patient, whose episodes are held out together.
        terminated: The log's column that is true where a decision terminated its episode.
        ignore: The log's columns to exclude from the state.
        keep: Columns to include even if they look like an id, an outcome or a copy of the action.
        categorical: The log's columns whose numbers are codes.
        max_rules: The maximum number of reward rules.
        trust_anchor: Skip the tests that the anchor differs from noise and explains the choices.
        seed: The random seed. The same seed gives the same reward.
        overwrite: Replace a reward that is already in the --out directory.
        as_json: Print the rules as JSON.
    """
    import gymnasium as gym

    import logic_reward
    from logic_envs.core.soft import check_gamma
    from logic_reward.search.config import Constraints
    from logic_reward.storage.formats import MODEL_ARCHIVE, RECOVERED_REWARD_ARCHIVE

    check_gamma(gamma)
    Constraints(max_rules=max_rules)
    if out:
        RECOVERED_REWARD_ARCHIVE.check_writable(out, overwrite=overwrite)
    elif overwrite:
        raise ValueError("--overwrite requires --out.")
    is_env = not source.exists() and str(source) in gym.registry
    if not (is_env or source.exists()):
        raise FileNotFoundError(f"There is no log, model directory or registered env at {source}.")
    options: dict[str, Any] = {"max_rules": max_rules, "trust_anchor": trust_anchor, "seed": seed}
    options |= {"gamma": gamma, "anchor_reward": anchor_reward}
    index = int(anchor) if anchor and anchor.isdigit() else anchor
    columns = filter_given(episode=episode, time=time, action=action, categorical=categorical)
    table_options = filter_given(group=group, terminated=terminated, ignore=ignore, keep=keep)
    table_options |= file.get_given()
    # A partitioned Parquet log is a directory too.
    is_model = MODEL_ARCHIVE.exists(source) or (source.is_dir() and not columns)
    model = logic_reward.load(source) if is_model else None
    if is_env:
        reject_options(columns | table_options, "applies to a log, not to an env")
        env = _make_env(str(source), size)
        episodes = _get_episodes(lambda: env, demos, None, anchor, gamma, seed)
        net = logic_reward.recover_reward(episodes, env, anchor=index, **options)
    elif model is None:
        reject_options(
            {"demos": demos, "size": size}, "applies to a model's directory, not to a log"
        )
        require_keys(columns)
        options |= columns | table_options
        net = logic_reward.recover_reward(source, anchor=anchor, **options)
    else:
        unused = columns if model.layout else columns | table_options
        reject_options(unused, "applies to a log, not to a model")
        make_env = partial(make_model_env, model, size=_SIZE if size is None else size)
        episodes = _get_episodes(make_env, demos, size, anchor, gamma, seed)
        named = anchor if model.layout else index
        net = model.recover_reward(episodes, anchor=named, **options | table_options)
    if out:
        net.save(out, overwrite=overwrite)
        if model and out.samefile(source):
            _attach_reward_rules(model, net).save(source, overwrite=True)
        print_note(f"Saved the reward in {out}.")
    if as_json:
        print_json(_serialize_reward(net))
    else:
        print_result(net)


def _attach_reward_rules(model: Model, net: PQRRewardNet) -> Model:
    """Return the model with the rules for its report, less any that the data do not support."""
    from logic_reward.api.model.table import minimize_model

    rules = net.rules
    intercepts = (
        pair for pair in rules.tree.intercepts if pair[0] not in rules.unidentified_actions
    )
    tree = None if rules.rejected else replace(rules.tree, intercepts=tuple(intercepts))
    if not model.layout:
        return replace(model, reward_rules=tree)
    # A table's reward derives its own predicates, whose definitions the report needs.
    vocabulary = model.vocabulary.only(predicate.name for predicate in model.vocabulary.offered)
    vocabulary.predicates = net.vocabulary.predicates | vocabulary.predicates
    return minimize_model(replace(model, vocabulary=vocabulary, reward_rules=tree))


def _serialize_reward(net: PQRRewardNet) -> dict[str, Any]:
    from logic_reward.reward.archive import serialize_interval

    rules = net.rules
    terms = [
        {
            "term": term,
            "weight": None if math.isnan(weight) else weight,
            "interval": interval and serialize_interval(interval),
        }
        for (term, weight), interval in zip_longest(rules.weights.items(), rules.intervals)
    ]
    return {"reward_rules": [] if rules.rejected else terms, "pays": net.pays, "notes": net.notes}


def _make_env(env_id: str, size: int | None) -> Any:
    import gymnasium as gym

    from logic_envs.registration import ENTRY_POINTS

    if env_id in ENTRY_POINTS:
        return gym.make(env_id, size=_SIZE if size is None else size)
    reject_options({"size": size}, f"applies to a task of the suite, not to {env_id}")
    return gym.make(env_id)


def _get_episodes(
    make_env: Callable[[], Any],
    demos: Path | None,
    size: int | None,
    anchor: str | None,
    gamma: float,
    seed: int,
) -> Any:
    import logic_envs

    if demos:
        if size is not None:
            raise ValueError(f"--size applies to a recorded expert, not to {demos}.")
        return demos
    env = make_env()
    has_table = hasattr(env.unwrapped, "P")
    if not (has_table or hasattr(env.unwrapped, "task")):
        raise ValueError(f"{env.spec.id} has no expert to record. Pass --demos.")
    # Only a soft expert takes an anchor such as `wait`.
    count, expert = (_EPISODES, None) if anchor is None else (_SOFT_EPISODES, "soft")
    print_note(
        f"No --demos given: recording {count:,} episodes of the {expert or 'default'} expert."
    )
    discount = gamma if expert or has_table else None
    return logic_envs.demonstrate(env, count, expert=expert, gamma=discount, seed=seed)
