import pytest

from tests.logic_reward.applications.sepsis.mimic_builder import (
    NOREPINEPHRINE,
    POTASSIUM,
    RINGERS,
    SALINE,
)

N, F, V, B = "none", "fluids", "vasopressor", "both"
CAREVUE_SALINE, LEVOPHED = 30018, 30120


def test_windows_get_all_four_treatment_labels(mimic):
    mimic.add_stay().add_input(SALINE, 5, 5.02, 500).add_input(NOREPINEPHRINE, 9, 15, 2, unit="mg")
    mimic.add_input(RINGERS, 16, 16.5, 1000)
    assert mimic.get_column("treatment") == [N, F, V, B]
    assert mimic.build_table().summary.treatments == {N: 1, F: 1, V: 1, B: 1}


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        (5, 9, [N, V, N, N]),
        (4.9, 9.1, [V, V, V, N]),
        (9, 9, [N, N, V, N]),
        (-5, 1, [N, N, N, N]),
        (-5, 99, [V, V, V, V]),
        (17, 18, [N, N, N, N]),
    ],
)
def test_window_includes_start_and_excludes_end(mimic_iv, start, end, expected):
    mimic_iv.add_stay(1).add_stay(2, hours=5).add_input(NOREPINEPHRINE, start, end, 1)
    assert mimic_iv.get_column("treatment") == [*expected, N]


def test_infusion_volume_is_prorated_over_windows(mimic_iv):
    # 100 mL an hour: 200, 400 and 200 mL, and a further input raises the last to 250.
    mimic_iv.add_stay().add_input(SALINE, 3, 11, 800).add_input(RINGERS, 12, 12.1, 49.999999)
    mimic_iv.add_input(SALINE, 13, 17, 40)
    assert mimic_iv.get_column("treatment") == [N, F, F, N]


def test_units_are_converted_and_unusable_rows_counted(mimic_iv):
    mimic_iv.add_stay().add_input(SALINE, 1, 2, 0.5, unit="L").add_input(
        SALINE, 5, 6, 500, unit="mL"
    )
    mimic_iv.add_input(SALINE, 9, 10, 500, unit="dose").add_input(NOREPINEPHRINE, 15, 14, 1)
    mimic_iv.add_input(SALINE, 14, None, 500).add_input(NOREPINEPHRINE, 13, 14, 0)
    assert mimic_iv.get_column("treatment") == [F, F, N, N]
    assert mimic_iv.build_table().summary.dropped["inputs with no usable time or unit"] == 3


def test_rewritten_orders_are_ignored(mimic_iii):
    mimic_iii.add_stay().add_input(NOREPINEPHRINE, 1, 9, 3, status="Rewritten", order=7)
    mimic_iii.add_input(SALINE, 1, 2, 1000, status="Rewritten").add_input(
        SALINE, 10, 11, 500, order=7
    )
    assert mimic_iii.get_column("treatment") == [N, N, F, N]


def test_carrier_fluid_is_ignored(mimic):
    mimic.add_stay().add_input(NOREPINEPHRINE, 1, 5, 8, order=1).add_input(
        SALINE, 1, 5, 250, order=1
    )
    mimic.add_input(SALINE, 5, 6, 500, order=2).add_input(POTASSIUM, 5, 6, 40, order=2)
    mimic.add_input(SALINE, 9, 10, 500, order=3).add_input(SALINE, 13, 14, 500)
    assert mimic.get_column("treatment") == [V, N, F, F]


