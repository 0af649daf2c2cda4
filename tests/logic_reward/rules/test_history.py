import pytest

from logic_envs import Vocabulary
from logic_reward.rules.predicates.history import History
from logic_reward.rules.text.parsing import parse_rules

ACTIONS = ["none", "fluids", "both"]


@pytest.mark.parametrize(
    ("text", "stage"),
    [
        ("fluids", None),
        ("fluids, previous care = none", "start"),
        ("fluids, previous care != fluids", "start"),
        ("fluids, first decision", "start"),
        ("fluids, care has never been fluids", "start"),
        ("fluids, care has been fluids", "start or continue"),
        ("fluids, previous care = both", "switch to"),
        ("fluids, previous care = fluids", "continue"),
        ("none, previous care = none", "continue"),
        ("none, previous care = fluids", "stop"),
        ("none, previous care != none, not first decision", "stop"),
        ("none, care has been both", "stop or continue"),
    ],
)
def test_stage_follows_allowed_previous_actions(text, stage):
    history, vocabulary = History("care", idle="none"), Vocabulary("log", ACTIONS)
    for predicate in history.predicates(ACTIONS):
        vocabulary.add_predicate(predicate)
    assert history.get_stage(*parse_rules(text, vocabulary), ACTIONS) == stage


def test_stage_without_idle_action_is_switch_or_none():
    history, vocabulary = History("care"), Vocabulary("log", ACTIONS)
    for predicate in history.predicates(ACTIONS):
        vocabulary.add_predicate(predicate)
    rules = parse_rules("fluids, previous care = both\nfluids, previous care != both", vocabulary)
    assert [history.get_stage(rule, ACTIONS) for rule in rules] == ["switch to", None]
