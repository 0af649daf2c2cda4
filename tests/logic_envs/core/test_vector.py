import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest

from logic_envs.core.sampling import sample_columns
from logic_envs.core.vector import RESETS_IN_SAME_STEP, LogicVectorEnv


def make_vec(env_id, count, **settings):
    if RESETS_IN_SAME_STEP:
        return gym.make_vec(env_id, count, "custom", vector_kwargs=settings)
    return gym.make_vec(env_id, count, **settings)


def unbatch_info(info):
    """Convert a vector info dict to lists, with None for the absent entries."""
    return {
        key: [
            value if is_present else None
            for value, is_present in zip(values, info[f"_{key}"], strict=True)
        ]
        for key, values in info.items()
        if not key.startswith("_") and info[f"_{key}"].any()
    }


@pytest.mark.parametrize(
    "settings",
    [{"size": 3}, {"size": (2, 6), "slip": 0.3}, {"size": (2, 4), "fixed_horizon": True}],
)
def test_vector_env_matches_sync_vector_env(env_id, settings):
    native = make_vec(env_id, 6, **settings)
    singles = gym.vector.SyncVectorEnv([lambda: gym.make(env_id, **settings)] * 6)
    assert isinstance(native, LogicVectorEnv)
    assert native.observation_space == singles.observation_space
    assert native.action_space == singles.action_space

    rng, finished_count = np.random.default_rng(0), 0
    for seed in (11, None, [5, 1, 4, 2, 8, 7]):
        actual, expected = native.reset(seed=seed), singles.reset(seed=seed)
        for _ in range(50):
            np.testing.assert_equal(actual[:-1], expected[:-1])
            np.testing.assert_equal(unbatch_info(actual[-1]), unbatch_info(expected[-1]))
            assert np.array_equal(native.action_masks(), actual[-1]["action_mask"])
            allowed = native.action_masks() | (rng.random((6, 1)) < 0.2)
            actions = sample_columns(allowed, rng.random(6))
            actual, expected = native.step(actions), singles.step(actions)
            finished_count += np.sum(actual[2] | actual[3])
    assert finished_count > 30


def test_reset_options_apply_to_every_row(env_id):
    single = gym.make(env_id).unwrapped
    state, _ = single.reset(seed=3)
    states, _ = make_vec(env_id, 3).reset(options=single.task.to_options(state))
    assert np.array_equal(states, [state] * 3)


def test_reset_mask_resets_only_selected_rows(env_id):
    envs, single = make_vec(env_id, 3), gym.make(env_id)
    before, _ = envs.reset(seed=0)
    after, info = envs.reset(seed=10, options={"reset_mask": np.array([False, True, False])})
    assert np.array_equal(after, [before[0], single.reset(seed=11)[0], before[2]])
    assert info["_action_mask"].tolist() == [False, True, False]
    with pytest.raises(ValueError, match="reset_mask must be 3 booleans"):
        envs.reset(options={"reset_mask": np.array([0, 1, 0])})


def test_reset_seeds_vector_env_rng(env_id):
    envs = make_vec(env_id, 2)
    envs.reset(seed=np.int64(5))
    assert envs.np_random.random() == np.random.default_rng(5).random()


@pytest.mark.skipif(
    RESETS_IN_SAME_STEP, reason="0.29 has these wrappers only in gymnasium.experimental"
)
def test_gymnasium_vector_wrappers_count_episodes():
    wrappers = gym.wrappers.vector
    envs = make_vec("LogicSorting-v0", 2, size=3)
    envs = wrappers.DictInfoToList(wrappers.RecordEpisodeStatistics(envs))
    envs.reset(seed=0)
    infos = [envs.step([0, 0])[-1][0] for _ in range(13)]
    assert [info["episode"]["l"] for info in infos if "episode" in info] == [6, 6]


def test_step_does_not_mutate_actions(env_id):
    envs, actions = make_vec(env_id, 2, size=2), np.ones(2, dtype=np.intp)
    envs.reset(seed=0)
    for _ in range(10):
        envs.step(actions)
    assert actions.tolist() == [1, 1]


def test_copied_vector_envs_step_identically(env_id):
    envs = make_vec(env_id, 3, size=2)
    envs.reset(seed=0)
    runs = [
        [vector_env.step([0, 1, 2])[0] for _ in range(20)]
        for vector_env in (copy.deepcopy(envs), pickle.loads(pickle.dumps(envs)), envs)
    ]
    np.testing.assert_equal(runs[:2], runs[1:])


def test_render_returns_one_frame_per_row(env_id):
    envs, single = make_vec(env_id, 2, render_mode="ansi"), gym.make(env_id, render_mode="ansi")
    envs.reset(seed=0)
    single.reset(seed=1)
    assert envs.render()[1:] == (single.render(),)


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0], "Expected 2 actions"),
        ([[0], [0]], "Expected 2 actions"),
        ([0.0, 1.0], "float64"),
        ([0, -1], "got -1 at index 1"),
        ([9999, 0], "got 9999 at index 0"),
    ],
)
def test_invalid_actions_are_rejected(env_id, actions, message):
    envs = make_vec(env_id, 2)
    envs.reset(seed=0)
    with pytest.raises(ValueError, match=message):
        envs.step(actions)


def test_invalid_calls_are_rejected(env_id):
    with pytest.raises(gym.error.ResetNeeded):
        make_vec(env_id, 2).step([0, 0])
    with pytest.raises(ValueError, match="a list of 2"):
        make_vec(env_id, 2).reset(seed=[1, 2, 3])
    with pytest.raises(ValueError, match="num_envs"):
        make_vec(env_id, 0)
    with pytest.raises(ValueError, match="not 'human'"):
        make_vec(env_id, 2, render_mode="human")


@pytest.mark.skipif(not RESETS_IN_SAME_STEP, reason="only 0.29 drops arguments")
def test_dropped_env_arguments_are_detected(env_id):
    with pytest.raises(ValueError, match=r"vector_kwargs=\{'size': 5\}"):
        gym.make_vec(env_id, 2, "custom", size=5).reset()
