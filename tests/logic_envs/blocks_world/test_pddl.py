import csv
import itertools
import re
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.plan_validator import validate_plan
from logic_envs.blocks_world import dynamics, instances
from logic_envs.blocks_world.experts import EXPERTS
from logic_envs.blocks_world.pddl import read_demonstrations, read_problem, solve

DOMAIN = """(define (domain towers) (:requirements :strips)
(:predicates (on ?a ?b) (down ?a) (clear ?a) (free) (held ?a))
(:action lift :parameters (?a) :precondition (and (free) (down ?a) (clear ?a))
  :effect (and (held ?a) (not (free)) (not (down ?a)) (not (clear ?a))))
(:action drop :parameters (?a) :precondition (held ?a)
  :effect (and (free) (down ?a) (clear ?a) (not (held ?a))))
(:action take :parameters (?a ?b) :precondition (and (free) (on ?a ?b) (clear ?a))
  :effect (and (held ?a) (clear ?b) (not (free)) (not (on ?a ?b)) (not (clear ?a))))
(:action place :parameters (?a ?b) :precondition (and (held ?a) (clear ?b))
  :effect (and (free) (on ?a ?b) (clear ?a) (not (held ?a)) (not (clear ?b)))))
"""
TYPED = (
    DOMAIN.replace(":strips)", ":strips :typing) (:types cube - block block)")
    .replace(":parameters (?a)", ":parameters (?a - block)")
    .replace(":parameters (?a ?b)", ":parameters (?a ?b - block)")
)
INIT = "(free) (down a) (on c a) (clear c) (down b) (clear b)"
GOAL = "(and (on a b) (on b c))"
PLAN = ["(take c a)", "(drop c)", "(lift b)", "(place b c)", "(lift a)", "(place a b)"]


def make_problem_text(objects="a b c", init=INIT, goal=GOAL, domain="towers"):
    return (
        f"(define (problem p)\n(:domain {domain})\n(:objects {objects})\n"
        f"(:init {init})\n(:goal {goal}))\n"
    )


def format_facts(supports):
    facts = [f"(on b{x} b{y})" if y else f"(down b{x})" for x, y in enumerate(supports, start=1)]
    return facts + [f"(clear b{x})" for x in range(1, len(supports) + 1) if x not in supports]


def make_numbered_problem(start, goal_facts):
    objects = " ".join(f"b{x}" for x in range(1, len(start) + 1))
    init = " ".join(["(free)", *format_facts(start)])
    return make_problem_text(objects, init, f"(and {' '.join(goal_facts)})")


def sample_towers(rng, size):
    state = instances.sample_states([rng], size, size)[0]
    return dynamics.get_supports(state).tolist(), dynamics.get_goal_supports(state).tolist()


def make_expert(name="optimal"):
    return EXPERTS[name](np.random.default_rng(0))


def make_scripted_actor(*moves):
    """Return an actor that makes `moves` among three blocks, then waits."""
    actions = (dynamics.encode_action(*move, 3) for move in moves)
    return lambda states: np.array([next(actions, 0)])


@pytest.fixture
def directory(tmp_path):
    """A nested directory, so that the directories of other tests are not its siblings."""
    return tmp_path / "suite"


@pytest.fixture
def write_file(directory):
    def write_file(name, text):
        path = directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    write_file("domain.pddl", DOMAIN)
    return write_file


def solve_and_validate(path, act):
    plan = solve(read_problem(path), act)
    validate_plan(path.with_name("domain.pddl"), path, plan)
    return plan


def test_problem_state_matches_env_observation(write_file):
    problem = read_problem(str(write_file("p.pddl", make_problem_text())))
    observation, _ = problem.env().reset(options={"start": [0, 0, 1], "goal": [2, 3, 0]})
    assert problem.size == 3
    np.testing.assert_array_equal(problem.state, observation, strict=True)


def test_import_loads_neither_torch_nor_learner():
    code = "import sys, logic_envs.blocks_world.pddl; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "logic_reward"} & set(modules)


