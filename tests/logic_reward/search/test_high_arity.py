"""Recover planted rules for actions of arity 4 and 5, whose legal arguments are given as lists."""

import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

import logic_reward
from logic_envs import Vocabulary
from logic_reward.data.checker import check_functions
from logic_reward.data.dataset import DecisionBatch, DecisionDataset
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.predicates.definitions import add_definitions
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.generator import TreeGenerator
from logic_reward.search.invention import invent_predicates
from logic_reward.selection.cross_validation import search_and_validate
from tests.logic_reward.examples import Signals, run_episodes

OPTION_COUNT = 6


class Offers:
    """An observation holds a colour and a successor for each object, then the legal tuples."""

    def __init__(self, arity, object_count):
        self.shape, self.object_count = (object_count,) * arity, object_count
        self.space = gym.spaces.MultiDiscrete(
            [2] * object_count + [object_count] * (object_count + OPTION_COUNT * arity), seed=0
        )
        self.rng = np.random.default_rng(0)
        self.vocabulary = vocabulary = Vocabulary(
            "offers", present=lambda facts: np.ones((len(facts), object_count), dtype=bool)
        )

        @vocabulary.action(arity=arity)
        def accept(facts):
            return [self.split(observation)[2] for observation in facts.observations]

        @vocabulary.predicate(arity=1)
        def red(facts):
            return facts.observations[:, :object_count] == 1

        @vocabulary.predicate(arity=2)
        def follows(facts):
            successors = facts.observations[:, object_count : 2 * object_count]
            return successors[:, :, None] == np.arange(object_count)

    def split(self, observation):
        colours, successors, options = np.split(observation, self.object_count * np.arange(1, 3))
        return colours, successors, options.reshape(OPTION_COUNT, -1)

    def choose_action(self, observation, is_preferred):
        """Return the index of a random preferred tuple or, if there is none, of any legal one."""
        colours, successors, options = self.split(observation)
        preferred = [option for option in options if is_preferred(colours, successors, *option)]
        return np.ravel_multi_index(self.rng.choice(preferred or options), self.shape)


def test_fit_recovers_arity_4_rule(tmp_path):
    def is_preferred(colours, successors, x, y, z, u):
        return successors[y] == u and not colours[z]

    offers = Offers(arity=4, object_count=5)
    env = Signals(offers.space, lambda _: 0, actions=5**4)
    demos = run_episodes(env, lambda obs: offers.choose_action(obs, is_preferred), 30)
    model = logic_reward.fit(demos, env, predicates=offers.vocabulary, timesteps=2048, strategies=1)
    assert list(map(str, model.rules.rules)) == ["accept(X,Y,Z,U), follows(Y,U), not red(Z)"]
    model.save(tmp_path / "model")
    loaded = logic_reward.load(tmp_path / "model", offers.vocabulary)
    assert loaded.with_rules(str(loaded.rules)).rules.rules == model.rules.rules
    policy = loaded.policy(env, kind="rules")
    for observation in demos[0].obs:
        colours, successors, options = offers.split(observation)
        chosen = np.unravel_index(policy.predict(observation, deterministic=True)[0], offers.shape)
        assert list(chosen) in options.tolist()
        assert is_preferred(colours, successors, *chosen) == any(
            is_preferred(colours, successors, *option) for option in options
        )


def test_arity_5_search_allocates_no_dense_action_table():
    def is_preferred(colours, successors, x, y, z, u, v):
        return colours[y] and colours[successors[v]]

    offers = Offers(arity=5, object_count=30)
    states = offers.rng.integers(offers.space.nvec, size=(400, len(offers.space.nvec)))
    actions = np.array([offers.choose_action(state, is_preferred) for state in states])
    batch = DecisionBatch.from_transitions(offers.vocabulary.facts(states), actions, states[::-1])
    dataset, generator = (
        DecisionDataset(offers.vocabulary, (batch,)).assign_folds(),
        TreeGenerator(),
    )
    tracemalloc.start()
    try:
        check_functions(offers.vocabulary, states, 30**5)
        invented = invent_predicates(dataset, Constraints(), seed=0)
        dataset = dataset.replace_vocabulary(add_definitions(offers.vocabulary, invented))
        evaluator = CandidateEvaluator(dataset, ChoiceLikelihood())
        selection = search_and_validate(evaluator, dataset.folds)
        generator.propose_trees(selection.evaluator, offers.rng)
        tree = evaluator.arrange_tree(selection.tree)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    # The dense mask of a single state would take 30**5 bytes.
    assert peak_bytes < 30**5
    assert list(map(str, tree.rules)) == ["accept(X,Y,Z,U,V), p1(V), red(Y)"]
    expected = np.take_along_axis(states[:, :30], states[:, 30:60], axis=1) == 1
    assert np.array_equal(dataset.batches[0].facts["p1"], expected)


def test_checker_rejects_lists_that_depend_on_batch():
    vocabulary = Vocabulary("test", present=lambda facts: np.ones((len(facts), 4), dtype=bool))
    vocabulary.action(arity=1)(lambda facts: [[(row,)] for row in range(len(facts))])
    with pytest.raises(ValueError, match="other values for the same states in another batch"):
        check_functions(vocabulary, np.zeros((4, 1)), 4)
