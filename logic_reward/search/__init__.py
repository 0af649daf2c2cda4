"""The one rule learner: iterated local search, into which the tree generator proposes."""
