"""Compare every task with its reference implementation and its recorded trajectory."""

import hashlib
from itertools import product

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.core.task import get_task
from tests.logic_envs.plain_tasks import REFERENCE_TASKS

# A change to these hashes invalidates published results, and requires a new env version.
TRAJECTORY_HASHES = {
    "LogicBlocksWorld-v0": "e40a278361056b7e",
    "LogicSorting-v0": "09153f7b0df70e3e",
    "LogicShortestPath-v0": "382bf16fa018fc1a",
}


def collect_states(env):
    episodes = logic_envs.demonstrate(env, 25, noise=0.3, seed=1)
    return np.concatenate([episode.obs for episode in episodes])


@pytest.mark.parametrize("fixed_horizon", [False, True])
def test_steps_match_reference_implementation(env_id, fixed_horizon):
    env = gym.make(env_id, size=(2, 6), fixed_horizon=fixed_horizon)
    rng, outcomes = np.random.default_rng(0), set()
    for seed in range(60):
        observation, info = env.reset(seed=seed)
        state, steps, done = REFERENCE_TASKS[env_id](observation), 0, False
        assert not state.solved()
        while not done:
            moves = state.get_legal_successors()
            assert set(np.flatnonzero(info["action_mask"])) == {0, *moves}
            assert np.array_equal(env.unwrapped.action_masks(), info["action_mask"])
            action = rng.choice([0, *moves, rng.integers(env.action_space.n)])
            observation, reward, terminated, truncated, info = env.step(action)
            assert tuple(observation) == moves.get(action, state.observation)
            assert observation in env.observation_space

            state, steps, done = (
                REFERENCE_TASKS[env_id](observation),
                steps + 1,
                terminated or truncated,
            )
            assert reward == (1 if state.solved() else -0.01)
            assert info["is_success"] == state.solved()
            assert terminated == (state.solved() and not fixed_horizon)
            assert truncated == (steps == state.steps_per_object * state.size and not terminated)
        outcomes.add(state.solved())
    assert outcomes == {False, True}


def test_predicates_match_reference_implementation(env_id):
    env = gym.make(env_id, size=(2, 9))
    vocabulary, states = logic_envs.vocabulary(env), collect_states(env)
    facts = vocabulary.facts(states)
    for row, state in enumerate(map(REFERENCE_TASKS[env_id], states)):
        assert list(np.flatnonzero(facts.present[row])) == list(state.objects)
        assert set(np.flatnonzero(facts.legal[row])) == {0, *state.get_legal_successors()}
        for name, predicate in vocabulary.predicates.items():
            for arguments in product(state.objects, repeat=predicate.arity):
                expected = getattr(state, name)(*arguments)
                assert facts[name][row, *arguments] == expected, (name, arguments, states[row])


def test_predicates_are_invariant_to_padding(env_id):
    unpadded, padded = gym.make(env_id, size=6), gym.make(env_id, size=(6, 11))
    for state in collect_states(unpadded)[::3]:
        padded_state, _ = padded.reset(options=get_task(unpadded).to_options(state))
        assert logic_envs.true_atoms(padded, padded_state) == logic_envs.true_atoms(unpadded, state)


@pytest.mark.parametrize(("noise", "slip"), [(0, 0), (0.3, 0.2)])
def test_optimal_expert_takes_shortest_plan_from_any_state(env_id, noise, slip):
    env, rng = gym.make(env_id, size=5, slip=slip), np.random.default_rng(0)
    act = get_task(env).expert("optimal")(rng)
    for seed in range(15):
        observation, done = env.reset(seed=seed)[0], False
        while not done:
            state, (action,) = REFERENCE_TASKS[env_id](observation), act(observation[None])
            next_state = REFERENCE_TASKS[env_id](state.get_successors()[action])
            assert next_state.count_optimal_moves() == state.count_optimal_moves() - 1
            if rng.random() < noise:
                action = rng.choice(list(state.get_successors()))
            observation, _, terminated, truncated, _ = env.step(action)
            done = terminated or truncated


def test_every_expert_solves_every_instance(env_id):
    env = gym.make(env_id, size=(2, 20))
    for expert in get_task(env).experts:
        assert all(episode.terminal for episode in logic_envs.demonstrate(env, 30, expert=expert))


def test_reference_trajectory_is_unchanged(env_id):
    env = gym.make(env_id, size=(3, 7), slip=0.25)
    observation, info = env.reset(seed=2024)
    trace = [observation.tolist()]
    for step in range(300):
        legal = np.flatnonzero(info["action_mask"]).tolist()
        observation, *outcome, info = env.step(legal[7 * step % len(legal)])
        trace.append([legal, observation.tolist(), outcome])
        if any(outcome[1:]):
            observation, info = env.reset()
            trace.append(observation.tolist())
    assert hashlib.sha256(repr(trace).encode()).hexdigest()[:16] == TRAJECTORY_HASHES[env_id]
