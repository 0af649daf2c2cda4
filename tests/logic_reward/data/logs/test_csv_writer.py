import csv
import io

import pandas as pd
import pytest

from logic_reward.data.logs import write_csv


def write_and_parse(table, **options):
    file = io.StringIO()
    write_csv(table, file, **options)
    return list(csv.reader(io.StringIO(file.getvalue(), newline="")))


@pytest.mark.parametrize("text", ["007", "NA", "-4", "-1,5", "-1e-3", "+3", "a-b", 'a,"b"', "é"])
def test_ordinary_text_is_unchanged(text):
    assert write_and_parse(pd.DataFrame({text: [text], "p": [-0.5]})) == [
        [text, "p"],
        [text, "-0.5"],
    ]


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("=1+1", "'=1+1"),
        ("-2+3", "'-2+3"),
        ("+A1", "'+A1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;=A1", "a;'=A1"),
        ("a\r=A1", "a\n'=A1"),
    ],
)
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formula_text_is_escaped(text, escaped, dtype):
    table = pd.DataFrame({text: pd.Series([text, None], dtype=dtype)})
    assert write_and_parse(table) == [[escaped], [escaped], [""]]
    assert table.iloc[0, 0] == text


def test_long_table_has_one_header_and_uses_float_format():
    table = pd.DataFrame({"n": range(25_000), "p": [1 / 3, float("nan")] * 12_500})
    rows = write_and_parse(table, float_format="%.9g")
    assert rows == [["n", "p"], *([str(n), "" if n % 2 else "0.333333333"] for n in range(25_000))]
