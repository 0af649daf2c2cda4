from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.core.soft import soft_expert
from logic_reward.data.trajectories.preparation import read_env_decisions
from logic_reward.reward.likelihood import SoftBellman
from logic_reward.reward.linear import build_state_basis
from logic_reward.reward.transition_batch import TransitionBatch
from logic_reward.reward.transitions.simulated import SimulatedModel

ENV_ID = "LogicBlocksWorld-v0"


@pytest.fixture(scope="module")
def env():
    return gym.make(ENV_ID, size=3, slip=0.25)


@pytest.fixture(scope="module")
def batch(env):
    demos = logic_envs.demonstrate(env, 300, expert="soft")
    return TransitionBatch(
        read_env_decisions(env, demos, logic_envs.vocabulary(env)).batches[0], None, 0.9, seed=0
    )


def test_action_noise_is_estimated_from_transitions(batch):
    assert SimulatedModel.fit(batch, ENV_ID).slip == pytest.approx(0.25, abs=0.04)


def test_aggregated_mdp_matches_value_iteration(env, batch):
    full_mdp, expert = (
        replace(SimulatedModel.fit(batch, ENV_ID), slip=0.25).tabular_model.mdp,
        soft_expert(env),
    )
    mdp = full_mdp.aggregate_states()
    rewards = expert.reward(mdp.facts.observations[mdp.legal.state], mdp.legal.action)
    table = expert.log_policy(batch.group.facts.observations)
    assert len(mdp.facts) < len(full_mdp.facts) / 4
    assert mdp.solve_policy(rewards, 0.9)[mdp.taken] == pytest.approx(
        table[np.arange(len(batch)), batch.group.actions], abs=1e-7
    )


def test_gradient_matches_finite_differences(batch):
    mdp = SimulatedModel.fit(batch, ENV_ID).tabular_model.mdp.aggregate_states()
    basis = build_state_basis(mdp, "rules")
    likelihood = SoftBellman(mdp, basis, np.ones(len(batch)), 0.9)
    scores, *directions = np.random.default_rng(0).normal(size=(3, len(basis.patterns)))

    def compute_log_likelihood(scores):
        return mdp.solve_policy(basis.matrix @ scores, 0.9)[mdp.taken].sum()

    expected = [
        (compute_log_likelihood(scores + step) - compute_log_likelihood(scores - step)) / 2e-3
        for step in 1e-3 * np.array(directions)
    ]
    jacobian, residuals = likelihood.expand_loss(mdp.solve_policy(basis.matrix @ scores, 0.9), 0)
    assert residuals @ (jacobian @ np.transpose(directions)) == pytest.approx(expected, rel=1e-3)
    assert directions @ (jacobian.T @ residuals) == pytest.approx(expected, rel=1e-3)
