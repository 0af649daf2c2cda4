import json
import sys
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from imitation.data import serialize, types
from PIL import Image

import logic_reward
from benchmarks.snippets import read_python_blocks, run_blocks
from logic_reward.cli import main
from tests.logic_reward.examples import Signals, make_bits_env, run_episodes

ENV_ID = "Bits-v0"


class Rendered(Signals):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012

    def __init__(self, render_mode=None, **settings):
        bits = make_bits_env()
        super().__init__(bits.observation_space, bits.answer, **settings)
        self.render_mode = render_mode

    def render(self):
        return np.full((20, 40, 3), 10 * self.steps, np.uint8)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Return a directory with a saved dataset, and the model that `fit` learned from it."""
    directory, env = tmp_path_factory.mktemp("bits"), make_bits_env()
    gym.register(ENV_ID, Rendered)
    trajectories = [
        types.TrajectoryWithRew(episode.obs, episode.acts, None, True, episode.rews)
        for episode in run_episodes(env, env.answer, 10)
    ]
    serialize.save(directory / "demos", trajectories)
    options = f"--env {ENV_ID} --feature-names ready idle blocked --action-names rest act"
    options += " --strategies 1 --max-rules 2"
    try:
        main(["fit", str(directory / "demos"), "--out", str(directory / "run"), *options.split()])
    except SystemExit as stop:
        assert not stop.code
    yield directory
    del gym.registry[ENV_ID]


def test_show_and_evaluate_print_returns(run, directory):
    output = run("show", directory / "run")
    assert "blocked" in output
    assert "rules 20.0 ± 0.0, expert 20.0 ± 0.0" in output
    assert json.loads(run("show", directory / "run", "--json"))["returns"]["scaled_score"] == 1
    lines = run("evaluate", directory / "run", "--kind", "rules", "--episodes", 5).splitlines()
    assert lines[1].split() == ["rules", "20.0", "±", "0.0"]
    assert lines[3] == "In the env of the fit, the expert's mean return was 20.0 ± 0.0."
    kwargs = ["--env-kwargs", '{"sudden_death": true}']
    report = json.loads(run("evaluate", directory / "run", *kwargs, "--max-steps", 15, "--json"))
    *_, rules, random = report["results"]
    assert (report["env"], rules["mean_return"], rules["unfinished"]) == (ENV_ID, 15, 1)
    assert random["mean_return"] == pytest.approx(1, abs=0.5)


def test_record_renders_one_frame_per_state(run, directory):
    run("record", directory / "run", "--out", directory / "run.gif")
    assert Image.open(directory / "run.gif").n_frames == 21


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit demos --out new", "give the id of its env with --env"),
        ("fit demos --out new --env Absent-v0", "Cannot make the env 'Absent-v0'"),
        ("fit demos --out new --env Bits-v0 --noise 0.1", "--noise applies to an env of the suite"),
        ("fit demos --out new --action-names a b", "--action-names needs --env"),
        ("evaluate run --size 5", "--size applies to an env of the suite"),
        ("evaluate run --env-kwargs g=3", "must be a JSON object"),
        ("evaluate run --env CartPole-v1", "These rules were learned in"),
    ],
)
def test_invalid_arguments_exit_with_one_message(run, directory, monkeypatch, arguments, message):
    monkeypatch.chdir(directory)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        run(*arguments.split())


def test_stored_module_is_not_imported(run, directory, tmp_path):
    model = logic_reward.load(directory / "run")
    replace(model, about={"env_id": "this:Zen-v0"}).save(tmp_path)
    with pytest.raises(SystemExit, match="is not registered"):
        run("evaluate", tmp_path)
    assert "this" not in sys.modules


def test_evaluation_page_prints_returns(directory, monkeypatch, capsys):
    monkeypatch.chdir(directory)
    run_blocks(read_python_blocks("docs/agents.md#evaluation"), gym=gym, logic_reward=logic_reward)
    assert "rules: 20.0 ± 0.0\nrandom: " in capsys.readouterr().out
