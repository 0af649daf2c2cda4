"""Recovering a reward in one call, from demonstrations or from a table."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from os import PathLike
from typing import Any, Unpack, cast

import numpy as np
import pandas as pd
import torch
from gymnasium import Space, spaces

from logic_envs.core.state_space import TooManyStatesError
from logic_envs.core.vocabulary import Predicate, Vocabulary
from logic_envs.registration import find_id
from logic_reward.api.episodes import infer_observation_space, read_model_decisions
from logic_reward.api.isolation import isolate_global_state
from logic_reward.api.logs import read_and_warn, read_model_columns, select_input_columns
from logic_reward.api.model.base import Model
from logic_reward.data.action_spaces import build_distribution
from logic_reward.data.dataset import DecisionDataset
from logic_reward.data.derived import derive_vocabulary
from logic_reward.data.envs import AnyEnv, check_env
from logic_reward.data.logs import FormatOptions, Log, read_log
from logic_reward.data.logs.labels import match_labels
from logic_reward.data.logs.names import as_list, find_column
from logic_reward.data.signature import compute_signature, find_suite_env
from logic_reward.data.tables.annotation import mark_constant_columns
from logic_reward.data.tables.constancy import is_episode_constant
from logic_reward.data.tables.decisions import find_predicate_columns
from logic_reward.data.tables.layout import Layout
from logic_reward.data.tables.transitions import build_transitions
from logic_reward.data.trajectories.preparation import Predicates, prepare_inputs
from logic_reward.reward.anchor import StateFunction
from logic_reward.reward.config import RecoverySettings
from logic_reward.reward.observations import describe_fields
from logic_reward.reward.recovery import recover_from_env, recover_from_table
from logic_reward.reward.reward_net import PQRRewardNet
from logic_reward.reward.transitions.selection import Dynamics
from logic_reward.rules.distributions import Categorical, OutputDistribution
from logic_reward.rules.predicates.columns import DERIVED_NAME
from logic_reward.rules.predicates.conditions import is_written

_TRUNCATION_NOTE = (
    "Assumed that every episode is truncated (would continue after its last row), since no "
    "terminated column was given."
)
_MODEL_TABLE_OPTIONS = ("terminated", "group", "keep", "ignore", *FormatOptions.__annotations__)


def recover_reward(
    data: Any,
    env: AnyEnv | None = None,
    *,
    gamma: float,
    anchor: int | str | StateFunction | None = None,
    anchor_reward: float | StateFunction = 0.0,
    transitions: Any = None,
    timesteps: int | None = None,
    source: Any = None,
    rules: bool = True,
    max_rules: int = 8,
    trust_anchor: bool = False,
    predicates: Predicates = None,
    feature_names: Sequence[str] | None = None,
    action_names: Sequence[str] | None = None,
    episode: str | None = None,
    time: str | None = None,
    action: str | None = None,
    group: str | None = None,
    terminated: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    seed: int = 0,
    **file_options: Unpack[FormatOptions],
) -> PQRRewardNet:
    """Recover the simplest reward rules that explain an optimal, noisy or soft expert.

    With an `anchor`, PQR instead recovers the one reward for which the expert is soft-optimal.

    Args:
        data: Demonstrations in any form that `fit` takes, or a log as `fit_log` takes it.
        env: The env of the demonstrations. Its transitions are read from its table `P`, or else
            sampled. Its reward is not used. A log has no env.
        gamma: The expert's discount factor, which the data do not identify.
        anchor: The name or index of an action that is always legal and sometimes deliberate, or a
            function from a batch of observations, or a log's columns by name, to such actions.
        anchor_reward: The anchor's known reward: a number, or such a function.
        transitions: The env's dynamics, as a `[states, actions, states]` array of probabilities or
            in the format of `P` in Gymnasium's toy-text envs.
        timesteps: The env steps of adversarial training, which runs without an anchor if this is
            given or the env's states cannot be listed.
        source: With an anchor, the expert's policy, already trained: an `imitation` reward net from
            AIRL, an SB3 policy, or a function from observations to `[N, actions]`
            log-probabilities. The data then supply only the states and dynamics.
        rules: Whether to fit reward rules. False, with an anchor, gives plain Deep PQR.
        max_rules: The maximum number of reward rules.
        trust_anchor: Skip the tests that the anchor differs from noise and explains the choices.
        predicates: A `Vocabulary` or, for a suite env, `"full"` or `"primitive"`. For invented
            predicates, `fit` a model and call its `recover_reward`.
        feature_names: As in `fit`. By default, the env's attribute of that name.
        action_names: As in `fit`. By default, the env's attribute of that name.
        episode: The table's column of episode ids.
        time: The table's column that orders an episode's rows.
        action: The table's column of actions. The other columns are screened as in `fit_log`, and
            those that pass are the state.
        group: The table's column, such as the patient, whose episodes are held out and resampled
            together.
        terminated: The table's column that is true where the decision terminated its episode.
            Without it, every episode is assumed to be truncated, and the result says so.
        ignore: The table's columns to exclude from the state.
        keep: The table's columns to include even if they look like an id, an outcome or a copy of
            the action.
        categorical: The table's columns whose numbers are codes.
        seed: The random seed. The same seed gives the same reward.
        file_options: As in `fit_log`.

    Raises:
        NotIdentifiedError: If the decisions identify no reward, or refute the anchor.
    """
    settings = RecoverySettings(
        gamma=gamma,
        anchor=anchor,
        anchor_reward=anchor_reward,
        transitions=transitions,
        timesteps=timesteps,
        source=source,
        rules=rules,
        max_rules=max_rules,
        trust_anchor=trust_anchor,
        seed=seed,
    )
    names: dict[str, Any] = {"feature_names": feature_names, "action_names": action_names}
    roles: dict[str, Any] = {"episode": episode, "time": time, "action": action, "group": group}
    if isinstance(data, pd.DataFrame) or (env is None and isinstance(data, str | PathLike)):
        if episode is None or time is None or action is None:
            raise ValueError("A table needs the names of its episode, time and action columns.")
        _reject_options({"env": env, "predicates": predicates, **names}, "an env, not to a table")
        log = read_and_warn(
            data, **roles, ignore=ignore, keep=keep, categorical=categorical, **file_options
        )
        outcomes = [] if terminated is None else [log.find_column(terminated)]
        inputs, excluded = select_input_columns(
            log, keep=keep, categorical=categorical, outcomes=outcomes
        )
        log = replace(log, columns={name: log.columns[name] for name in (*inputs, *outcomes)})
        return _recover_table_reward(log, settings, terminated, excluded)

    if env is None or data is None:
        raise ValueError("Pass demonstrations and their env, or a table.")
    lists = {"ignore": ignore, "keep": keep, "categorical": categorical}
    table_options: dict[str, Any] = {name: as_list(value) or None for name, value in lists.items()}
    table_options |= {**roles, "terminated": terminated, **file_options}
    _reject_options(table_options, "a table, not to demonstrations with an env")
    if predicates == "invent":
        raise ValueError(
            "recover_reward does not invent predicates. Call fit(..., predicates='invent'), and "
            "then the model's recover_reward."
        )
    check_env(env)
    if predicates is None:
        names = _add_declared_names(env, **names)
    is_discrete = build_distribution(env.action_space) == Categorical()
    if anchor is not None or transitions is not None:
        _reject_options({"timesteps": timesteps}, "adversarial training, which does not run here")
        _check_discrete_actions(build_distribution(env.action_space))
    prepared = prepare_inputs(env, data, predicates, **names, seed=seed, require_endings=True)
    vocabulary = prepared.vocabulary

    def derive_from_states(states: np.ndarray) -> Vocabulary:
        actions = [schema.name for schema in vocabulary.schemas]
        space, features = env.observation_space, names["feature_names"]
        # All the states may have more categories than a vocabulary allows.
        with suppress(ValueError):
            return derive_vocabulary(space, len(actions), states, features, actions)
        return vocabulary

    # An explicit `timesteps` selects adversarial training.
    if is_discrete and timesteps is None:
        with suppress(TooManyStatesError):
            return _recover_env_reward(
                cast(DecisionDataset, prepared.decisions),
                settings,
                Dynamics(env, find_id(find_suite_env(env)), transitions),
                env.observation_space,
                prepared.probes,
                compute_signature(env, vocabulary),
                derive_from_states if vocabulary.name == DERIVED_NAME else None,
            )
    from logic_reward.training.recovery import recover_by_airl

    with isolate_global_state():
        return recover_by_airl(
            env, prepared, gamma=gamma, max_rules=max_rules, seed=seed, timesteps=timesteps
        )


def recover_for_table_model(model: Model, table: Any, **options: Any) -> PQRRewardNet:
    """Recover a reward in the columns and user-defined predicates of a table's model."""
    settings, table_options = _parse_model_options(options)
    _check_discrete_actions(model.tree(0).distribution)
    return _recover_in_model_columns(model, table, settings, **table_options)


