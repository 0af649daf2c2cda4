"""Fit rules to a table of decisions. This module does not import torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from logic_envs import Vocabulary
from logic_envs.core.demonstrations import MAX_SEED
from logic_envs.core.options import check_boolean, check_integer
from logic_reward.api.log_checks import (
    check_action_options,
    check_inputs,
    check_log,
    describe_suspect_columns,
    parse_alternatives,
    parse_monotone,
    parse_sample_weights,
    warn_of_constant_categories,
    warn_of_unused_predicates,
)
from logic_reward.api.logs import emit_log_warning, read_and_warn
from logic_reward.api.model import Model, TableModel
from logic_reward.api.model.table import LOG_SPACES, minimize_model
from logic_reward.data.logs import FormatOptions, LogSource
from logic_reward.data.logs.names import as_list
from logic_reward.data.tables.action_values import encode_action_values, list_labels
from logic_reward.data.tables.annotation import mark_constant_columns
from logic_reward.data.tables.constancy import is_episode_constant
from logic_reward.data.tables.decisions import build_decisions, find_input_columns, mask_scored_rows
from logic_reward.data.tables.identifiers import can_identify
from logic_reward.data.tables.inputs import TableInputs, prepare_inputs, resolve_monotone
from logic_reward.data.tables.user_predicates import PredicateSource
from logic_reward.deadline import limit_time
from logic_reward.metrics.baselines import count_transitions
from logic_reward.parallel import check_n_jobs
from logic_reward.pipelines.table_strategies import TableFit, learn_table_strategies
from logic_reward.progress import show_activity
from logic_reward.rules.predicates.definitions import list_definitions
from logic_reward.rules.sizes import SizeTable
from logic_reward.rules.tree import Tree
from logic_reward.search.config import MAX_STRATEGIES, RuleSettings
from logic_reward.search.pins import Bans, Pins, add_pinned_predicates, apply_pins_and_bans


def fit_log(
    source: LogSource,
    *,
    action: str,
    episode: str | Sequence[str] | None = None,
    time: str | None = None,
    group: str | None = None,
    features: Sequence[str] | None = None,
    outcomes: Sequence[str] = (),
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    categorical: Sequence[str] = (),
    history: bool = True,
    alternative: str | None = None,
    alternatives: Mapping[Any, str] | Sequence[str] | None = None,
    available: str | Sequence[str] | None = None,
    action_type: Literal["categorical", "ordered", "continuous"] | None = None,
    levels: Sequence[Any] | None = None,
    unknown: Sequence[Any] = (),
    sample_weight: str | ArrayLike | None = None,
    monotone: Mapping[str, int] | None = None,
    predicates: PredicateSource | None = None,
    goal: str | None = None,
    idle: str | None = None,
    strategies: int | None = 1,
    max_rules: int = 10,
    max_literals: int = 4,
    linear: bool = True,
    pins: Pins = (),
    bans: Bans = (),
    boosting: bool = True,
    time_limit: float | None = None,
    n_jobs: int | None = None,
    seed: int = 0,
    progress_bar: bool = True,
    **file_options: Unpack[FormatOptions],
) -> Model:
    """Learn rules that explain a log's decisions. `fit` calls this when it is given no env.

    Args:
        source: A DataFrame, or a CSV, gzipped CSV, Parquet or Excel file, or a list of them.
        action: The column of the chosen action. In a long table, it marks the chosen row.
        episode: The column or columns that identify an episode, within its `group`. Without it,
            rows are independent. `"file"` is each row's file, unless a column has that name.
        time: The column that orders an episode's rows. Without it, and for ties, the file does.
        group: A column, such as the person, whose episodes are never split for validation.
        features: The only columns that rules may read. They are not screened.
        outcomes: Columns that are known only after the decision, which only later rows may read.
        ignore: Columns that rules must not read.
        keep: Columns to read even if they look like an id, an outcome or a copy of the action.
        categorical: Columns whose numbers are codes.
        history: Whether rules may read earlier actions, outcomes and measurements.
        alternative: For a long table, the column that names the alternative of each row.
        alternatives: For a wide table, each action's name in the header, such as `{1: "car"}` for
            the columns `car_time` and `car_cost`. A list means that the actions are those names.
        available: The column of 1 and 0 that says whether an alternative can be chosen. For a
            wide table, the common part of those columns' names, or a list of them.
        action_type: Whether actions are unordered classes (the default), levels, or amounts.
        levels: The values of an ordered action, from the lowest. Numbers need no list.
        unknown: The values of `action` that mean it was not recorded. Their rows are not scored.
        sample_weight: A column or an array of the number of decisions that each row counts as.
        monotone: Maps a column to 1 or -1, if the action may only rise or only fall with it.
        predicates: A file of lines such as `fever: temperature > 38`, or a dict of conditions.
        goal: One of those predicates, or an outcome column of true and false.
        idle: The action that means doing nothing, if it is not named like `none`.
        strategies: The number of strategies, of which each episode follows one. With None, it is
            selected by validation.
        max_rules: The maximum number of rules in a tree.
        max_literals: The maximum number of conditions in a rule.
        linear: Whether rules may have linear terms.
        pins: Rules that every tree must hold, written as they are printed. Weights are refitted.
        bans: Predicates or columns that only pinned rules may use.
        boosting: Whether to score gradient boosting on the same folds, as a reference.
        time_limit: The seconds of search after which the best rules so far are refined and kept.
        n_jobs: The folds that joblib searches at once, or -1 for one on each core. It does not
            change the model. None means 1, unless `joblib.parallel_config` sets it.
        seed: The same seed gives the same model. The order of the rows matters only where it
            stands in for a key.
        progress_bar: Whether to show progress on a terminal.
        file_options: Options that disambiguate a file; see `FormatOptions`.
    """
    settings = RuleSettings(max_rules=max_rules, max_literals=max_literals, linear=linear)
    check_n_jobs(n_jobs)
    check_integer("seed", seed, 0, MAX_SEED)
    if strategies is not None:
        check_integer("strategies", strategies, 1, MAX_STRATEGIES)
    check_boolean("history", history)
    check_boolean("linear", linear)
    check_boolean("boosting", boosting)
    check_boolean("progress_bar", progress_bar)
    wide_names, signs = parse_alternatives(alternatives), parse_monotone(monotone)
    if action_type is None and levels is not None:
        action_type = "ordered"
    check_action_options(
        action_type,
        episode=episode,
        alternative=alternative,
        alternatives=wide_names,
        available=available,
        levels=levels,
        idle=idle,
        strategies=strategies,
    )
    has_weight_array, goal_names = (
        np.asarray(sample_weight).ndim > 0,
        [] if goal is None else [str(goal)],
    )
    log = read_and_warn(
        source,
        action=action,
        episode=episode,
        time=time,
        group=group,
        features=None if features is None else [*as_list(features), *goal_names],
        optional=goal_names,
        outcomes=outcomes,
        ignore=ignore,
        keep=keep,
        categorical=categorical,
        alternative=alternative,
        alternative_names=list((wide_names or {}).values()),
        available=() if available is None else available,
        sample_weight=None if has_weight_array else sample_weight,
        action_type=action_type,
        levels=None if levels is None else list_labels(levels),
        unknown=list_labels(unknown),
        **file_options,
    )
    if has_weight_array:
        log = replace(log, sample_weight=parse_sample_weights(sample_weight, len(log.order)))
    check_log(log, action_type, list_labels(unknown), has_signs=bool(signs))
    inputs = prepare_inputs(
        log, alternatives=wide_names, history=history, predicates=predicates, goal=goal, idle=idle
    )
    check_inputs(inputs)
    log, vocabulary = inputs.log, add_pinned_predicates(pins, inputs.build_vocabulary())
    warn_of_unused_predicates(inputs, vocabulary)
    column_signs, unsigned = resolve_monotone(inputs, signs, is_ordered=action_type == "ordered")
    settings = replace(
        settings,
        default_action=inputs.find_default_action(),
        ordered=action_type == "ordered",
        monotone=column_signs,
        lagged_columns=tuple(
            name
            for name, item in inputs.layout.derived.items()
            if item.kind in ("lag", "latest")
            and item.columns
            and item.columns[0] in inputs.layout.inputs
        ),
    )
    settings = apply_pins_and_bans(
        settings, pins, [*inputs.expand_bans(bans), *unsigned], vocabulary
    )

    is_scored = mask_scored_rows(log)
    decisions = build_decisions(log, vocabulary).select_rows(is_scored)
    decisions = decisions.assign_folds(log.group[log.order][is_scored], seed)
    goal_outcomes = (
        [outcome.select_rows(is_scored) for outcome in inputs.goal.outcomes] if inputs.goal else []
    )
    # A single thread makes floating-point sums reproducible across machines.
    with limit_time(time_limit), threadpool_limits(1), show_activity("Finding rules", progress_bar):
        fitted = learn_table_strategies(
            decisions, settings, strategies, goal_outcomes, seed, boosting, n_jobs
        )
    layout = replace(
        inputs.layout,
        action_type=action_type or "categorical",
        unknown=list_labels(unknown),
        transitions=count_transitions(decisions).tolist(),
        action_values=encode_action_values(log, source),
    )
    about = {"seed": int(seed), "demonstrated_steps": len(decisions)}
    return _build_model(fitted, replace(inputs, layout=layout), about)


def _build_model(fitted: TableFit, inputs: TableInputs, about: dict[str, Any]) -> Model:
    log, layout, vocabulary = inputs.log, inputs.layout, fitted.vocabulary
    shared = [name for name in inputs.names if name in layout.inputs]
    # With one row per episode every column is constant, which says nothing about it.
    constant = [name for name in shared if log.has_sequences and is_episode_constant(log, name)]
    goal = inputs.goal.predicate.name if inputs.goal else None

    def annotate_tree(tree: Tree) -> Tree:
        tree = replace(tree, goal=goal, from_log=True, history=inputs.history)
        tree = replace(tree, definitions=list_definitions(tree.predicates, vocabulary))
        return mark_constant_columns(tree, vocabulary, constant)

    identifying_columns = {name for name in shared if log.roles.episode and can_identify(log, name)}
    size_tables = tuple(
        _drop_identifying_trees(table, vocabulary, identifying_columns).mapped(annotate_tree)
        for table in fitted.size_tables
    )
    trees = [table[table.chosen or 0].tree for table in size_tables]
    used_columns = {column for tree in trees for column in _find_tree_columns(tree, vocabulary)}
    warn_of_constant_categories(log, used_columns.intersection(shared))
    notes = describe_suspect_columns(inputs, trees, vocabulary)
    for note in notes:
        emit_log_warning(note)
    model = TableModel(
        vocabulary=vocabulary,
        strategies=tuple(zip(fitted.priors, trees, strict=True)),
        spaces=LOG_SPACES,
        about=about,
        size_tables=size_tables,
        layout=replace(layout, constant_columns=constant, notes=[*layout.notes, *notes]),
        assessment=fitted.assessment,
    )
    return minimize_model(model)


def _drop_identifying_trees(
    sizes: SizeTable, vocabulary: Vocabulary, identifying_columns: set[str]
) -> SizeTable:
    """Drop the trees that read an identifying column which the selected tree does not read."""
    unneeded = identifying_columns - _find_tree_columns(sizes[sizes.chosen or 0].tree, vocabulary)
    rows = (row for row in sizes if unneeded.isdisjoint(_find_tree_columns(row.tree, vocabulary)))
    return replace(sizes, rows=tuple(rows))


def _find_tree_columns(tree: Tree, vocabulary: Vocabulary) -> set[str]:
    return set(find_input_columns((atom.name for atom in tree.atoms), vocabulary))
