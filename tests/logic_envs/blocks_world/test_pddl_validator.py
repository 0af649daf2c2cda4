import pytest

from benchmarks.plan_validator import validate_plan

DOMAIN = """
(define (domain house) ; Nothing to do with blocks.
  (:requirements :strips :typing :negative-preconditions)
  (:types cellar - room room lamp)
  (:constants hall - room)
  (:predicates (in ?r - room) (door ?a ?b - room) (lit ?r - room))
  (:action walk :parameters (?a ?b - room)
    :precondition (and (in ?a) (door ?a ?b)) :effect (and (in ?b) (not (in ?a))))
  (:action light :parameters (?r - room ?l - lamp)
    :precondition (and (in ?r) (not (lit ?r))) :effect (lit ?r)))
"""
PROBLEM = """
(define (problem evening) (:domain house)
  (:objects vault - cellar torch - lamp)
  (:INIT (IN HALL) (door hall hall) (door hall vault))
  (:goal (lit vault)))
"""
WALK, LIGHT = "(walk hall vault)", "(light vault torch)"


@pytest.fixture
def files(tmp_path):
    (tmp_path / "domain.pddl").write_text(DOMAIN)
    (tmp_path / "problem.pddl").write_text(PROBLEM)
    return tmp_path / "domain.pddl", tmp_path / "problem.pddl"


@pytest.mark.parametrize(
    "plan",
    [[WALK, LIGHT], [WALK.upper(), "", LIGHT, "; cost = 2"], ["(walk hall hall)", WALK, LIGHT]],
)
def test_valid_plans_pass(files, plan):
    assert validate_plan(*files, plan) is None


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ([], r"The goal: \(lit vault\) must be true"),
        ([WALK], "The goal"),
        ([LIGHT, WALK], r"Step 1.*\(in vault\) must be true"),
        ([WALK, WALK, LIGHT], r"Step 2.*\(in hall\) must be true"),
        ([WALK, LIGHT, LIGHT], r"Step 3.*\(lit vault\) must be false"),
        (["(run hall vault)", LIGHT], "no such action"),
        (["(walk vault)", LIGHT], "takes 2 arguments"),
        ([WALK, "(light vault candle)"], "candle is not a declared lamp"),
        ([WALK, "(light vault hall)"], "hall is not a declared lamp"),
        (["walk hall vault", LIGHT], "not a ground action"),
        ([WALK, LIGHT[:-1]], "never closed"),
        ([WALK, LIGHT + ")"], "no opening"),
    ],
)
def test_broken_plans_are_rejected(files, plan, message):
    with pytest.raises(ValueError, match=message):
        validate_plan(*files, plan)
