import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3 import PPO
from stable_baselines3.common import env_checker
from stable_baselines3.common.vec_env import DummyVecEnv

import logic_envs  # noqa: F401
from benchmarks.plan_validator import validate_plan
from benchmarks.strips_domains import DOMAINS, GRIPPER, write_problems
from logic_envs.pddl.structures import format_fact
from logic_reward import LogicAIRL, LogicPolicy, LogicRewardNet, fit_problems


def make_env(directory, name, sizes, **options):
    write_problems(directory / "problems", name, sizes)
    return gym.make("LogicPDDL-v0", problems=directory / "problems", **options)


@pytest.mark.filterwarnings("ignore:.*unconventional shape")
@pytest.mark.parametrize("name", DOMAINS)
def test_env_passes_checkers_and_random_play_gives_valid_plan(tmp_path, name):
    env = make_env(tmp_path, name, [1, 2], max_steps=10_000, render_mode="ansi").unwrapped
    check_env(env)
    env_checker.check_env(env)
    env = pickle.loads(pickle.dumps(env))
    rng, ground, steps, rewards = np.random.default_rng(0), env.problems[0], [], []
    (observation, info), terminated = env.reset(options={"problem": 0}), False
    while not terminated:
        facts = env.vocabulary.facts(observation[None])
        assert facts.legal[0].tolist() == info["action_mask"].tolist()
        assert not facts["solved"][0]
        action = rng.choice(np.flatnonzero(info["action_mask"]))
        observation, reward, terminated, _, info = env.step(action)
        steps.append(ground.actions[action - 1])
        rewards.append(reward)
    validate_plan(tmp_path / "domain.pddl", ground.problem.source.path, map(format_fact, steps))
    assert info["is_success"] and env.vocabulary.facts(observation[None])["solved"][0]
    assert sum(rewards) == -ground.problem.compute_cost(steps)


def test_dead_end_terminates_with_remaining_cost(tmp_path):
    write_problems(tmp_path / "problems", "gripper", [1])
    # A ball that is dropped can no longer be picked up.
    (tmp_path / "domain.pddl").write_text(
        GRIPPER.replace("(FREE ?GRIPPER) (NOT", "(NOT (BALL ?OBJ)) (NOT")
    )
    env = gym.make("LogicPDDL-v0", problems=tmp_path / "problems", max_steps=10).unwrapped
    env.reset()
    actions, [(_, room)] = env.problems[0].actions, env.problems[0].problem.init["at"]
    steps = [("move", ("r0", room)), ("pick", ("b0", room, "left")), ("drop", ("b0", room, "left"))]
    results = [env.step(actions.index(step) + 1) for step in steps]
    assert [result[1:3] for result in results] == [(-1, False), (-1, False), (-8, True)]
    assert not results[-1][4]["is_success"]


def test_predicates_read_parameters_of_ground_actions(tmp_path):
    env = make_env(tmp_path, "gripper", [3]).unwrapped
    facts, ground = env.vocabulary.facts(env.reset()[0][None]), env.problems[0]
    goals = {goal.arguments for goal in ground.problem.goal}
    for name, rows in (
        ("at[obj room]", ground.problem.init["at"]),
        ("unachieved at[obj room]", goals),
    ):
        expected = [action != "move" and row[:2] in rows for action, row in ground.actions]
        assert any(expected) and facts[name][0].tolist() == expected


def test_logic_airl_learns_from_planning_policy(tmp_path):
    env = make_env(tmp_path, "gripper", [2] * 8)
    model = fit_problems(tmp_path / "problems")
    for path in sorted((tmp_path / "problems").iterdir()):
        path.with_suffix(".plan").write_text("\n".join(model.solve(path)))
    demonstrations = env.unwrapped.read_demonstrations(tmp_path / "problems")
    first = demonstrations[0]
    assert model.policy(env).predict(first.obs[0])[0] == first.acts[0]
    venv = DummyVecEnv([lambda: env])
    net = LogicRewardNet.from_env(venv)
    ppo = PPO(
        LogicPolicy,
        venv,
        policy_kwargs={"vocabulary": net.vocabulary},
        gamma=0.0,
        n_steps=64,
        n_epochs=1,
        seed=0,
    )
    trainer = LogicAIRL(demonstrations=demonstrations, venv=venv, gen_algo=ppo, reward_net=net)
    trainer.train(64)
    assert "at[obj room]" in str(trainer.rules)
