import pytest

from tests.logic_reward.applications.sepsis.mimic_builder import HEART_RATE


def get_exclusions(summary):
    return {reason: count for reason, count in summary.left_out.items() if count}


def test_table_has_expected_rows_and_summary(mimic):
    decisions, summary = mimic.add_stay(1, hours=10).add_stay(2, hours=5, died=1).build_table()
    assert decisions.to_csv(index=False).splitlines() == [
        "subject_id,stay_id,hour,temperature,heart_rate,respiratory_rate,spo2,systolic,"
        "mean_pressure,white_cells,platelets,lactate,treatment,discharged",
        "101,1,1,,80.0,,,,,,,,none,False",
        "101,1,5,,80.0,,,,,,,,none,True",
        "102,2,1,,80.0,,,,,,,,none,False",
    ]
    assert summary.database == ("MIMIC-III" if mimic.is_mimic_iii else "MIMIC-IV")
    assert (summary.stays, summary.patients, summary.discharged, summary.decisions) == (2, 2, 1, 3)


def test_cohort_includes_only_sepsis_codes(mimic_iv):
    sepsis = ["0389", "03842", "038.9", "99591", "99592", "78552", "A419   ", "a400", "R6521"]
    # Hearing loss, SIRS without infection, cardiogenic shock, bacteraemia, and no code at all.
    others = ["3899", "99593", "R6510", "78551", "7907", "V0389", ""]
    for stay, code in enumerate(sepsis + others, 1):
        mimic_iv.add_stay(stay, code=code, hours=5)
    assert mimic_iv.get_column("stay_id") == [1, 2, 3, 4, 5, 6, 7, 8, 9]


@pytest.mark.parametrize("code", ["389", "3842"])
def test_code_without_leading_zero_is_rejected(mimic, code):
    with pytest.raises(ValueError, match=f"the code {code} in row 3 has lost its leading zero"):
        mimic.add_stay(1).add_stay(2, code=code).build_table()


def test_adult_age_starts_at_birthday_and_includes_shifted_ages(mimic_iii):
    for stay, dob in enumerate(["2132-03-01", "2132-03-02", "1850-03-01", "2150-03-01"], 1):
        mimic_iii.add_stay(stay, dob=f"{dob} 00:00:00", hours=5)
    assert mimic_iii.get_column("stay_id") == [1, 3]


def test_age_is_computed_from_anchor_year(mimic_iv):
    assert mimic_iv.add_stay(1, age=17, hours=5).add_stay(2, age=18, hours=5).get_column(
        "stay_id"
    ) == [2]


def test_excluded_stay_is_counted_once(mimic):
    mimic.add_stay(1).add_stay(2, hours=None).add_stay(3, age=9, code="4019").add_stay(
        4, code="4019"
    )
    mimic.add_stay(5, hours=4.9).add_stay(6, has_input=False).add_stay(7, pulse=[]).add_stay(
        8, hours=-3
    )
    decisions, summary = mimic.build_table()
    assert set(decisions["stay_id"]) == {1}
    assert summary.icu_stays == 8
    assert get_exclusions(summary) == {
        "with no start or end": 1,
        "of patients under 18": 1,
        "with no sepsis code": 1,
        "too short for one window": 2,
        "with no input charted": 1,
        "with no vital sign charted": 1,
    }


@pytest.mark.parametrize(
    ("absent", "stays"), [("inputevents_cv", [1]), ("inputevents_mv", [2]), ("", [1, 2, 3])]
)
def test_stays_without_input_table_are_excluded(mimic_iii, absent, stays):
    for stay, system in enumerate(["metavision", "carevue", "both"], 1):
        mimic_iii.add_stay(stay, system=system, hours=5)
    decisions, summary = mimic_iii.build_table(without=[absent])
    assert decisions["stay_id"].tolist() == stays
    assert summary.left_out["whose treatment table is absent"] == 3 - len(stays)


def test_rows_span_first_to_last_vital_sign(mimic_iv):
    decisions, summary = mimic_iv.add_stay(hours=41, pulse=[2, 18]).build_table()
    assert decisions["hour"].tolist() == [5, 9, 13, 17, 21, 25]
    assert decisions["heart_rate"].notna().tolist() == [True, True, False, False, True, True]
    assert decisions["discharged"].tolist() == [False] * 5 + [True]
    assert summary.dropped["windows before or after the charted vital signs"] == 4


def test_hours_sets_window_length(mimic_iv):
    mimic_iv.add_stay(pulse=[0]).add_chart_event(HEART_RATE, 6.5, 90)
    assert mimic_iv.get_column("hour", hours=6) == [1, 7]
    assert mimic_iv.get_column("heart_rate", hours=6) == [80, 90]


@pytest.mark.parametrize("hours", [0, 25, 1.5, "4"])
def test_invalid_hours_is_rejected(mimic_iv, hours):
    with pytest.raises(ValueError, match="hours must be an integer from 1 to 24"):
        mimic_iv.add_stay().build_table(hours=hours)


def test_empty_cohort_error_lists_exclusions(mimic_iv):
    with pytest.raises(ValueError, match="Excluded: 1 of patients under 18; 1 with no sepsis code"):
        mimic_iv.add_stay(1, age=3).add_stay(2, code="4019").build_table()


def test_stay_over_max_duration_is_rejected(mimic_iv):
    with pytest.raises(ValueError, match="stay 1 lasts over 1,000 days"):
        mimic_iv.add_stay(hours=10**6, pulse=[]).build_table()
