import json
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest

from logic_envs import demonstrate, load_episodes, save_episodes

EPISODE = {"instance": {"start": [1, 2, 0]}, "actions": [1, 2], "slipped": [], "terminal": True}
SETTINGS = {"size": [3, 3], "fixed_horizon": False, "slip": 0.0}
VERSION_1 = {
    "format": "logic-envs-episodes",
    "version": 1,
    "env": "LogicSorting-v0",
    "settings": SETTINGS,
    "episodes": [EPISODE],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "episodes.json"


@pytest.mark.parametrize("settings", [{}, {"size": (2, 6), "slip": 0.3, "fixed_horizon": True}])
def test_save_load(env_id, settings, path):
    env = gym.make(env_id, **settings)
    episodes = demonstrate(env, 8, noise=0.4) + demonstrate(env, 2, expert=lambda _: 1)
    save_episodes(path, env, episodes)
    loaded_env, loaded = load_episodes(path)
    assert (loaded_env.spec.id, loaded_env.unwrapped.setup) == (env_id, env.unwrapped.setup)
    np.testing.assert_equal(list(map(vars, loaded)), list(map(vars, episodes)))


def test_task_specific_settings_are_saved(path):
    save_episodes(path, gym.make("LogicShortestPath-v0", distance=np.int64(4)), [])
    assert {len(episode) for episode in demonstrate(load_episodes(path)[0], 10)} == {4}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_reads_version_1(path, encoding):
    path.write_text(json.dumps(VERSION_1), encoding)
    _, (episode,) = load_episodes(path)
    assert episode.obs.tolist() == [[3, 1, 2, 0], [3, 2, 1, 0], [3, 0, 1, 2]]
    assert episode.rews.tolist() == [-0.01, 1]


def test_save_requires_overwrite_for_existing_file(path):
    env = gym.make("LogicSorting-v0")
    path.write_text("existing")
    with pytest.raises(FileExistsError, match="already exists"):
        save_episodes(path, env, [])
    assert path.read_text() == "existing"
    save_episodes(path, env, [], overwrite=True)
    assert load_episodes(path)[1] == []


def test_save_rejects_episode_that_does_not_replay(env_id, path):
    env = gym.make(env_id)
    (episode,) = demonstrate(env, 1)
    with pytest.raises(ValueError, match=r"Episode 0 does not belong to env: .* shape"):
        save_episodes(path, gym.make(env_id, size=9), [episode])
    with pytest.raises(ValueError, match="does not reproduce obs"):
        save_episodes(path, env, [replace(episode, acts=0 * episode.acts, terminal=False)])
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": "other"}, "not an episodes file"),
        ({"version": 2}, "version 2.*Upgrade"),
        ({"version": "1"}, "version must be 1"),
        ({"env": "this:LogicSorting-v0"}, "must be one of LogicBlocksWorld-v0"),
        ({"env": "CartPole-v1"}, "env must be one of"),
        ({"settings": SETTINGS | {"render_mode": "human"}}, "settings must have the keys"),
        ({"settings": SETTINGS | {"size": 10**9}}, "size must be"),
        ({"settings": SETTINGS | {"slip": 10**400}}, "slip must be"),
        ({"episodes": None}, "'episodes' is missing"),
        ({"episodes": [EPISODE, 3]}, "Episode 1: 'actions' is missing"),
        ({"episodes": [EPISODE | {"instance": {}}]}, "Missing reset option 'start'"),
        ({"episodes": [EPISODE | {"instance": {"start": [1, 1, 0]}}]}, "more than once"),
        ({"episodes": [EPISODE | {"actions": [1, 99]}]}, "got 99 at index 1"),
        ({"episodes": [EPISODE | {"actions": [1, 2.5]}]}, "list of integers"),
        ({"episodes": [EPISODE | {"actions": [1]}]}, "do not end at the goal"),
        ({"episodes": [EPISODE | {"actions": [1, 2, 0]}]}, "after 2 of 3 actions"),
        ({"episodes": [EPISODE | {"slipped": [0]}]}, "cannot have slipped"),
    ],
)
def test_invalid_content_is_rejected(path, change, message):
    path.write_text(json.dumps(VERSION_1 | change))
    with pytest.raises(ValueError, match=f"Cannot load .*episodes.json: .*{message}"):
        load_episodes(path)


@pytest.mark.parametrize("data", [b"", json.dumps(VERSION_1).encode()[:-9], b"\x80\x04\x95"])
def test_invalid_json_is_rejected(path, data):
    path.write_bytes(data)
    with pytest.raises(ValueError, match="damaged, or not JSON"):
        load_episodes(path)
