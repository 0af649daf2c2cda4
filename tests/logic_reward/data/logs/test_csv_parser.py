"""Tests of the CSV parser, with the standard library's parser as the reference."""

import csv

import numpy as np
import pytest

from logic_reward.data.logs.csv_parser import QuoteError, parse_blocks

RECORDS = ["1,a,b", '"1","a,""b""",c', "1,,é", '1, "a, b", c', '1,"a\r\n\nb",c', '1,a"b,c', ",,"]
RECORDS += ["1,a", '1,"a\n""b""",c,', '"x\ny"', "\ufeff1,a,b"]


def parse_records(lines, lines_per_block):
    starts = range(0, len(lines), lines_per_block)
    texts = ("".join(lines[start : start + lines_per_block]) for start in starts)
    blocks = parse_blocks(texts, ",", field_count=3)
    return [(line, list(fields)) for block in blocks for line, fields in block.iterate_records()]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("lines_per_block", [1, 3, 100])
def test_records_and_line_numbers_match_csv_module(newline, lines_per_block):
    records = np.random.default_rng(0).permutation(RECORDS * 3)
    lines = newline.join(records).splitlines(keepends=True)
    reader = csv.reader(lines, skipinitialspace=True, strict=True)
    expected, first_line = [], 1
    for fields in reader:
        expected.append((first_line, fields))
        first_line = reader.line_num + 1
    assert parse_records(lines, lines_per_block) == expected


@pytest.mark.parametrize("record", ['1,"a"b,c', '1,a,"b', '1,"a" ,b'])
@pytest.mark.parametrize("lines_per_block", [1, 100])
def test_malformed_quote_reports_first_line_of_record(record, lines_per_block):
    lines = f'1,"a\nb",c\n{record}\n2,a,"b\n3,a,b\n'.splitlines(keepends=True)
    with pytest.raises(QuoteError) as error:
        parse_records(lines, lines_per_block)
    assert error.value.line_number == 3
