"""Apply a model to a log. This module does not import torch."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from logic_envs.core.options import check_integer
from logic_envs.core.vocabulary import Predicate
from logic_reward.api.model.base import EpisodeSelection, Model
from logic_reward.data.logs import FormatOptions, Log, LogSource, read_log
from logic_reward.data.logs.names import as_list, format_name_list, normalize_text, quote_text
from logic_reward.data.logs.parquet import ParquetDataset
from logic_reward.data.logs.roles import FILE_COLUMN
from logic_reward.data.logs.sources import is_parquet_source, list_sources
from logic_reward.data.tables.action_values import decode_action_values
from logic_reward.data.tables.alternatives import arrange_choices
from logic_reward.data.tables.decisions import (
    build_decisions,
    build_facts,
    encode_actions,
    find_input_columns,
    find_predicate_columns,
    mask_scored_rows,
)
from logic_reward.data.tables.derivation import list_operands
from logic_reward.data.tables.derived_columns import add_derived_columns
from logic_reward.data.tables.inputs import require_choices
from logic_reward.data.tables.layout import (
    EPISODE_ID_SEPARATOR,
    Layout,
    LogWarning,
    describe_left_out,
)
from logic_reward.data.tables.minimization import get_categories
from logic_reward.data.tables.screening import find_excluded_columns
from logic_reward.explain.episode import Explanation, explain
from logic_reward.metrics.baselines import assess_log
from logic_reward.metrics.episodes import compute_strategy_probabilities
from logic_reward.metrics.mixture import compute_mixture_probabilities
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.evaluate import score_actions
from logic_reward.rules.predicates.columns import CHANGE, ColumnTest
from logic_reward.rules.predicates.history import TAKEN

_MAX_BATCH_ROWS, _MAX_BATCH_CELLS = 200_000, 4_000_000


def emit_log_warning(message: str) -> None:
    warnings.warn(message, LogWarning, stacklevel=2)


def read_and_warn(source: LogSource, **options: Any) -> Log:
    """Read a log, and emit a `LogWarning` for each of the reader's notes."""
    log = read_log(source, **options)
    for note in log.notes:
        emit_log_warning(note)
    return log


def warn_of_excluded_columns(reasons: dict[str, str], log: Log) -> None:
    if reasons:
        can_keep = not reasons.keys() <= {*log.skipped, *log.roles.outcomes}
        hint = f" To read {'it' if len(reasons) == 1 else 'one'}, list it in keep (--keep)."
        emit_log_warning(describe_left_out(reasons) + hint * can_keep)


def select_input_columns(
    log: Log,
    *,
    keep: Iterable[str] = (),
    categorical: Iterable[str] = (),
    outcomes: Collection[str] = (),
) -> tuple[list[str], dict[str, str]]:
    """Return the sorted columns that a reward may read, and the reason for each excluded column.

    Args:
        log: The table.
        keep: The columns to read without screening, as the user typed them.
        categorical: The columns that the user declared to be codes, as the user typed them.
        outcomes: The keys in `log.columns` that have another role, and are never inputs.
    """
    kept, codes = (
        {log.find_column(name) for name in as_list(names)} for names in (keep, categorical)
    )
    if conflicts := sorted(kept.intersection(outcomes)):
        raise ValueError(f"keep lists {conflicts[0]!r}, but an outcome column cannot be an input.")
    names = sorted(set(log.columns).difference(outcomes))
    screened = (name for name in names if name not in kept)
    excluded = log.skipped | find_excluded_columns(log, screened, categorical=codes)
    warn_of_excluded_columns(excluded, log)
    return [name for name in names if name not in excluded], excluded


def read_model_columns(
    model: Model, source: LogSource, names: Iterable[str], **options: Any
) -> Log:
    """Read the key columns and the columns `names`, with the model's actions and spellings."""
    layout = cast(Layout, model.layout)
    is_categorical = layout.inputs | layout.outcomes
    categories = get_categories(model.vocabulary.predicates, model.vocabulary)
    for name, derivation in layout.derived.items():
        if derivation.category is not None:
            categories.setdefault(name, []).append(derivation.category)
    known: dict[str, set[str]] = {}
    for name, values in categories.items():
        for column in layout.list_sources(name):
            known.setdefault(column, set()).update(values)
    choice_format = layout.choice_format
    actions = choice_format.labels if choice_format else model.rules.actions
    defaults = {
        "episode": layout.episode,
        "time": layout.time,
        "action": layout.action,
        "actions": None if layout.action_type == "continuous" else actions,
    }
    return read_and_warn(
        source,
        known={
            name: sorted(known.get(name, ())) if name in known or is_categorical.get(name) else None
            for name in names
        },
        **defaults | options,
    )