def recover_for_env_model(model: Model, demonstrations: Any, **options: Any) -> PQRRewardNet:
    """Recover a reward in the model's predicates. The demonstrations supply the env's spaces."""
    settings, table_options = _parse_model_options(options)
    _check_discrete_actions(model.tree(0).distribution)
    _reject_options(table_options, "a model of a table, not to a model of an env")
    decisions = read_model_decisions(model, demonstrations, require_endings=True)
    space = infer_observation_space(model, decisions.batches[0].facts.observations)
    _reject_options({"timesteps": settings.timesteps}, "recover_reward with an env")
    dynamics = Dynamics(env_id=model.about.get("env"), transitions=settings.transitions)
    return _recover_env_reward(decisions, settings, dynamics, space, model.probes, model.spaces)


def _parse_model_options(options: dict[str, Any]) -> tuple[RecoverySettings, dict[str, Any]]:
    """Separate the options of `Model.recover_reward` into settings and table options."""
    table_options = {name: options.pop(name) for name in _MODEL_TABLE_OPTIONS if name in options}
    if unknown := sorted(options.keys() - {field.name for field in fields(RecoverySettings)}):
        raise TypeError(
            f"Model.recover_reward has no option {unknown[0]!r}; the model determines the "
            "predicates and the columns. See logic_reward.recover_reward."
        )
    return RecoverySettings(**options), table_options


