import pickle

import gymnasium as gym
import numpy as np
import pytest

import logic_envs
from logic_envs.shortest_path import dynamics

PATH = {"edges": [(0, 1), (2, 1)], "source": 0, "target": 2}


@pytest.mark.parametrize("size", [10, 40, 80])
def test_distance_can_be_fixed(size):
    env = pickle.loads(pickle.dumps(gym.make("LogicShortestPath-v0", size=size, distance=4)))
    assert {len(episode) for episode in logic_envs.demonstrate(env, 50)} == {4}


@pytest.mark.parametrize(("size", "max_distance"), [(4, 3), (7, 5)])
def test_distance_is_uniform_by_default(size, max_distance):
    episodes = logic_envs.demonstrate(gym.make("LogicShortestPath-v0", size=size), 1000)
    frequencies = np.bincount([len(episode) for episode in episodes])[1:] / 1000
    assert frequencies == pytest.approx([1 / max_distance] * max_distance, abs=0.045)


def test_edges_are_symmetric_k_nearest_neighbours():
    episodes = logic_envs.demonstrate(gym.make("LogicShortestPath-v0", size=20, distance=1), 200)
    edges = dynamics.get_adjacency(np.array([episode.obs[0] for episode in episodes]))
    assert np.array_equal(edges, edges.transpose(0, 2, 1))
    assert not edges.diagonal(axis1=1, axis2=2).any()
    assert set(edges.sum(axis=2).min(axis=1)) == {1, 2, 3, 4, 5, 6}


def test_reset_options_set_observation():
    observation, _ = gym.make("LogicShortestPath-v0", size=3).reset(options=PATH)
    assert observation.tolist() == [3, 0, 2, 0, 1, 0, 1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"edges": [(0, 1)]}, "No path leads from source 0 to target 2"),
        ({"edges": [(0, 3)]}, "two different nodes"),
        ({"edges": [(1, 1)]}, "two different nodes"),
        ({"edges": [(0, 1, 2)]}, "two different nodes"),
        ({"edges": 3}, "list of pairs"),
        ({"target": 3}, "target must be an integer from 0 to 2"),
    ],
)
def test_invalid_instance_is_rejected(change, message):
    with pytest.raises(ValueError, match=message):
        gym.make("LogicShortestPath-v0", size=3).reset(options=PATH | change)


@pytest.mark.parametrize(("size", "distance"), [(4, 4), ((3, 9), 3), (20, 6), (8, 0)])
def test_invalid_distance_is_rejected(size, distance):
    with pytest.raises(ValueError, match="distance must be"):
        gym.make("LogicShortestPath-v0", size=size, distance=distance)