def read_decisions(
    model: Model,
    source: LogSource,
    columns: Collection[str],
    options: FormatOptions,
    *,
    need_action: bool = True,
    is_scored: bool = True,
) -> tuple[Log, pd.DataFrame]:
    """Return a log of decisions with the raw or derived `columns`, and the keys of its source.

    Args:
        model: A model of a log.
        source: The table.
        columns: The columns to read or compute.
        options: Options that disambiguate a file.
        need_action: Whether the action is required.
        is_scored: Whether it is required in an episode's last decision too, with any weights.
    """
    layout = cast(Layout, model.layout)
    choice_format = layout.choice_format
    operands = {operand for name in columns for operand in list_operands(name, layout.derived)}
    need_action |= any(
        layout.derived[name].reads_actions for name in operands & set(layout.derived)
    )
    names = [source for name in sorted(columns) for source in layout.list_sources(name)]
    roles: dict[str, Any] = {}
    if choice_format:
        roles = {"alternative": choice_format.column, "alternative_names": choice_format.names}
        # A long table has an outcome in the chosen row.
        need_action |= choice_format.column is not None and not layout.outcomes.keys().isdisjoint(
            names
        )
        names += filter(None, choice_format.available)
    # The group tells apart the episodes that are numbered within it.
    optional = {
        "group": layout.episode and layout.group,
        "sample_weight": is_scored and layout.sample_weight,
    }
    roles |= {role: name for role, name in optional.items() if name}
    log = read_model_columns(
        model,
        source,
        names,
        **roles,
        optional=list(filter(None, optional.values())),
        action_type=layout.action_type,
        levels=model.rules.actions if layout.action_type == "ordered" else None,
        unknown=layout.unknown,
        need_action=need_action,
        blank_last_action=not is_scored,
        **options,
    )
    keys = log.keys
    if choice_format:
        attributes = {
            name: choice_format.attributes[name]
            for name in operands & set(choice_format.attributes)
        }
        shared = [name for name in names if name in layout.inputs and name in operands]
        log = arrange_choices(log, replace(choice_format, attributes=attributes), shared)
        if need_action:
            require_choices(log, allow_last=not is_scored)
    return add_derived_columns(log, layout.derived, columns), keys


class Predictions:
    """A model's predictions for the rows of a log.

    Attributes:
        keys: The key columns of each row.
    """

    def __init__(self, model: Model, source: LogSource, options: FormatOptions) -> None:
        names, vocabulary = _list_atom_names(model), model.vocabulary
        reads_actions = len(model.strategies) > 1 or any(
            len(column.keys) > 1 for column in find_predicate_columns(names, vocabulary)
        )
        columns = find_input_columns(names, vocabulary)
        log, self.keys = read_decisions(
            model, source, columns, options, need_action=reads_actions, is_scored=False
        )
        self._model, self._layout, self._log = model, cast(Layout, model.layout), log
        facts = build_facts(log, vocabulary, names)
        if self._layout.action_type == "continuous":
            values = model.rules.distribution.mode(score_actions(model.rules, facts))
        else:
            actions, episode = encode_actions(log, vocabulary), log.episode[log.order]
            values = compute_mixture_probabilities(model.strategies, facts, actions, episode)
        self._values = values[np.argsort(log.order)]

    def to_frame(self) -> pd.DataFrame:
        """Return each action's probability, each row's in a long table, or the amounts."""
        choice_format = self._layout.choice_format
        if choice_format and choice_format.column:
            return pd.DataFrame(
                {"probability": self._map_slots_to_rows(self._values)}, self.keys.index
            )
        return pd.DataFrame(self._values, self.keys.index, self._list_labels())

    def to_actions(self) -> pd.Series:
        """Return the most probable actions, as the action column would hold them."""
        layout, log, index = self._layout, self._log, self.keys.index
        if layout.action_type == "continuous":
            return pd.Series(self._values[:, 0], index)
        best = self._values.argmax(axis=1)
        if log.slots is None or (rows := log.slots.rows) is None:
            values = decode_action_values(self._list_labels(), layout.action_values, log)
            return values.take(best).set_axis(index)
        if layout.action_values is None:
            best_rows = np.broadcast_to(rows[np.arange(len(rows)), best][:, None], rows.shape)
            alternatives = self.keys[log.roles.alternative].rename(None)
            return alternatives.take(self._map_slots_to_rows(best_rows)).set_axis(index)
        is_best = self._map_slots_to_rows(best[:, None] == np.arange(rows.shape[1]))
        return pd.Series(layout.action_values).take(is_best.astype(int)).set_axis(index)

    def _list_labels(self) -> list[str]:
        choice_format = self._layout.choice_format
        return choice_format.labels if choice_format else self._model.rules.actions

    def _map_slots_to_rows(self, values: np.ndarray) -> np.ndarray:
        """Return the `[decisions, m]` values in the order of a long table's rows."""
        rows = cast(np.ndarray, self._log.slots and self._log.slots.rows)
        return values[rows >= 0][np.argsort(rows[rows >= 0])]


