"""The JSON content of each kind of archive, at its current format version.

A dataclass in an annotation is stored with its field names as keys, so renaming one of its fields
changes the format. A change of format needs a step in `migrations`.
"""

from typing import Annotated, Any, Literal, NotRequired, TypedDict, TypeVar

import msgspec

from logic_reward.data.tables.layout import Layout
from logic_reward.rules.assessment import Assessment
from logic_reward.rules.limits import MAX_FORM_FEATURES, MAX_MAGNITUDE
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.predicates.comparisons import ColumnComparison
from logic_reward.rules.predicates.history import History
from logic_reward.rules.sizes import Evidence
from logic_reward.rules.tree import Effect, Support

Converted = TypeVar("Converted")
Index = Annotated[int, msgspec.Meta(ge=0)]
FormNumber = Annotated[float, msgspec.Meta(ge=-MAX_MAGNITUDE, le=MAX_MAGNITUDE)]


def convert_json(value: object, schema: type[Converted]) -> Converted:
    """Return `value` as an instance of `schema`, or raise `msgspec.ValidationError`."""
    # Not strict, since a flag is stored as its caller passed it, which may be 0 or 1.
    return msgspec.convert(value, schema, strict=False)


class AtomSchema(TypedDict):
    name: str
    arguments: tuple[Index, ...]
    numeric: NotRequired[bool]
    negation: NotRequired[str]


class LiteralSchema(AtomSchema):
    positive: bool


class RuleSchema(TypedDict):
    action: AtomSchema
    literals: list[LiteralSchema]
    weight: float
    share: float
    effect: Effect | None
    parent: Index | None
    support: Support | None
    constant_columns: tuple[str, ...]
    other_weights: NotRequired[tuple[tuple[str, float], ...]]


class CategoricalSchema(msgspec.Struct, tag="categorical", tag_field="kind"):
    sizes: tuple[Annotated[int, msgspec.Meta(ge=1)], ...]
    starts: tuple[int, ...]


class GaussianSchema(msgspec.Struct, tag="gaussian", tag_field="kind"):
    # None for an unbounded side, since JSON has no infinity.
    low: tuple[float | None, ...]
    high: tuple[float | None, ...]
    std: tuple[Annotated[float, msgspec.Meta(ge=0)], ...]


class BernoulliSchema(msgspec.Struct, tag="bernoulli", tag_field="kind"):
    size: Index


DistributionSchema = CategoricalSchema | GaussianSchema | BernoulliSchema


class TreeSchema(TypedDict):
    goal: str | None
    rules: list[RuleSchema]
    intercepts: tuple[tuple[str, float], ...]
    noise: float
    hinge: bool
    definitions: tuple[str, ...]
    from_log: bool
    history: History | None
    # Absent for a single choice among the actions, as in every file up to 0.3.0.
    distribution: NotRequired[DistributionSchema]


class SizeRowSchema(TypedDict):
    held_out_loss: float | None
    evidence: tuple[Evidence, ...]
    tree: TreeSchema


class SizeTableSchema(TypedDict):
    chosen: Index | None
    rows: list[SizeRowSchema]


class ConditionSchema(TypedDict):
    operator: Literal["and", "or", "not"]
    # Each part is a predicate's name, a `ColumnTest` or a nested condition.
    parts: list[str | dict[str, Any]]


# A predicate's name, or an operator followed by its operands.
ExpressionSchema = str | Annotated[list[Any], msgspec.Meta(min_length=2)]


class LinearFormSchema(TypedDict):
    coefficients: Annotated[
        tuple[tuple[Column, FormNumber], ...], msgspec.Meta(max_length=MAX_FORM_FEATURES)
    ]
    offset: FormNumber


class LinearConditionSchema(TypedDict):
    form: LinearFormSchema
    threshold: FormNumber
    inclusive: bool


class LinearTermSchema(TypedDict):
    form: LinearFormSchema
    # None where the term is not clipped, since JSON has no infinity.
    low: FormNumber | None
    high: FormNumber | None


class OperandSchema(TypedDict):
    # A `ColumnTest` or a `ColumnComparison`.
    test: dict[str, Any]
    positive: bool


