import random

import pandas as pd
import pytest

from logic_reward.applications import mimic as files
from tests.logic_reward.applications.sepsis.mimic_builder import (
    CELSIUS,
    CUFF_MEAN,
    FAHRENHEIT,
    LACTATE,
    MEAN_PRESSURE,
    NOREPINEPHRINE,
    SALINE,
    WHITE_CELLS,
)

SECOND = 1 / 3600


def test_value_at_decision_time_enters_next_row(mimic):
    mimic.add_stay().add_chart_event(MEAN_PRESSURE, 5 - SECOND, 70).add_chart_event(
        MEAN_PRESSURE, 5, 50
    )
    mimic.add_chart_event(MEAN_PRESSURE, 2, 99).add_chart_event(MEAN_PRESSURE, 13, 40)
    assert mimic.get_column("mean_pressure") == [None, 70, 50, 50]


def test_values_expire_after_max_age(mimic_iv):
    mimic_iv.add_stay().add_chart_event(MEAN_PRESSURE, 1, 70).add_lab(LACTATE, -31, 4.2)
    assert mimic_iv.get_column("mean_pressure") == [None, 70, 70, None]
    assert mimic_iv.get_column("lactate") == [4.2, 4.2, None, None]


def test_lab_enters_at_result_time(mimic_iv):
    mimic_iv.add_stay().add_lab(WHITE_CELLS, 0.5, 15, result_hour=1.5).add_lab(
        WHITE_CELLS, 6, 20, result_hour=7
    )
    # The oldest sample is reported last.
    mimic_iv.add_lab(WHITE_CELLS, 0, 3, result_hour=10)
    assert mimic_iv.get_column("white_cells") == [None, 15, 20, 20]


def test_lab_without_result_time_is_delayed_by_turnaround(mimic):
    mimic.add_stay().add_lab(WHITE_CELLS, 1.9, 15).add_lab(WHITE_CELLS, 6.1, 20)
    mimic.add_lab(LACTATE, 3.9, 2.5).add_lab(LACTATE, 8.1, 4.0)
    assert mimic.get_column("white_cells") == [None, 15, 15, 20]
    assert mimic.get_column("lactate") == [None, 2.5, 2.5, 4.0]
    assert "3 h for white_cells" in mimic.build_table().summary.definition["labs"]


def test_recorded_result_time_overrides_turnaround(mimic_iv):
    mimic_iv.add_stay().add_lab(WHITE_CELLS, 4, 15, result_hour=4.5)
    assert mimic_iv.get_column("white_cells") == [None, 15, 15, 15]


@pytest.mark.parametrize(("systolic_item", "mean_item"), [(442, 443), (6701, 6702)])
def test_carevue_manual_and_second_line_pressures_are_read(mimic_iii, systolic_item, mean_item):
    mimic_iii.add_stay(hours=5, system="carevue").add_chart_event(
        systolic_item, 0, 84
    ).add_chart_event(mean_item, 0, 58)
    assert (mimic_iii.get_column("systolic"), mimic_iii.get_column("mean_pressure")) == ([84], [58])


def test_labs_are_assigned_to_stays_by_time(mimic):
    mimic.add_stay(1, hours=9).add_stay(2, subject=101, start=100, hours=9).add_stay(3, hours=5)
    mimic.add_lab(LACTATE, 2, 3.0).add_lab(LACTATE, 98, 5.0)
    assert mimic.get_column("lactate") == [None, 3, 5, 5, None]
    assert mimic.build_table().summary.patients == 2


def test_temperature_is_converted_to_celsius_for_any_item(mimic):
    mimic.add_stay().add_chart_event(FAHRENHEIT, 0, 100.4).add_chart_event(CELSIUS, 4, 98.6)
    mimic.add_chart_event(FAHRENHEIT, 8, 36.5).add_chart_event(CELSIUS, 12, 39.1).add_chart_event(
        CELSIUS, 12.5, 60
    )
    assert mimic.get_column("temperature") == [38, 37, 36.5, 39.1]


def test_implausible_values_are_dropped(mimic_iv):
    mimic_iv.add_stay().add_chart_event(MEAN_PRESSURE, 0, 72).add_chart_event(MEAN_PRESSURE, 4, "")
    for hour, value in [(0.5, -27), (2, 801), (3, 0)]:
        mimic_iv.add_chart_event(MEAN_PRESSURE, hour, value)
    assert mimic_iv.get_column("mean_pressure") == [72, 72, None, None]
    assert mimic_iv.build_table().summary.dropped["impossible measurements"] == 3


def test_simultaneous_values_are_averaged(mimic_iv):
    mimic_iv.add_stay(hours=5).add_chart_event(CUFF_MEAN, 0, 99)
    mimic_iv.add_chart_event(MEAN_PRESSURE, 0.5, 60).add_chart_event(CUFF_MEAN, 0.5, 65)
    assert mimic_iv.get_column("mean_pressure") == [62.5]


def test_carevue_vitals_are_read_except_error_rows(mimic_iii):
    mimic_iii.add_stay(hours=5, system="carevue", pulse=[])
    for item, value in {678: 102.2, 211: 111, 618: 25, 646: 91, 51: 88, 456: 61}.items():
        mimic_iii.add_chart_event(item, 0, value).add_chart_event(item, 0.5, value + 1, error=1)
    mimic_iii.add_chart_event(211, 0.7, 150, stay="")
    assert mimic_iii.build_table().decisions.iloc[0, 3:9].tolist() == [39, 111, 25, 91, 88, 61]


@pytest.mark.parametrize(
    ("absent", "pulse", "lactate"),
    [
        (["chartevents", "labevents"], [101, 102], [2.5, 3.5]),
        (["labevents"], [80, 80], [2.5, 3.5]),
        ([], [80, 80], [None, None]),
    ],
)
def test_hourly_extract_replaces_only_missing_tables(mimic_iii, absent, pulse, lactate):
    (mimic_iii.path / "derived").mkdir(parents=True)
    (mimic_iii.path / "derived" / "hourly_vitals_labs.csv").write_text(
        "stay_id,hour,temp,hr,resp,o2sat,sbp,map,wbc,plt,lact\n"
        "1,-1,,,,,,,,,2.5\n1,0,,101,,,,,,,3.5\n1,1,,102,,,,,,,\n1,5,,103,,,,,,,9\n"
    )
    mimic_iii.add_stay(hours=9)
    assert mimic_iii.get_column("heart_rate", without=absent) == pulse
    assert mimic_iii.get_column("lactate", without=absent) == lactate


def test_table_is_independent_of_row_order_and_block_size(mimic_iv, monkeypatch):
    rng = random.Random(0)
    mimic_iv.add_stay(1, hours=60).add_stay(2, hours=60)
    for order in range(200):
        stay, hour = rng.choice([1, 2]), rng.randrange(-2, 62)
        mimic_iv.add_chart_event(MEAN_PRESSURE, hour, rng.randrange(40, 100), stay=stay)
        mimic_iv.add_lab(LACTATE, hour, rng.randrange(1, 9), result_hour=hour + rng.randrange(9))
        mimic_iv.add_input(SALINE, hour, hour + 1, 40, order=order, stay=stay)
        if order % 10 == 0:
            mimic_iv.add_input(NOREPINEPHRINE, hour, hour + 1, 1, order=order, stay=stay)
    expected = mimic_iv.build_table().decisions
    assert expected["treatment"].nunique() == 4
    for rows in mimic_iv.rows.values():
        rng.shuffle(rows)
    monkeypatch.setattr(files, "BLOCK_SIZE", 1000)
    pd.testing.assert_frame_equal(mimic_iv.build_table().decisions, expected)
