"""Classic planning domains in several styles of PDDL, with random problems of any size."""

import random
from collections.abc import Sequence
from itertools import product
from pathlib import Path

GRIPPER = """(DEFINE (DOMAIN GRIPPER)
(:CONSTANTS LEFT RIGHT)
(:PREDICATES (ROOM ?R) (BALL ?B) (AT-ROBBY ?R) (AT ?B ?R) (FREE ?G) (CARRY ?O ?G))
(:ACTION MOVE :PARAMETERS (?FROM ?TO)
  :PRECONDITION (AND (ROOM ?FROM) (ROOM ?TO) (AT-ROBBY ?FROM))
  :EFFECT (AND (AT-ROBBY ?TO) (NOT (AT-ROBBY ?FROM))))
(:ACTION PICK :PARAMETERS (?OBJ ?ROOM ?GRIPPER)
  :PRECONDITION (AND (BALL ?OBJ) (AT ?OBJ ?ROOM) (AT-ROBBY ?ROOM) (FREE ?GRIPPER))
  :EFFECT (AND (CARRY ?OBJ ?GRIPPER) (NOT (AT ?OBJ ?ROOM)) (NOT (FREE ?GRIPPER))))
(:ACTION DROP :PARAMETERS (?OBJ ?ROOM ?GRIPPER)
  :PRECONDITION (AND (CARRY ?OBJ ?GRIPPER) (AT-ROBBY ?ROOM))
  :EFFECT (AND (AT ?OBJ ?ROOM) (FREE ?GRIPPER) (NOT (CARRY ?OBJ ?GRIPPER)))))
"""
LOGISTICS = """(define (domain logistics) (:requirements :typing :equality :action-costs)
(:types truck airplane - vehicle package vehicle - thing airport - place place city thing)
(:predicates (in-city ?l - place ?c - city) (at ?x - thing ?l - place)
  (in ?p - package ?v - vehicle))
(:functions (total-cost) - number (fare ?a - airport) - number)
(:action load-truck :parameters (?p - package ?t - truck ?l - place)
  :precondition (and (at ?t ?l) (at ?p ?l))
  :effect (and (not (at ?p ?l)) (in ?p ?t) (increase (total-cost) 1)))
(:action load-airplane :parameters (?p - package ?a - airplane ?l - place)
  :precondition (and (at ?p ?l) (at ?a ?l))
  :effect (and (not (at ?p ?l)) (in ?p ?a) (increase (total-cost) 1)))
(:action unload-truck :parameters (?p - package ?t - truck ?l - place)
  :precondition (and (at ?t ?l) (in ?p ?t)) :effect (and (not (in ?p ?t)) (at ?p ?l)))
(:action unload-airplane :parameters (?p - package ?a - airplane ?l - place)
  :precondition (and (in ?p ?a) (at ?a ?l)) :effect (and (not (in ?p ?a)) (at ?p ?l)))
(:action drive :parameters (?t - truck ?from ?to - place ?c - city)
  :precondition (and (at ?t ?from) (in-city ?from ?c) (in-city ?to ?c) (not (= ?from ?to)))
  :effect (and (not (at ?t ?from)) (at ?t ?to) (increase (total-cost) 2)))
(:action fly :parameters (?a - airplane ?from ?to - airport)
  :precondition (at ?a ?from)
  :effect (and (not (at ?a ?from)) (at ?a ?to) (increase (total-cost) (fare ?to)))))
"""
VISITALL = """(define (domain visitall) (:requirements :typing) (:types cell)
(:predicates (connected ?x ?y - cell) (at-robot ?x - cell) (visited ?x - cell))
(:action move :parameters (?from ?to - cell)
  :precondition (and (at-robot ?from) (connected ?from ?to))
  :effect (and (at-robot ?to) (not (at-robot ?from)) (visited ?to))))
"""
VALVES = """(define (domain valves) (:requirements :negative-preconditions)
(:constants bench)
(:predicates (open ?v) (locked ?v) (near ?v) (has-key))
(:action walk :parameters (?from ?to) :precondition (near ?from)
  :effect (and (near ?to) (not (near ?from))))
(:action take-key :parameters () :precondition (near bench) :effect (has-key))
(:action unlock :parameters (?v) :precondition (and (has-key) (near ?v) (locked ?v))
  :effect (and (not (locked ?v)) (not (has-key))))
(:action close :parameters (?v) :precondition (and (near ?v) (not (locked ?v)))
  :effect (not (open ?v))))
"""