def swap_names(text, first, second):
    return re.sub(rf"\b({first}|{second})\b", lambda x: second if x[0] == first else first, text)


def reverse_on(text):
    return re.sub(r"\(on (\S+) ([^)]+)\)", r"(on \2 \1)", text)


@pytest.mark.parametrize(
    ("domain", "problem", "plan"),
    [
        (DOMAIN, make_problem_text(), PLAN),
        (DOMAIN.upper(), make_problem_text().title(), PLAN),
        (TYPED, make_problem_text("a b - block c - cube"), PLAN),
        (DOMAIN.replace("(:pred", "(:constants c) (:pred"), make_problem_text("a b"), PLAN),
        (DOMAIN.replace("(:predicates", "(:predicates (unused ?a)"), make_problem_text(), PLAN),
        (reverse_on(DOMAIN), reverse_on(make_problem_text()), PLAN),
        (
            swap_names(DOMAIN, "down", "clear"),
            swap_names(make_problem_text(), "down", "clear"),
            PLAN,
        ),
        (
            swap_names(DOMAIN, "lift", "drop"),
            make_problem_text(),
            [swap_names(step, "lift", "drop") for step in PLAN],
        ),
        (
            DOMAIN.replace("place :parameters (?a ?b)", "place :parameters (?b ?a)"),
            make_problem_text(),
            [*PLAN[:3], "(place c b)", "(lift a)", "(place b a)"],
        ),
    ],
    ids=itertools.count(),
)
def test_plans_use_domain_names(directory, write_file, domain, problem, plan):
    write_file("domain.pddl", domain)
    assert solve_and_validate(write_file("p.pddl", problem), make_expert()) == plan
    write_file("p.plan", "\n".join(plan))
    assert read_demonstrations(directory)[0].acts.tolist() == [12, 11, 6]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(held ?a) (clear ?b) (not", "(held ?a) (not", "line 7: .*action take has other"),
        ("(and (free) (down ?a) (clear ?a))", "(down ?a)", "line 3: .*action lift has other"),
        (":precondition (held ?a)", ":precondition (not (free))", "action drop has other"),
        ("(not (clear ?b))", "(when (free) (not (clear ?b)))", "line 10: `when` is not"),
        ("drop :parameters (?a)", "drop :parameters (?a ?b)", "action drop has other"),
        (":precondition (held ?a)", ":precondition (light ?a)", "light, which is not declared"),
        (
            "(:action lift",
            "(:action rest :parameters () :precondition (free) :effect (free)) (:action lift",
            "not the 4-operator BlocksWorld.*drop, lift, place, rest, take",
        ),
        ("(:action lift", "(:derived (free) (and)) (:action lift", "derived predicates"),
        ("(:action drop", "(:acton drop", "line 5: expected one of .*:acton"),
    ],
)
def test_non_blocks_world_domain_raises(write_file, old, new, message):
    write_file("domain.pddl", DOMAIN.replace(old, new))
    with pytest.raises(ValueError, match=f"domain.pddl.*{message}"):
        read_problem(write_file("p.pddl", make_problem_text()))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"domain": "freight"}, "line 2: the problem is for domain freight.*defines towers"),
        ({"objects": "a b c a"}, "line 3: a is declared twice"),
        ({"objects": "a b c d"}, "line 4: in :init, d has no support"),
        ({"objects": " ".join([*"abc", *map(str, range(1998))])}, "line 3: there are 2001 blocks"),
        ({"init": INIT + "\n(at a b)"}, r"line 5: .*\(at a b\) uses at, which is not declared"),
        ({"init": INIT + " (on a)"}, r"\(on a\) must have 2 arguments"),
        ({"init": INIT + " (clear a)"}, r"\(clear a\) and \(on c a\) disagree on what is on a"),
        ({"init": INIT + " (down c)"}, "disagree on what is under c"),
        ({"init": INIT.replace("(down a)", "(on a c)").replace("(clear c)", "")}, "a on c on a"),
        ({"init": INIT.replace("(clear b)", "")}, r"\(clear b\) is missing"),
        ({"init": INIT.replace("(free)", "")}, r"\(free\) is missing"),
        ({"init": "(held b) (down a) (on c a) (clear c)"}, "in :init, b is held"),
        ({"goal": "(held a)"}, "line 5: in :goal, a is held"),
        ({"goal": "(and (on c a)\n(on a z))"}, "line 6: .*names z, which is not declared"),
        ({"goal": "(on a ?x)"}, r"names \?x"),
        ({"goal": "(and (on b a) (on c a))"}, "line 5: .*disagree on what is on a"),
        ({"goal": "(and (on a b) (on b c) (on c a))"}, "cycle: a on b on c on a"),
        ({"goal": "(on a a)"}, "cycle: a on a"),
        ({"goal": "(not (on c a))"}, r"line 5: .*\(not \(on c a\)\) is not supported"),
        ({"goal": "(or (on a b) (on b a))"}, "line 5: `or` is not supported"),
        ({"goal": "(forall (?x) (down ?x))"}, "`forall` is not supported"),
        ({"goal": "(and (on a b)"}, "line 5: .*unexpected end of file"),
        ({"goal": "(on a, b)"}, "line 5: .*names a,, which is not declared"),
    ],
)
def test_invalid_problem_error_names_cause(write_file, changes, message):
    with pytest.raises(ValueError, match=f"p.pddl.*{message}"):
        read_problem(write_file("p.pddl", make_problem_text(**changes)))


