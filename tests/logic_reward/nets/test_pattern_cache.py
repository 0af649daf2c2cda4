import numpy as np

from logic_envs import Vocabulary
from logic_reward.nets.pattern_cache import get_legal_actions
from logic_reward.rules.rule import list_atoms


def test_cache_is_reused_only_for_identical_batch():
    vocabulary, calls = Vocabulary("Signs", actions=["go"]), []

    @vocabulary.predicate()
    def positive(facts):
        calls.append(len(facts))
        return facts.observations > 0

    def get_truth_values(states):
        legal = get_legal_actions(vocabulary.facts(states), list_atoms(vocabulary))
        return legal.patterns.values[0, legal.pattern].tolist()

    states = np.array([1, -1])
    assert get_truth_values(states) == get_truth_values(states.copy()) == [1, 0]
    assert calls == [2]
    states[1] = 1
    assert get_truth_values(states) == [1, 1]
    assert get_legal_actions(vocabulary.facts(states), ()).patterns.atoms == ()
