"""The pretrained tree generator, and the tasks that it is trained on."""

import numpy as np
import pytest
import torch

from logic_envs import Vocabulary
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.tree import Node, Tree
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.generator.decoding import END, decode_tree
from logic_reward.search.generator.features import GAIN_FEATURE
from logic_reward.search.generator.network import WEIGHTS_PATH
from pretraining.__main__ import collect_examples, train_network
from tests.logic_reward.examples import make_dataset, make_rule


def make_evaluator(dataset, **constraints):
    evaluator = CandidateEvaluator(dataset, ChoiceLikelihood(), Constraints(**constraints))
    evaluator.fit([()])
    return evaluator


def make_picker(score_objects, names="abcd"):
    """Return 4,000 softmax choices among 6 objects, each of which has 4 random attributes."""
    rng, vocabulary = np.random.default_rng(0), Vocabulary("picker")
    attributes = rng.random((4000, 4, 6)) < 0.4
    for index, name in enumerate(names):

        def read_attribute(facts, index=index):
            return facts.observations[:, index]

        read_attribute.__name__ = name
        vocabulary.predicate(arity=1)(read_attribute)

    @vocabulary.action(arity=1)
    def pick(facts):
        return np.ones((len(facts), 6), dtype=bool)

    scores = score_objects(*attributes.transpose(1, 0, 2)) + rng.gumbel(size=(4000, 6))
    batch = DecisionBatch.from_transitions(vocabulary.facts(attributes), scores.argmax(axis=1))
    return make_evaluator(DecisionDataset(vocabulary, (batch,)))


def predict_rules(evaluator):
    return sorted(map(str, TreeGenerator().predict_tree(evaluator).rules))


def test_shipped_weights_are_under_2_megabytes():
    assert WEIGHTS_PATH.stat().st_size < 2_000_000


def test_separate_rules_are_distinguished_from_their_conjunction():
    assert predict_rules(make_picker(lambda a, b, *_: 3 * (a & b))) == ["pick(X), a(X), b(X)"]
    separate = make_picker(lambda a, b, *_: 2 * a + 2 * b)
    assert predict_rules(separate) == ["pick(X), a(X)", "pick(X), b(X)"]


def test_prediction_does_not_depend_on_names():
    renamed = make_picker(lambda a, b, c, d: 3 * (a & ~d) + 2 * c, names="zyxw")
    assert predict_rules(renamed) == ["pick(X), x(X)", "pick(X), z(X), not w(X)"]


def test_random_expert_gets_no_rule():
    assert predict_rules(make_picker(lambda a, *_: 0 * a)) == []


@pytest.fixture(scope="module")
def unseen_examples():
    return [example for seed in range(10**6, 10**6 + 20) for example in collect_examples(seed)]


def test_pretrained_network_is_more_accurate_than_highest_gain(unseen_examples):
    network = TreeGenerator().network
    network_errors, greedy_errors = np.sum(
        [
            ~mask[
                [network(torch.tensor(features)[None]).argmax(), features[:, GAIN_FEATURE].argmax()]
            ]
            for features, mask in unseen_examples
        ],
        axis=0,
    )
    assert network_errors < 0.8 * greedy_errors


def test_decoded_trees_satisfy_constraints():
    pin, rng = make_rule("move(X,Y)", "table(Y)"), np.random.default_rng(0)
    evaluator = make_evaluator(
        make_dataset(episodes=20), max_rules=3, max_literals=2, bans={"placed"}, pins=(pin,)
    )
    for _ in range(20):
        decode_tree(evaluator, evaluator.best_by_size[1], lambda s: rng.integers(len(s.options)))
    assert set(evaluator.best_by_size) == {1, 2, 3}
    for rules in evaluator._fitted:
        assert pin in rules
        assert len(rules) <= 3
        for atoms in ([literal.atom for literal in rule.literals] for rule in rules):
            assert 1 <= len(set(atoms)) == len(atoms) <= 2
            assert "placed" not in [atom.name for atom in atoms]


def test_fine_tuning_improves_samples_of_uniform_network():
    """Only Eq. 11 trains here: the samples' scores are its only signal."""
    evaluator, rng = make_picker(lambda a, *_: 3 * a), np.random.default_rng(0)
    tree_generator = TreeGenerator(lambda parameters: torch.optim.Adam(parameters, 3e-3))
    torch.nn.init.zeros_(tree_generator.network.output.weight)
    # With equal logits, the first option is selected, which ends the tree.
    assert len(tree_generator.predict_tree(evaluator)) == END
    for _ in range(25):
        tree_generator.propose_trees(evaluator, rng)
    assert list(map(str, tree_generator.predict_tree(evaluator).rules)) == ["pick(X), a(X)"]


def test_planted_tree_is_likelier_than_its_variants():
    evaluator = make_picker(lambda a, b, c, _: 3 * (a & b) + 2 * c)
    bodies = {name: make_rule("pick(X)", *(f"{p}(X)" for p in name)) for name in ("ab", *"acd")}
    trees = [
        Tree(tuple(Node(bodies[name], 1.0) for name in names), (("pick", 0.0),))
        for names in (["ab", "c"], ["ab"], ["a", "c"], ["ab", "c", "d"])
    ]
    probabilities = TreeGenerator().compute_tree_probabilities(evaluator, trees)
    assert sum(probabilities) == pytest.approx(1)
    assert probabilities[0] > 0.9


def test_pretraining_learns_to_predict_correct_options(unseen_examples):
    examples = unseen_examples
    network = train_network(examples * 2, epoch_count=10)
    log_likelihood = network.compute_log_likelihoods(*zip(*examples, strict=True)).mean().item()
    assert log_likelihood > np.mean([np.log(mask.mean()) for _, mask in examples]) + 0.5
