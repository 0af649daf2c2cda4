"""Input beyond a documented limit is rejected in a process with memory and CPU limits."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from logic_reward.storage.formats import MODEL_ARCHIVE
from tests.logic_reward.storage.readings import LATEST

# These are in addition to the imports' usage. Processing any of the inputs would need far more.
MEMORY_LIMIT_BYTES, CPU_LIMIT_SECONDS = 2**30, 8
SCRIPT = f"""
import json, math, resource, sys, time
import gymnasium as gym, numpy as np, logic_envs
from gymnasium.spaces import Box, Discrete, MultiBinary, MultiDiscrete
from logic_reward import LogicRuleClassifier, fit_env, fit_log, recover_reward
from logic_reward.cli import main

def fit_spaces(action_space, observation_space=Box(0, 1, (3,))):
    env = gym.make("CartPole-v1").unwrapped
    env.observation_space, env.action_space = observation_space, action_space
    states, actions = ([space.sample()] * 2 for space in (observation_space, action_space))
    fit_env([logic_envs.Episode(np.array(states), np.array(actions[1:]), np.ones(1), True)], env)

def recover_blocks_reward(size):
    env = gym.make("LogicBlocksWorld-v0", size=size)
    recover_reward(logic_envs.demonstrate(env, 50), env, gamma=0.9)

with open("/proc/self/statm") as sizes:
    used = int(sizes.read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (used + {MEMORY_LIMIT_BYTES}, resource.RLIM_INFINITY))
for case in json.load(sys.stdin):
    seconds = math.ceil(time.process_time()) + {CPU_LIMIT_SECONDS}
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, resource.RLIM_INFINITY))
    try:
        eval(case) if "(" in case else main(case.split())
        print(json.dumps("It was accepted."), flush=True)
    except (SystemExit, ValueError) as error:
        print(json.dumps(str(error)), flush=True)
