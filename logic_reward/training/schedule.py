"""The schedule of rule searches, and the convergence test of the adversarial loop."""

from dataclasses import dataclass

# The unit is the rules' score, so a choice between nearly tied actions adds little regret.
_REGRET_TOLERANCE = 2e-3
_MIN_LOW_REGRET_ROUNDS = 3
_BACKOFF_FACTOR = 16


@dataclass
class SearchSchedule:
    """The loop's counters. Searches are slow, so they back off once they stop improving the tree.

    Attributes:
        n_iter_no_change: The rules have converged after this many consecutive failed searches.
        is_warm_started: Whether the warm start has run, or is not needed.
        rounds: The number of completed rounds.
        next_search: The index of the next round that runs a search.
        failed_searches: The number of consecutive searches that did not change the tree.
        low_regret_rounds: The number of consecutive rounds with a regret below the tolerance.
    """

    n_iter_no_change: int
    is_warm_started: bool = False
    rounds: int = 0
    next_search: int = 0
    failed_searches: int = 0
    low_regret_rounds: int = 0

    @property
    def is_search_due(self) -> bool:
        return self.rounds >= self.next_search

    @property
    def rules_converged(self) -> bool:
        return self.failed_searches >= self.n_iter_no_change

    @property
    def converged(self) -> bool:
        """Whether the rules have converged, and the policy selects their top-scoring actions."""
        return self.rules_converged and self.low_regret_rounds >= _MIN_LOW_REGRET_ROUNDS

    def record_warm_start(self) -> None:
        """Count the warm start as one failed search, since it runs until it stops improving."""
        self.is_warm_started, self.failed_searches = True, 1

    def record_distillation(self) -> None:
        """A distilled policy has converged if its regret is still low after one round."""
        self.low_regret_rounds = _MIN_LOW_REGRET_ROUNDS - 1

    def record_search(self, changed_tree: bool) -> None:
        self.failed_searches = 0 if changed_tree else self.failed_searches + 1
        exponent = max(0, self.failed_searches - self.n_iter_no_change + 1)
        self.next_search = self.rounds + _BACKOFF_FACTOR**exponent

    def record_round(self, regret: float) -> None:
        self.rounds += 1
        self.low_regret_rounds = self.low_regret_rounds + 1 if regret < _REGRET_TOLERANCE else 0
