import pandas as pd
import pytest

from tests.logic_reward.applications.diagnoses.records import format_visits, read_table

DATES = ["2020-01-05", "2020-03-01", "2021-01-01", "2019-06-01", "2019-07-01"]
SHUFFLED_IDS = [907, 113, 520, 788, 341]
INCREASING_IDS = [101, 102, 103, 104, 105]


def read_sequences(columns, **options):
    """Read two patients whose true sequences are A, B, C and D, E, from rows in reverse order."""
    table = pd.DataFrame({"patient": [1, 1, 1, 2, 2], "code": list("ABCDE"), **columns})
    return format_visits(read_table(table[::-1], **options))


@pytest.mark.parametrize(
    "columns",
    [
        {"visit": SHUFFLED_IDS, "time": DATES},
        {"visit": list("zxyqp"), " Time": pd.to_datetime(DATES)},
        {"visit": [3, 2, 1, 2, 1], "time": [0.5, 7, 30, 0, 2]},
        {"visit": [0, 1, 2, 0, 1]},
        {"visit": [0, 30, 200, 0, 7]},
        {"visit": ["V1", "V2", "V10", "V1", "V2"]},
        {"visit": DATES},
        {"visit": [20200105, 20200301, 20210101, 20190601, 20190701]},
        {"visit": ["25012020", "01032020", "01012021", "30062019", "01072019"]},
        {"visit": pd.Categorical(list("zyxzy"), list("zyx"), ordered=True)},
        {"visit": INCREASING_IDS, "admitted": DATES},
        {"visit": [1, 2, 3, 1, 2], "born": ["1950-01-01"] * 5},
        {"visit": [1, 2, 3, 1, 2], "time": ["17:00", "09:30", "08:00", "12:00", "11:00"]},
        {"visit": [1, 2, 3, 1, 2], "time": ["5 PM", "9 AM", "8 AM", "2 PM", "11 AM"]},
        {"visit": [1, 2, 3, 1, 2], "time": ["1700", "0930", "0800", "1200", "1100"]},
        {"visit": DATES, "time": [1700, 930, 800, 1200, 1100]},
        {"visit": [1, 2, 3, 1, 2], "time": None},
        {"visit": [10, 20, 30, 10, 20]},
        {"visit": [2016, 2019, 2020, 2019, 2023]},
        {"visit": [202311, 202312, 202401, 202312, 202402]},
    ],
)
def test_unambiguous_order_is_inferred(columns):
    assert read_sequences(columns) == ["A | B | C", "D | E"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"visit": SHUFFLED_IDS}, "'visit' holds ids such as '341'"),
        ({"visit": INCREASING_IDS}, "'visit' holds ids"),
        ({"visit": [29079034, 22595853, 25742920, 22841357, 23052089]}, "'visit' holds ids"),
        ({"visit": [1, 2, 3, 4, 5]}, "'visit' holds ids"),
        ({"visit": [2001, 2002, 2003, 2004, 2005]}, "'visit' holds ids"),
        ({"visit": ["E907", "E113", "E520", "E788", "E341"]}, "'visit' holds ids"),
        ({"visit": ["9f3a", "07bc", "e1d0", "77a1", "b2c4"]}, "'visit' holds ids"),
        ({"visit": INCREASING_IDS, "born": ["1950-01-01"] * 5}, "'visit' holds ids"),
        ({"visit": SHUFFLED_IDS, "admitted": DATES}, "'visit' and 'admitted' order"),
        ({"visit": [2, 1, 3, 1, 2], "admitted": DATES}, "'visit' and 'admitted' order"),
        ({"visit": SHUFFLED_IDS, "time": [9, 2, 4, 1, 3], "day": DATES}, "'time' and 'day' order"),
    ],
)
def test_ambiguous_order_raises_error_naming_time_option(columns, message):
    with pytest.raises(ValueError, match=rf"{message}.* Set time= \(--time\)"):
        read_sequences(columns)


def test_explicit_time_column_overrides_default():
    columns = {"visit": SHUFFLED_IDS, "time": DATES}
    assert read_sequences(columns, time="visit") == ["B | C | A", "E | D"]


def test_numbered_visits_may_start_late_if_they_ordered_the_fit():
    assert read_sequences({"visit": [4, 5, 7, 2, 3]}, is_numbered=True) == ["A | B | C", "D | E"]
    with pytest.raises(ValueError, match="'visit' holds ids"):
        read_sequences({"visit": SHUFFLED_IDS}, is_numbered=True)


def test_row_order_option_orders_arbitrary_ids():
    assert read_sequences({"visit": SHUFFLED_IDS}, time_order="row") == ["C | B | A", "E | D"]


def test_single_visits_need_no_order():
    table = pd.DataFrame({"patient": [1, 2], "visit": ["9f3a", "07bc"], "code": ["A", "B"]})
    assert format_visits(read_table(table)) == ["A", "B"]


@pytest.mark.parametrize(
    ("visit", "expected"), [(SHUFFLED_IDS, "A B | C"), ([1, 2, 3, 1, 2], "A | B | C")]
)
def test_simultaneous_visits_are_merged_unless_numbered(visit, expected):
    assert read_sequences({"visit": visit, "time": [1, 1, 2, 1, 2]}) == [expected, "D | E"]
