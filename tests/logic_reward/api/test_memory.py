"""Rules that read earlier steps: their selection, policies, text and files."""

import gymnasium as gym
import numpy as np
import pytest
from imitation.data import rollout, types
from stable_baselines3.common.vec_env import DummyVecEnv

import logic_reward
from benchmarks.memory_tasks import (
    SequenceEnv,
    ThermostatEnv,
    TMazeEnv,
    WaypointEnv,
    record_expert,
)
from benchmarks.snippets import read_python_blocks, run_blocks
from logic_reward.data.memory import augment_decisions
from logic_reward.data.memory_env import VecMemory
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.pipelines.memory import add_memory
from logic_reward.rules.predicates.columns import REGISTERS
from logic_reward.rules.predicates.temporal import list_temporal
from logic_reward.search.config import Constraints
from logic_reward.search.pins import add_pinned_predicates, parse_bans

MAZE = TMazeEnv()
MAZE_DEMOS = record_expert(MAZE, 30, 0)


@pytest.fixture(scope="module")
def model():
    namespace = run_blocks(read_python_blocks("docs/predicates.md#memory"))
    assert namespace["reward"] == 1
    return namespace["model"]


def read_decisions(env, demos):
    names = {name: getattr(env.unwrapped, name, None) for name in ("feature_names", "action_names")}
    return prepare_inputs(env, demos, **names).decisions.assign_folds()


def select_names(env, demos, bans=()):
    decisions = read_decisions(env, demos)
    constraints = Constraints(bans=parse_bans(bans, decisions.vocabulary))
    vocabulary = add_memory(decisions, constraints, 0, search=True).vocabulary
    return list(map(str, list_temporal(vocabulary)))


def record_actions(env, select_action, episode_count, max_steps):
    trajectories = []
    for episode in range(episode_count):
        observations, actions, is_done = [env.reset(seed=episode)[0]], [], False
        while not is_done and len(actions) < max_steps:
            actions.append(select_action())
            observation, _, is_done, _, _ = env.step(actions[-1])
            observations.append(observation)
        trajectories.append(
            types.Trajectory(np.array(observations), np.array(actions), None, False)
        )
    return trajectories


def test_registers_match_definitions_in_scan_and_env():
    def make_env():
        return gym.wrappers.TimeLimit(WaypointEnv([[9]], 5), 12)

    rng = np.random.default_rng(0)
    demos = record_actions(make_env(), lambda: rng.integers(2), 20, 12)
    decisions = read_decisions(make_env().unwrapped, demos)
    pin = "left, once (x = 3) then (x = 1), (x ≠ 0 since x = 2), previous action = right"
    vocabulary = add_pinned_predicates(pin, decisions.vocabulary)
    (batch,) = augment_decisions(decisions, vocabulary).batches
    expected = []
    for demo in demos:
        for step in range(12):
            history = "".join(map(str, demo.obs[: step + 1, 0]))
            is_ordered = "1" in history.partition("3")[2]
            is_latched = history.rfind("2") > history.rfind("0")
            expected.append([is_ordered, is_latched, step > 0 and demo.acts[step - 1] == 1])
    actual = np.column_stack([batch.facts[str(label)] for label in list_temporal(vocabulary)])
    assert np.array_equal(actual, expected)
    assert actual.any(axis=0).all()

    venv = VecMemory(DummyVecEnv([make_env] * len(demos)), vocabulary)
    venv.seed(0)
    registers = [venv.reset()[REGISTERS]]
    for actions in batch.actions.reshape(-1, 12).T:
        observations, _, _, infos = venv.step(actions)
        registers.append(observations[REGISTERS])
    scanned = batch.facts.observations[REGISTERS]
    assert np.array_equal(np.stack(registers[:-1], axis=1).reshape(scanned.shape), scanned)
    final = [info["terminal_observation"][REGISTERS] for info in infos]
    assert np.array_equal(final, batch.successors.observations[REGISTERS][11::12])
    assert not registers[-1][:, 2].any()


def test_hysteresis_selects_since_with_true_thresholds():
    env = ThermostatEnv()
    assert select_names(env, record_expert(env, 20, 0)) == [
        "(temperature ≤ 22 since temperature ≤ 18)"
    ]


def test_action_cycle_selects_previous_action():
    env = SequenceEnv()
    assert select_names(env, record_expert(env, 20, 0)) == [f"previous action = {x}" for x in "abc"]


def test_banned_feature_is_not_remembered():
    assert select_names(MAZE, MAZE_DEMOS, bans="cue") == []


