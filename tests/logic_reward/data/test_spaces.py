import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

import logic_envs
import logic_reward
from logic_reward.data.derived import derive_vocabulary
from logic_reward.data.spaces import wrap_in_batch
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.rules.predicates.columns import round_thresholds
from tests.logic_reward.examples import Signals, compute_mean_return, make_bits_env, run_episodes

DICT = spaces.Dict(level=spaces.Box(-1, 1, (1,)), mode=spaces.Discrete(3))
CASES = {
    "Box": (spaces.Box(-1, 1, (2,)), lambda x: int(x[1] > 0), ["a", "b"], {"b > 0"}),
    "Discrete": (spaces.Discrete(5, start=1), lambda x: int(x == 3), ["room"], {"room = 3"}),
    "MultiBinary": (spaces.MultiBinary(3), lambda x: int(x[2]), None, {"obs[2]"}),
    "Dict": (
        DICT,
        lambda x: int(x["level"][0] > 0 and x["mode"] == 2),
        None,
        {"level > 0", "mode = 2"},
    ),
}


@pytest.mark.parametrize("kind", CASES)
def test_fit_derives_predicates_from_space(kind, tmp_path):
    space, answer, names, expected = CASES[kind]
    env = Signals(space, answer)
    logic_reward.fit(run_episodes(env, answer, 60), env, feature_names=names, timesteps=8192).save(
        tmp_path
    )
    model = logic_reward.load(tmp_path)
    assert len(model.rules) == 1
    assert {atom.name for atom in model.rules.atoms} == expected
    assert compute_mean_return(model.policy(env), env) == 20
    assert compute_mean_return(model.policy(env, kind="rules"), env) == 20


def test_thresholds_are_round_and_cover_the_values():
    assert round_thresholds(np.array([1, 2, 2, 5])) == [1, 4]
    assert round_thresholds(np.full(9, 3.0)) == []
    values = np.random.default_rng(0).normal(37.2, 0.8, 5000)
    thresholds = round_thresholds(values)
    assert 37 in thresholds
    assert all(round(threshold, 2) == threshold for threshold in thresholds)
    assert np.diff(np.searchsorted(np.sort(values), thresholds)).max() < 0.14 * len(values)


def test_binned_actions_map_to_nearest_bin():
    env = gym.make("Pendulum-v1")
    observations = np.zeros((4, 3), dtype=np.float32)
    demos = [logic_envs.Episode(observations, np.array([[-9.0], [0.4], [1.6]]), np.zeros(3), False)]
    binned = logic_reward.BinnedActions(env, bins=5)
    assert binned.values[:, 0].tolist() == [-2, -1, 0, 1, 2]
    assert prepare_inputs(binned, binned.bin_demonstrations(demos)).decisions.batches[
        0
    ].actions.tolist() == [0, 2, 4]
    env.reset(seed=0)
    expected = env.step(np.array([1], dtype=np.float32))[0]
    binned.reset(seed=0)
    assert np.array_equal(binned.step(3)[0], expected)


@pytest.mark.parametrize(
    ("env", "arguments", "message"),
    [
        (make_bits_env(), {"feature_names": ["a", "b"]}, "feature_names must be 3 different names"),
        (make_bits_env(), {"action_names": ["a", "a"]}, "action_names must be 2 different names"),
        (make_bits_env(), {"predicates": "full"}, "names a vocabulary of the logic_envs suite"),
        (gym.make("LogicSorting-v0"), {"feature_names": ["a"]}, "has its own predicates"),
        (Signals(spaces.Text(3), len), {}, "FlattenObservation"),
        (Signals(spaces.Box(0, 1, (40, 40)), lambda _: 0), {}, "1,600 features"),
    ],
)
def test_invalid_derivation_arguments_raise(env, arguments, message):
    with pytest.raises(ValueError, match=message):
        logic_reward.LogicRewardNet.from_env(env, **arguments)


SCALAR, PAIR = spaces.Box(0, 1, (1,)), spaces.Box(0, 1, (2,))


def get_feature_keys(space, feature_names):
    vocabulary = derive_vocabulary(space, 2, wrap_in_batch(space, space.sample()), feature_names)
    columns = (predicate.label.column for predicate in vocabulary.offered)
    return {column.name: (*column.keys, column.index) for column in columns}


@pytest.mark.parametrize(
    ("space", "expected"),
    [
        ({"speed": SCALAR, "angle": SCALAR}, {"speed": ("speed", 0), "angle": ("angle", 0)}),
        ({"speed": SCALAR, "angle": SCALAR}, {"speed": ("speed", 0), "tilt": ("angle", 0)}),
        ({"speed": SCALAR, "angle": SCALAR}, {"tilt": ("angle", 0), "rate": ("speed", 0)}),
        ({"speed": SCALAR, "at": PAIR}, {"speed": ("speed", 0), "x": ("at", 0), "y": ("at", 1)}),
        (
            {"car": spaces.Dict({"speed": SCALAR, "angle": SCALAR})},
            {"speed": ("car", "speed", 0), "angle": ("car", "angle", 0)},
        ),
    ],
)
def test_feature_name_equal_to_dict_key_labels_that_key(space, expected):
    assert get_feature_keys(spaces.Dict(space), list(expected)) == expected


def test_ambiguous_feature_name_order_raises():
    space = spaces.Dict({"speed": SCALAR, "height": SCALAR, "angle": SCALAR})
    with pytest.raises(ValueError, match="in the space's order: angle, height, speed"):
        get_feature_keys(space, ["speed", "altitude", "tilt"])


def test_observation_outside_discrete_space_raises():
    episodes = [logic_envs.Episode(np.array([0, 40, 41]), np.zeros(2), np.zeros(2), False)]
    with pytest.raises(ValueError, match=r"step 1: the observation holds 40 .*Discrete\(16\)"):
        prepare_inputs(gym.make("FrozenLake-v1"), episodes)
