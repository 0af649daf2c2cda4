import gymnasium as gym
import pytest


def test_start_values_are_converted_to_ranks():
    observation, _ = gym.make("LogicSorting-v0", size=(2, 4)).reset(options={"start": [50, -7, 9]})
    assert observation.tolist() == [3, 2, 0, 1, 3]


@pytest.mark.parametrize(
    ("start", "message"),
    [([4, 1, 4], "4 more than once"), ([[0, 1, 2]], "flat list"), ("012", "flat list")],
)
def test_invalid_instance_is_rejected(start, message):
    with pytest.raises(ValueError, match=message):
        gym.make("LogicSorting-v0", size=3).reset(options={"start": start})
