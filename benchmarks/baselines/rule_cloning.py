"""Behaviour cloning with rules, the baseline for reward transfer."""

import gymnasium as gym

import logic_envs
from logic_reward.data.trajectories.preparation import read_env_decisions
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.tree import Tree
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules


def fit_cloning_rules(demonstrations: object, env: gym.Env) -> Tree:
    """Fit strategy rules by maximum likelihood, as in the warm start of `fit`."""
    decisions = read_env_decisions(env, demonstrations, logic_envs.vocabulary(env))
    evaluator = CandidateEvaluator(decisions, ChoiceLikelihood())
    return evaluator.arrange_tree(evaluator.to_tree(search_rules(evaluator, proposers=())))
