import io
import json
import sys
from dataclasses import replace

import gymnasium as gym
import pytest
from PIL import Image

import logic_envs
import logic_reward
from tests.logic_reward.examples import GN1

DOMAIN = """(define (domain towers) (:requirements :strips)
 (:predicates (on ?a ?b) (down ?a) (top ?a) (idle) (held ?a))
 (:action lift :parameters (?a) :precondition (and (top ?a) (down ?a) (idle))
  :effect (and (held ?a) (not (top ?a)) (not (down ?a)) (not (idle))))
 (:action drop :parameters (?a) :precondition (held ?a)
  :effect (and (top ?a) (down ?a) (idle) (not (held ?a))))
 (:action put :parameters (?a ?b) :precondition (and (held ?a) (top ?b))
  :effect (and (on ?a ?b) (top ?a) (idle) (not (held ?a)) (not (top ?b))))
 (:action take :parameters (?a ?b) :precondition (and (on ?a ?b) (top ?a) (idle))
  :effect (and (held ?a) (top ?b) (not (on ?a ?b)) (not (top ?a)) (not (idle)))))"""
PROBLEM = """(define (problem flip) (:domain towers) (:objects a b)
 (:init (on a b) (down b) (top a) (idle)) (:goal (on b a)))"""


@pytest.fixture
def problem(tmp_path):
    (tmp_path / "domain.pddl").write_text(DOMAIN)
    (tmp_path / "flip.pddl").write_text(PROBLEM)
    return tmp_path / "flip.pddl"


