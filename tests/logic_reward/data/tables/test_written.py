import numpy as np
import pytest

from logic_reward.data.tables.decisions import build_facts
from logic_reward.data.tables.goals import build_goal
from logic_reward.data.tables.predicates import build_vocabulary
from logic_reward.data.tables.user_predicates import read_predicates
from tests.logic_reward.log_examples import read_example_columns

LOG = read_example_columns(
    stay=[1, 1, 1, 2],
    **{"Body temp": [39, 38, np.nan, 36], "dose (mg)": [0, 5, 5, 1]},
    unit=["ICU", "ward", "ward", None],
    lying=["yes", "no", "no", "yes"],
)


def from_file(tmp_path, text):
    path = tmp_path / "signs.txt"
    path.write_bytes(text.encode())
    return read_predicates(path, LOG)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("body temp > 38", "1000"),
        ("BODY TEMP>=38", "1100"),
        ("body temp ≤ 38", "0101"),
        ("not body temp > 38", "0111"),
        ("NOT Fever AND lying", "0001"),
        ("fever or lying and unit = ward", "1000"),
        ("(fever or not lying) and unit == Ward", "0110"),
        ('"dose (mg)" = 5', "0110"),
        ("unit != 'icu'", "0111"),
        ("lying = no  # standing", "0110"),
        ("body temp > -1e3", "1101"),
    ],
)
def test_condition_evaluates_to_expected_rows(condition, expected, tmp_path):
    text = f"\ufeff# Signs\r\n\r\nfever: Body temp > 38\r\nit : {condition}\r\n"
    vocabulary = build_vocabulary(LOG, list(LOG.columns), from_file(tmp_path, text), None)
    assert "".join(map(str, build_facts(LOG, vocabulary, ["it"])["it"].astype(int))) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fever", "line 1, column 1: expected `name: condition`"),
        ("\nfever: bodytemp > 38", "line 2, column 8: .*Did you mean 'Body temp'"),
        ("fever: body temp > 38,5", "column 20: expected a number"),
        ("fever: body temp > 38 C", "with no unit"),
        ("fever: 36 < body temp < 38", "column 23: expected comparisons"),
        ("fever:", "expected comparisons"),
        ("fever: body temp", "not true or false"),
        ("a: unit > 3", "holds categories"),
        ("a: unit = home", "never holds `home`"),
        ("a: a", "neither an earlier predicate"),
        ("a: lying\nA: lying", "line 2, .* no column or other predicate"),
        ("lying: unit = icu", "no column or other predicate"),
        ("a: " + "not " * 5000 + "lying", "at most 32 deep"),
        ("# nothing", "defines no predicate"),
    ],
)
def test_invalid_definition_reports_position(text, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        from_file(tmp_path, text)


def test_user_predicate_replaces_column_thresholds():
    written = read_predicates({"fever": "body temp > 38"}, LOG)
    names = list(build_vocabulary(LOG, list(LOG.columns), written, None).predicates)
    assert [name for name in names if ">" in name] == ["dose (mg) > 0", "dose (mg) > 3"]


def test_time_varying_goal_uses_next_row():
    written = read_predicates({"fever": "body temp > 38", "well": "not fever and not lying"}, LOG)
    goal = build_goal("WELL", LOG, written)
    whole, part = goal.outcomes
    assert not goal.outcome_columns
    assert whole.followed[whole.counts].tolist() == [True, True]
    assert (str(part.head), part.counts.tolist()) == ("not fever", [True, False, False, False])


def test_final_goal_uses_last_row_and_is_not_input():
    log = read_example_columns(stay=[1, 1, 1, 2, 2], fate=[None, None, "home", None, "died"])
    goal = build_goal("recovered", log, read_predicates({"recovered": "fate = home"}, log))
    assert goal.outcome_columns == {"fate"}
    assert goal.outcomes[0].followed.tolist() == [True, True, True, False, False]
