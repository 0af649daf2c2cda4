"""Random relational and tabular tasks with planted rules. None comes from a benchmark."""

from dataclasses import replace

import numpy as np

from logic_envs import Facts, Vocabulary
from logic_envs.core.vocabulary import Predicate, Schema
from logic_reward.data.choice_sets import ChoiceSets
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.rule import Rule
from logic_reward.search.evaluator import CandidateEvaluator

_RELATIONAL_SHARE = 0.7
_LENGTH_PROBABILITIES = (0.3, 0.35, 0.27, 0.08)
_MAX_DRAWS = 50
_PRIORITY_GAP, _MAX_DECISION_LIST_STEPS = 20.0, 5000


def sample_task(
    rng: np.random.Generator, *, is_decision_list: bool
) -> tuple[CandidateEvaluator, list[Rule]]:
    """Return an evaluator of an expert's decisions, and the rules that the expert follows.

    A decision list takes an action of its first active rule, and is seen only in states that have
    one. Any other expert adds the weights of its active rules.
    """
    is_relational = rng.random() < _RELATIONAL_SHARE
    state_count = _sample_count(rng, 100, 600 if is_relational else 2000)
    make_vocabulary = _make_relational_vocabulary if is_relational else _make_tabular_vocabulary
    vocabulary = make_vocabulary(rng, state_count)
    facts = vocabulary.facts(np.arange(state_count)[:, None])
    batch = DecisionBatch.from_transitions(facts, facts.legal.argmax(axis=1))
    dataset = DecisionDataset(vocabulary, (batch,))
    states = CandidateEvaluator(dataset, ChoiceLikelihood())
    rules = _sample_rules(states, rng)
    # From a weak preference to a greedy expert.
    weights = rng.uniform(1, 4, len(rules)) * rng.choice([0.7, 1, 1.5, 4])
    intercepts = rng.normal(size=len(states.actions))[states.choice_sets.patterns.schema]
    rows = rng.integers(state_count, size=_sample_count(rng, 300, 30_000))
    scores = states.add_scores(intercepts, rules, weights)
    if is_decision_list and rules:
        activations = states.compute_activations(rules)
        # The most specific rule comes first, since a more general one would hide it.
        ranks = (-activations.sum(axis=0)).argsort().argsort() + 1
        scores = _PRIORITY_GAP * (activations * ranks).max(axis=1)
        covered = np.flatnonzero(states.decision_choice_sets.pattern_counts @ scores)
        rows = rng.choice(covered, min(len(rows), _MAX_DECISION_LIST_STEPS))
    decisions = _sample_choices(states.decision_choice_sets.take(rows), scores, rng)
    evaluator = CandidateEvaluator(
        dataset, ChoiceLikelihood(), None, np.ones(len(rows)), decision_choice_sets=decisions
    )
    return evaluator, rules


def _sample_count(rng: np.random.Generator, low: int, high: int) -> int:
    return int(np.exp(rng.uniform(np.log(low), np.log(high))))


def _make_relational_vocabulary(rng: np.random.Generator, state_count: int) -> Vocabulary:
    """Return orders, functions and random relations, and predicates defined from earlier ones."""
    object_count = int(rng.integers(3, 8))
    shape, is_same = (state_count, object_count), np.eye(object_count, dtype=bool)
    unary, binary = list[np.ndarray](), list[np.ndarray]()

    def sample_operand(arrays: list[np.ndarray]) -> np.ndarray:
        return arrays[rng.integers(len(arrays))] ^ (rng.random() < 0.3)

    for _ in range(rng.integers(1, 4)):
        values = rng.random(shape)
        relations = (
            values[:, :, None] < values[:, None],
            is_same[rng.integers(object_count, size=shape)],
            rng.random((*shape, object_count)) < rng.uniform(0.1, 0.5),
        )
        binary.append(relations[rng.integers(len(relations))])
        unary.append(is_same[values.argmax(axis=1)])
        unary.append(rng.random(shape) < rng.beta(2, 3))
    for _ in range(rng.integers(2, 12)):
        first, second, relation = (sample_operand(arrays) for arrays in (unary, unary, binary))
        concepts = (first & second, first | second, (relation & first[:, None]).any(axis=2))
        unary.append(concepts[rng.integers(len(concepts))])
        if rng.random() < 0.25:
            binary.append(relation & sample_operand(binary).transpose(0, 2, 1))
    vocabulary = _build_vocabulary([*unary, *binary, rng.random(state_count) < 0.3], ["wait"])
    for index in range(rng.choice([1, 1, 2, 3])):
        is_legal = sample_operand(unary) | (rng.random() < 0.5)
        if rng.random() < 0.7:
            is_legal = is_legal[:, :, None] & ~is_same
        vocabulary.add_schema(Schema(f"action_{index}", is_legal.ndim - 1, _Lookup(is_legal)))
    return vocabulary


