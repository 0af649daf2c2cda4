"""Rank candidate predicates by how well they explain the residuals of the current tree.

Grounding thousands of candidates for a search would take gigabytes. So for each base rule (a rule
that a candidate could extend), the observed and expected choice counts are summed per object, once.
A candidate's gain is the Poisson log-likelihood ratio of splitting those counts by its truth value.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, permutations

import numpy as np
from scipy.special import xlogy

from logic_reward.rules.evaluate import compute_activations, score_patterns
from logic_reward.rules.patterns import GroundActions, find_distinct_rows, ground_atoms
from logic_reward.rules.predicates import bitsets
from logic_reward.rules.predicates.definitions import COST_PER_SYMBOL, get_expression
from logic_reward.rules.predicates.expressions import Expression
from logic_reward.rules.rule import Rule, list_actions
from logic_reward.rules.tree import Tree
from logic_reward.search.invention.config import InventionConfig
from logic_reward.search.invention.sample import StateSample

_CELLS_PER_BATCH = 4_000_000

EvaluatedExpressions = Iterable[tuple[Expression, np.ndarray]]


class ResidualRanker:
    """Holds the observed and expected choice counts of each base rule and legal action."""

    def __init__(self, sample: StateSample, tree: Tree, config: InventionConfig) -> None:
        self._shape, self._top_k = sample.evaluator.present.shape, config.candidates_per_slot
        predicates = sample.dataset.vocabulary.predicates
        used = filter(None, (get_expression(predicates[atom.name]) for atom in tree.atoms))
        self._subexpressions = {
            part for expression in used for part in expression.iter_subexpressions()
        }
        base_rules = list(_iter_base_rules(tree, sample))
        self._arities = np.array([len(rule.action.arguments) for rule, _ in base_rules])
        states, objects, counts, offset = [], [], [], 0
        for batch in sample.dataset.batches:
            ground_actions = ground_atoms(batch.facts, tree.atoms)
            is_chosen = ground_actions.action == batch.actions[ground_actions.state]
            counts.append(
                [
                    _count_choices(*base, ground_actions, is_chosen, config.min_noise)
                    for base in base_rules
                ]
            )
            states.append(offset + ground_actions.state)
            objects.append(batch.facts.layout.decode_arguments(ground_actions.action))
            offset += len(batch)
        self._states, self._objects = np.concatenate(states), np.concatenate(objects, axis=1)
        self._counts = np.concatenate(counts, axis=2)

    def rank_candidates(
        self, candidates: EvaluatedExpressions, arity: int
    ) -> dict[Expression, int]:
        """Return the best candidates of each slot, with the best rank of each candidate.

        A slot is a base rule with one binding of `arity` variables.
        """
        bindings = permutations(range(len(self._objects)), arity)
        sums = [self._sum_counts_by_cell(variables) for variables in bindings]
        if not sums:
            return {}
        cells, counts = zip(*sums, strict=True)
        all_cells, splits = np.concatenate(cells), np.cumsum([len(part) for part in cells])[:-1]
        expressions: list[Expression] = []
        batch_sums, remaining = [], iter(candidates)
        while batch := list(islice(remaining, max(1, _CELLS_PER_BATCH // max(len(all_cells), 1)))):
            expressions += [expression for expression, _ in batch]
            truths = np.array([self._gather_cells(value, all_cells) for _, value in batch], "f")
            parts = zip(np.split(truths, splits, axis=1), counts, strict=True)
            batch_sums.append(np.hstack([part @ rows.T for part, rows in parts]))
        if not expressions:
            return {}
        covered = np.concatenate(batch_sums).reshape(len(expressions), -1, 2)
        total = np.concatenate([rows.sum(axis=1, dtype=float) for rows in counts]).reshape(-1, 2)
        gains = (
            _compute_poisson_gain(covered)
            + _compute_poisson_gain(total - covered)
            - _compute_poisson_gain(total)
        )
        new_symbol_counts = [
            len(set(expression.iter_subexpressions()) - self._subexpressions)
            for expression in expressions
        ]
        gains -= COST_PER_SYMBOL * np.array(new_symbol_counts)[:, None]
        ranks: dict[Expression, int] = {}
        for slot_gains in gains.T:
            for rank, index in enumerate(np.argsort(-slot_gains, kind="stable")[: self._top_k]):
                if slot_gains[index] > 0:
                    ranks[expressions[index]] = min(rank, ranks.get(expressions[index], rank))
        return ranks

    def _sum_counts_by_cell(self, variables: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return one binding's (state, objects) cells, and their `[2 * slots, cells]` counts."""
        shape = (self._shape[0], *[self._shape[1]] * len(variables))
        cell = np.ravel_multi_index((self._states, *self._objects[list(variables)]), shape)
        numbers, examples = find_distinct_rows([cell])
        rules = np.flatnonzero(self._arities > max(variables))
        sums = np.array(
            [np.bincount(numbers, row).astype("f") for rule in rules for row in self._counts[rule]]
        )
        is_used = sums.any(axis=0)
        return cell[examples[is_used]], sums.compress(is_used, axis=1)

    def _gather_cells(self, value: np.ndarray, cells: np.ndarray) -> np.ndarray:
        truths = value if value.ndim == 2 else bitsets.unpack_bits(value, self._shape[1])
        return truths.ravel()[cells]


def _iter_base_rules(tree: Tree, sample: StateSample) -> Iterator[tuple[Rule, Tree]]:
    """Yield each rule that a new literal could extend, with the tree for its expected counts."""
    yield from ((Rule(action), tree) for action in list_actions(sample.dataset.vocabulary))
    for node in tree:
        yield node.rule, tree
        # A candidate that replaces a literal is scored against the tree without that literal.
        for literal in node.rule.literals:
            generalized = replace(node, rule=node.rule.remove_literal(literal))
            nodes = tuple(generalized if other is node else other for other in tree)
            yield generalized.rule, replace(tree, nodes=nodes)


def _count_choices(
    base_rule: Rule,
    tree: Tree,
    ground_actions: GroundActions,
    is_chosen: np.ndarray,
    min_noise: float,
) -> np.ndarray:
    """Return the `[2, R]` observed and expected counts, which are 0 where `base_rule` is false."""
    patterns, state, pattern = ground_actions.patterns, ground_actions.state, ground_actions.pattern
    scores = score_patterns(tree, patterns)
    odds, noise = np.exp(scores - scores.max())[pattern], max(tree.noise, min_noise)
    softmax = odds / np.bincount(state, odds)[state]
    expected = (1 - noise) * softmax + noise / np.bincount(state)[state]
    activations = compute_activations([base_rule], patterns)[pattern, 0]
    return np.array([is_chosen, expected], dtype=np.float32) * activations


def _compute_poisson_gain(counts: np.ndarray) -> np.ndarray:
    """Return the log-likelihood gain of rescaling expected to observed `[..., 2]` counts."""
    observed, expected = np.maximum(counts[..., 0], 0), np.maximum(counts[..., 1], 1e-3)
    return xlogy(observed, observed / expected) - observed + expected
