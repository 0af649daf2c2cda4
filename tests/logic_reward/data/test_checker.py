import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_reward import Vocabulary, check_vocabulary
from logic_reward.data.trajectories.preparation import prepare_inputs
from tests.logic_reward.examples import Signals, make_bits_env, make_bits_vocabulary, run_episodes


def overwrite_observations(facts):
    facts.observations[:] = 1
    return facts.observations[:, 0] == 1


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (lambda facts: facts.observations[0] == 1, r"must return shape \(256,\), but .* \(3,\)"),
        (lambda facts: facts.observations[:, 0], "returned int8 values, not booleans"),
        (lambda facts: True, "returned a bool, not a NumPy array"),
        (lambda facts: facts.observations[:, 5] == 1, "raised IndexError.*a whole batch"),
        (lambda facts: facts["raedy"], "raised KeyError: 'raedy'"),
        (lambda facts: facts.observations[:, 0] == facts.observations[0, 0], "in another batch"),
        (overwrite_observations, "changes facts.observations"),
    ],
)
def test_invalid_predicate_raises_with_cause(label, message):
    vocabulary = make_bits_vocabulary()
    vocabulary.predicate()(label)
    with pytest.raises(ValueError, match=f"Predicate {label.__name__} .*{message}"):
        check_vocabulary(vocabulary, make_bits_env())


def test_invalid_declaration_raises_with_cause():
    with pytest.raises(ValueError, match="The env has 3 actions, but rest, act make 2"):
        check_vocabulary(make_bits_vocabulary(), make_bits_env(actions=3))
    with pytest.raises(ValueError, match="has no predicates"):
        check_vocabulary(Vocabulary("empty", actions=["a", "b"]), make_bits_env())
    vocabulary = make_bits_vocabulary()
    vocabulary.goal = "done"
    with pytest.raises(ValueError, match="The goal 'done'"):
        check_vocabulary(vocabulary, make_bits_env())
    vocabulary = make_bits_vocabulary()
    vocabulary.predicate(arity=1)(lambda facts: facts.observations == 1)
    with pytest.raises(ValueError, match="no action takes an object"):
        check_vocabulary(vocabulary, make_bits_env())
    with pytest.raises(TypeError, match="with the parentheses"):
        vocabulary.predicate(np.isnan)
    with pytest.raises(ValueError, match="already has a predicate named 'ready'"):
        vocabulary.add_predicate(vocabulary.predicates["ready"])


@pytest.mark.parametrize(
    "env_id", ["LogicBlocksWorld-v0", "LogicSorting-v0", "LogicShortestPath-v0"]
)
def test_suite_vocabulary_passes_and_wrong_arity_raises(env_id):
    env = gym.make(env_id, size=(3, 6))
    vocabulary = logic_envs.vocabulary(env)
    check_vocabulary(vocabulary, env)
    vocabulary.predicate(arity=2)(lambda facts: facts.present)
    with pytest.raises(ValueError, match="has arity 2"):
        check_vocabulary(vocabulary, env)


def make_level_vocabulary(label):
    vocabulary = Vocabulary("levels", actions=["rest", "act"])
    vocabulary.predicate()(label)
    return vocabulary


def test_probes_do_not_depend_on_demonstrations():
    env = Signals(gym.spaces.Box(0, 1, (2,)), lambda _: 0)
    vocabulary = make_level_vocabulary(lambda facts: facts.observations[:, 0] > 0.5)
    episodes = run_episodes(env, env.answer, 20)
    probes = prepare_inputs(env, episodes, vocabulary).probes
    assert np.array_equal(probes, prepare_inputs(env, None, vocabulary).probes)
    demonstrated = {tuple(state) for episode in episodes for state in episode.obs}
    assert demonstrated.isdisjoint(map(tuple, probes))


def test_predicate_error_on_demonstrated_state_names_predicate_and_step():
    def is_high(facts):
        return np.array([{0: False, 1: True}[level] for level in facts.observations[:, 0]])

    episodes = run_episodes(make_bits_env(), lambda _: 0, 40)
    episodes[31].obs[7, 0] = 2
    with pytest.raises(ValueError, match=r"Episode 31, step 7: .*is_high raised KeyError"):
        prepare_inputs(make_bits_env(), episodes, make_level_vocabulary(is_high))


def test_random_play_takes_only_legal_actions():
    class StrictEnv(Signals):
        def step(self, action):
            assert not action or self.observation[0]
            return super().step(action)

    vocabulary = make_bits_vocabulary()

    @vocabulary.action(arity=0)
    def act(facts):
        return facts["ready"]

    check_vocabulary(vocabulary, StrictEnv(gym.spaces.MultiBinary(3), lambda _: 0))
