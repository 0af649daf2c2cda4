"""Every name, parameter and flag in the references of release 0.3.0 still exists.

In the fixture, a callable maps to its parameter names, and an attribute to null.
"""

import inspect
import json
import pkgutil
from dataclasses import asdict
from pathlib import Path

from docs.generate.api import RETURN_TYPES, SUBMODULE_EXPORTS
from docs.generate.commands import iter_subcommands
from logic_reward.cli import app
from logic_reward.rules.assessment import Accuracy, Assessment, Bin

INTERFACE = json.loads(Path(__file__).with_name("release_0_3_0_interface.json").read_text("utf-8"))
# The reference gave no import path for a class that only other calls construct.
CLASS_PATHS = {path.rpartition(".")[2]: path for path in RETURN_TYPES + SUBMODULE_EXPORTS}


def resolve_owner(path):
    """Return the module or class that holds the last name of `path`."""
    owner = path.rpartition(".")[0]
    if not owner.startswith("logic_"):
        owner = CLASS_PATHS.get(owner, f"logic_reward.{owner}")
    return pkgutil.resolve_name(owner)


def has_attribute(owner, name):
    """Return whether a class or its instances have `name`, which `__init__` may assign."""
    return hasattr(owner, name) or any(
        name in inspect.get_annotations(base) or f"self.{name}" in inspect.getsource(base)
        for base in owner.__mro__
        if base.__module__.startswith("logic_")
    )


def test_documented_names_keep_their_parameters():
    for path, parameters in INTERFACE["python"].items():
        owner, name = resolve_owner(path), path.rpartition(".")[2]
        if parameters is None:
            assert has_attribute(owner, name), path
            continue
        positional, _, keywords = (names.split() for names in parameters.partition("*"))
        actual = [*inspect.signature(getattr(owner, name)).parameters]
        actual = actual[1:] if actual[:1] == ["self"] else actual
        assert actual[: len(positional)] == positional, path
        assert set(keywords) <= set(actual), path


def test_documented_subcommands_keep_their_flags():
    subcommands = dict(iter_subcommands(app))
    for name, flags in INTERFACE["commands"].items():
        arguments = subcommands[name].assemble_argument_collection()
        actual = {flag for argument in arguments for flag in argument.names}
        assert set(flags.split()) <= actual, name


def test_assessment_round_trips_through_json():
    scores = {"rules": Accuracy(0.2, 0.9, interval=(0.1, 0.3))}
    assessment = Assessment("a log", 40, 4, scores, 0, {}, (Bin(0.5, 0.4, 10),))
    assert Assessment.from_json(json.loads(json.dumps(asdict(assessment)))) == assessment