class OnceSchema(msgspec.Struct, tag="once", tag_field="kind"):
    events: Annotated[list[list[OperandSchema]], msgspec.Meta(min_length=1)]


class SinceSchema(msgspec.Struct, tag="since", tag_field="kind"):
    invariant: OperandSchema
    event: list[OperandSchema]


class PreviousActionSchema(msgspec.Struct, tag="previousaction", tag_field="kind"):
    action: Index
    name: str


TemporalSchema = OnceSchema | SinceSchema | PreviousActionSchema


class PredicateSchema(TypedDict):
    """A predicate with only the required keys is implemented in code."""

    name: str
    arity: Index
    numeric: bool
    test: NotRequired[ColumnTest]
    comparison: NotRequired[ColumnComparison]
    inequality: NotRequired[LinearConditionSchema]
    term: NotRequired[LinearTermSchema]
    temporal: NotRequired[TemporalSchema]
    negation: NotRequired[str | None]
    condition: NotRequired[ConditionSchema]
    doc: NotRequired[str]
    definition: NotRequired[ExpressionSchema]


class VocabularySchema(TypedDict):
    name: str
    origin: Literal["suite", "derived", "custom"]
    goal: str | None
    actions: list[tuple[str, Index]]
    predicates: list[PredicateSchema]
    outcomes: NotRequired[list[PredicateSchema]]
    labels: NotRequired[dict[str, str]]


class StrategySchema(TypedDict):
    prior: float
    tree: TreeSchema


class ModelSchema(TypedDict):
    about: dict[str, Any]
    spaces: str
    strategies: Annotated[list[StrategySchema], msgspec.Meta(min_length=1)]
    size_tables: list[SizeTableSchema]
    reward_rules: TreeSchema | None
    vocabulary: VocabularySchema
    layout: Layout | None
    assessment: Assessment | None


class RewardNetSchema(TypedDict):
    vocabulary: VocabularySchema
    rules: TreeSchema
    normalize: bool | None
    spaces: str | None


class PolicySchema(TypedDict):
    """A policy without a tree is a network, whose weights are among the tensors."""

    tree: TreeSchema | None


class TableEstimateSchema(msgspec.Struct, tag="table", tag_field="kind"):
    states: dict[str, Any]


class SimulatedEstimateSchema(msgspec.Struct, tag="simulated", tag_field="kind"):
    policy: PolicySchema | None
    env_id: str
    slip: float


class NetworkEstimateSchema(msgspec.Struct, tag="network", tag_field="kind"):
    policy: PolicySchema | None
    anchor_schema: Index


class ObservationFieldSchema(TypedDict):
    keys: list[str]
    dtype: str
    shape: list[Index]
    low: float | None
    high: float | None


class RecoveredRewardSchema(TypedDict):
    # Null without an anchor, and "function" for code, which is never saved.
    anchor: Index | Literal["function"] | None
    anchor_reward: NotRequired[float | Literal["function"]]
    gamma: float
    rules: TreeSchema | None
    # A null bound is infinite.
    intervals: list[tuple[float | None, float | None] | None]
    is_optimal_expert: NotRequired[bool]
    # None in a migrated file, which did not record it.
    rejected: bool | None
    placeholders: dict[str, float]
    notes: list[str]
    estimate: TableEstimateSchema | SimulatedEstimateSchema | NetworkEstimateSchema | None
    vocabulary: VocabularySchema
    spaces: str | None
    actions: Index
    fields: list[ObservationFieldSchema]


class ScheduleSchema(TypedDict):
    patience: int
    warmed: bool
    rounds: int
    next_search: int
    fruitless_searches: int
    rounds_in_agreement: int


class CheckpointSchema(TypedDict):
    run: dict[str, Any]
    tree: TreeSchema
    schedule: ScheduleSchema
    timesteps: Index
    generator: dict[str, Any]


class DiagnosesSchema(TypedDict):
    tree: TreeSchema
    columns: dict[str, str | None]
    visit_order: Literal["inferred", "time", "time_then_id"]
    visits: Index
    returns: Index
    min_patients: Index
    mean_visit_size: float
    codes: list[str]