def _recover_in_model_columns(
    model: Model,
    table: Any,
    settings: RecoverySettings,
    *,
    terminated: str | None = None,
    keep: Sequence[str] = (),
    ignore: Sequence[str] = (),
    **read_options: Any,
) -> PQRRewardNet:
    """Use the model's input columns, which `fit` screened, as the state. History is omitted."""
    layout = cast(Layout, model.layout)
    read_options.setdefault("group", layout.group)
    ignored = {find_column(name, [*layout.inputs, *layout.left_out]) for name in as_list(ignore)}
    names = [name for name in layout.inputs if name not in ignored]
    if terminated is not None:
        names.append(match_labels([terminated], names).get(terminated, terminated))
    log = read_model_columns(model, table, names, **read_options)
    if as_list(keep):
        # The model has no type for a column that it excluded, so the reader must infer one.
        keys: dict[str, Any] = {
            "episode": layout.episode,
            "time": layout.time,
            "action": layout.action,
        }
        inferred = read_log(table, **keys, ignore=sorted(ignored), keep=keep, **read_options)
        kept = {name: inferred.columns[name] for name in map(inferred.find_column, as_list(keep))}
        log = replace(log, columns=kept | log.columns)
    written = (
        predicate
        for predicate in filter(is_written, model.vocabulary.offered)
        if all(
            column.name not in ignored
            for column in find_predicate_columns([predicate.name], model.vocabulary)
        )
    )
    excluded = {name: cause for name, cause in layout.left_out.items() if name not in log.columns}
    return _recover_table_reward(log, settings, terminated, excluded, written)


