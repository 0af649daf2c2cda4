"""Rank every one-literal extension of some conditions by a score test, in a few matrix products."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from logic_reward.objectives.design import NEW_WEIGHT_PRECISION
from logic_reward.rules.rule import Literal, Rule
from logic_reward.search.config import SEARCH_CONFIG, TABLE_CONFIG
from logic_reward.search.tables.atoms import AtomMatrix
from logic_reward.search.tables.evaluator import TableEvaluator
from logic_reward.search.tables.features import Conditions

_TINY = 1e-9


class ConditionScreen:
    """Estimates a new rule's gain as g² / 2h, with the intercepts refitted and other weights fixed.

    Args:
        evaluator: Supplies the atoms and the costs.
        slope: `[A, D]`, as in `Derivatives`.
        curvature: Likewise.
    """

    def __init__(self, evaluator: TableEvaluator, slope: np.ndarray, curvature: np.ndarray) -> None:
        self._evaluator, loading = evaluator, evaluator.outputs.loading
        self._has_alternatives = evaluator.features.has_alternatives
        self._totals = curvature.sum(axis=0) + _TINY
        self._probabilities, variance = curvature / self._totals, curvature
        if loading is not None and not self._has_alternatives:
            centred = loading - loading.T @ self._probabilities
            slope, variance = loading.T @ slope, (curvature * centred**2).sum(axis=0)[None]
        elif evaluator.loss.is_softmax and not self._has_alternatives:
            # The first of two actions has the same gains as the second.
            kept = slice(1, 2) if len(slope) == 2 else slice(len(evaluator.outputs.actions))
            slope, curvature = slope[kept], curvature[kept]
            variance = curvature * (1 - self._probabilities[kept])
        self._slope, self._variance = slope, variance
        # This factor turns the gains of single actions into the summands of Pearson's statistic.
        self._overlap = variance.sum(axis=1) / (curvature[: len(variance)].sum(axis=1) + _TINY)
        self._output_gains = np.zeros(len(slope))
        self._gains: dict[Conditions, float] = {}

    def find_candidates(self, rules: Sequence[Conditions]) -> list[Conditions]:
        """Return the best results of a beam search that also extends `rules`, and short ones."""
        gains, count = self._gains, TABLE_CONFIG.candidate_count
        identities = [(Literal(atom),) for atom in self._evaluator.features.identities]
        bases = [(), *identities, *_add_negations(rules)]
        if len(self._slope) > TABLE_CONFIG.max_screened_actions and not self._has_alternatives:
            self._select_outputs()
        for depth in range(self._evaluator.constraints.max_literals):
            best_gain = max(gains.values(), default=-np.inf) if depth else -np.inf
            found = self._extend_conditions(bases)
            if not found or gains[found[0]] <= best_gain:
                break
            beam = [conditions for conditions in found if depth or len(conditions) == 1]
            bases = _add_negations([found[0], *beam[: SEARCH_CONFIG.beam_width]])
        ranked = sorted(gains, key=gains.__getitem__, reverse=True)
        singles = [conditions for conditions in ranked if len(conditions) == 1]
        return [*ranked[:count], *_add_negations(singles[: count // 2])]

    def _select_outputs(self) -> None:
        """Rank the single literals, and keep only the outputs that gain most from one of them."""
        self._extend_conditions([()])
        kept = np.argsort(-self._output_gains, kind="stable")[: TABLE_CONFIG.max_screened_actions]
        self._slope, self._variance = self._slope[kept], self._variance[kept]
        self._overlap = self._overlap[kept]

    def _extend_conditions(self, bases: Sequence[Conditions]) -> list[Conditions]:
        """Return the best extensions of `bases` by descending gain, one per base and column."""
        evaluator, found = self._evaluator, dict[Conditions, float]()
        bases = [b for b in dict.fromkeys(bases) if len(b) < evaluator.constraints.max_literals]
        for matrix in evaluator.matrices if bases else ():
            gains = self._compute_gains(bases, matrix)
            # Single literals are the safest candidates, so longer ones do not displace them.
            for part in (slice(1), slice(1, None)) if bases[0] == () else (slice(None),):
                extensions = self._iter_extensions(bases[part], matrix, gains[part])
                found.update(islice(extensions, TABLE_CONFIG.candidate_count))
        self._gains.update(found | self._gains)
        return sorted(found, key=found.__getitem__, reverse=True)

    def _compute_gains(self, bases: list[Conditions], matrix: AtomMatrix) -> np.ndarray:
        """Return `[B, 2, L]` gains: of each atom, and then of its negation."""
        evaluator = self._evaluator
        has_term = np.array([bool(base) and base[-1].atom.numeric for base in bases])
        activations = [evaluator.compute_activations(base) for base in bases]
        if self._has_alternatives:
            slope, variance = self._sum_over_alternatives(activations, matrix)
        else:
            slope, variance = self._sum_over_rows(activations, has_term, matrix)
        if evaluator.constraints.monotone:
            action, signs = evaluator.outputs.actions[-1], evaluator.find_atom_signs(matrix)
            base_signs = np.array([evaluator.find_sign(Rule(action, base)) for base in bases])
            slope = slope * ((slope * signs >= 0) & (slope * base_signs[:, None, None, None] >= 0))
        gains = slope**2 / (2 * variance.clip(min=0) + 2 * NEW_WEIGHT_PRECISION)
        if gains.shape[1] == len(self._output_gains) and bases == [()]:
            self._output_gains = np.maximum(self._output_gains, gains[0, :, 0].max(axis=1))
        best = gains.max(axis=1) - evaluator.weight_cost
        if gains.shape[1] > 1:
            gains = gains * self._overlap[:, None, None] - evaluator.weight_cost
            best = np.maximum(best, gains.clip(min=0).sum(axis=1))
        # A term has no negation, and a rule has at most one term.
        is_barred = np.column_stack([has_term, np.ones_like(has_term)])[:, :, None] & matrix.is_term
        return np.where(is_barred | matrix.is_barred, -np.inf, best)

    def _sum_over_rows(
        self, activations: list[np.ndarray], has_term: np.ndarray, matrix: AtomMatrix
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `[B, outputs, 2, L]` gradients and curvatures of `[D]` bases' extensions."""
        bases, output_count = np.array(activations, np.float32)[:, None], len(self._slope)
        weighted = bases * self._variance
        # The square of a product of truth values is that product, so only terms need a third sum.
        statistics = np.concatenate(
            [bases * self._slope, weighted, weighted[has_term] * bases[has_term]]
        )
        sums = matrix.sum_by_cell(statistics.reshape(-1, bases.shape[-1]))
        count = len(bases) * output_count
        shape = len(bases), output_count, 2, -1
        slope, cross = matrix.sum_by_literal(sums[: 2 * count]).reshape(2, *shape)
        sums[count : 2 * count][has_term.repeat(output_count)] = sums[2 * count :]
        squares = matrix.sum_by_literal(sums[count : 2 * count], squared=True).reshape(shape)
        return slope, squares - cross**2 / (self._variance.sum(axis=1)[:, None, None] + _TINY)

    def _sum_over_alternatives(
        self, activations: list[np.ndarray], matrix: AtomMatrix
    ) -> tuple[np.ndarray, np.ndarray]:
        """The curvature is the variance of a rule's activation among each row's alternatives."""
        shape, totals = self._slope.shape, self._totals
        bases = np.array([np.broadcast_to(row, shape) for row in activations], np.float32)
        weighted, squares = bases * self._probabilities, bases**2 * self._variance
        means = weighted.sum(axis=1)
        if matrix.bins is not None:
            squares = squares.sum(axis=1) - totals * means**2
        variance = matrix.sum_by_literal(matrix.sum_by_cell(squares), squared=True)
        for index in range(len(bases)) if matrix.bins is None else ():
            values = matrix.values[:-1].reshape(-1, *shape)
            atom_means = np.einsum("lad,ad->ld", values, weighted[index])
            cross = atom_means @ (totals * means[index])
            squared = np.square(atom_means, out=atom_means) @ totals
            variance[index] -= [squared, means[index] ** 2 @ totals - 2 * cross + squared]
        slope = matrix.sum_by_literal(matrix.sum_by_cell(bases * self._slope))
        return slope[:, None], variance[:, None]

    def _iter_extensions(
        self, bases: list[Conditions], matrix: AtomMatrix, gains: np.ndarray
    ) -> Iterator[tuple[Conditions, float]]:
        """Yield each base with the best test and term of each column, by descending gain."""
        evaluator, atoms, offsets = self._evaluator, matrix.atoms, matrix.offsets
        knot_costs = evaluator.costs.estimate_knot_costs(matrix.knot_counts)
        gains = gains - knot_costs
        best, ends = np.maximum.reduceat(gains.max(axis=1), offsets, axis=1), [*offsets[1:], None]
        best -= np.array([evaluator.compute_condition_cost(base) for base in bases])[:, None]
        for flat_index in np.argsort(-best, axis=None, kind="stable")[: np.isfinite(best).sum()]:
            base, column = divmod(flat_index, len(offsets))
            block = gains[base, :, offsets[column] : ends[column]]
            is_negated, index = divmod(int(block.argmax()), block.shape[1])
            rule = Rule(evaluator.outputs.actions[-1], bases[base])
            literal = Literal(atoms[offsets[column] + index], not is_negated)
            if rule.can_add(literal):
                rule = rule.add_literal(literal)
                if not np.isnan(evaluator.find_sign(rule)):
                    gain = block.max() + knot_costs[offsets[column] + index]
                    yield rule.literals, gain - evaluator.compute_condition_cost(rule.literals)


def _add_negations(candidates: Sequence[Conditions]) -> list[Conditions]:
    """A single test and its negation have the same gain, but different extensions."""
    singles = (c[0] for c in candidates if len(c) == 1 and not c[0].atom.numeric)
    return [*candidates, *((Literal(item.atom, not item.positive),) for item in singles)]