def test_demo_prints_rules_and_solves_large_instances(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    output = run("demo")
    assert "placed(X) ← move(X,Y), goal_on(X,Y), placed(Y)" in output
    blocks, log = output.split("\nA generated log, with no real patients.")
    assert "antipyretic, temperature > 38.5" in log
    assert [line.split()[:2] for line in blocks.splitlines()[-3:-1]] == [
        ["ppo", "100%"],
        ["rules", "100%"],
    ]
    assert not list(tmp_path.iterdir())


def test_fit_show_evaluate(run, tmp_path):
    printed = run("fit", "logicshortestpath", "--out", tmp_path, "--noise", 0.1, "--sizes", "6-9")
    assert printed == run("show", tmp_path) == f"{logic_reward.load(tmp_path)}\n"
    assert (
        json.loads(run("show", tmp_path, "--json"))["rules"][0]["literals"][0]["name"] == "closer"
    )
    report = json.loads(run("evaluate", tmp_path, "--size", 40, "--distance", 4, "--json"))
    assert [(score["solved"], score["moves"]) for score in report["results"]] == [(1, 4)] * 3


def test_solve_prints_plan_or_reports_failure(run, blocks_model, blocks_directory, problem):
    plan = ["(take a b)", "(drop a)", "(lift b)", "(put b a)", "; cost = 4 (unit cost)"]
    assert run("solve", blocks_directory, problem).splitlines() == plan
    idle = replace(GN1, nodes=(), intercepts=(("wait", 1.0), ("move", 0.0)))
    replace(blocks_model, strategies=((1.0, idle),)).save(problem.parent / "idle")
    with pytest.raises(SystemExit, match="No plan found"):
        run("solve", problem.parent / "idle", problem)


def test_record_writes_one_frame_per_state(run, blocks_model, blocks_directory, tmp_path):
    from logic_envs.core.demonstrations import roll_out
    from logic_reward.api.evaluation import make_actor

    env = gym.make("LogicBlocksWorld-v0", size=5)
    (episode,) = roll_out(env, make_actor(blocks_model.policy(env)), 1, 0)
    run("record", blocks_directory, "--out", tmp_path / "run.gif", "--size", 5)
    assert Image.open(tmp_path / "run.gif").n_frames == len(episode) + 1
    with pytest.raises(SystemExit, match="already exists"):
        run("record", blocks_directory, "--out", tmp_path / "run.gif")


def test_fit_learns_from_played_episodes(run, tmp_path, monkeypatch):
    demonstrations = logic_envs.demonstrate(gym.make("LogicShortestPath-v0", size=8), 30)
    typed = "".join(f"{action - 1}\n" for episode in demonstrations for action in episode.acts)
    monkeypatch.setattr(sys, "stdin", io.StringIO(typed + "q\n"))
    run("play", "LogicShortestPath-v0", "--out", tmp_path / "mine.json", "--size", 8, "--terminal")
    assert len(logic_envs.load_episodes(tmp_path / "mine.json")[1]) == 30
    assert "go(X), closer(X)" in run("fit", tmp_path / "mine.json", "--out", tmp_path / "run")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("fit Blocks --out new", "'Blocks' is not a file, a directory or one of LogicBlocks"),
        ("fit LogicSorting-v0 --out MODEL", "already holds a model"),
        (
            "fit LogicSorting-v0 --out new --expert gn1",
            "no expert 'gn1'. Valid: optimal, selection",
        ),
        ("fit LogicSorting-v0 --out new --sizes 4..9", "--sizes takes one size or a range"),
        ("fit LogicSorting-v0 --out new --noise 10", "noise must be a probability"),
        ("fit LogicSorting-v0 --out new --max-rules 0", "max_rules must be"),
        ("fit . --out new --noise 0.1", "--noise applies to an env's expert"),
        ("fit LogicSorting-v0 --out new --episode 50", "--episode applies to a log, and Logic"),
        ("evaluate MODEL 80", "takes no log .* give --size"),
        ("reward absent --gamma 0.9", "no log, model directory or registered env at absent"),
        ("record MODEL --out run.mp4", "must end in .gif"),
        ("show new", "no saved model in new"),
        ("fit LogicSorting-v0 --out new --ban plaice", "Cannot ban 'plaice'"),
        ("fit LogicSorting-v0 --out new --strategies 0", "strategies must be"),
        ("export MODEL --out tree.pdf", "must end in one of"),
        ("export MODEL --out tree.txt --strategy 1", "strategy must be"),
        ("edit MODEL --out new", "either --rules or --rule-count"),
        ("rename MODEL placed good", "Only invented predicates"),
        ("explain MODEL --episode 1", "--episode must be"),
        ("evaluate MODEL --size 1", "size must be from 2"),
        ("evaluate MODEL --distance 4", "has no setting --distance"),
        ("evaluate MODEL --month-first", "--month-first applies to a log"),
        ("fit LogicSorting-v0 --out new --no-history", "--no-history applies to a log"),
        ("solve MODEL absent.pddl", "absent.pddl"),
    ],
)
def test_invalid_arguments_exit_with_one_message(
    run, blocks_directory, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        run(
            *(
                blocks_directory if argument == "MODEL" else argument
                for argument in arguments.split()
            )
        )
    assert not list(tmp_path.iterdir())


def test_stored_env_id_is_not_imported(run, blocks_model, tmp_path):
    replace(blocks_model, about={"env": "this:Zen-v0"}).save(tmp_path)
    with pytest.raises(SystemExit, match="none of the envs"):
        run("evaluate", tmp_path)
    assert "this" not in sys.modules


def test_export_edit_round_trip(run, blocks_model, blocks_directory, tmp_path):
    path, copy = tmp_path / "rules.txt", tmp_path / "copy"
    run("export", blocks_directory, "--out", path)
    path.write_text(path.read_text("utf-8") + "wait weight 50\n", "utf-8-sig", newline="\r\n")
    assert "wait " in run("edit", blocks_directory, "--rules", path, "--out", copy).splitlines()[3]
    report = json.loads(run("evaluate", copy, "--episodes", 3, "--json"))
    assert [score["solved"] for score in report["results"]] == [0, 1]
    run("edit", copy, "--rule-count", 2, "--out", copy, "--overwrite")
    assert run("show", copy, "--sizes") == f"{blocks_model.sizes()}\n"
    assert run("show", copy) == f"{blocks_model.rules}\n"
    path.write_text("solved\nmove(X,Y), tabel(Y) weight 1")
    with pytest.raises(SystemExit, match=r"rules\.txt, line 2, column 12: "):
        run("edit", blocks_directory, "--rules", path, "--out", tmp_path / "other")


def test_explain_uses_episode_file_or_rollout(
    run, blocks_model, blocks_directory, blocks_env, blocks_demos, tmp_path
):
    logic_envs.save_episodes(tmp_path / "demos.json", blocks_env, blocks_demos[:3])
    output = run("explain", blocks_directory, tmp_path / "demos.json", "--episode", 2)
    assert output == f"{blocks_model.explain(blocks_demos[2])}\n"
    assert " lost by " in run("explain", blocks_directory, "--size", 5)


def test_fit_takes_pins_and_bans(run, tmp_path):
    constraints = "--pin", "go(X), not dead_end(X)", "--ban", "closer", "--ban", "busier"
    output = run("fit", "LogicShortestPath-v0", "--out", tmp_path, "--episodes", 20, *constraints)
    assert "go(X), not dead_end(X)  " in output
    assert "closer" not in {atom.name for atom in logic_reward.load(tmp_path).rules.atoms}