def test_carevue_volume_is_assigned_to_previous_hour(mimic_iii):
    mimic_iii.add_stay(system="carevue").add_carevue_input(CAREVUE_SALINE, 5, amount=500, order=1)
    mimic_iii.add_carevue_input(CAREVUE_SALINE, 11, amount=500, order=2).add_carevue_input(
        30026, 11, amount=9, order=2
    )
    mimic_iii.add_carevue_input(CAREVUE_SALINE, 14, amount=125).add_carevue_input(
        30021, 15, amount=125
    )
    assert mimic_iii.get_column("treatment") == [F, N, N, F]


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({4: {"rate": 2}, 5: {"rate": 0}}, [V, N, N, N]),
        ({4: {"rate": 2}, 6: {"rate": 0}}, [V, V, N, N]),
        ({4: {"rate": 2}, 5: {"stopped": "D/C'd"}, 10: {"amount": 0}}, [V, N, N, N]),
        ({4: {"rate": 2}, 5: {"rate": 2, "stopped": "Stopped"}}, [V, N, N, N]),
        (
            {4: {"rate": 2, "stopped": "NotStopd"}, 7: {"amount": 1}, 10: {"amount": 1}},
            [V] * 3 + [N],
        ),
        ({4: {"rate": 2}, 16: {"rate": 2}}, [V, V, N, V]),
        ({5: {"amount": 0}, 9.5: {"rate": 2}}, [N, N, V, N]),
    ],
)
def test_carevue_rate_holds_until_next_entry(mimic_iii, entries, expected):
    mimic_iii.add_stay(system="carevue")
    for hour, entry in reversed(entries.items()):
        mimic_iii.add_carevue_input(LEVOPHED, hour, **entry)
    assert mimic_iii.get_column("treatment") == expected


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        ({7: {"amount": 0.4}}, [N, V, N, N]),
        ({5: {"amount": 0.4}, 14: {"amount": 0.4}}, [V, N, N, V]),
        ({7: {"amount": 0.4, "rate": 0}}, [N, V, N, N]),
        ({7: {"amount": 0.4, "stopped": "Stopped"}}, [N, V, N, N]),
        ({2: {"rate": 2}, 3: {"rate": 0}, 11: {"amount": 1}}, [V, N, V, N]),
        # The charted rates account for these amounts, and bound the infusion more precisely.
        ({4: {"rate": 2}, 4.8: {"rate": 0}, 5.5: {"amount": 1}}, [V, N, N, N]),
        ({5.2: {"rate": 2}, 5.5: {"amount": 1}, 6: {"rate": 0}}, [N, V, N, N]),
    ],
)
def test_carevue_vasopressor_amount_counts_without_rate(mimic_iii, entries, expected):
    mimic_iii.add_stay(system="carevue")
    for hour, entry in entries.items():
        mimic_iii.add_carevue_input(LEVOPHED, hour, **entry)
    assert mimic_iii.get_column("treatment") == expected


@pytest.mark.parametrize("item", [42273, 42802])
def test_carevue_vasopressin_rate_is_read_from_amount_column(mimic_iii, item):
    mimic_iii.add_stay(system="carevue").add_carevue_input(item, 5, amount=2.4).add_carevue_input(
        item, 8, amount=0
    )
    assert mimic_iii.get_column("treatment") == [N, V, N, N]


def test_metavision_vasopressor_rate_counts_without_amount(mimic_iv):
    mimic_iv.headers["inputevents"] += ",rate"
    mimic_iv.add_stay(has_input=False).add_input(NOREPINEPHRINE, 6, 7, "", rate=0.1)
    assert mimic_iv.get_column("treatment") == [N, V, N, N]


@pytest.mark.parametrize(
    ("item", "expected"),
    [
        pytest.param(40850, F, id="ns bolus"),
        pytest.param(41491, F, id="fluid bolus"),
        pytest.param(44184, F, id="LR Bolus"),
        pytest.param(30061, F, id="D5RL"),
        pytest.param(30058, N, id="Free Water Bolus"),
        pytest.param(43387, N, id="Fentanyl bolus"),
    ],
)
def test_carevue_fluid_items_are_isotonic_crystalloids(mimic_iii, item, expected):
    mimic_iii.add_stay(system="carevue").add_carevue_input(item, 7, amount=500)
    assert mimic_iii.get_column("treatment") == [N, expected, N, N]


def test_carevue_blank_volume_unit_is_millilitres(mimic_iii):
    mimic_iii.add_stay(system="carevue").add_carevue_input(40850, 7, amount=500, unit="")
    assert mimic_iii.get_column("treatment") == [N, F, N, N]


def test_carevue_bolus_is_not_divided_between_windows(mimic_iii):
    mimic_iii.add_stay(system="carevue").add_carevue_input(CAREVUE_SALINE, 5.4, amount=250)
    mimic_iii.add_carevue_input(40850, 13.6, amount=125).add_carevue_input(40850, 15, amount=125)
    assert mimic_iii.get_column("treatment") == [F, N, N, F]


def test_metavision_bolus_is_not_divided_between_windows(mimic_iv):
    mimic_iv.add_stay().add_input(SALINE, 5 - 1 / 120, 5 + 1 / 120, 250)
    assert mimic_iv.get_column("treatment") == [F, N, N, N]
