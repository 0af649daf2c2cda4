import io
import json
import random
from dataclasses import replace
from xml.etree import ElementTree

import clingo
import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import logic_envs
from logic_envs.registration import ENTRY_POINTS
from logic_reward.explain.figure import render_image
from logic_reward.explain.program import format_logic_program, ground_facts
from logic_reward.rules.evaluate import find_active_rules
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Node, Tree
from logic_reward.storage.trees import deserialize_tree
from tests.logic_reward.examples import GN1
from tests.logic_reward.odd_names import ODD_NAMES, make_flat_vocabulary, sample_tree


def run_clingo(program):
    complaints = []
    control = clingo.Control(["0"], logger=lambda _, message: complaints.append(message))
    control.add("base", [], program)
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        (answer,) = [model.symbols(shown=True) for model in models]
    assert not complaints
    return {tuple(argument.number for argument in symbol.arguments) for symbol in answer}


def compute_activations(tree, facts):
    return {
        (state, action, number)
        for action in range(facts.legal.shape[1])
        for state, number in np.argwhere(
            find_active_rules(tree, facts, np.full(len(facts), action))
        ).tolist()
    }


@pytest.mark.parametrize("env_id", ENTRY_POINTS)
def test_clingo_derives_same_activations(env_id):
    env, draw, count = gym.make(env_id, size=(3, 5)), random.Random(0), 0
    states = np.concatenate([episode.obs for episode in logic_envs.demonstrate(env, 5, noise=0.5)])
    facts = logic_envs.vocabulary(env).facts(states)
    for tree in (sample_tree(facts.vocabulary, draw) for _ in range(8)):
        expected = compute_activations(tree, facts)
        assert run_clingo(format_logic_program(tree) + ground_facts(tree, facts)) == expected
        count += len(expected)
    assert count > 100


def test_program_escapes_special_names():
    draw, names = random.Random(0), [*ODD_NAMES, '"). fires(9,9,9). %', "\\n", "\\x00"]
    vocabulary = make_flat_vocabulary(names, names)
    facts = vocabulary.facts(np.random.default_rng(0).integers(2, size=(6, len(names))))
    nodes = (
        Node(Rule(Atom(name), [Literal(Atom(name), draw.random() < 0.5)]), 1) for name in names
    )
    tree = Tree(tuple(nodes), tuple((name, 0.0) for name in names))
    expected = compute_activations(tree, facts)
    assert run_clingo(format_logic_program(tree) + ground_facts(tree, facts)) == expected != set()


def test_program_export_rejects_linear_energy():
    with pytest.raises(ValueError, match="hinge=False"):
        format_logic_program(replace(GN1, hinge=False))


def test_svg_preserves_names_as_text():
    names = ["$x^$", "<b>&", r"cost in $ and \frac$"]
    rule = Rule(Atom("act"), (Literal(Atom(name)) for name in names))
    tree = Tree((Node(rule, 2.5),), (("act", 0.0),))
    svg = render_image(tree, "svg")
    texts = [element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")]
    assert sorted(text[4:] for text in texts if text.startswith(("if ", "and "))) == sorted(names)
    assert svg == render_image(tree, "svg")


@pytest.mark.parametrize("size", [0, 6])
def test_image_is_not_clipped(size):
    rule = Rule(Atom("act"), [Literal(Atom("a long name " * 9 + "ends"))])
    nodes = tuple(Node(rule, 1.0, parent=None if row < 2 else row // 2) for row in range(size))
    tree = Tree(nodes, (("act", 0.0),), goal="done", definitions=("p := " + "q and " * 40 + "r",))
    ink = np.array(Image.open(io.BytesIO(render_image(tree, "png"))).convert("L")) < 200
    assert ink.sum() == ink[10:-10, 10:-10].sum() > 1000


def test_export_selects_format_by_suffix_and_requires_overwrite(
    blocks_model, blocks_demos, tmp_path
):
    for suffix in ("txt", "json", "lp", "PNG"):
        blocks_model.export(tmp_path / f"tree.{suffix}")
    assert (tmp_path / "tree.txt").read_text("utf-8") == f"{blocks_model.rules}\n"
    assert deserialize_tree(json.loads((tmp_path / "tree.json").read_text())) == blocks_model.rules
    assert Image.open(tmp_path / "tree.PNG").format == "PNG"
    episode = blocks_demos[0]
    program = (tmp_path / "tree.lp").read_text("utf-8") + blocks_model.ground_facts(episode.obs)
    assert set(enumerate(episode.acts)) <= {activation[:2] for activation in run_clingo(program)}
    with pytest.raises(FileExistsError):
        blocks_model.export(tmp_path / "tree.txt")
    with pytest.raises(ValueError, match=r"must end in one of \.txt"):
        blocks_model.export(tmp_path / "tree.pdf")
    with pytest.raises(ValueError, match="batch"):
        blocks_model.ground_facts(episode.obs[0])