def _make_tabular_vocabulary(rng: np.random.Generator, state_count: int) -> Vocabulary:
    """Return thresholds on correlated columns, and the levels of a category."""
    column_count, level_count = rng.integers(3, 13), int(rng.integers(2, 7))
    factors = rng.normal(size=(state_count, 3)) @ rng.normal(size=(3, column_count))
    columns = factors * rng.random() + rng.normal(size=factors.shape)
    tests = [
        column > np.quantile(column, quantile)
        for column in columns.T
        for quantile in rng.uniform(0.05, 0.95, rng.integers(1, 7))
    ]
    tests += list(np.eye(level_count, dtype=bool)[:, rng.integers(level_count, size=state_count)])
    return _build_vocabulary(tests, [f"action_{index}" for index in range(rng.integers(2, 7))])


class _Lookup:
    """A predicate whose values are stored by the index of the state, which is its observation."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values

    def __call__(self, facts: Facts) -> np.ndarray:
        return self._values[facts.observations[:, 0]]


def _build_vocabulary(arrays: list[np.ndarray], actions: list[str]) -> Vocabulary:
    vocabulary = Vocabulary("generated", actions)
    for index, values in enumerate(arrays):
        vocabulary.add_predicate(Predicate(f"p{index}", values.ndim - 1, _Lookup(values)))
    return vocabulary


def _sample_rules(states: CandidateEvaluator, rng: np.random.Generator) -> list[Rule]:
    """Return up to 6 rules, each of which holds for a few legal actions, but not for most."""
    pools = {action: pool.literals for action, pool in states.pools.items() if pool.literals}
    actions, sizes = list(pools), np.array([len(literals) for literals in pools.values()])
    counts = states.choice_sets.pattern_counts.sum(axis=0)
    rules = []
    for length in 1 + rng.choice(4, rng.integers(1, 7), p=_LENGTH_PROBABILITIES):
        for _ in range(_MAX_DRAWS):
            rule = Rule(actions[rng.choice(len(actions), p=sizes / sizes.sum())])
            literals = pools[rule.action]
            for index in rng.integers(len(literals), size=length):
                rule = rule.add_literal(literals[index]) if rule.can_add(literals[index]) else rule
            shorter = [rule.remove_literal(literal) for literal in rule.literals]
            coverage, *wider = counts @ states.compute_activations([rule, *shorter]) / counts.sum()
            # A literal that excludes nothing could not be learned.
            if 0.003 < coverage < min(0.9, *wider):
                rules.append(rule)
                break
    return rules


def _sample_choices(sets: ChoiceSets, scores: np.ndarray, rng: np.random.Generator) -> ChoiceSets:
    """Choose by the softmax of `[P]` scores, or at a random rate of up to 20% uniformly."""
    counts = sets.pattern_counts
    row = np.repeat(np.arange(len(sets)), np.diff(counts.indptr))
    is_greedy = rng.random(len(sets)) >= rng.choice([0, 0.05, 0.1, 0.2])
    keys = scores[counts.indices] * is_greedy[row] + np.log(counts.data) + rng.gumbel(size=len(row))
    is_chosen = keys == np.maximum.reduceat(keys, counts.indptr[:-1])[row]
    return replace(sets, chosen=counts.indices[is_chosen].astype(np.intp))