"""
LOG = "--episode stay --time hour --action treatment --out new"
# Each case is a command line or a Python call.
CASES = {
    "evaluate model --size 1000000": "size must be from 2 to 2000",
    "evaluate model --episodes 10000000000": "episodes must be an integer from 1 to 1,000,000",
    "fit LogicBlocksWorld-v0 --sizes 4-2000 --out new": "the limit for training is 100,000",
    "fit LogicSorting-v0 --max-rules 1000 --out new": "from 1 to 64",
    f"fit wide.csv {LOG}": "The limit is 2,000",
    f"fit varied.csv {LOG}": "The limit is 1,000",
    "edit model --out new --rules oversized": "larger than the limit of 1 MB",
    "edit model --out new --rules /dev/zero": "larger than the limit of 1 MB",
    "edit model --out new --rules lines": "line 20001, column 1: the limit is 20,000 lines",
    "edit model --out new --rules line": "the limit is 100,000 characters in a line",
    "edit model --out new --rules conditions": "the limit is 100 conditions",
    "edit derived --out new --rules thresholds": "the limit is 1,000 new thresholds",
    "edit derived --out new --rules rules": "line 2001, column 1: the limit is 2,000 rules",
    "solve model oversized": "larger than the limit of 100 MB",
    "explain model oversized.json": "larger than the limit of 1,000 MB",
    "explain model huge.json": "size must be from 2 to 2000",
    "explain model long.json": "observations, and the limit is 10,000,000,000",
    "show oversized-document": "larger than the limit of 250 MB",
    "show oversized-tensors": "larger than the limit of 4,000 MB",
    "show nested": "is damaged",
    "show false-header": "is damaged",
    "show empty-tensor": "is empty, but claims the shape",
    "show many-rules": "There are 2,001 rules in a tree, and the limit is 2,000",
    "show deep-rules": "levels of rules, and the limit is 100",
    "evaluate doubling": "symbols in the definition of q12, and the limit is 10,000",
    "evaluate deep-definition": "levels in the definition of q100, and the limit is 100",
    "solve planning oversized": "larger than the limit of 100 MB",
    "fit nesting --out new": "over 100 nested lists",
    "fit types --out new": "50,001 types, and the limit is 1,000",
    "fit predicates --out new": "50,001 predicates, and the limit is 10,000",
    "fit actions --out new": "50,001 actions, and the limit is 10,000",
    "fit arity --out new": "20 arguments of q, and the limit is 19",
    "fit parameters --out new": "20 parameters of b, and the limit is 19",
    "fit literals --out new": "10,000 literals in b, and the limit is 1,000",
    "fit objects --out new": "in the training problem objects/p.pddl, and the limit is 10,000",
    "fit digits --out new": "expected a step",
    "edit planning --out new --rules variables": "the limit is 19 variables in a rule",
    "gym.make('LogicPDDL-v0', problems='objects')": "objects and goals, and the limit is 32,767",
    "gym.make('LogicPDDL-v0', problems='grounding')": "more than 100,000 ground actions",
    "gym.make('LogicPDDL-v0', problems='bindings').unwrapped.vocabulary": "limit is 100,000",
    "fit offers.csv --episode trip --alternative offer --action chosen --out new": "1,000",
    f"fit levels.csv {LOG} --action-type ordered": "The limit is 1,000",
    "LogicRuleClassifier().fit(np.eye(9, 100_000), np.arange(9) % 2)": "2,000",
    "fit_spaces(Box(0, 1, (200_000,)))": "the limit for training is 100,000",
    "fit_spaces(MultiDiscrete([10**9] * 2))": "the limit for training is 100,000",
    "fit_spaces(MultiBinary(50_000))": "at most 512 and 1,000",
    "fit_spaces(Box(0, 1, (50_000,)))": "at most 512 and 1,000",
    "fit_spaces(Discrete(2), Box(0, 1, (10**6,)))": "at most 512 and 1,000",
    "gym.make('LogicObjectworld-v0', size=10**6)": "size must be an integer from 2 to 128",
    "recover_blocks_reward(30)": "at a size whose states can be listed",
}


def create_sparse_file(path):
    Path(path).touch()
    os.truncate(path, 10**11)


def write_texts():
    conditions = [f"spin > {index}.5" for index in range(1100)]
    texts = {
        "wide.csv": "stay,hour,treatment," + ",".join(f"c{index}" for index in range(100_000)),
        "varied.csv": "stay,hour,treatment\n" + "".join(f"0,{n},a{n}\n" for n in range(100_000)),
        "levels.csv": "stay,hour,treatment\n" + "".join(f"0,{n},{n}\n" for n in range(100_000)),
        "offers.csv": "trip,offer,price,chosen\n"
        + "".join(f"{n % 2},{n},{n % 7},{n < 2}\n" for n in range(100_000)),
        "variables": "move(A,B), " + ", ".join(f"visited(C{n})" for n in range(18)) + " weight 1",
        "lines": "\n" * 500_000,
        "line": '"\\' * 400_000,
        "conditions": "move(X,Y)" + ", table(Y)" * 5000,
        "thresholds": "".join(f"left, {condition} weight 1\n" for condition in conditions),
        "rules": "".join(
            f"left, {a}, {b} weight 1\n" for a in conditions[:50] for b in conditions[50:100]
        ),
    }
    texts["wide.csv"] += "\n0,0,a" + ",1" * 100_000
    episodes = json.loads((LATEST / "episodes.json").read_text())
    for name, size, steps in (("huge.json", 10**9, 1), ("long.json", 2000, 5_000_000)):
        episodes["settings"]["size"] = [2, size]
        episodes["episodes"][0]["actions"] = [0] * steps
        texts[name] = json.dumps(episodes)
    for name, text in texts.items():
        Path(name).write_text(text)
    create_sparse_file("oversized")
    create_sparse_file("oversized.json")


def write_pddl(name, sections="", predicates="", object_count=2, plan=None):
    Path(name).mkdir()
    Path(name, "domain.pddl").write_text(
        f"(define (domain d) (:predicates (p ?x) {predicates}) {sections}"
        "(:action a :parameters (?x) :effect (p ?x)))"
    )
    Path(name, "p.pddl").write_text(
        "(define (problem p) (:domain d) (:goal (p o0))"
        f"(:objects {join_names('o{}', object_count)}))"
    )
    if plan:
        Path(name, "p.plan").write_text(plan)


def join_names(template, count):
    return " ".join(template.format(index, index + 1) for index in range(count))


def write_pddl_directories():
    def format_action(parameter_count, effects=""):
        parameters = join_names("?x{}", parameter_count)
        return f"(:action b :parameters ({parameters}) :effect (and {effects}))"

    write_pddl("nesting", "(" * 10**6)
    write_pddl("types", f"(:types {join_names('t{} - t{}', 50_000)})")
    write_pddl("predicates", predicates=join_names("(q{})", 50_000))
    write_pddl("actions", join_names("(:action a{})", 50_000))
    write_pddl("arity", predicates=f"(q {join_names('?x{}', 20)})")
    write_pddl("parameters", format_action(20))
    write_pddl("literals", format_action(1, "(p ?x0)" * 10_000))
    write_pddl("objects", object_count=50_000)
    write_pddl("digits", plan="1" * 10**6)
    write_pddl("grounding", format_action(19), object_count=100)
    write_pddl("bindings", format_action(12), f"(q {join_names('?x{}', 12)})", object_count=1)
    shutil.copytree(LATEST.with_name("release_0_4_0") / "planning", "planning")


def write_model(name, rules=None, definitions=(), tensors=None):
    """Write a model with valid checksums, so that its content causes the error."""
    content, _ = MODEL_ARCHIVE.read("model")
    tree = content["strategies"][0]["tree"]
    tree["rules"] = [{**tree["rules"][0], "parent": parent} for parent in rules or [None]]
    for index, definition in enumerate(definitions):
        entry = {"name": f"q{index}", "arity": 1, "numeric": False, "definition": definition}
        content["vocabulary"]["predicates"].append(entry)
    MODEL_ARCHIVE.write(name, content, tensors or {}, overwrite=False)


def write_models():
    for name in ("model", "derived"):
        shutil.copytree(LATEST / name, name)
    names = ["placed", *(f"q{index}" for index in range(200))]
    write_model("many-rules", rules=[None] * 2001)
    write_model("deep-rules", rules=[None, *range(1500)])
    write_model("doubling", definitions=[["and", operand, operand] for operand in names])
    write_model("deep-definition", definitions=[["not", operand] for operand in names])
    write_model("empty-tensor", tensors={"policy/weight": np.empty((0, 10**12))})
    for name in ("oversized-document", "oversized-tensors", "nested", "false-header"):
        write_model(name)
    create_sparse_file("oversized-document/model.json")
    create_sparse_file(next(Path("oversized-tensors").glob("*.safetensors")))
    Path("nested/model.json").write_text("[" * 10**6)
    header = (2**62).to_bytes(8, "little")
    body = {"tensors_sha256": hashlib.sha256(header).hexdigest()}
    digest = hashlib.sha256(json.dumps(body).encode()).hexdigest()
    document = {"format": "logic-reward-model", "format_version": 2, "sha256": digest, **body}
    Path("false-header/model.json").write_text(json.dumps(document))
    Path(f"false-header/model-{body['tensors_sha256'][:16]}.safetensors").write_bytes(header)


@pytest.mark.skipif(sys.platform != "linux", reason="reads its own size from /proc")
@pytest.mark.slow
def test_oversized_input_is_rejected_within_resource_limits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_texts()
    write_models()
    write_pddl_directories()
    command = [sys.executable, "-c", SCRIPT]
    process = subprocess.run(command, input=json.dumps([*CASES]), capture_output=True, text=True)
    messages = [*map(json.loads, process.stdout.splitlines()), *[process.stderr] * len(CASES)]
    mismatches = {
        case: message
        for case, message in zip(CASES, messages, strict=False)
        if CASES[case] not in message
    }
    # The sparse files use no disk space, but would inflate the directory's apparent size.
    shutil.rmtree(tmp_path)
    assert (mismatches, process.returncode) == ({}, 0)
