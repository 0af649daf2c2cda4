from dataclasses import asdict, replace

import gymnasium as gym
import numpy as np
import pytest
from imitation.data import rollout, serialize
from imitation.data.types import Trajectory
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv

import logic_envs
import logic_reward
from logic_reward.api.episodes import read_model_decisions
from logic_reward.data.signature import compute_signature
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.data.trajectories.reader import read_trajectories
from logic_reward.data.wrappers import find_time_limit
from logic_reward.rules.tree import Tree
from tests.logic_reward.examples import run_episodes


class RandomWalk(gym.Env):
    """Terminates at position 3. Action 1 moves forward, and action 0 stays."""

    observation_space, action_space = gym.spaces.Box(0, 4, (1,)), gym.spaces.Discrete(2)

    def __init__(self, time_limits=(), noise=0.0, goal=3):
        self.time_limits, self.noise, self.goal = time_limits, noise, goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position = self.step_count = 0
        self.time_limit = self.np_random.choice(self.time_limits) if self.time_limits else np.inf
        return self.get_observation(), {}

    def step(self, action):
        self.position, self.step_count = min(self.position + action, 3), self.step_count + 1
        truncated = bool(self.step_count >= self.time_limit)
        return self.get_observation(), 0.0, bool(self.position == self.goal), truncated, {}

    def get_observation(self):
        return np.float32([self.position + self.noise * self.np_random.random()])


def record_episodes(env, forward_probability=0.5):
    rng = np.random.default_rng(0)
    return run_episodes(env, lambda _: rng.random() < forward_probability, 100)


def merge_end_flags(episodes):
    """Return the episodes as `imitation`'s `rollout` does."""
    return [Trajectory(episode.obs, episode.acts, None, terminal=True) for episode in episodes]


def get_terminations(decisions):
    (group,) = decisions.batches
    return (np.bincount(group.episode, group.terminated) > 0).tolist()


def read_terminations(env, demonstrations):
    return get_terminations(prepare_inputs(env, demonstrations, require_endings=True).decisions)


def save_dataset(trajectories, directory):
    serialize.save(directory / "demos", trajectories)
    return directory / "demos"


def split_into_batches(trajectories):
    fields = asdict(rollout.flatten_trajectories(trajectories))
    starts = range(0, len(fields["acts"]), 32)
    return [{key: array[start : start + 32] for key, array in fields.items()} for start in starts]


FORMATS = {
    "trajectories": lambda trajectories, _: trajectories,
    "transitions": lambda trajectories, _: rollout.flatten_trajectories(trajectories),
    "batches": lambda trajectories, _: split_into_batches(trajectories),
    "path": save_dataset,
    "dataset": lambda trajectories, path: serialize.load(save_dataset(trajectories, path)),
}
ENVS = {
    "TimeLimit": lambda: gym.wrappers.TimeLimit(RandomWalk(), 5),
    "VecEnv": lambda: DummyVecEnv([lambda: gym.wrappers.TimeLimit(RandomWalk(), 5)]),
    "own limit": lambda: RandomWalk([5]),
    "own limit under a longer TimeLimit": lambda: gym.wrappers.TimeLimit(RandomWalk([5]), 50),
    "limit only during recording": RandomWalk,
}
EPISODES = record_episodes(RandomWalk([5]))
EXPECTED = [episode.terminal for episode in EPISODES]


@pytest.mark.parametrize("name", ENVS)
def test_time_limit_is_separated_from_termination(name):
    outcomes_at_limit = {episode.terminal for episode in EPISODES if len(episode) == 5}
    assert outcomes_at_limit == {True, False}
    assert read_terminations(ENVS[name](), merge_end_flags(EPISODES)) == EXPECTED


@pytest.mark.parametrize("name", FORMATS)
def test_time_limit_is_inferred_in_every_format(name, tmp_path):
    demonstrations = FORMATS[name](merge_end_flags(EPISODES), tmp_path)
    assert read_terminations(RandomWalk([5]), demonstrations) == EXPECTED


@pytest.mark.parametrize("name", FORMATS)
def test_as_trajectories_preserves_terminations(name, tmp_path, monkeypatch):
    monkeypatch.delattr("jsonpickle.decode")
    trajectories = logic_reward.as_trajectories(EPISODES)
    assert [trajectory.terminal for trajectory in trajectories] == EXPECTED
    recordings = read_trajectories(FORMATS[name](trajectories, tmp_path))
    assert [recording.terminated for recording in recordings] == EXPECTED


@pytest.mark.parametrize("exclude_infos", [True, False])
def test_imitation_rollout_keeps_terminations(exclude_infos):
    rng, venv = np.random.default_rng(0), ENVS["VecEnv"]()
    venv.action_space.seed(0)
    trajectories = rollout.rollout(
        None, venv, rollout.make_min_episodes(50), rng, unwrap=False, exclude_infos=exclude_infos
    )
    expected = [trajectory.obs[-1, 0] == 3 for trajectory in trajectories]
    assert read_terminations(venv, trajectories) == expected


@pytest.mark.parametrize(
    ("env", "forward_probability"),
    [
        (RandomWalk(), 1.0),
        (RandomWalk(noise=0.5), 1.0),
        (RandomWalk(noise=0.5), 0.9),
        (RandomWalk(), 0.2),
        (RandomWalk(noise=0.5), 0.2),
        (gym.wrappers.TimeLimit(RandomWalk(noise=0.5), 500), 0.2),
        (RandomWalk([6], noise=0.5, goal=None), 0.5),
        (RandomWalk([4, 6, 9], noise=0.5, goal=None), 0.5),
        (RandomWalk([3, 4, 6]), 0.5),
    ],
)
def test_inferred_terminations_match_env(env, forward_probability):
    episodes = record_episodes(env, forward_probability)
    expected = [episode.terminal for episode in episodes]
    assert read_terminations(env, merge_end_flags(episodes)) == expected