def make_typed_domain(declarations, parameter_type):
    domain = DOMAIN.replace(":strips)", f":strips :typing)\n{declarations}")
    return re.sub(r"(:parameters \([^)]*)\)", rf"\1 - {parameter_type})", domain)


@pytest.mark.parametrize(
    ("domain", "objects"),
    [
        (make_typed_domain("", "object"), "a b c - object"),
        (make_typed_domain("", "OBJECT").replace(" :typing", ""), "a b c"),
        (make_typed_domain("", "object").replace("- object", "-object"), "a b c"),
        (make_typed_domain("(:types object)", "object"), "a b c - object"),
        (make_typed_domain("(:types block)", "object"), "a - object b - block c"),
        (make_typed_domain("(:types block)", "(either block object)"), "a b c"),
        (make_typed_domain("(:types object block - object)", "block"), "a b c - block"),
        (make_typed_domain("(:types block - object object)", "block"), "a b c - block"),
        (make_typed_domain("(:types cube - block block - object)", "object"), "a b c - cube"),
        (make_typed_domain("(:types my-object)", "my-object"), "a b c - my-object"),
        (make_typed_domain("(:constants c - object)", "object"), "a b"),
        (TYPED.replace("(on ?a ?b) (down", "(on ?a - object ?b - block) (down"), "a b c - cube"),
        (DOMAIN.replace("?a", "?object"), "a b c"),
    ],
    ids=itertools.count(),
)
def test_builtin_object_type_is_accepted(write_file, domain, objects):
    write_file("domain.pddl", domain)
    assert (
        solve(read_problem(write_file("p.pddl", make_problem_text(objects))), make_expert()) == PLAN
    )


def test_builtin_object_type_preserves_error_line(write_file):
    domain = make_typed_domain("(:types\nblock - object)", "object")
    write_file("domain.pddl", domain.replace("(:action drop", "(:acton drop"))
    with pytest.raises(ValueError, match="line 7: expected one of"):
        read_problem(write_file("p.pddl", make_problem_text()))


def test_object_of_unaccepted_type_raises(write_file):
    write_file("domain.pddl", TYPED)
    with pytest.raises(ValueError, match="c has type object"):
        read_problem(write_file("p.pddl", make_problem_text("a b - block c")))