def test_slowly_changing_action_gets_no_memory():
    """Here the previous action predicts far better than a forest over the observation."""
    env, rng = SequenceEnv(), np.random.default_rng(0)
    env.observation_space, env.feature_names = gym.spaces.Box(-1, 1, (20,)), None
    paths = np.sin(rng.uniform(0, 7, (30, 1, 20)) + np.linspace(0, 2, 61)[:, None])
    demos = [types.Trajectory(path, (path[:-1].sum(1) > 0) * 1, None, False) for path in paths]
    assert select_names(env, demos) == []


def test_mixture_of_memoryless_strategies_gets_no_memory():
    env = SequenceEnv()
    demos = [
        types.Trajectory(demo.obs, np.full_like(demo.acts, index % 2), None, True)
        for index, demo in enumerate(record_expert(env, 40, 0))
    ]
    assert select_names(env, demos) == []


def test_saved_model_solves_maze_with_both_policies(model, tmp_path):
    model.save(tmp_path / "model")
    loaded = logic_reward.load(tmp_path / "model")
    assert str(loaded) == str(model)
    scores = logic_reward.evaluate(loaded, MAZE, episodes=20, progress_bar=False)
    assert [score.solved for score in scores[:2]] == [1, 1]


@pytest.mark.parametrize("kind", ["rules", "ppo"])
def test_episode_start_resets_state_of_single_observations(model, kind):
    policy, state = model.policy(MAZE, kind), None
    for demo in MAZE_DEMOS[:8]:
        for step, expected in enumerate(demo.acts):
            action, state = policy.predict(demo.obs[step], state, np.array([step == 0]))
            assert (action.shape, action) == ((), expected)


def test_dropped_or_foreign_state_raises(model):
    policy, observations = model.policy(MAZE), MAZE_DEMOS[0].obs
    _, state = policy.predict(observations[0])
    with pytest.raises(ValueError, match="Pass the state back"):
        policy.predict(observations[1])
    with pytest.raises(ValueError, match="same 2 envs"):
        policy.predict(observations[:2], state)


def test_edited_and_renamed_rules_keep_memory(model, tmp_path):
    assert model.with_rules(str(model.rules)) is model
    text = """forward, not at_junction weight 9
              up, once (cue > 0.25) then (at_junction) weight 5
              intercepts: forward 0, up 0, down 1"""
    model.with_rules(text).renamed({"cue": "light"}).save(tmp_path / "model")
    edited = logic_reward.load(tmp_path / "model")
    assert "up, once (light > 0.25) then (at_junction)" in str(edited)
    assert logic_reward.evaluate(edited, MAZE, episodes=10, progress_bar=False)[0].solved == 1
    with pytest.raises(ValueError, match="found `colour = 1`"):
        model.with_rules(text.replace("cue > 0.25", "colour = 1"))


def test_explanation_and_report_read_whole_episodes(model, tmp_path):
    outcomes = set()
    for demo in MAZE_DEMOS[:8]:
        contributions = model.explain([demo]).steps[-1].chosen.contributions
        outcomes.add((demo.obs[0, 0], any("once" in str(item.rule) for item in contributions)))
    # One rule separates the two turns, so it fires after exactly one of the cues.
    assert outcomes in ({(-1, True), (1, False)}, {(-1, False), (1, True)})
    model.report(tmp_path / "report.html", MAZE_DEMOS)
    assert "once (cue" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_operations_on_separate_steps_raise(model, tmp_path):
    transitions = rollout.flatten_trajectories(MAZE_DEMOS)
    order = np.random.default_rng(0).permutation(len(transitions))
    shuffled = {
        name: getattr(transitions, name)[order] for name in ("obs", "acts", "next_obs", "dones")
    }
    for operation in (
        lambda: model.reward_net(MAZE),
        lambda: model.ground_facts(MAZE_DEMOS[0].obs),
        lambda: model.recover_reward(MAZE_DEMOS, anchor=0, gamma=0.9),
        lambda: model.export(tmp_path / "policy.py"),
        lambda: model.strategy_of(shuffled),
    ):
        with pytest.raises(ValueError, match="this model has memory"):
            operation()


def test_memory_that_no_rule_reads_is_dropped(monkeypatch):
    def select_useless_memory(decisions, *_):
        return list_temporal(add_pinned_predicates([pin], decisions.vocabulary))

    pin = "action_0, previous action = action_1"
    monkeypatch.setattr("logic_reward.pipelines.memory.select_temporal", select_useless_memory)
    env, rng = gym.make("FrozenLake-v1"), np.random.default_rng(0)
    states = rng.integers(4, size=(12, 21))
    demos = [types.Trajectory(row, row[:-1] % 2, None, False) for row in states]
    model = logic_reward.fit(demos, env, timesteps=2048, progress_bar=False)
    assert not list_temporal(model.vocabulary)
    actions, state = model.policy(env, "rules").predict(np.arange(4))
    assert actions.tolist() == [0, 1, 0, 1] and state is None