@pytest.mark.parametrize("time_limit", [20, 500])
def test_continuous_states_separate_termination_from_recording_limit(time_limit):
    episodes = record_episodes(gym.make("CartPole-v1", max_episode_steps=20))
    assert {episode.terminal for episode in episodes if len(episode) == 20} == {True, False}
    env = gym.make("CartPole-v1", max_episode_steps=time_limit)
    expected = [episode.terminal for episode in episodes]
    assert read_terminations(env, merge_end_flags(episodes)) == expected


def test_state_indices_are_not_read_as_bounds():
    # Index 11 is a hole, and 13 is not. No episode continues from either.
    paths = [[0, 11]] * 3 + [[0, 4, 13]]
    trajectories = [
        Trajectory(np.array(path), np.zeros(len(path) - 1), None, True) for path in paths
    ]
    env = gym.make("FrozenLake-v1", max_episode_steps=2)
    assert read_terminations(env, trajectories) == [True, True, True, False]


def test_few_episodes_at_recording_limit_are_truncated():
    env = gym.make("CartPole-v1", max_episode_steps=120)
    episodes = run_episodes(env, lambda state: state @ [0.1, 0.3, 4, 1] > 0, 3)
    assert read_terminations(gym.make("CartPole-v1"), merge_end_flags(episodes)) == [False] * 3


def test_shuffled_transitions_keep_terminations():
    shuffled = shuffle_transitions(EPISODES)
    (group,) = prepare_inputs(RandomWalk([5]), shuffled, require_endings=True).decisions.batches
    assert np.array_equal(group.terminated, shuffled["next_obs"][:, 0] == 3)


class RandomTermination(RandomWalk):
    def step(self, action):
        observation, _, _, truncated, info = super().step(action)
        return observation, 0.0, bool(self.np_random.random() < 0.2), truncated, info


def shuffle_transitions(episodes):
    fields = asdict(rollout.flatten_trajectories(merge_end_flags(episodes)))
    order = np.random.default_rng(0).permutation(len(fields["acts"]))
    return {key: array[order] for key, array in fields.items()}


def make_env_without_step():
    env = gym.Env()
    env.observation_space, env.action_space = RandomWalk.observation_space, RandomWalk.action_space
    return env


@pytest.mark.parametrize("make_env", [RandomTermination, make_env_without_step])
def test_shuffled_random_terminations_are_kept_without_time_limit(make_env):
    shuffled = shuffle_transitions(record_episodes(RandomTermination()))
    (group,) = prepare_inputs(make_env(), shuffled, require_endings=True).decisions.batches
    assert np.array_equal(group.terminated, shuffled["dones"])


def test_shuffled_random_terminations_are_ambiguous_under_time_limit():
    env = RandomTermination([5])
    with pytest.raises(ValueError, match="may have terminated"):
        read_terminations(env, shuffle_transitions(record_episodes(env)))


def test_flag_that_excludes_truncation_is_trusted():
    env = RandomWalk([5], noise=0.5)
    episodes = record_episodes(env)
    trajectories = [Trajectory(item.obs, item.acts, None, item.terminal) for item in episodes]
    assert read_terminations(env, trajectories) == [episode.terminal for episode in episodes]


def test_ambiguous_end_flags_raise_only_when_required():
    env = RandomWalk([3, 4, 6], noise=0.5)
    trajectories = merge_end_flags(record_episodes(env))
    with pytest.raises(ValueError, match=r"Episode 0 may have terminated .*exclude_infos=False"):
        read_terminations(env, trajectories)
    assert not any(get_terminations(prepare_inputs(env, trajectories).decisions))


@pytest.mark.parametrize("has_horizon", [True, False])
def test_model_infers_time_limit_without_env(has_horizon):
    env, trajectories = RandomWalk([5]), merge_end_flags(EPISODES)
    prepared = prepare_inputs(env, trajectories)
    about = {"horizon": asdict(prepared.horizon)} if has_horizon else {}
    signature = compute_signature(env, prepared.vocabulary)
    model = logic_reward.Model(prepared.vocabulary, ((1.0, Tree((), ())),), signature, about=about)
    assert get_terminations(read_model_decisions(model, trajectories)) == EXPECTED
    terminated = merge_end_flags(record_episodes(env, 1.0))
    assert all(get_terminations(read_model_decisions(model, terminated)))


@pytest.mark.parametrize("fixed_horizon", [True, False])
def test_suite_terminations_are_read_from_goal(fixed_horizon):
    env = gym.make("LogicBlocksWorld-v0", size=(3, 5), fixed_horizon=fixed_horizon)
    episodes = logic_envs.demonstrate(env, 40, noise=0.8)
    expected = [episode.terminal for episode in episodes]
    assert set(expected) == {False, not fixed_horizon}
    assert read_terminations(env, merge_end_flags(episodes)) == expected
    model = logic_reward.Model(logic_envs.vocabulary(env), ((1.0, Tree((), ())),), "")
    model = replace(model, about={"env": "LogicBlocksWorld-v0"})
    assert get_terminations(read_model_decisions(model, merge_end_flags(episodes))) == expected


def test_env_without_step_uses_demonstrations_alone():
    assert read_terminations(make_env_without_step(), merge_end_flags(EPISODES)) == EXPECTED


@pytest.mark.parametrize(("name", "expected"), [("TimeLimit", 5), ("own limit", None)])
def test_time_limit_is_found_in_worker_process(name, expected):
    venv = SubprocVecEnv([ENVS[name]], start_method="fork")
    assert find_time_limit(venv) == expected
    assert venv.reset().shape == (1, 1)
    venv.close()
