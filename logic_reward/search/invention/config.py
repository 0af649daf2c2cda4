"""The values that steer predicate invention."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class InventionConfig:
    """The budgets of invention, which bound its cost for any vocabulary and any dataset."""

    steps_by_stage: tuple[int, ...] = (4_800, 19_200)
    """The size of each stage's subsample. The first is small because, on more steps, the MDL
    penalty admits many rules over weak predicates, which are slow to fit."""
    max_rounds: int = 10
    """The maximum number of rounds in a stage."""
    candidates_per_round: int = 24
    """The number of candidates that a round offers to the search."""
    candidates_per_slot: int = 3
    """How many of those may be for one base rule and one binding of its variables."""
    max_given_operands: int = 24
    """The maximum number of given relations, and of given concepts, that are used as operands."""
    max_learned_operands: int = 2
    """How many of the latest invented relations of each kind are used as operands. Twice as many
    invented concepts are."""
    max_nested_concepts: int = 16
    """The number of shortest new concepts to which a second operator is applied."""
    max_object_pairs: int = 1_000_000
    """The limit on states × objects², to which a candidate's evaluation time is proportional."""
    min_priority: float = 0.1
    """If that limit requires a subsample, the weight of a state that the tree predicts with
    certainty. A state's loss adds up to 1."""
    min_noise: float = 0.02
    """The minimum action noise in the expected counts against which candidates are ranked."""
