from dataclasses import asdict, replace

import gymnasium as gym
import numpy as np
import pytest
from imitation.data import rollout, serialize
from imitation.data.types import Trajectory

import logic_envs
import logic_reward
from logic_reward.data.trajectories.preparation import prepare_inputs
from logic_reward.data.trajectories.reader import read_trajectories
from tests.logic_reward.examples import make_bits_env, run_episodes

ENV = gym.make("LogicBlocksWorld-v0", size=4)
DEMOS = logic_envs.demonstrate(ENV, 12)


def save_dataset(directory):
    serialize.save(directory / "demos", logic_reward.as_trajectories(DEMOS))
    return directory / "demos"


def save_episodes(directory):
    logic_envs.save_episodes(directory / "demos.json", ENV, DEMOS)
    return directory / "demos.json"


def create_minari_dataset(directory):
    minari = pytest.importorskip("minari")
    from minari.data_collector import EpisodeBuffer

    ends = [np.arange(len(episode)) == len(episode) - 1 for episode in DEMOS]
    buffers = [
        EpisodeBuffer(
            id=index,
            observations=episode.obs,
            actions=episode.acts,
            rewards=episode.rews,
            terminations=end,
            truncations=np.zeros_like(end),
        )
        for index, (episode, end) in enumerate(zip(DEMOS, ends, strict=True))
    ]
    spaces = {"observation_space": ENV.observation_space, "action_space": ENV.action_space}
    return minari.create_dataset_from_buffers("blocks-v0", buffers, **spaces)


def make_transitions(_):
    return rollout.flatten_trajectories(logic_reward.as_trajectories(DEMOS))