def format_problem(
    domain: str, objects: list[str], init: list[str], goal: list[str], metric: str = ""
) -> str:
    return (
        f"(define (problem p) (:domain {domain})\n(:objects {' '.join(objects)})\n"
        f"(:init {' '.join(init)})\n(:goal (and {' '.join(goal)})) {metric})\n"
    )


def make_gripper_problem(size: int, rng: random.Random) -> str:
    rooms, balls = [f"R{i}" for i in range(2 + size // 3)], [f"B{i}" for i in range(size)]
    trips = {ball: rng.sample(rooms, 2) for ball in balls}
    init = [f"(ROOM {room})" for room in rooms] + ["(AT-ROBBY R0) (FREE LEFT) (FREE RIGHT)"]
    init += [f"(BALL {ball}) (AT {ball} {trips[ball][0]})" for ball in balls]
    goal = [f"(AT {ball} {trips[ball][1]})" for ball in balls]
    return format_problem("GRIPPER", rooms + balls, init, goal)


def make_logistics_problem(size: int, rng: random.Random) -> str:
    cities = range(2 + size // 3)
    places = [f"{kind}{city}" for city in cities for kind in "alm"]
    objects = [f"c{i} - city a{i} - airport l{i} m{i} - place t{i} - truck" for i in cities]
    objects += [f"p{i} - package" for i in range(size)] + ["plane - airplane"]
    init = [f"(in-city {place} c{place[1:]})" for place in places]
    init += [f"(at t{i} {rng.choice('alm')}{i}) (= (fare a{i}) {5 + i % 3})" for i in cities]
    init += [f"(at plane a{rng.choice(cities)}) (= (total-cost) 0)"]
    trips = [rng.sample(places, 2) for _ in range(size)]
    init += [f"(at p{i} {start})" for i, (start, _) in enumerate(trips)]
    goal = [f"(at p{i} {end})" for i, (_, end) in enumerate(trips)]
    return format_problem("logistics", objects, init, goal, "(:metric minimize (total-cost))")


def make_visitall_problem(size: int, rng: random.Random) -> str:
    cells = {(x, y): f"c{x}-{y}" for x, y in product(range(size + 1), range(3))}
    init = [
        f"(connected {cells[x, y]} {cells[neighbour]})"
        for x, y in cells
        for neighbour in ((x - 1, y), (x, y - 1), (x, y + 1), (x + 1, y))
        if neighbour in cells
    ]
    start, *others = rng.sample(list(cells.values()), 2 * size + 1)
    init += [f"(at-robot {start}) (visited {start})"]
    goal = [f"(visited {cell})" for cell in others]
    return format_problem("visitall", [*cells.values(), "- cell"], init, goal)


def make_valves_problem(size: int, rng: random.Random) -> str:
    valves = [f"v{i}" for i in range(size + 1)]
    init = [f"(open {v})" + f" (locked {v})" * (rng.random() < 0.6) for v in valves]
    goal = [f"(not (open {valve}))" for valve in valves[1:]]
    return format_problem("valves", valves, [*init, "(near v0)"], goal)


DOMAINS = {
    "gripper": (GRIPPER, make_gripper_problem),
    "logistics": (LOGISTICS, make_logistics_problem),
    "visitall": (VISITALL, make_visitall_problem),
    "valves": (VALVES, make_valves_problem),
}


def write_problems(directory: Path, name: str, sizes: Sequence[int], seed: int = 0) -> list[Path]:
    """Write `domain.pddl` above `directory`, and in it a problem of each size. Return those."""
    domain, make_problem = DOMAINS[name]
    directory.mkdir(parents=True, exist_ok=True)
    (directory.parent / "domain.pddl").write_text(domain, "utf-8")
    rng, paths = random.Random(seed), [directory / f"p{i:02}.pddl" for i in range(len(sizes))]
    for path, size in zip(paths, sizes, strict=True):
        path.write_text(make_problem(size, rng), "utf-8")
    return paths
