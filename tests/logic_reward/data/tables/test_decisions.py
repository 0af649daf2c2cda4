import numpy as np
import pytest

from logic_reward.data.tables.decisions import build_decisions
from logic_reward.data.tables.predicates import build_vocabulary
from logic_reward.rules.predicates.history import History
from logic_reward.rules.rule import list_atoms
from tests.logic_reward.log_examples import read_example_columns


def compute_facts(log):
    vocabulary = build_vocabulary(log, list(log.columns), [], History("treatment"))
    facts = build_decisions(log, vocabulary).batches[0].facts
    return {atom.name: facts[atom.name].astype(int).tolist() for atom in list_atoms(vocabulary)}


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1)])
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("pulse not measured", [0, 1, 0, 0, 1, 0]),
        ("pulse > 80", [0, 0, 1, 0, 0, 1]),
        ("pulse < 80", [0, 0, 0, 1, 0, 0]),
        ("pulse rising", [0, 0, 1, 0, 0, 0]),
        ("pulse falling", [0, 0, 0, 1, 0, 0]),
        ("first decision", [1, 0, 0, 0, 1, 0]),
        ("previous treatment = a", [0, 1, 0, 0, 0, 0]),
        ("previous treatment = b", [0, 0, 1, 1, 0, 1]),
        ("treatment has been a", [0, 1, 1, 1, 0, 0]),
        ("treatment has been b", [0, 0, 1, 1, 0, 1]),
    ],
)
def test_facts_depend_only_on_current_and_earlier_rows(name, expected, order):
    columns = {
        "stay": [1, 1, 1, 1, 2, 2],
        "hour": [0, 4, 8, 12, 0, 4],
        "pulse": [80, np.nan, 81, 79, np.nan, 81],
        "treatment": list("abbaba"),
    }
    assert (
        compute_facts(
            read_example_columns(**{key: values[order] for key, values in columns.items()})
        )[name]
        == expected
    )


def test_facts_encode_flags_and_categories():
    found = compute_facts(read_example_columns(lying=["yes", "no", None], unit=["A", "B", None]))
    assert (found["lying"], found["lying not measured"]) == ([1, 0, 0], [0, 0, 1])
    assert (found["unit = B"], found["unit not measured"]) == ([0, 1, 0], [0, 0, 1])