FORMATS = {
    "trajectories": lambda _: logic_reward.as_trajectories(DEMOS),
    "generator": lambda _: iter(DEMOS),
    "transitions": make_transitions,
    "batches": lambda _: [asdict(make_transitions(_))],
    "dataset Path": save_dataset,
    "dataset str": lambda directory: str(save_dataset(directory)),
    "loaded dataset": lambda directory: serialize.load(save_dataset(directory)),
    "episodes file": save_episodes,
    "minari": create_minari_dataset,
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("form", FORMATS)
def test_every_format_gives_same_decisions(form, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    (group,) = prepare_inputs(ENV, FORMATS[form](tmp_path)).decisions.batches
    assert group.facts.observations.dtype == ENV.observation_space.dtype
    assert np.array_equal(
        group.facts.observations, np.concatenate([demo.obs[:-1] for demo in DEMOS])
    )
    assert np.array_equal(
        group.successors.observations, np.concatenate([demo.obs[1:] for demo in DEMOS])
    )
    assert np.array_equal(group.actions, np.concatenate([episode.acts for episode in DEMOS]))
    assert np.array_equal(np.bincount(group.episode), [len(episode) for episode in DEMOS])
    assert group.terminated.sum() == len(DEMOS)


def test_expert_policy_is_rolled_out():
    class Expert:
        def predict(self, observations, deterministic):
            return observations[:, 0] * (1 - observations[:, 2]), None

    (group,) = prepare_inputs(make_bits_env(), Expert()).decisions.batches
    bits = group.facts.observations
    assert np.array_equal(group.actions, (bits[:, 0] == 1) & (bits[:, 2] == 0))
    assert (len(group), np.bincount(group.episode).max()) == (20_000, 20)
    assert not group.terminated.any()


def test_recurrent_expert_keeps_state_within_each_episode():
    class Recurrent:
        def predict(self, observations, state, episode_start, deterministic):
            steps = np.where(episode_start, 0, 0 if state is None else state[0] + 1)
            return (steps % 3 == 0).astype(int), (steps,)

    (group,) = prepare_inputs(make_bits_env(), Recurrent()).decisions.batches
    assert np.array_equal(group.actions, group.step % 3 == 0)


def test_mixed_sizes_are_grouped_by_shape():
    other = logic_envs.demonstrate(gym.make("LogicBlocksWorld-v0", size=6), 3)
    decisions = prepare_inputs(ENV, [DEMOS[0], *other, DEMOS[1]]).decisions
    assert [sorted(set(group.episode)) for group in decisions.batches] == [[0, 4], [1, 2, 3]]


def test_truncation_in_infos_overrides_terminal():
    infos = np.array([{}, {"TimeLimit.truncated": True}])
    (recording,) = read_trajectories(
        [Trajectory(np.zeros((3, 1)), np.zeros(2), infos, terminal=True)]
    )
    assert recording.terminated is False


@pytest.mark.parametrize("terminated", [True, False])
def test_minari_flags_separate_truncation(terminated):
    minari = pytest.importorskip("minari")
    is_last = np.array([False, True])
    episode = minari.EpisodeData(
        id=0,
        observations=np.zeros((3, 1)),
        actions=np.zeros(2),
        rewards=np.zeros(2),
        terminations=is_last & terminated,
        truncations=is_last & (not terminated),
        infos={},
    )
    assert read_trajectories([episode])[0].terminated is terminated


def replace_value(episode, field, step, value):
    values = getattr(episode, field).astype(float)
    values[step] = value
    return replace(episode, **{field: values})


@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        (
            replace_value(DEMOS[2], "acts", 1, 6),
            r"Episode 2, step 1: action 6, move\(1,1\), is illegal",
        ),
        (
            replace_value(DEMOS[2], "acts", 1, 25),
            "Episode 2, step 1: action 25, is not one of 0 to 24",
        ),
        (replace_value(DEMOS[2], "acts", 0, -1), "Episode 2, step 0: action -1"),
        (
            replace_value(DEMOS[2], "acts", 1, 0.5),
            "Episode 2, step 1: action 0.5 is not an integer",
        ),
        (replace_value(DEMOS[2], "obs", 1, np.nan), "Episode 2, step 1: the observation holds nan"),
        (replace_value(DEMOS[2], "obs", 1, 2.5), "Episode 2, step 1: the observation holds 2.5"),
        (
            replace_value(DEMOS[2], "obs", 1, [4, 2, 1, 0, 0, 0, 0, 0, 0]),
            "Episode 2, step 1: .*cycle",
        ),
        (replace(DEMOS[2], obs=DEMOS[2].obs[:-1]), "Episode 2 has .* one more observation"),
        (replace(DEMOS[2], obs=DEMOS[2].obs[:, None]), r"Episode 2 has .* shape \(1, 9\)"),
        (logic_envs.demonstrate(gym.make("LogicSorting-v0"), 1)[0], "Episode 2.*BlocksWorld"),
    ],
)
def test_invalid_step_raises_with_episode_and_step(invalid, message):
    with pytest.raises(ValueError, match=message):
        logic_reward.fit([*DEMOS[:2], invalid], ENV)


def test_other_shape_raises_without_relational_vocabulary():
    env = make_bits_env()
    (episode,) = run_episodes(env, env.answer, 1)
    with pytest.raises(
        ValueError, match=r"Episode 1 .* shape \(2,\), but the env's have shape \(3,\)"
    ):
        logic_reward.fit([episode, replace(episode, obs=episode.obs[:, :2])], env)


def test_unsupported_demonstrations_raise(tmp_path):
    (tmp_path / "demos.pkl").write_bytes(b"")
    for given, error, message in [
        ([], ValueError, "hold no steps"),
        (None, ValueError, "needs demonstrations"),
        (7, TypeError, "got int"),
        ([(1, 2)], TypeError, "Demonstration 0 is a tuple without obs"),
        (tmp_path / "absent", FileNotFoundError, "no demonstrations at"),
        (tmp_path / "demos.pkl", ValueError, "can run code"),
    ]:
        with pytest.raises(error, match=message):
            logic_reward.fit(given, ENV)