def iter_predictions(
    model: Model, source: LogSource, batch_size: int | None, options: FormatOptions
) -> Iterator[pd.DataFrame]:
    """Yield the keys and the predictions of consecutive rows, for `TableModel.iter_predictions`."""
    layout, notes = cast(Layout, model.layout), set()
    prefix = "predicted_" if layout.action_type == "continuous" else "p_"
    prefix = "" if layout.choice_format and layout.choice_format.column else prefix
    for batch in _split_source(model, source, batch_size):
        with warnings.catch_warnings(record=True, action="always") as caught:
            predictions = Predictions(model, batch, options)
        for warning in (item for item in caught if str(item.message) not in notes):
            notes.add(str(warning.message))
            warnings.warn(warning.message, stacklevel=2)
        yield pd.concat([predictions.keys, predictions.to_frame().add_prefix(prefix)], axis=1)


def _split_source(model: Model, source: LogSource, batch_size: int | None) -> Iterable[LogSource]:
    if batch_size is not None:
        check_integer("batch_size", batch_size, 1, sys.maxsize)
    (first, *others), layout = list_sources(source) or [None], cast(Layout, model.layout)
    path = Path(first).expanduser() if isinstance(first, str | PathLike) else None
    if others or not (path and path.exists() and is_parquet_source(path)):
        return [source]
    parquet = ParquetDataset(path)
    batch_size = batch_size or min(_MAX_BATCH_ROWS, _MAX_BATCH_CELLS // len(parquet.dataset.schema))
    if parquet.dataset.count_rows() <= batch_size:
        return [source]
    episode = as_list(layout.episode or ())
    try:
        is_split = not _reads_other_rows(model) and FILE_COLUMN not in episode
        return parquet.iter_rows(parquet.find_batch_ends(() if is_split else episode, batch_size))
    except ValueError as error:
        emit_log_warning(
            f"{path.name} is read into memory whole, since {error} To stream it, save it sorted "
            "by its episode columns."
        )
        return [source]


def _reads_other_rows(model: Model) -> bool:
    """Return whether the prediction for a row depends on the other rows of its episode."""
    layout = cast(Layout, model.layout)
    columns = find_predicate_columns(_list_atom_names(model), model.vocabulary)
    operands = {name for column in columns for name in list_operands(column.name, layout.derived)}
    return (
        len(model.strategies) > 1
        or bool(layout.choice_format and layout.choice_format.column)
        or any(len(column.keys) > 1 or column.index == CHANGE for column in columns)
        or any(layout.derived[name].reads_history for name in operands & layout.derived.keys())
    )


def compute_feature_frame(model: Model, source: LogSource, options: FormatOptions) -> pd.DataFrame:
    """Return every column that the rules could read, with a row for each decision."""
    layout, history = cast(Layout, model.layout), model.rules.history
    names = find_input_columns((item.name for item in model.vocabulary.offered), model.vocabulary)
    log, _ = read_decisions(
        model, source, names, options, need_action=history is not None, is_scored=False
    )
    columns = {name: log.columns[name] for name in names}
    if history:
        actions = pd.Series(log.action[log.order], log.order)
        previous = actions.groupby(log.episode[log.order]).shift().sort_index()
        columns.setdefault(f"previous {layout.action}", pd.Categorical(previous))
        derived = [item.name for item in model.vocabulary.offered if _is_history_flag(item)]
        (batch,) = build_decisions(log, model.vocabulary.only(derived)).batches
        columns |= {name: batch.facts[name][np.argsort(log.order)] for name in derived}
    if log.slots:
        columns["available(X)"] = log.slots.is_available.ravel()
        width, slot_names = log.slots.is_available.shape[1], layout.alternatives or []
        slot_names = [*slot_names, *(f"#{slot}" for slot in range(len(slot_names), width))]
        for name in [name for name, values in columns.items() if len(values) > len(log.order)]:
            values = columns.pop(name)
            for slot, slot_name in enumerate(slot_names):
                columns[f"{name.removesuffix('(X)')}({slot_name})"] = values[slot::width]
    return pd.DataFrame(columns, index=log.keys.index)


def _is_history_flag(predicate: Predicate) -> bool:
    """Return whether it is a trend, or says that an action has been taken."""
    test = predicate.label
    if predicate.arity or not isinstance(test, ColumnTest):
        return False
    return test.kind in ("rising", "falling") or test.column.keys[1:] == (TAKEN,)


class EvaluatedLog:
    """A log with the facts that a model's rules read."""

    def __init__(self, model: Model, source: LogSource, options: FormatOptions) -> None:
        names = _list_atom_names(model)
        log, _ = read_decisions(model, source, find_input_columns(names, model.vocabulary), options)
        is_scored = mask_scored_rows(log)
        if not is_scored.any():
            raise ValueError("The log has no decision with a known action and a positive weight.")
        self._model, self._log, self._rows = model, log, log.order[is_scored]
        self._decisions = build_decisions(log, model.vocabulary.only(names)).select_rows(is_scored)
        self._episodes, starts = np.unique(self._decisions.episode, return_index=True)
        keys = log.keys.iloc[self._rows[starts]]
        self._episode_ids = (
            keys.set_index(list(log.roles.episode)) if log.roles.episode else keys
        ).index

    def compute_assessment(self, source: str) -> Assessment:
        transitions = np.array(cast(Layout, self._model.layout).transitions)
        return assess_log(self._model.strategies, self._decisions, transitions, source)

    def compute_strategy_probabilities(self) -> pd.DataFrame:
        """Return each episode's posterior over the strategies, indexed by episode id."""
        probabilities = compute_strategy_probabilities(self._model.strategies, self._decisions)
        return pd.DataFrame(probabilities, index=self._episode_ids)

    def explain_episodes(
        self, ids: EpisodeSelection, max_steps: int | None = None
    ) -> dict[str, Explanation]:
        """Explain a list of ids, the first `ids` episodes, or the only episode, keyed by id."""
        indices = dict(zip(map(_format_episode_id, self._episode_ids), self._episodes, strict=True))
        return {
            name: self._explain_episode(indices[name], max_steps)
            for name in _select_episode_ids(ids, list(indices))
        }

    def _explain_episode(self, episode: int, max_steps: int | None) -> Explanation:
        log, is_selected = self._log, self._decisions.episode == episode
        rows, names = self._rows[is_selected][:max_steps], None
        if log.slots:
            labels = log.slots.labels.add_categories([""]).fillna("")
            width = log.slots.is_available.shape[1]
            names = [list(labels[row * width : (row + 1) * width]) for row in rows]
        decisions = self._decisions.select_rows(is_selected)
        explanation = explain(self._model.strategies, decisions, max_steps, names)
        if (name := log.roles.time) is None:
            return explanation
        steps = (
            replace(step, time=f"{name} {time}")
            for step, time in zip(explanation.steps, log.keys[name].iloc[rows], strict=True)
        )
        return replace(explanation, steps=tuple(steps))


def _format_episode_id(episode_id: object) -> str:
    parts = episode_id if isinstance(episode_id, tuple | list) else [episode_id]
    return EPISODE_ID_SEPARATOR.join(normalize_text(str(part)) for part in parts)


def _select_episode_ids(ids: EpisodeSelection, present: list[str]) -> list[str]:
    if isinstance(ids, int):
        return present[:ids]
    if ids is None and len(present) > 1:
        raise ValueError(
            f"The log has {len(present):,} episodes. Name one: {format_name_list(present)}."
        )
    selected = present if ids is None else list(map(_format_episode_id, ids))
    if unknown := [episode_id for episode_id in selected if episode_id not in present]:
        raise ValueError(
            f"The log has no episode {quote_text(unknown[0])}. It has {format_name_list(present)}."
        )
    return selected


def _list_atom_names(model: Model) -> list[str]:
    return list(dict.fromkeys(atom.name for _, tree in model.strategies for atom in tree.atoms))
