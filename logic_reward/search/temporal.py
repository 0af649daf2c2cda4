"""Propose the `once` or `since` predicate that best explains the residuals of a reference model."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from logic_reward.data.dataset import DecisionBatch
from logic_reward.rules.predicates.columns import ColumnTest, round_thresholds
from logic_reward.rules.predicates.temporal import (
    Event,
    Once,
    Operand,
    Since,
    Test,
    evaluate_event,
)

_MAX_TESTS = 200
_MAX_EVENT_LENGTH = 4
_START_COUNT = 3
# An edit must raise the gain by this factor, which keeps events short and thresholds round.
_MIN_GAIN_RATIO = 1.02
# A threshold is refined within this share of the rows on either side of it.
_REFINEMENT_WINDOW = 0.08


@dataclass(frozen=True)
class Candidate:
    """An event that follows the events of `prefix`, or after which `invariant` has to hold."""

    prefix: tuple[Event, ...] = ()
    event: Event = ()
    invariant: Operand | None = None
    gain: float = 0.0

    def to_label(self) -> Once | Since:
        if self.invariant:
            return Since(self.invariant, self.event)
        return Once((*self.prefix, self.event))


class TemporalSearch:
    """Hill-climbs over the operands of a temporal predicate, scoring all edits of a kind at once.

    A candidate's gain is the fall in squared error if every cell of a partition of the rows is
    split by the candidate's truth value.

    Args:
        batch: Whole episodes, in order.
        bans: The names of predicates that no operand may use.
    """

    def __init__(self, batch: DecisionBatch, bans: Collection[str]) -> None:
        self._facts, self._rows = batch.facts, np.arange(len(batch), dtype=np.int32)[:, None]
        self._first_rows = (self._rows - batch.step[:, None]).astype(np.int32)
        tests = [
            item.label
            for item in batch.facts.vocabulary.offered
            if isinstance(item.label, Test) and not item.numeric and item.name not in bans
        ]
        # Refinement recovers a threshold that is dropped here, so thresholds are dropped first.
        thresholds = [test for test in tests if _is_threshold(test)]
        tests = [test for test in tests if not _is_threshold(test)][:_MAX_TESTS]
        tests += thresholds[:: 1 + len(thresholds) // max(1, _MAX_TESTS - len(tests))]
        self._operands = [Operand(test, sign) for sign in (True, False) for test in tests]
        self._values = self._evaluate_operands(self._operands)

    def propose_labels(
        self, residuals: np.ndarray, cells: np.ndarray, prefixes: Sequence[Once], min_gain: float
    ) -> Iterator[list[Once | Since]]:
        """Yield two quick proposals and then a fuller list, or nothing if no edit gains enough.

        Args:
            residuals: `[N, outputs]` errors of the reference model.
            cells: `[N]` indices of each row's cell.
            prefixes: The predicates that a new one may extend by an event.
            min_gain: The required fall in the sum of squared residuals.
        """
        if not self._operands:
            return
        self._set_residuals(residuals, cells)
        starts = [
            candidate
            for prefix in ((), *(label.events for label in prefixes))
            for candidate in self._extend_event(Candidate(prefix), self._operands, self._values)
        ]
        starts = sorted(starts, key=_get_gain, reverse=True)[:_START_COUNT]
        edited = [self._apply_best_edit(start) for start in starts]
        if (best := max(edited, key=_get_gain)).gain < min_gain:
            return
        yield [starts[0].to_label(), best.to_label()]
        # Longer predicates fit the residuals better, but may predict worse.
        proposals = (*starts, *edited, *map(self._find_local_optimum, edited))
        best_gain = max(map(_get_gain, proposals))
        yield [item.to_label() for item in proposals if item.gain >= best_gain / 2]

    def _set_residuals(self, residuals: np.ndarray, cells: np.ndarray) -> None:
        cells = np.unique(cells, return_inverse=True)[1]
        members = sparse.csr_array((np.ones(len(cells)), (cells, np.arange(len(cells)))))
        self._cell_sizes = np.bincount(cells)[:, None]
        centered = residuals - (members @ residuals / self._cell_sizes)[cells]
        blocks = [members, *(members * column for column in centered.T)]
        self._sums = sparse.vstack(blocks, format="csr", dtype=np.float32)

    def _find_local_optimum(self, candidate: Candidate) -> Candidate:
        while (edited := self._apply_best_edit(candidate)) is not candidate:
            candidate = edited
        return candidate

    def _apply_best_edit(self, candidate: Candidate) -> Candidate:
        best = max(self._iter_edits(candidate), key=_get_gain)
        return best if best.gain > _MIN_GAIN_RATIO * candidate.gain else candidate

    def _iter_edits(self, candidate: Candidate) -> Iterator[Candidate]:
        """Yield the best additions, replacements and refinements of an operand."""
        event, operands, values = candidate.event, self._operands, self._values
        if len(event) < _MAX_EVENT_LENGTH:
            yield from self._extend_event(candidate, operands, values)
        for index, operand in enumerate(event):
            shorter = replace(candidate, event=event[:index] + event[index + 1 :])
            if shorter.event or shorter.invariant:
                yield from self._extend_event(shorter, operands, values)
            if nearby := self._list_nearby_operands(operand):
                yield from self._extend_event(shorter, nearby, self._evaluate_operands(nearby))
        if not candidate.prefix:
            yield self._replace_invariant(candidate, operands, values)
            if candidate.invariant and (nearby := self._list_nearby_operands(candidate.invariant)):
                yield self._replace_invariant(candidate, nearby, self._evaluate_operands(nearby))

    def _extend_event(
        self, candidate: Candidate, operands: Sequence[Operand], values: np.ndarray
    ) -> list[Candidate]:
        """Return the best extensions of the event by one of `operands`, with `[N, L]` `values`."""
        invariant = candidate.invariant(self._facts)[:, None] if candidate.invariant else None
        gains = self._compute_gains(self._find_occurrences(candidate) & values, invariant)
        return [
            replace(candidate, event=(*candidate.event, operands[index]), gain=gains[index])
            for index in np.argsort(-gains, kind="stable")[:_START_COUNT]
        ]

    def _replace_invariant(
        self, candidate: Candidate, operands: Sequence[Operand], values: np.ndarray
    ) -> Candidate:
        gains = self._compute_gains(self._find_occurrences(candidate), values)
        return replace(candidate, invariant=operands[int(gains.argmax())], gain=gains.max())

    def _find_occurrences(self, candidate: Candidate) -> np.ndarray:
        """Return the `[N, 1]` mask of the rows at which the event holds after its prefix."""
        is_ready = np.ones((len(self._facts), 1), bool)
        for event in candidate.prefix:
            occurs = is_ready & evaluate_event(event, self._facts)[:, None]
            is_ready = self._find_last_rows(occurs) >= self._first_rows
        return is_ready & evaluate_event(candidate.event, self._facts)[:, None]

    def _compute_gains(self, occurs: np.ndarray, invariant: np.ndarray | None) -> np.ndarray:
        """Return `[L]` gains. One of the two masks has shape `[N, L]`."""
        earliest = self._first_rows
        if invariant is not None:
            earliest = np.maximum(earliest, self._find_last_rows(~invariant))
        truths = (self._find_last_rows(occurs) >= earliest).astype(np.float32)
        counts, *sums = (self._sums @ truths).reshape(-1, len(self._cell_sizes), truths.shape[1])
        # The added 1 is a ridge penalty, without which single rows would dominate.
        curvatures = counts * (1 - counts / self._cell_sizes) + 1
        return (np.square(sums).sum(axis=0) / curvatures).sum(axis=0)

    def _find_last_rows(self, mask: np.ndarray) -> np.ndarray:
        """Return the index of the latest true row up to each row, or -1 if there is none."""
        return np.maximum.accumulate(mask * (self._rows + 1), axis=0) - 1

    def _evaluate_operands(self, operands: Sequence[Operand]) -> np.ndarray:
        values = np.array([operand(self._facts) for operand in operands], bool)
        return np.ascontiguousarray(values.T)

    def _list_nearby_operands(self, operand: Operand) -> list[Operand]:
        if not isinstance(test := operand.test, ColumnTest) or not _is_threshold(test):
            return []
        values = np.sort(test.column.read(self._facts.observations))
        center, radius = np.searchsorted(values, test.value), int(_REFINEMENT_WINDOW * len(values))
        thresholds = round_thresholds(values[max(0, center - radius) : center + radius])
        return [replace(operand, test=replace(test, value=value)) for value in thresholds]


def _is_threshold(test: Test) -> bool:
    return isinstance(test, ColumnTest) and test.kind == "above"


def _get_gain(candidate: Candidate) -> float:
    return candidate.gain