def test_unreadable_file_error_names_path(directory, write_file):
    with pytest.raises(FileNotFoundError, match=r"absent\.pddl"):
        read_problem(directory / "absent.pddl")
    with pytest.raises(ValueError, match="suite: "):
        read_problem(directory)
    with pytest.raises(ValueError, match=r"p\.pddl: .*UTF-8"):
        read_problem(write_file("p.pddl", make_problem_text().encode("utf-16")))
    with pytest.raises(ValueError, match="not a valid PDDL problem"):
        read_problem(directory / "domain.pddl")


def test_domain_lookup_prefers_explicit_then_nearest_file(write_file):
    path = write_file("set/hard/p.pddl", make_problem_text())
    assert solve(read_problem(path), make_expert())[0] == "(take c a)"
    write_file("set/domain.pddl", DOMAIN.replace("take", "grab"))
    assert solve(read_problem(path), make_expert())[0] == "(grab c a)"
    given = write_file("other.pddl", DOMAIN.replace("take", "seize"))
    assert solve(read_problem(path, given), make_expert())[0] == "(seize c a)"


def test_domain_lookup_matches_sibling_directory_by_name(directory, write_file):
    (directory / "domain.pddl").unlink()
    path = write_file("more/p.pddl", make_problem_text())
    write_file("a/domain.pddl", DOMAIN.replace("towers", "towers-2"))
    write_file("b/domain.pddl", b"\xff")
    with pytest.raises(FileNotFoundError, match=r"p\.pddl.*--domain"):
        read_problem(path)
    write_file("c/domain.pddl", DOMAIN)
    assert solve(read_problem(path), make_expert()) == PLAN
    write_file("d/domain.pddl", TYPED)
    with pytest.raises(ValueError, match=r"several files.*--domain"):
        read_problem(path)


@pytest.mark.parametrize(
    ("goal", "completed"),
    [
        ("(and)", [0, 0, 1]),
        ("(free)", [0, 0, 1]),
        ("(on b c)", [0, 3, 1]),
        ("(clear a)", [0, 0, 0]),
        ("(on b a)", [0, 1, 0]),
        ("(on a b)", [2, 0, 0]),
    ],
)
def test_goal_completion_keeps_unconstrained_supports(write_file, goal, completed):
    problem = read_problem(write_file("p.pddl", make_problem_text(goal=goal)))
    assert dynamics.get_goal_supports(problem.state).tolist() == completed


def test_satisfied_goal_gives_empty_plan(write_file):
    assert (
        solve_and_validate(write_file("p.pddl", make_problem_text(goal="(and)")), make_expert())
        == []
    )
    path = write_file("p.pddl", make_numbered_problem([0], ["(down b1)"]))
    assert solve_and_validate(path, make_expert()) == []
    problem = read_problem(path)
    assert problem.size == 1
    assert problem.state in problem.env().observation_space


@pytest.mark.parametrize("name", EXPERTS)
def test_random_partial_goals_give_valid_plans(write_file, name):
    rng = np.random.default_rng(0)
    for _ in range(30):
        start, goal = sample_towers(rng, rng.integers(2, 12))
        keep_probability = rng.random()
        kept = [fact for fact in format_facts(goal) if rng.random() < keep_probability]
        plan = solve_and_validate(
            write_file("p.pddl", make_numbered_problem(start, kept)), make_expert(name)
        )
        assert len(plan) <= 4 * len(start)


def count_optimal_moves(goal_facts, start):
    """Return the minimum number of moves that satisfies `goal_facts`, by breadth-first search."""
    reached, count = {tuple(start)}, 0
    while not any(set(goal_facts) <= set(format_facts(state)) for state in reached):
        count += 1
        reached |= {
            (*state[: x - 1], y, *state[x:])
            for state in reached
            for x, y in itertools.permutations(range(len(start) + 1), 2)
            if x and x not in state and (not y or y not in state)
        }
    return count


