"""The MiniGrid adapter agrees with MiniGrid's own objects and dynamics."""

import copy
from collections import deque

import gymnasium as gym
import numpy as np
import pytest
from minigrid.core.world_object import Ball, Door, Key, Lava
from minigrid.wrappers import FullyObsWrapper

from benchmarks.grid_tasks import make_grid_env
from logic_envs.minigrid import GridObservation
from logic_envs.minigrid.predicates import VOCABULARY


def compute_facts(env):
    return VOCABULARY.facts(env.observation(None)[None])


def list_true_predicates(env):
    facts = compute_facts(env)
    return {item.name for item in VOCABULARY.offered if not item.arity and facts[item.name][0]}


def get_pose(world):
    return tuple(map(int, world.agent_pos)), int(world.agent_dir)


def simulate_move(world, pose, action):
    world.agent_pos, world.agent_dir = pose
    world.step(action)
    return get_pose(world)


def compute_distances(world, kind):
    """Return each reachable pose's successors and distance to `kind`, by MiniGrid's `step`."""
    successors, distances, queue = {}, {}, deque([get_pose(world)])
    while queue:
        if (pose := queue.popleft()) in successors:
            continue
        world.agent_pos, world.agent_dir = pose
        under, front = (
            getattr(world.grid.get(*cell), "type", None) for cell in (pose[0], world.front_pos)
        )
        distances[pose] = 0 if (under if kind == "goal" else front) == kind else np.inf
        if under not in ("goal", "lava"):
            successors[pose] = [simulate_move(world, pose, action) for action in range(3)]
            queue += successors[pose]
    for _ in successors:
        for pose, following in successors.items():
            distances[pose] = min(distances[pose], 1 + min(map(distances.get, following)))
    return successors, distances


@pytest.mark.parametrize(
    ("name", "kind"),
    [("LavaGapS6", "goal"), ("DoorKey-8x8", "key"), ("DoorKey-6x6", "goal")],
)
def test_paths_match_search_in_simulator(name, kind):
    env = make_grid_env(name)
    env.reset(seed=1)
    world, observations = env.unwrapped, []
    successors, distances = compute_distances(world, kind)
    for world.agent_pos, world.agent_dir in successors:
        observations.append(env.observation(None))
    facts = VOCABULARY.facts(np.array(observations))
    assert facts[f"closer_to_{kind}"].tolist() == [
        [distances[other] < distances[pose] for other in following]
        for pose, following in successors.items()
    ]
    assert facts[f"{kind}_reachable"].tolist() == [distances[pose] < np.inf for pose in successors]


def test_relations_follow_colors_and_door_states():
    env = make_grid_env("Empty-5x5")
    env.reset(seed=0)
    world = env.unwrapped
    world.mission = "fetch the blue ball"
    world.put_obj(Door("red", is_locked=True), 2, 1)
    world.put_obj(Lava(), 1, 2)
    world.put_obj(Ball("blue"), 3, 1)
    world.carrying = Key("blue")
    locked = {"locked_door_in_front", "locked_door_reachable", "carrying_key"}
    assert list_true_predicates(env) == locked
    world.carrying = Key("red")
    assert list_true_predicates(env) - locked == {
        "carrying_matching_key",
        "unlockable_door_in_front",
        "unlockable_door_reachable",
    }
    reachable = {"carrying_key", "ball_reachable", "mission_object_reachable", "goal_reachable"}
    world.step(world.actions.toggle)
    assert list_true_predicates(env) == reachable | {"open_door_in_front"}
    world.step(world.actions.toggle)
    assert list_true_predicates(env) - reachable == {
        "closed_door_in_front",
        "closed_door_reachable",
    }


@pytest.mark.parametrize("name", ["KeyCorridorS3R1", "Dynamic-Obstacles-5x5"])
def test_observation_matches_minigrid_encoding(name):
    env = make_grid_env(name)
    observation, _ = env.reset(seed=0)
    expected = FullyObsWrapper(copy.deepcopy(env.env)).reset(seed=0)[0]["image"]
    is_agent = observation[..., 8] > 0
    np.testing.assert_array_equal(observation[~is_agent, :3], expected[~is_agent])
    assert observation[is_agent, 8].tolist() == (expected[is_agent, 2] + 1).tolist()
    assert env.step(6)[0] in env.observation_space


def test_wrapper_rejects_other_envs():
    with pytest.raises(TypeError, match="must be a MiniGrid env"):
        GridObservation(gym.make("CartPole-v1"))
