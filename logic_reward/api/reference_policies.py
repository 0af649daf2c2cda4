"""The policies that rules are compared with: an expert, and a uniformly random policy."""

from __future__ import annotations

import inspect
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.vector.utils import batch_space, iterate

from logic_envs import Vocabulary, soft_expert
from logic_envs.core.options import describe_value
from logic_envs.core.task import SOFT, WAIT, Actor
from logic_reward.api.episode_runner import Predictor
from logic_reward.data.memory import remove_temporal
from logic_reward.data.signature import find_suite_env
from logic_reward.data.spaces import convert_to_dict
from logic_reward.rules.predicates.columns import OBSERVATION
from logic_reward.rules.predicates.temporal import list_temporal

if TYPE_CHECKING:
    from logic_reward.data.envs import AnyEnv


def make_random_predictor(env: AnyEnv, vocabulary: Vocabulary, seed: int) -> Predictor:
    """Return a policy that samples uniformly from the legal actions."""
    from logic_reward.data.trajectories.actors import make_random_actor

    return _ignore_state(make_random_actor(env, vocabulary, seed))


def resolve_expert(env: AnyEnv, expert: Any, vocabulary: Vocabulary, seed: int) -> Predictor:
    """Return the policy of a suite expert's name, an object with `predict`, or a function."""
    if isinstance(expert, str):
        return _ignore_state(_make_suite_expert(env, expert, np.random.default_rng(seed)))
    from logic_reward.data.trajectories.actors import make_expert_predictor

    if not hasattr(expert, "predict"):
        expert = wrap_function(env, expert)
    return make_expert_predictor(env, expert, vocabulary)


def make_labeller(env: AnyEnv, expert: Any, vocabulary: Vocabulary, seed: int) -> Actor | None:
    """Return a function from one episode's observations to the actions of `expert`, if given."""
    if expert is None:
        return None
    predict = resolve_expert(env, expert, remove_temporal(vocabulary), seed)
    has_registers = bool(list_temporal(vocabulary))

    def label_episode(observations: np.ndarray) -> np.ndarray:
        observations = observations[OBSERVATION] if has_registers else observations
        actions, state = predict(
            convert_to_dict(observations), None, np.ones(len(observations), bool)
        )
        if state is None:
            return actions
        # A recurrent expert must see the episode in order.
        labels, state = [], None
        for step, row in enumerate(observations[:, None]):
            action, state = predict(convert_to_dict(row), state, np.array([step == 0]))
            labels.append(action)
        return np.concatenate(labels)

    return label_episode


def _ignore_state(act: Actor) -> Predictor:
    return lambda observations, state, episode_start: (act(observations), None)


def _make_suite_expert(env: AnyEnv, name: str, rng: np.random.Generator) -> Actor:
    if (suite_env := find_suite_env(env)) is None:
        raise ValueError(
            f"expert={name!r} names an expert of the logic_envs suite. For this env, pass an "
            "agent with a predict method, or a function from observation to action."
        )
    task = suite_env.task
    act = soft_expert(suite_env).make_actor(rng) if name.lower() == SOFT else task.expert(name)(rng)

    def select_actions(states: np.ndarray) -> np.ndarray:
        # The experts are undefined at the goal, where a fixed-horizon episode continues.
        actions, unsolved = np.full(len(states), WAIT), ~task.solved(states)
        if unsolved.any():
            actions[unsolved] = act(states[unsolved])
        return actions

    return select_actions


def wrap_function(env: AnyEnv, function: Any) -> SimpleNamespace:
    """Give `predict` to a function of one observation, or to an `imitation` policy callable."""
    if not callable(function):
        raise TypeError(
            "expert must be an agent with a predict method, a function or the name of a suite "
            f"expert, got {describe_value(function)}."
        )
    parameters = list(inspect.signature(function).parameters.values())[1:]
    is_batched = [parameter.name for parameter in parameters[:1]] in (["state"], ["states"]) or any(
        parameter.default is parameter.empty and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        for parameter in parameters
    )

    batched_space = batch_space(env.observation_space)

    def predict(
        observations: Any, state: Any, episode_start: np.ndarray, deterministic: bool
    ) -> tuple[Any, Any]:
        if is_batched:
            return function(observations, state, episode_start)
        return np.array([function(row) for row in iterate(batched_space, observations)]), None

    return SimpleNamespace(predict=predict)
