from collections import Counter

import gymnasium as gym
import numpy as np
import pytest

from logic_envs.blocks_world import dynamics, instances


def test_sampled_arrangements_match_expected_distribution():
    states = instances.sample_states(np.random.default_rng(0).spawn(6000), 3, 3)
    # The second block starts a tower with probability 1/2, and the third with 1/2 or 1/3.
    # The 6 single towers, 6 pairs of towers and 1 flat arrangement are uniform within each group.
    probabilities = {1: 1 / 4 / 6, 2: 7 / 12 / 6, 3: 1 / 6}
    for supports in (dynamics.get_supports(states), dynamics.get_goal_supports(states)):
        counts = Counter(map(tuple, supports.tolist()))
        assert len(counts) == 13
        for arrangement, count in counts.items():
            assert count / 6000 == pytest.approx(probabilities[arrangement.count(0)], abs=0.015)


def test_reset_options_set_observation():
    env = gym.make("LogicBlocksWorld-v0", size=(2, 4))
    observation, _ = env.reset(options={"start": [0, 1, 2], "goal": np.array([2, 3, 0])})
    assert observation.tolist() == [3, 0, 1, 2, 0, 2, 3, 0, 0]


@pytest.mark.parametrize(
    ("start", "message"),
    [
        ([0, 0], "start has 2 blocks but goal has 3"),
        ([0, 4, 0], "block 2 stands on 4"),
        ([0, -1, 0], "block 2 stands on -1"),
        ([0, 1, 1], "blocks 2 and 3 both stand on block 1"),
        ([0, 3, 2], r"blocks \[2, 3\] form a cycle"),
        ([1, 0, 0], r"blocks \[1\] form a cycle"),
        ([0, 1.0, 0], "list of integers"),
        ([0, 2**70, 0], "64 bits"),
    ],
)
def test_invalid_instance_is_rejected(start, message):
    with pytest.raises(ValueError, match=message):
        gym.make("LogicBlocksWorld-v0", size=3).reset(options={"start": start, "goal": [0, 0, 0]})
