"""A tree whose episodes fail is repaired with labels for the states that they visit."""

from unittest import mock

import gymnasium as gym
import numpy as np
import pytest

import logic_reward
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.data.trajectories.reader import Trajectory
from logic_reward.objectives.choice import ChoiceLikelihood
from logic_reward.rules.evaluate import score_actions
from logic_reward.search.config import Constraints
from logic_reward.search.evaluator import CandidateEvaluator
from logic_reward.search.local_search import search_rules
from logic_reward.selection.config import ROLLOUT_CONFIG
from logic_reward.selection.recovery_paths import RecoveryGraph
from logic_reward.selection.rollout import select_by_rollout
from logic_reward.selection.rollout_evaluator import RolloutEvaluator

# Each of 12 rooms has 4 doors, and only this one leads on.
DOORS = np.array([2, 0, 3, 1, 1, 3, 0, 2, 3, 1, 0, 2])


@pytest.fixture(autouse=True)
def use_small_budget():
    with mock.patch.dict(vars(ROLLOUT_CONFIG), max_rounds=4, labelling_steps=768):
        yield


class RoomsEnv(gym.Env):
    """Starts in any room, and terminates beyond the last. Every reward is NaN."""

    observation_space, action_space = gym.spaces.MultiDiscrete([4, 4]), gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.room, self.steps = self.np_random.integers(len(DOORS)), 0
        return encode_rooms(self.room), {}

    def step(self, action):
        self.room, self.steps = self.room + (action == DOORS[self.room]), self.steps + 1
        return encode_rooms(self.room), np.nan, bool(self.room == len(DOORS)), self.steps == 40, {}


def encode_rooms(rooms):
    return np.stack(np.divmod(rooms, 4), axis=-1)


ROOMS = encode_rooms(np.arange(len(DOORS)))


def make_episode(rooms, actions):
    is_terminal = rooms[-1] == len(DOORS)
    return Trajectory(encode_rooms(np.array(rooms)), np.array(actions), is_terminal, is_terminal)


def make_demonstrations(first_room):
    starts = [*range(first_room, len(DOORS))] * 3
    return [make_episode(range(start, len(DOORS) + 1), DOORS[start:]) for start in starts]


def select_tree(max_rules):
    dataset = prepare_inputs(RoomsEnv(), make_demonstrations(3)).decisions
    evaluator = CandidateEvaluator(dataset, ChoiceLikelihood(), Constraints(max_rules=2))
    rollouts, rng = RolloutEvaluator(RoomsEnv(), dataset, 0), np.random.default_rng(0)
    tree = select_by_rollout(evaluator, search_rules(evaluator), rollouts, rng, max_rules)
    return tree, score_actions(tree, dataset.vocabulary.facts(ROOMS)).argmax(axis=1)


def test_recovery_path_is_shortest_to_end_of_demonstration():
    graph = RecoveryGraph(prepare_inputs(RoomsEnv(), make_demonstrations(8)).decisions)
    # From room 0, room 8 is 1 step away and 4 from the end, and room 11 is 2 away and 1 from it.
    explored = [make_episode([0, 8], [1]), make_episode([0, 1, 11], [2, 3])]
    graph.add_episodes([*explored, make_episode([5, 12], [0])])
    labels = graph.label_paths([make_episode([0, 0], [0]), make_episode([5, 5], [1])])
    assert [(state.tolist(), action) for state, action in labels] == [([[0, 0]], 2), ([[0, 1]], 3)]


def test_undemonstrated_states_lead_back_to_demonstrated_ones():
    np.testing.assert_array_equal(select_tree(32)[1], DOORS)


def test_env_without_step_is_not_run():
    env = gym.Env()
    env.observation_space, env.action_space = RoomsEnv.observation_space, RoomsEnv.action_space
    dataset = prepare_inputs(RoomsEnv(), make_demonstrations(3)).decisions
    evaluator = CandidateEvaluator(dataset, ChoiceLikelihood(), Constraints(max_rules=2))
    fitted, rng = search_rules(evaluator), np.random.default_rng(0)
    tree = select_by_rollout(evaluator, fitted, RolloutEvaluator(env, dataset, 0), rng, 32)
    assert set(tree.rules) == set(fitted.rules)


def test_expert_is_queried_where_threshold_rules_fail():
    queried = set()

    def select_door(observation):
        queried.add(room := int(observation @ [4, 1]))
        return DOORS[room]

    options = {"timesteps": 2048, "memory": False, "linear": False, "progress_bar": False}
    model = logic_reward.fit(make_demonstrations(3), RoomsEnv(), expert=select_door, **options)
    actions, _ = model.policy(RoomsEnv(), "rules").predict(ROOMS)
    assert queried & {0, 1, 2}
    assert "The first rules failed" in str(model)
    np.testing.assert_array_equal(actions, DOORS)


def test_failing_tree_grows_only_if_allowed():
    assert len(select_tree(None)[0]) <= 2