def _recover_table_reward(
    log: Log,
    settings: RecoverySettings,
    terminated: str | None,
    excluded: Mapping[str, str],
    written: Iterable[Predicate] = (),
) -> PQRRewardNet:
    env_options = {"transitions": settings.transitions, "timesteps": settings.timesteps}
    _reject_options(env_options, "an env, not to a table")
    actions = list(log.action.categories)
    if not (settings.anchor is None or callable(settings.anchor)):
        # The reader may have chosen another spelling of the action.
        anchor = str(settings.anchor)
        settings = replace(settings, anchor=match_labels([anchor], actions).get(anchor, anchor))
    decisions = build_transitions(log, terminated, written)
    with isolate_global_state():
        torch.manual_seed(settings.seed)
        recovered, vocabulary = recover_from_table(decisions, settings)
    # With one row per episode every column is constant, which says nothing about it.
    if (rules := recovered.rules) is not None and log.episode.max() + 1 < len(log.episode):
        constant = [name for name in log.columns if is_episode_constant(log, name)]
        tree = mark_constant_columns(rules.tree, vocabulary, constant)
        recovered = replace(recovered, rules=replace(rules, tree=tree))
    notes = [
        *recovered.notes,
        *(f"Left out {name!r}: {cause}." for name, cause in excluded.items()),
    ]
    notes += [_TRUNCATION_NOTE] if terminated is None else []
    recovered = replace(recovered, notes=tuple(notes))
    return PQRRewardNet(Space(), spaces.Discrete(len(actions)), vocabulary, recovered)


def _recover_env_reward(
    decisions: DecisionDataset,
    settings: RecoverySettings,
    dynamics: Dynamics,
    observation_space: Space,
    probes: Any,
    signature: str,
    derive: Callable[[np.ndarray], Vocabulary] | None = None,
) -> PQRRewardNet:
    with isolate_global_state():
        torch.manual_seed(settings.seed)
        recovered, vocabulary = recover_from_env(decisions, settings, dynamics, derive)
    facts = decisions.batches[0].facts
    # The bounds of a relational env grow with its size, and the reward applies at any size.
    sample = None if facts.object_count else facts.observations
    return PQRRewardNet(
        observation_space,
        spaces.Discrete(facts.legal.shape[1]),
        vocabulary,
        recovered,
        probes=probes,
        signature=signature,
        fields=describe_fields(observation_space, sample),
    )


def _add_declared_names(env: AnyEnv, feature_names: Any, action_names: Any) -> dict[str, Any]:
    """Default to the env's attributes of these names, if they match its flat spaces."""

    def get_declared_names(attribute: str, count: int) -> Any:
        declared = getattr(inner, attribute, None)
        return declared if isinstance(declared, list | tuple) and len(declared) == count else None

    inner, space = env.unwrapped, env.observation_space
    if feature_names is None and space == inner.observation_space and space.shape:
        feature_names = get_declared_names("feature_names", math.prod(space.shape))
    if action_names is None and env.action_space == inner.action_space:
        action_names = get_declared_names("action_names", getattr(env.action_space, "n", 0))
    return {"feature_names": feature_names, "action_names": action_names}


def _check_discrete_actions(distribution: OutputDistribution) -> None:
    if distribution != Categorical():
        raise ValueError(
            "Reward recovery needs a Discrete action space that starts at 0. Bin continuous "
            "actions with logic_reward.BinnedActions(env, bins=5)."
        )


def _reject_options(options: Mapping[str, Any], scope: str) -> None:
    if names := [name for name, value in options.items() if value is not None]:
        raise ValueError(f"{names[0]} applies to {scope}.")
