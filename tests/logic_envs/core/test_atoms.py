import gymnasium as gym
import pytest

import logic_envs


def test_true_atoms_excludes_padding():
    env = gym.make("LogicBlocksWorld-v0", size=(2, 4))
    observation, _ = env.reset(options={"start": [2, 0], "goal": [0, 1]})
    expected = ["table(0)", "on(1,2)", "on(2,0)", "goal_on(1,0)", "goal_on(2,1)"]
    assert logic_envs.true_atoms(env, observation, "primitive") == expected


def test_atom_without_arguments_is_its_name():
    assert "solved" in logic_envs.true_atoms(gym.make("LogicSorting-v0", size=2), [2, 0, 1])


@pytest.mark.parametrize(
    ("observation", "message"),
    [
        ([2, 0, 0], r"shape \(5,\), got \(3,\)"),
        ([2, 2, 1, 0, 0], "form a cycle"),
        ([2, 7, 0, 0, 0], "not a valid state"),
        ([0, 0, 0, 0, 0], "not a valid state"),
        ([2, 0.5, 0, 0, 0], "not a valid state"),
    ],
)
def test_invalid_observation_is_rejected(observation, message):
    with pytest.raises(ValueError, match=message):
        logic_envs.true_atoms(gym.make("LogicBlocksWorld-v0", size=2), observation)
