from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from imitation.data import rollout
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import logic_envs
import logic_reward
from logic_reward.data.signature import compute_signature
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree
from tests.logic_reward.examples import Signals, make_bits_env, make_bits_vocabulary, run_episodes


def make_env(space):
    return Signals(space, lambda _: 0)


def make_model(env, predicate=None, vocabulary=None):
    """Return a model that takes action 1 exactly where `predicate` holds, without a fit."""
    vocabulary = vocabulary or prepare_inputs(env, run_episodes(env, env.answer, 3)).vocabulary
    names = [schema.name for schema in vocabulary.schemas]
    rule = Rule(Atom(names[1], ()), [Literal(Atom(predicate or vocabulary.offered[0].name, ()))])
    tree = Tree((Node(rule, 2.0),), ((names[0], 1.0), (names[1], 0.0)))
    return logic_reward.Model(vocabulary, ((1.0, tree),), compute_signature(env, vocabulary))


@pytest.mark.parametrize(
    ("space", "other_space"),
    [
        (Discrete(16), Discrete(64)),
        (Discrete(4), Discrete(4, start=1)),
        (Discrete(4), Box(0, 3, ())),
        (MultiDiscrete([2, 3]), MultiDiscrete([3, 2])),
        (MultiDiscrete([3, 3]), MultiBinary(2)),
        (Dict(room=Discrete(3)), Dict(room=Discrete(4))),
        (Dict(room=Discrete(3)), Dict(floor=Discrete(3))),
    ],
)
def test_different_observation_space_raises(space, other_space):
    model = make_model(make_env(space))
    model.policy(make_env(space), kind="rules")
    with pytest.raises(ValueError, match="These rules were learned in"):
        model.policy(make_env(other_space), kind="rules")
    with pytest.raises(ValueError, match="These rules were learned in"):
        model.reward_net(make_env(other_space))


def test_box_bounds_and_dict_order_may_differ():
    parts = [("speed", Box(0, 1, (1,))), ("mode", Discrete(2))]
    model = make_model(make_env(Dict(parts)), "mode = 1")
    other = make_env(Dict([parts[1], ("speed", Box(-5, 5, (1,), np.float64))]))
    assert model.policy(other, kind="rules").predict({"speed": [3.0], "mode": 1})[0] == 1


def test_custom_vocabulary_may_use_larger_factors():
    model = make_model(make_env(MultiDiscrete([2, 2, 2])), "ready", make_bits_vocabulary())
    policy = model.policy(make_env(MultiDiscrete([5, 5, 5])), kind="rules")
    assert policy.predict([[1, 4, 4], [4, 1, 1]])[0].tolist() == [1, 0]


def test_signature_without_space_types_is_accepted():
    model = make_model(make_env(Discrete(4)), "obs = 2")
    model = replace(model, spaces="an env with 2 actions and obs of shape ()")
    assert model.policy(make_env(Discrete(4)), kind="rules").predict(2)[0] == 1
    with pytest.raises(ValueError, match="These rules were learned in"):
        model.policy(make_bits_env(), kind="rules")


def test_normalized_observations_raise():
    def make_box_env():
        return make_env(Box(30, 45, (1,)))

    model, venv = make_model(make_box_env()), DummyVecEnv([make_box_env])
    model.policy(VecNormalize(venv, norm_obs=False), kind="rules")
    for env in (
        VecNormalize(venv),
        VecMonitor(VecNormalize(VecNormalize(venv), norm_obs=False)),
        gym.wrappers.NormalizeObservation(make_box_env()),
        DummyVecEnv([lambda: gym.wrappers.NormalizeObservation(make_box_env())]),
    ):
        for use_model in (model.policy, model.reward_net):
            with pytest.raises(ValueError, match=r"raw observations, but \w*Normalize"):
                use_model(env)
        with pytest.raises(ValueError, match="raw observations"):
            logic_reward.evaluate(model, env)


@pytest.mark.parametrize(
    ("space", "predicate", "answer"),
    [
        (Discrete(3, start=-1), "obs = -1", lambda state: state == -1),
        (MultiDiscrete([[2, 3], [3, 2]]), "obs[1] = 2", lambda state: state[0, 1] == 2),
        (Dict(mode=Discrete(3)), "mode = 1", lambda state: state["mode"] == 1),
    ],
)
def test_rule_policy_runs_in_imitation_and_sb3(space, predicate, answer):
    env = Signals(space, answer)
    policy, venv = make_model(env, predicate).policy(env, kind="rules"), DummyVecEnv([lambda: env])
    trajectories = rollout.rollout(
        policy, venv, rollout.make_min_episodes(2), np.random.default_rng(0), unwrap=False
    )
    assert [trajectory.rews.sum() for trajectory in trajectories] == [20, 20]
    assert evaluate_policy(policy, VecMonitor(venv), 2) == (20, 0)


def test_evaluate_applies_time_limit(blocks_model):
    env = gym.make("LogicBlocksWorld-v0", size=4, max_episode_steps=2)
    episodes = logic_envs.demonstrate(env, 30, seed=5)
    expected = np.mean([len(episode) <= 2 for episode in episodes])
    scores = logic_reward.evaluate(blocks_model, env, episodes=30, kinds="rules", seed=5)
    assert 0 < scores[-1].solved == expected < 1


def test_rule_policy_raises_in_state_without_legal_action():
    vocabulary = make_bits_vocabulary()
    for name in ("rest", "act"):

        def is_legal(facts):
            return ~facts["blocked"]

        is_legal.__name__ = name
        vocabulary.action(arity=0)(is_legal)
    policy = make_model(make_bits_env(), "ready", vocabulary).policy(make_bits_env(), kind="rules")
    with pytest.raises(ValueError, match=r"No action is legal in the observation \[0 1 1\]"):
        policy.predict([[1, 0, 0], [0, 1, 1]])
    episodes = run_episodes(Signals(MultiDiscrete([2, 2, 1]), lambda _: 0), lambda _: 0, 2)
    with pytest.raises(ValueError, match="No action is legal"):
        prepare_inputs(make_bits_env(), episodes, vocabulary)
