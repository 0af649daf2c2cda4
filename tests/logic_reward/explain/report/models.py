"""Models with fixed rules, so that the report tests need no fit."""

import math

import gymnasium as gym
import pandas as pd

import logic_envs
from logic_envs.core.vocabulary import Predicate
from logic_reward.api.model import Model
from logic_reward.api.model.table import LOG_SPACES
from logic_reward.data.logs import read_log
from logic_reward.data.signature import compute_signature
from logic_reward.data.tables.layout import Layout
from logic_reward.data.tables.predicates import build_vocabulary, extend_vocabulary
from logic_reward.rules.predicates.columns import Column, ColumnTest, build_category_predicates
from logic_reward.rules.predicates.conditions import Condition
from logic_reward.rules.predicates.history import History
from logic_reward.rules.rule import Atom, Literal, Rule
from logic_reward.rules.tree import Effect, Head, Node, Support, Tree
from tests.logic_reward.examples import GN1


def make_ward_model(mark=""):
    """Return a model and its log, with `mark` appended to every name and value.

    Each rule multiplies the odds of treating, which start at 1 to 3.
    """
    stay, hour, given, note = (name + mark for name in ("stay", "hour", "given", "note"))
    temperature, fever, unit = (name + mark for name in ("temperature", "fever", "unit"))
    icu, none, treat = (name + mark for name in ("icu", "none", "treat"))
    log = pd.DataFrame(
        {
            stay: [f"patient-{number}{mark}" for number in ("007", "007", "007", "042", "042")],
            hour: [0, 4, 8, 0, 4],
            temperature: [37.2531, 38.0001, math.nan, 39.1742, 36.6853],
            unit: ["floor", icu, icu, None, "floor"],
            note: [91827, 91828, 91829, 91830, 91831],
            given: [none, treat, none, treat, none],
        }
    )
    history, read = History(given, none), read_log(log, episode=stay, time=hour, action=given)
    hot = ColumnTest(Column(temperature, (temperature,)), "above", 38)
    written = Predicate(fever, 0, Condition("and", (hot,)), f"{fever} := {temperature} > 38")
    units = build_category_predicates(Column(unit, (unit,)), [icu, "floor"])
    vocabulary = extend_vocabulary(build_vocabulary(read, [temperature], [written], history), units)

    def make_node(odds, *names, **measured):
        rule = Rule(Atom(treat), (Literal(Atom(name)) for name in names))
        return Node(rule, math.log(odds), **measured)

    support = Support(1200, 900, 31, (0.61, 0.86), 0.0004, Effect(Head(fever), 0.4, 0.3))
    tree = Tree(
        (
            make_node(3, f"{unit} = {icu}", f"previous {given} = {treat}"),
            make_node(9, fever, support=support),
            make_node(3, f"{temperature} rising"),
        ),
        ((none, math.log(3)), (treat, 0.0)),
        goal=fever,
        definitions=(written.doc,),
        from_log=True,
        history=history,
    )
    inputs, left_out = {temperature: False, unit: True}, {note: "it looks like an id"}
    layout = Layout(stay, hour, given, None, inputs, left_out, [[5, 5], [5, 5], [5, 5]])
    return Model(vocabulary, ((1.0, tree),), LOG_SPACES, layout=layout), log


def make_blocks_model(strategies=((1.0, GN1),), **fields):
    env = gym.make("LogicBlocksWorld-v0")
    vocabulary = logic_envs.vocabulary(env)
    about = {"env": "LogicBlocksWorld-v0"}
    return Model(vocabulary, strategies, compute_signature(env, vocabulary), about=about, **fields)
