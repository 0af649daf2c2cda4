"""A tabular model for states that do not recur, by predicate abstraction.

Rows with equal truth values of a few predicates form one state. A rule over those predicates has
the same value in every row of a state, so only the dynamics are approximated.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_reward.reward.config import CONFIG
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.tabular import MAX_PAIRS, TabularModel, TransitionCounts
from logic_reward.rules.evaluate import compute_activations
from logic_reward.rules.patterns import find_distinct_rows
from logic_reward.rules.predicates.columns import ColumnTest
from logic_reward.rules.tree import Tree


def can_bin_states(batch: TransitionBatch) -> bool:
    """Return whether every action is always legal, and takes no arguments."""
    return not batch.group.facts.object_count and bool(batch.group.facts.legal.all())


def build_binned_model(batch: TransitionBatch, strategy: Tree) -> TabularModel:
    """Bin the states by the predicates of `strategy`, and by other tests of the same columns.

    The batch of the result has the same steps, with the bins as its states.
    """
    group, vocabulary = batch.group, batch.group.facts.vocabulary
    sets = batch.choices.sets
    supports = np.abs(compute_activations(strategy.rules, sets.patterns))[sets.chosen].sum(axis=0)
    rules = (strategy.rules[index] for index in np.argsort(-supports, kind="stable"))
    preferred = [literal.atom.name for rule in rules for literal in rule.literals]
    names = _select_predicates(group.facts, preferred)
    columns = {name: _get_column(vocabulary, name) for name in names}
    values = {name: np.append(group.facts[name], group.successors[name]) for name in names}
    for predicate in vocabulary.offered:
        column = _get_column(vocabulary, predicate.name)
        if predicate.numeric and column in columns.values():
            tests = [values[name] for name in names if columns[name] == column]
            bins = find_distinct_rows(tests)[0]
            amounts = np.append(group.facts[predicate.name], group.successors[predicate.name])
            values[predicate.name] = (np.bincount(bins, amounts) / np.bincount(bins))[bins]
    abstract = Vocabulary(vocabulary.name, batch.action_names)
    for index, name in enumerate(values):
        predicate = vocabulary.predicates[name]
        label = partial(_read_value, index, float if predicate.numeric else bool)
        abstract.add_predicate(replace(predicate, label=label))
    states, successors = np.split(np.column_stack([*values.values(), np.zeros(2 * len(group))]), 2)
    binned = replace(group, facts=abstract.facts(states), successors=abstract.facts(successors))
    counts = TransitionCounts.from_batches([binned], has_terminal_states=False)
    features = ", ".join(dict.fromkeys(columns.values())) or "no feature"
    return counts.build_log_model(
        replace(batch, group=binned), f"counted between {len(counts.facts):,} bins of {features}"
    )


def _select_predicates(facts: Facts, preferred: list[str]) -> list[str]:
    """Add predicates while the bins are few enough, `preferred` and then balanced ones first."""
    vocabulary = facts.vocabulary
    columns = {_get_column(vocabulary, name) for name in preferred}
    related = [
        predicate.name
        for predicate in vocabulary.offered
        if not predicate.numeric and _get_column(vocabulary, predicate.name) in columns
    ]
    related.sort(key=lambda name: -facts[name].var())
    # Half of the limit on pairs is left for bins that occur only as successors.
    limit = min(CONFIG.max_bin_count, MAX_PAIRS // facts.layout.size // 2)
    limit = max(min(limit, len(facts) // CONFIG.min_rows_per_bin), 2)
    names, bins = list[str](), np.zeros(len(facts), dtype=int)
    for name in dict.fromkeys([*preferred, *related]):
        refined, examples = find_distinct_rows([bins, facts[name]])
        if len(examples) <= limit:
            names, bins = [*names, name], refined
    return names


def _get_column(vocabulary: Vocabulary, name: str) -> str:
    """Return the column that a predicate tests, or its own name if it is not such a test."""
    label = vocabulary.predicates[name].label
    return label.column.name if isinstance(label, ColumnTest) else name


def _read_value(index: int, dtype: type, facts: Facts) -> np.ndarray:
    return facts.observations[:, index].astype(dtype)
