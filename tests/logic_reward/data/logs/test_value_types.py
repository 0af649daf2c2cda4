"""Tests that values keep their type and meaning in Parquet, Excel and text sources."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.logic_reward.log_examples import read_example_columns

HEADER = ["stay", "hour", "drug", "x", "y"]
FRAME = pd.DataFrame({"stay": ["007", "7"], "hour": 0, "drug": [0, 1], "code": ["0389", "4019"]})


def write_workbook(path, rows, merged_ranges=(), number_formats=()):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    for cell_range in merged_ranges:
        workbook.active.merge_cells(cell_range)
    for coordinate, number_format in number_formats:
        workbook.active[coordinate].number_format = number_format
    workbook.save(path)
    return path


@pytest.mark.parametrize("has_metadata", [True, False])
def test_parquet_partitions_keep_leading_zeros(read, tmp_path, has_metadata):
    table = pa.Table.from_pandas(FRAME)
    table = table if has_metadata else table.replace_schema_metadata()
    pq.write_to_dataset(table, tmp_path / "log.parquet", partition_cols=["stay", "code"])
    log = read(tmp_path / "log.parquet")
    assert log.keys["stay"].tolist() == ["007", "7"]
    assert list(log.columns["code"]) == ["0389", "4019"]


def test_parquet_directory_needs_no_suffix(read, tmp_path):
    FRAME.to_parquet(tmp_path / "log", partition_cols=["code"])
    assert list(read(tmp_path / "log").columns["code"]) == ["0389", "4019"]


def test_parquet_partitions_keep_numeric_types(read, tmp_path):
    frame = FRAME.assign(dose=[2, 10], rate=[0.5, None], flag=[True, False])
    frame.to_parquet(tmp_path / "log.parquet", partition_cols=["drug", "dose", "rate", "flag"])
    log = read(tmp_path / "log.parquet")
    assert log.action_values == {"0": 0, "1": 1}
    actual = [log.columns[name] for name in ("dose", "rate", "flag")]
    np.testing.assert_array_equal(actual, [[2, 10], [0.5, np.nan], [1, 0]])


@pytest.mark.parametrize("partition_columns", [None, ["ward"]])
def test_parquet_categorical_stays_categorical(read, tmp_path, partition_columns):
    frame = FRAME.assign(ward=pd.Categorical([1, 2]))
    frame.to_parquet(tmp_path / "log.parquet", partition_cols=partition_columns)
    assert list(read(tmp_path / "log.parquet").columns["ward"]) == ["1", "2"]


def test_parquet_time_of_day_keeps_nanoseconds(read, tmp_path):
    hours = pa.array([1_002, 1_001], pa.time64("ns"))
    pq.write_table(pa.table({"stay": [1, 1], "hour": hours, "drug": [0, 1]}), tmp_path / "log.pq")
    assert read(tmp_path / "log.pq").order.tolist() == [1, 0]


def test_parquet_column_absent_from_first_part_is_read(read, tmp_path):
    (directory := tmp_path / "log.parquet").mkdir()
    FRAME[:1].assign(x=1).to_parquet(directory / "0.parquet")
    FRAME[1:].assign(x=2.5, y=3).to_parquet(directory / "1.parquet")
    log = read(directory)
    np.testing.assert_array_equal([log.columns["x"], log.columns["y"]], [[1, 2.5], [np.nan, 3]])


def test_merged_cells_share_their_value(read, to_lists, tmp_path):
    rows = [
        ["2024 report"],
        ["stay", "hour", "drug", "Vital signs"],
        [None, None, None, "x", "y"],
        ["a", 0, "go", 5, 1],
        [None, 1, None, None, None],
        ["b", 0, "stop", 7],
        ["End of report"],
    ]
    merged_ranges = ["A1:E1", "A2:A3", "B2:B3", "C2:C3", "D2:E2", "A7:E7"]
    merged_ranges += ["A4:A5", "C4:C5", "D4:D5", "D6:E6"]
    assert to_lists(read(write_workbook(tmp_path / "log.xlsx", rows, merged_ranges))) == {
        "episode": [0, 0, 1],
        "order": [0, 1, 2],
        "action": ["go", "go", "stop"],
        "x": [5, 5, 7],
        "y": [1, None, 7],
    }


ESCAPES = {
    "go_x000D_": "go",
    "go_x000d__x000A_on": "go on",
    "_x0031_st_x0020_dose": "1st dose",
    "a_xD83D__xDE00_": "a😀",
    "a_x005F_x0041_b": "a_x0041_b",
}


@pytest.mark.parametrize("is_shared", [True, False])
def test_ooxml_escapes_are_decoded(read, tmp_path, is_shared):
    path = tmp_path / "log.xlsx"
    rows = [["stay", "hour", "drug_x000D_"], *([1, hour, "?"] for hour in range(len(ESCAPES)))]
    with zipfile.ZipFile(write_workbook(path, rows)) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"]
    for index, text in enumerate(ESCAPES):
        cell = f't="s"><v>{index}</v>' if is_shared else f't="inlineStr"><is><t>{text}</t></is>'
        sheet = sheet.replace('t="inlineStr"><is><t>?</t></is>', cell, 1)
    strings = "".join(f"<si><t>{text}</t></si>" for text in ESCAPES)
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{content_type}"/></Types>'
    parts |= {
        "xl/worksheets/sheet1.xml": sheet,
        "xl/sharedStrings.xml": f'<sst xmlns="{namespace}">{strings}</sst>',
        "[Content_Types].xml": parts["[Content_Types].xml"].replace("</Types>", override),
    }
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    assert list(read(path).action) == list(ESCAPES.values())


def test_escaped_carriage_return_from_pandas_is_whitespace(read_columns):
    log = read_columns({"drug": ["go_x000D__x000A_", "go_x000D_", "go_x000D_\n", "img_x000D_1"]})
    assert list(log.action) == ["go", "go", "go", "img_x000D_1"]


def test_zero_padded_number_format_gives_codes(read, tmp_path):
    rows = [HEADER[:4], [1, 0, "a", 389], [1, 1, "a", 4019]]
    path = write_workbook(tmp_path / "log.xlsx", rows, (), [("D2", "0000"), ("D3", "0000")])
    assert list(read(path).columns["x"]) == ["0389", "4019"]


def test_formula_without_result_is_rejected_unless_unused(read, tmp_path):
    rows = [HEADER, [1, 0, "a", 2, 3], [1, 1, "a", 4, "=D3*2"], ["Total", None, None, "=D2+D3"]]
    path = write_workbook(tmp_path / "log.xlsx", rows)
    with pytest.raises(ValueError, match="'y' has a formula without a saved result in row 3"):
        read(path)
    assert read(path, ignore=["y"]).columns["x"].tolist() == [2, 4]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("admission_date", [45352, 45290]),
        ("chartTime", [45352.25, 45290.5]),
        ("DOB", [9000, 31000]),
        ("created_at", [1709251200, 1709251100]),
        ("x", [20240301, 20231231, 20240102, 20240103, 20240104]),
        ("visit_date", ["01032024", "31122023"]),
    ],
)
def test_numeric_dates_are_skipped_unless_kept(read_columns, name, values):
    assert "dates" in read_columns({name: values}).skipped[name]
    assert name in read_columns({name: values}, keep=[name]).columns


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("salary", [45352, 45290, 46000, 45100, 44000]),
        ("mileage", [30000, 38000, 45000, 52000, 61000]),
        ("day", [1, 2, 3]),
        ("odometer", [40000, 40037, 40074, 40111, 40148]),
        ("reaction_time", [26000, 45352, 68000]),
        ("revenue_to_date", [30000, 45352]),
        ("sedated", [30000, 45352]),
        ("dob_dose", [0, 15000]),
        ("response_time", [300, 45352]),
        ("birth_weight", [3200, 12000]),
        ("candidate", [45352, 45290]),
    ],
)
def test_measurements_are_not_classified_as_dates(read_columns, name, values):
    assert read_columns({name: values}).columns[name].tolist() == values


def test_unlisted_code_is_not_merged_with_equal_number(read_columns):
    log = read_columns({"code": ["250.0", "250.00"]}, known={"code": ["250.0"]})
    assert list(log.columns["code"]) == ["250.0", "250.00"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["$8.25", "-$1,200.50", "", "$ 3"], [8.25, -1200.5, np.nan, 3]),
        (["8,25 €", "1.200,50 €", "NA", "0"], [8.25, 1200.5, np.nan, 0]),
    ],
)
def test_amounts_in_one_currency_are_numbers(texts, expected):
    np.testing.assert_array_equal(read_example_columns(price=texts).columns["price"], expected)


@pytest.mark.parametrize(
    "texts", [["$", "$$", "$$$"], ["$5", "€5", "£5"], ["$1-$5", "$5-$9", "$9"]]
)
def test_other_texts_with_currency_symbols_are_categories(texts):
    assert list(read_example_columns(price=texts).columns["price"]) == texts
