"""Tests that every file variant gives the same log, or an error that names the cause."""

import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from logic_reward.data.logs import Log, delimited

BASE_CSV = """\
stay,hour,temp,ward,drug
007,10,37.5,"east, new",none
007,9,,Café,fluids
7,0,1238.25,NA,none
NA,0,-3,,fluids
"""
HEADER, *LINES = BASE_CSV.splitlines(keepends=True)
EXPECTED = {
    "episode": [1, 1, 0, 2],
    "order": [2, 1, 0, 3],
    "action": ["none", "fluids", "none", "fluids"],
    "temp": [37.5, None, 1238.25, -3.0],
    "ward": ["east, new", "Café", "NA", None],
}
FRAME = pd.DataFrame(
    {
        "stay": ["007", "007", "7", "NA"],
        "hour": [10, 9, 0, 0],
        "temp": EXPECTED["temp"],
        "ward": EXPECTED["ward"],
        "drug": EXPECTED["action"],
    }
)
CSV_VARIANTS = {
    "clean": BASE_CSV,
    "bom": "\ufeff" + BASE_CSV,
    "crlf": BASE_CSV.replace("\n", "\r\n"),
    "cr": BASE_CSV.replace("\n", "\r"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "german": "sep=;\n" + FRAME.to_csv(index=False, sep=";", decimal=","),
    "index": FRAME.to_csv(),
    "spaces": BASE_CSV.replace(",", ", "),
    "header case": BASE_CSV.replace("stay,hour", "STAY ,Hour"),
    "value case": BASE_CSV.replace("Café,fluids", "Cafe\u0301, Fluids. "),
    "titles": "Ward report; March\nSorted by,stay\n\n" + BASE_CSV,
    "empty rows": HEADER + ",,,,\n" + "  \n".join(LINES) + "\n,,,,\n",
    "empty columns": "".join(f",{line},\n" for line in BASE_CSV.splitlines()),
    "rows end in a separator": HEADER + "".join(LINES).replace("\n", ",\n"),
    "two files joined": HEADER + LINES[0] + "\ufeff" + HEADER + "".join(LINES[1:]),
    "footer": BASE_CSV + "Total,19,1272.75,,\n\n(4 rows)\n",
    "fenced": f"```csv\n{BASE_CSV}```\n",
}


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("text", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_csv_variants_give_same_log(read, to_lists, text):
    assert to_lists(read(text)) == EXPECTED


@pytest.mark.parametrize("name", ["log.csv.gz", "log.parquet", "LOG.XLSX"])
def test_file_formats_give_same_log(read, to_lists, tmp_path, name):
    FRAME.to_csv(tmp_path / "log.csv.gz", index=False)
    FRAME.set_index("stay").to_parquet(tmp_path / "log.parquet")
    FRAME.to_excel(tmp_path / "log.xlsx", index=False, startrow=2, startcol=1)
    (tmp_path / "log.xlsx").rename(tmp_path / "LOG.XLSX")
    log = read(tmp_path / name)
    assert to_lists(log) == EXPECTED
    assert log.keys["stay"].tolist() == ["007", "007", "7", "NA"]


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.astype(object),
        FRAME.astype({"stay": "category", "ward": "category", "temp": "float32"}),
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.set_index(["stay", "hour"]),
        FRAME.reindex([0, 1, 9, 2, 3]),
    ],
)
def test_dataframe_dtypes_give_same_log_without_mutation(read, to_lists, frame):
    before = frame.copy()
    assert to_lists(read(frame)) == EXPECTED
    pd.testing.assert_frame_equal(frame, before)


def test_keys_keep_source_values(read):
    keys = read("Stay,hour,drug\n007,1.50,a\n").keys
    assert keys.to_dict("list") == {"Stay": ["007"], "hour": ["1.50"]}
    log: Log = read(FRAME.set_axis(["x", "y", "x", "z"]))
    assert log.keys.index.tolist() == ["x", "y", "x", "z"]
    assert log.describe_row(2) == "row 'x' (position 2) of the table"


def test_line_numbers_count_titles_empty_lines_and_quoted_newlines(read):
    log: Log = read('Title\n\nstay,hour,drug\n1,0,"a\nb"\n\n1,1,c\nEnd of report\n')
    assert [log.describe_row(0), log.describe_row(1)] == ["line 4 of log.csv", "line 7 of log.csv"]
    assert log.notes == ("Skipped line 8 of log.csv as a footer: 'End of report'.",)


def test_large_file_keeps_row_order(read):
    values = np.arange(3_000 * 200).reshape(3_000, 200) % 97
    frame = pd.DataFrame(values).assign(stay=1, hour=range(3_000), drug="a")
    log = read(frame.to_csv(index=False))
    np.testing.assert_array_equal(np.column_stack(list(log.columns.values())), values)


