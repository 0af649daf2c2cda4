"""A rule's stability: how often an equivalent rule recurs when the search is rerun."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy import sparse

from logic_reward.data.dataset import DecisionDataset
from logic_reward.rules.evaluate import compute_activations
from logic_reward.rules.patterns import ground_atoms
from logic_reward.rules.rule import Rule
from logic_reward.selection.config import VALIDATION_CONFIG
from logic_reward.selection.cross_validation import Selection

_MAX_PAIRS, _MAX_TABLE_ROWS = 1_000_000, 10_000


def compute_stability(selection: Selection, rules: Sequence[Rule]) -> dict[Rule, float]:
    """Return, for each rule, the share of the folds' searches that found an equivalent rule."""
    dataset, rules = selection.evaluator.dataset, list(dict.fromkeys(rules))
    stride = 1 + int(selection.evaluator.decision_choice_sets.action_counts.sum()) // _MAX_PAIRS
    if stride > 1:
        dataset = dataset.select_rows(np.random.default_rng(0).random(len(dataset)) < 1 / stride)
    activations, recurrences = _compute_pair_activations(rules, dataset), np.zeros(len(rules))
    for fold in selection.folds:
        is_same = fold.vocabulary is dataset.vocabulary
        fold_dataset = dataset if is_same else dataset.replace_vocabulary(fold.vocabulary)
        found = _compute_pair_activations(selection.get_fold_tree(fold).rules, fold_dataset)
        both = (activations @ found.T).toarray()
        either = activations.sum(axis=1)[:, None] + found.sum(axis=1) - both
        recurrences += ((both >= VALIDATION_CONFIG.min_overlap * either) & (both > 0)).any(axis=1)
    return dict(zip(rules, (recurrences / max(len(selection.folds), 1)).tolist(), strict=True))


def compute_table_stability(selection: Selection, rules: Sequence[Rule]) -> dict[Rule, float]:
    """Likewise for a table, whose rules have terms and signed weights.

    Two rules are equivalent if their activations are strongly correlated, in either direction, and
    they change a common action. With two actions, a rule for one is a rule against the other.
    """
    features, rules = selection.evaluator.features, list(dict.fromkeys(rules))
    stride = 1 + len(features.facts) // _MAX_TABLE_ROWS
    is_counted = features.facts.legal.T[: None if features.has_alternatives else 1, ::stride]

    def standardize_activations(items: Sequence[Rule]) -> np.ndarray:
        values = np.zeros((len(items), is_counted.sum()))
        for row, rule in zip(values, items, strict=True):
            activations = features.compute_activations(rule.literals)[..., ::stride]
            row += np.broadcast_to(activations, is_counted.shape)[is_counted]
        values -= values.mean(axis=1, keepdims=True)
        return values / (np.linalg.norm(values, axis=1, keepdims=True) + 1e-300)

    activations, recurrences = standardize_activations(rules), np.zeros(len(rules))
    is_binary = len(features.dataset.vocabulary.schemas) == 2
    for fold in selection.folds:
        features.predicates |= fold.vocabulary.predicates
        found = standardize_activations((tree := selection.get_fold_tree(fold)).rules)
        is_similar = np.abs(activations @ found.T) >= VALIDATION_CONFIG.min_overlap
        for index, rule in enumerate(rules):
            nodes = compress(tree, is_similar[index])
            recurrences[index] += any(is_binary or rule.action.name in n.weights for n in nodes)
    return dict(zip(rules, (recurrences / max(len(selection.folds), 1)).tolist(), strict=True))


def _compute_pair_activations(rules: Sequence[Rule], dataset: DecisionDataset) -> sparse.csr_array:
    """Return `[rules, R]` activations on the legal actions of the states that offer a choice."""
    atoms, blocks = list(dict.fromkeys(lit.atom for rule in rules for lit in rule.literals)), []
    for batch in dataset.batches:
        legal = ground_atoms(batch.facts, atoms, compact=True)
        is_choice = (batch.facts.legal_counts > 1) | (batch.outputs is not None)
        patterns = legal.pattern[is_choice[legal.state]]
        rows = [
            sparse.csr_array(compute_activations([r], legal.patterns)[patterns].T != 0)
            for r in rules
        ]
        blocks.append(sparse.vstack([sparse.csr_array((0, len(patterns))), *rows]))
    return sparse.hstack(blocks, format="csr", dtype=float)
