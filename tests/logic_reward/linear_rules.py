"""Build models whose rules have linear conditions and terms."""

import math

import numpy as np

from logic_envs import Vocabulary
from logic_reward.rules.distributions import Categorical
from logic_reward.rules.predicates.columns import Column, ColumnTest
from logic_reward.rules.predicates.linear import LinearCondition, LinearForm, LinearTerm
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree


def make_numeric_vocabulary(features, actions, *, complete=True):
    """Return a vocabulary with only the amount of each feature, and its columns."""
    vocabulary = Vocabulary("observations", actions=actions)
    columns = [Column(name, index=index) for index, name in enumerate(features)]
    for column in columns:
        for kind in ["amount"] if complete else ["amount", "missing"]:
            vocabulary.add_predicate(ColumnTest(column, kind).predicate())
    return vocabulary, columns


def make_empty_tree(actions, distribution=Categorical()):  # noqa: B008
    return Tree((), tuple((name, 0.0) for name in actions), distribution=distribution)


def sample_linear_tree(vocabulary, columns, rng, *, complete=True):
    """Return a tree that is sampled with the `random.Random` `rng`, and its vocabulary."""
    vocabulary = vocabulary.only(vocabulary.predicates)

    def sample_number():
        return rng.choice([-1, 1]) * rng.choice([1, 2, 0.5, 1e-5, round(rng.uniform(0.1, 3), 2)])

    def sample_form():
        selected = rng.sample(columns, rng.randint(1, len(columns)))
        coefficients = tuple((column, sample_number()) for column in selected)
        return LinearForm(coefficients, rng.choice([0, sample_number()]))

    def add_atom(predicate):
        if predicate.name not in vocabulary.predicates:
            vocabulary.add_predicate(predicate)
        return Atom(predicate.name, (), predicate.numeric, predicate.negation)

    def sample_rule():
        conditions = [
            LinearCondition(sample_form(), sample_number(), not complete and rng.random() < 0.3)
            for _ in range(rng.randint(0, 3))
        ]
        atoms = dict.fromkeys(add_atom(item.to_predicate(complete=complete)) for item in conditions)
        literals = [Literal(atom, rng.random() < 0.5) for atom in atoms]
        if rng.random() < 0.7:
            bounds = rng.choice([-math.inf, -0.5]), rng.choice([math.inf, 1])
            literals.append(Literal(add_atom(LinearTerm(sample_form(), *bounds).to_predicate())))
        return Rule(Atom(rng.choice(vocabulary.schemas).name), literals)

    rules = dict.fromkeys(sample_rule() for _ in range(rng.randint(1, 5)))
    intercepts = tuple((schema.name, sample_number()) for schema in vocabulary.schemas)
    return Tree(tuple(Node(rule, sample_number()) for rule in rules), intercepts), vocabulary


def sample_observations(count, feature_count, *, complete=True):
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(count, feature_count))
    if not complete:
        observations[rng.random(observations.shape) < 0.15] = np.nan
    return observations