@pytest.mark.parametrize("text", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_csv_variants_are_independent_of_block_boundaries(read, to_lists, monkeypatch, text):
    # The first block must contain the header.
    header_end = text.lower().index("drug")
    for block_size in range(header_end, len(text), 30):
        monkeypatch.setattr(delimited, "BLOCK_SIZE", block_size)
        assert to_lists(read(text)) == EXPECTED


def test_value_after_trailing_separator_is_rejected_in_later_block(read, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_SIZE", 20)
    text = "stay,hour,drug\n" + "".join(f"1,{hour},a,\n" for hour in range(20))
    assert read(text).order.tolist() == list(range(20))
    with pytest.raises(ValueError, match="Column 4 has 'b' in line 22"):
        read(text + "1,20,a,b\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"action": "drugs"}, "no column 'drugs'"),
        ({"ignore": ["hour"]}, "both the time and ignored"),
        ({"known": {"pulse": None}}, "no column 'pulse'"),
    ],
)
def test_header_is_validated_before_rows(read, options, message):
    with pytest.raises(ValueError, match=message):
        read(BASE_CSV + "8,0,37", **options)


def test_action_limit_is_checked_on_first_rows(read):
    frame = pd.DataFrame({"stay": None, "hour": 0, "drug": np.arange(50_000) / 7})
    with pytest.raises(ValueError, match=r"at least 20,000 different actions. The limit is 1,000"):
        read(frame)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "log.csv: it is empty"),
        (HEADER, "a header but no rows"),
        (BASE_CSV + "8,0,37", "3 in line 6 of log.csv, but 5 in the header"),
        (BASE_CSV + "8", "1 in line 6"),
        (BASE_CSV + "8,0,37,5,east,\n", "6 in line 6"),
        (HEADER + "8,0,37,5,east,none\n", "Column 6 has 'none' in line 2"),
        (HEADER + "see below\n" + LINES[0], "1 in line 2"),
        (BASE_CSV + '8,0,1,"east,none\n9,0,1,x,none\n', "Cannot read line 6"),
        (LINES[0] + HEADER + LINES[1], "data row above the header, in line 1"),
        (BASE_CSV + "stay,hour,ward,temp,drug\n", "second header .* line 6"),
        (HEADER + ",h,°C,,\n" + LINES[0], "'stay' is empty in line 2 .* units"),
        (BASE_CSV.replace("ward", "temp "), "Columns 3 and 4 of log.csv are both named 'temp'"),
        (BASE_CSV.replace("stay", "stays"), "no column 'stay'. Did you mean 'stays'"),
        ("stay,hour,drug," + ",".join(map(str, range(1_998))), "2,001 columns .* limit is 2,000"),
        (BASE_CSV.encode("cp1252"), "not utf-8 text.*encoding"),
    ],
    ids=lambda value: value[-25:],
)
def test_malformed_file_error_names_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_option_decodes_file(read, to_lists, encoding):
    assert to_lists(read(BASE_CSV.encode(encoding), encoding=encoding)) == EXPECTED


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("a.csv.gz", "not a complete gzip file"),
        ("a.parquet", "as Parquet"),
        ("a.xlsx", "not an Excel workbook"),
        ("a.xls", "Give a CSV"),
    ],
)
def test_corrupt_or_unsupported_file_is_rejected(read, tmp_path, name, message):
    (tmp_path / name).write_bytes(gzip.compress(BASE_CSV.encode())[:-12])
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("options", "error"),
    [({"decimal": ";"}, ValueError), ({"encoding": "hex"}, ValueError), ({"sep": 1}, TypeError)],
)
def test_invalid_option_is_rejected(read, options, error):
    with pytest.raises(error, match=next(iter(options))):
        read(BASE_CSV, **options)


def test_sheet_is_selected_by_keys_or_option(read, tmp_path):
    header = ["stay", "hour", "drug"]
    one = write_workbook(
        tmp_path / "1.xlsx", Notes=[["Read me"]], A=[["Title"], [], header, [1, 0, "x"]]
    )
    log: Log = read(one)
    assert log.describe_row(0) == "row 4 of sheet 'A'"
    two = write_workbook(tmp_path / "2.xlsx", A=[header, [1, 0, "x"]], B=[header, [1, 0, "y"]])
    assert list(read(two, sheet="b").action) == ["y"]
    with pytest.raises(ValueError, match=r"Several sheets .* 'A', 'B'"):
        read(two)
    with pytest.raises(ValueError, match="no sheet 'C'"):
        read(two, sheet="C")


def test_numeric_cells_ignore_decimal_mark_of_text_cells(read, tmp_path):
    rows = [["stay", "hour", "drug", "x"], [1, 0, "a", 1.234], [1, 1, "a", "12,5"]]
    assert read(write_workbook(tmp_path / "1.xlsx", A=rows)).columns["x"].tolist() == [1.234, 12.5]
    with pytest.raises(ValueError, match="'#DIV/0!' in row 4 of sheet 'A'"):
        read(write_workbook(tmp_path / "2.xlsx", A=[*rows, [1, 2, "a", "#DIV/0!"]]))


def test_icu_log_matches_pandas(read, public_data):
    path = public_data / "icu-decisions" / "decisions.csv"
    log, frame = read(path, episode="stay_id", action="treatment"), pd.read_csv(path)
    pd.testing.assert_frame_equal(pd.DataFrame(log.columns), frame.iloc[:, 2:-1])
    assert list(log.action) == frame["treatment"].tolist()


@pytest.mark.parametrize(
    ("source", "options"),
    [(BASE_CSV, {"sheet": "A"}), (FRAME, {"encoding": "cp1252"})],
    ids=["csv", "frame"],
)
def test_option_of_another_format_is_rejected(read, source, options):
    with pytest.raises(ValueError, match=f"{next(iter(options))}=.* does not apply"):
        read(source, **options)
