import gymnasium as gym
import numpy as np
import pytest

from logic_envs import demonstrate
from logic_envs.core import demonstrations
from logic_envs.core.task import get_task


def test_episodes_replay_in_the_env(env_id):
    env = gym.make(env_id, size=(3, 7))
    for episode in demonstrate(env, 10, noise=0.5):
        env.reset(options=get_task(env).to_options(episode.obs[0]))
        observations, rewards, terminated, truncated, _ = zip(
            *map(env.step, episode.acts), strict=True
        )
        np.testing.assert_equal((episode.obs[1:], episode.rews), (observations, rewards))
        assert (terminated[-1], truncated[-1]) == (episode.terminal, not episode.terminal)


def test_seed_determines_episodes(env_id):
    first, repeated, other = (
        demonstrate(gym.make(env_id), 5, noise=0.2, seed=seed) for seed in (1, 1, 2)
    )
    np.testing.assert_equal(list(map(vars, first)), list(map(vars, repeated)))
    assert not {episode.obs[0].tobytes() for episode in first} & {
        episode.obs[0].tobytes() for episode in other
    }


def test_instances_depend_on_neither_expert_nor_batch(env_id, monkeypatch):
    env = gym.make(env_id, size=(3, 9))
    expected = [episode.obs[0] for episode in demonstrate(env, 12)]
    monkeypatch.setattr(demonstrations, "_PAIRS_PER_BATCH", 1)
    assert np.array_equal(
        [episode.obs[0] for episode in demonstrate(env, 12, expert=lambda _: 0)], expected
    )


def test_noise_takes_uniform_legal_actions_at_its_rate(env_id):
    env = gym.make(env_id, size=10)
    episodes = demonstrate(env, 200, expert=lambda _: 0, noise=0.2)
    actions = np.concatenate([episode.acts for episode in episodes])
    legal = (
        get_task(env)
        .vocabulary.facts(np.concatenate([episode.obs[:-1] for episode in episodes]))
        .legal
    )
    assert legal[np.arange(len(actions)), actions].all()
    expected = 0.2 * np.mean(1 - 1 / legal.sum(axis=1))
    assert np.mean(actions != 0) == pytest.approx(expected, abs=0.02)


def test_fixed_horizon_waits_at_the_goal(env_id):
    env = gym.make(env_id, size=5, fixed_horizon=True)
    for episode in demonstrate(env, 5):
        assert len(episode) == 5 * get_task(env).steps_per_object
        assert (episode.acts[-1], episode.rews[-1], episode.terminal) == (0, 1, False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"episodes": 0}, "episodes must be"),
        ({"noise": 2}, "noise must be"),
        ({"seed": -1}, "seed must be"),
        ({"expert": "oracle"}, "no expert 'oracle'. Valid: "),
        ({"expert": lambda _: -1}, "actions must be integers"),
    ],
)
def test_invalid_arguments_are_rejected(env_id, arguments, message):
    with pytest.raises(ValueError, match=message):
        demonstrate(gym.make(env_id), **arguments)


def test_env_outside_suite_is_rejected():
    with pytest.raises(TypeError, match="logic_envs suite"):
        demonstrate(gym.make("CartPole-v1"))
