"""Test the list of legal actions and the action index against enumeration."""

from itertools import product

import numpy as np
import pytest

from logic_envs import Vocabulary
from logic_envs.core.vocabulary import Schema

STATE_COUNT, OBJECT_COUNT = 6, 3
# The name, arity and first index of each schema. `wait` overlaps `move(0,0)`.
SCHEMAS = [("wait", 0, 0), ("move", 2, 0), ("stop", 0, 9), ("link", 4, 10), ("take", 1, 91)]


def make_vocabulary(schemas, object_count=OBJECT_COUNT):
    vocabulary = Vocabulary("test", present=lambda facts: np.ones((len(facts), object_count), bool))
    for schema in schemas:
        vocabulary.add_schema(schema)
    return vocabulary


def to_argument_lists(mask):
    """Return each state's tuples in reverse order and twice, neither of which may matter."""
    return [2 * [tuple(cell) for cell in np.argwhere(state)][::-1] for state in mask]


@pytest.mark.parametrize("listed", [(), ("link",), ("wait", "move", "stop", "link", "take")])
def test_masks_and_lists_give_enumerated_actions(listed):
    rng, schemas, terms = np.random.default_rng(0), [], {}
    expected = np.zeros((STATE_COUNT, 94), dtype=bool)
    for number, (name, arity, start) in enumerate(SCHEMAS):
        mask = rng.random((STATE_COUNT, *[OBJECT_COUNT] * arity)) < 0.3
        mask[2] = False
        result = to_argument_lists(mask) if name in listed else mask
        schemas.append(Schema(name, arity, lambda _, result=result: result, start=start))
        for index, objects in enumerate(product(range(OBJECT_COUNT), repeat=arity), start):
            terms.setdefault(index, [number, *objects, *[0] * (4 - arity)])
            expected[:, index] |= mask[(slice(None), *objects)]
    facts = make_vocabulary(schemas).facts(np.zeros(STATE_COUNT))
    legal, table = facts.list_legal_actions(), np.array([terms[index] for index in range(94)])
    assert np.array_equal(facts.legal, expected)
    assert np.array_equal([legal.state, legal.action], np.nonzero(expected))
    assert np.diff(legal.offsets).tolist() == facts.legal_counts.tolist() == [*expected.sum(axis=1)]
    assert np.array_equal(np.column_stack([legal.schema, legal.arguments]), table[legal.action])
    assert np.array_equal(np.vstack([facts.layout.schema, facts.layout.arguments]).T, table)


def test_arity_8_action_has_arithmetic_index():
    objects = (99, 0, 7, 7, 50, 1, 2, 98)
    vocabulary = make_vocabulary([Schema("wait"), Schema("join", 8, lambda _: [[objects]])], 100)
    legal = vocabulary.facts([0]).list_legal_actions()
    assert legal.action.tolist() == [0, 1 + 99_00_07_07_50_01_02_98]
    assert tuple(legal.arguments[1]) == objects
    assert vocabulary.action_text(legal.action[1], 100) == "join(99,0,7,7,50,1,2,98)"
    with pytest.raises(ValueError, match=r"300 objects give .* overflows int64"):
        vocabulary.layout(300)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ([[(0, 1)]], "2-tuples for each of the 2 states"),
        ([(0, 1), (1, 2)], "2-tuples"),
        ([[(0, 1)], [(1, 2, 0)]], "2-tuples"),
        ([True, False], "2-tuples"),
        ([[(0, 3)], []], "integers from 0 to 2"),
        ([[(0, -1)], []], "integers from 0 to 2"),
        ([[(True, False)], []], "got bool values"),
    ],
)
def test_invalid_argument_lists_raise(result, message):
    facts = make_vocabulary([Schema("move", 2, lambda _: result)]).facts([0, 0])
    with pytest.raises(ValueError, match=f"ction move must .*{message}"):
        facts.list_legal_actions()


def test_argument_lists_require_present():
    vocabulary = Vocabulary("test")
    vocabulary.add_schema(Schema("take", 1, lambda _: [[(0,)]]))
    with pytest.raises(ValueError, match="Pass present="):
        vocabulary.facts([0]).list_legal_actions()