def test_goal_completion_preserves_optimal_length(write_file):
    rng = np.random.default_rng(1)
    for _ in range(60):
        start, goal = sample_towers(rng, 5)
        kept = [fact for fact in format_facts(goal) if rng.random() < 0.5]
        plan = solve_and_validate(
            write_file("p.pddl", make_numbered_problem(start, kept)), make_expert()
        )
        assert len(plan) == 2 * count_optimal_moves(kept, start)


def test_solve_handles_500_blocks(write_file):
    start, goal = sample_towers(np.random.default_rng(0), 500)
    path = write_file("p.pddl", make_numbered_problem(start, format_facts(goal)))
    assert read_problem(path).state.tolist() == [500, *start, *goal]
    assert len(solve_and_validate(path, make_expert("gn1"))) > 1000


def test_solve_drops_no_ops_and_stops_at_partial_goal(write_file):
    wait, illegal = (0, 0), (1, 2)
    path = write_file("p.pddl", make_problem_text(goal="(clear a)"))
    plan = solve_and_validate(path, make_scripted_actor(wait, illegal, (3, 2), (3, 0)))
    assert plan == ["(take c a)", "(place c b)"]


def test_solve_returns_none_when_actor_fails(write_file):
    assert (
        solve(read_problem(write_file("p.pddl", make_problem_text())), make_scripted_actor((3, 0)))
        is None
    )


def test_demonstrations_replay_in_env(directory, write_file):
    rng = np.random.default_rng(0)
    for size in (4, 7):
        start, goal = sample_towers(rng, size)
        path = write_file(f"p{size}.pddl", make_numbered_problem(start, format_facts(goal)))
        write_file(f"plans/p{size}.plan", "\n".join(solve_and_validate(path, make_expert("gn1"))))
    for size, episode in zip((4, 7), read_demonstrations(str(directory)), strict=True):
        problem = read_problem(directory / f"p{size}.pddl")
        env, goal = problem.env(), dynamics.get_goal_supports(problem.state)
        first, _ = env.reset(options={"start": problem.start, "goal": goal})
        observations, rewards, ended, *_ = zip(*map(env.step, episode.acts), strict=True)
        np.testing.assert_array_equal(episode.obs, np.array([first, *observations]), strict=True)
        assert episode.rews.tolist() == list(rewards)
        assert episode.terminal and ended[-1]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("p.soln", "\n".join(PLAN).upper()),
        ("p.pddl.plan", "; by hand\n\n" + " ; why\n\n".join(PLAN) + "\n; cost = 6"),
        ("P.PLAN", "\ufeff" + "\r\n".join(PLAN)),
        ("p.plan", "\n".join(f"{at}: {step} [1]" for at, step in enumerate(PLAN))),
        ("p.plan", "\n".join(f" {at}.001:\t{step}  [1.000]" for at, step in enumerate(PLAN))),
        ("p.plan", " ".join(PLAN).replace(")", " )")),
    ],
)
def test_plan_formats_give_same_episode(directory, write_file, name, text):
    write_file("p.pddl", "\ufeff" + make_problem_text().replace("\n", " ; café\r\n"))
    write_file(name, text)
    write_file("._p.plan", b"\xff")
    [episode] = read_demonstrations(directory)
    assert episode.acts.tolist() == [12, 11, 6]


def test_no_op_moves_become_waits_beyond_step_limit(directory, write_file):
    write_file("p.pddl", make_problem_text())
    write_file("p.plan", "\n".join(["(lift b) (drop b) (take c a) (place c a)"] * 7 + PLAN))
    assert read_demonstrations(directory)[0].acts.tolist() == [0] * 14 + [12, 11, 6]


