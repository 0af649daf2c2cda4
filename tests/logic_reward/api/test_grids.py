"""`fit` needs no vocabulary in a MiniGrid env, or to compare the features of an observation."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from minigrid.wrappers import FullyObsWrapper, ImgObsWrapper

import logic_reward
from benchmarks.agents import compute_mean_return, record_trajectories
from benchmarks.grid_tasks import GridPlanner, is_at_goal, make_grid_env, select_shortest_queue
from benchmarks.grids import FACTORED_TASKS, measure_factored_task
from benchmarks.snippets import read_python_blocks, run_blocks
from logic_reward.api.evaluation import make_actor
from logic_reward.data.trajectories.preparation import prepare_inputs


def test_door_key_rules_solve_larger_grid_after_loading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logic_reward, "fit", partial(logic_reward.fit, timesteps=2048))
    expert = GridPlanner(is_at_goal)
    demos = record_trajectories(partial(make_grid_env, "DoorKey-6x6"), expert, 10, seed=0)
    namespace = run_blocks(read_python_blocks("docs/predicates.md#minigrid"), demos=demos)
    actor = make_actor(namespace["policy"])
    assert compute_mean_return(partial(make_grid_env, "DoorKey-16x16"), actor, count=5) > 0.9
    with pytest.raises(ValueError, match="These rules were learned in"):
        namespace["model"].policy(gym.make("CartPole-v1"))


@pytest.mark.parametrize("wrap", [lambda env: env, FullyObsWrapper], ids=["plain", "full"])
def test_mission_text_is_rejected_with_wrapper_hint(wrap):
    with pytest.raises(ValueError, match=r"env = GridObservation\(env\)"):
        logic_reward.fit([], wrap(gym.make("minigrid:MiniGrid-DoorKey-6x6-v0")))


def test_image_observation_warns_with_wrapper_hint():
    env = ImgObsWrapper(gym.make("minigrid:MiniGrid-Empty-5x5-v0"))
    with pytest.warns(UserWarning, match="GridObservation"), pytest.raises(ValueError, match="no "):
        prepare_inputs(env, [])


def test_comparisons_reproduce_expert_after_loading(tmp_path):
    task = FACTORED_TASKS["Dispatch"]
    measure_factored_task(task, seed=0, quick=True).model.save(tmp_path)
    lengths = np.random.default_rng(0).permuted(np.tile(np.arange(100), (50, 1)), axis=1)[:, :3]
    actions, _ = logic_reward.load(tmp_path).policy(task.make_env(), "rules").predict(lengths)
    np.testing.assert_array_equal(actions, select_shortest_queue(lengths))
