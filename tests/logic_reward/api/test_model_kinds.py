"""`Model` constructs the subclass for its kind, and rejects the methods of the other kind."""

import copy
from dataclasses import fields, replace

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecMonitor, VecNormalize

import logic_reward
from logic_reward import EnvModel, Model, TableModel
from tests.logic_reward.explain.report.models import make_blocks_model, make_ward_model


@pytest.mark.parametrize("expected", [EnvModel, TableModel])
def test_construction_copy_and_load_keep_subclass(expected, tmp_path):
    model = make_blocks_model() if expected is EnvModel else make_ward_model()[0]
    model.save(tmp_path)
    positional = Model(*(getattr(model, field.name) for field in fields(model)))
    copies = [replace(model, about={}), copy.copy(model), logic_reward.load(tmp_path), positional]
    assert {type(instance) for instance in (model, *copies)} == {expected}
    assert isinstance(model, Model)


@pytest.mark.parametrize("method", ["predict", "predict_proba", "assess"])
def test_env_model_rejects_table_methods(method):
    with pytest.raises(ValueError, match=f"fitted on an env, so {method} does not apply"):
        getattr(make_blocks_model(), method)(make_ward_model()[1])


@pytest.mark.parametrize("method", ["policy", "reward_net", "ground_facts"])
def test_table_model_rejects_env_methods(method):
    argument = np.zeros((1, 4)) if method == "ground_facts" else gym.make("CartPole-v1")
    with pytest.raises(ValueError, match=f"fitted on a log, so {method} does not apply"):
        getattr(make_ward_model()[0], method)(argument)


def test_env_model_rejects_episode_id():
    with pytest.raises(ValueError, match="episode_id applies to a log"):
        make_blocks_model().explain([], 7)


def test_rule_policy_rejects_normalized_observations():
    env = gym.make("LogicBlocksWorld-v0")
    policy = make_blocks_model().policy(env, "rules")
    with pytest.raises(ValueError, match="VecNormalize"):
        evaluate_policy(policy, VecNormalize(VecMonitor(DummyVecEnv([lambda: env]))), 1)