def test_episode_ends_at_first_visit_to_final_state(directory, write_file):
    write_file("p.pddl", make_problem_text(goal="(clear a)"))
    write_file("p.plan", "(take c a) (place c b) (take c b) (drop c) (lift c) (place c b)")
    [episode] = read_demonstrations(directory)
    assert episode.obs.tolist() == [[3, 0, 0, 1, 0, 0, 2], [3, 0, 0, 2, 0, 0, 2]]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        (PLAN[:4], "line 4: the plan ends before the goal"),
        ([*PLAN, "(lift c)", "(drop c)"], r"line 7: .*\(clear c\) does not hold"),
        (["(lift c)"], r"line 1: .*\(down c\) does not hold"),
        (["(take c a)", "(lift b)"], r"line 2: .*\(free\) does not hold"),
        (["(take c a)", "(drop b)"], r"line 2: .*\(held b\) does not hold"),
        (["(lift b)", "", "(place b a)"], r"line 3: .*\(clear a\) does not hold"),
        (["(lift b)", "(place b b)"], r"line 2: .*\(clear b\) does not hold"),
        (["(lift z)"], "line 1: .*no object z"),
        (["(pickup b)"], r"line 1: .*the actions are \(lift \?a\)"),
        (["(lift b c)"], "line 1: .*the actions are"),
        (["(lift b)", "(drop b"], "line 2: expected a step"),
    ],
)
def test_invalid_plan_error_names_file_and_line(directory, write_file, plan, message):
    write_file("p.pddl", make_problem_text())
    write_file("p.plan", "\n".join(plan))
    with pytest.raises(ValueError, match=f"p.plan, {message}"):
        read_demonstrations(directory)


def test_plan_that_ends_with_held_block_raises(directory, write_file):
    write_file("p.pddl", make_problem_text(goal="(clear a)"))
    write_file("p.plan", "(take c a)")
    with pytest.raises(ValueError, match=r"p\.pddl ends with a block in the hand"):
        read_demonstrations(directory)


def test_plan_matches_same_stem_problem_that_it_solves(directory, write_file):
    write_file("plans/p.plan", "\n".join(PLAN))
    with pytest.raises(ValueError, match=r"p\.plan: found no problem p\.pddl"):
        read_demonstrations(directory)
    write_file("a/p.pddl", make_problem_text(goal="(on b a)"))
    write_file("b/p.pddl", make_problem_text())
    assert len(read_demonstrations(directory)) == 1
    write_file("c/p.pddl", make_problem_text("a b c d", INIT + " (down d) (clear d)"))
    with pytest.raises(ValueError, match=r"solves .*b.p\.pddl and .*c.p\.pddl"):
        read_demonstrations(directory)
    (directory / "plans/p.plan").rename(directory / "c/p.plan")
    assert read_demonstrations(directory)[0].obs[0, 0] == 4


def test_no_op_plans_are_skipped(directory, write_file):
    write_file("empty.plan", "; cost = 0\n")
    write_file("idle.pddl", make_problem_text(goal="(and)"))
    write_file("idle.plan", "(lift b) (drop b)")
    with pytest.raises(ValueError, match=r"no .* file that moves a block"):
        read_demonstrations(directory)
    write_file("p.pddl", make_problem_text())
    write_file("p.plan", "\n".join(PLAN))
    assert len(read_demonstrations(directory)) == 1
    with pytest.raises(FileNotFoundError, match="no such directory"):
        read_demonstrations(directory / "absent")


@pytest.mark.parametrize(
    ("suite", "domain", "count"),
    [("ipc2000", "official/domain.pddl", 102), ("ipc2023", "domain.pddl", 129)],
)
def test_optimal_plans_match_reference_lengths(public_data, suite, domain, count):
    root = public_data / suite
    rows = list(csv.DictReader((root / "lengths.csv").read_text().splitlines()))
    assert len(rows) == count
    for row in rows:
        plan = solve(read_problem(root / row["problem"]), make_expert())
        validate_plan(root / domain, root / row["problem"], plan)
        assert len(plan) == int(row["optimal"]), row["problem"]


def test_ipc2023_training_plans_load_as_demonstrations(public_data):
    root = public_data / "ipc2023"
    steps = [
        sum(line.startswith("(") for line in path.read_text().splitlines())
        for path in sorted(root.glob("plans/*.plan"))
    ]
    assert [2 * len(episode) for episode in read_demonstrations(root)] == steps
