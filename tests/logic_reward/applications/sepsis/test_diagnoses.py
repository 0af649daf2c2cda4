import pytest

from logic_reward.data.clinical.diagnoses import mimic_diagnoses


def write_tables(directory, **files):
    directory.mkdir(exist_ok=True)
    for name, text in files.items():
        (directory / f"{name}.csv").write_text(text.replace(" / ", "\n") + "\n")


def test_mimic_iii_codes_are_read_as_text(tmp_path):
    write_tables(
        tmp_path,
        ADMISSIONS="SUBJECT_ID,HADM_ID,ADMITTIME / 5,20,2150-03-01 08:00:00",
        DIAGNOSES_ICD="HADM_ID,ICD9_CODE / 20,0389 / 20, / 20,E8497",
    )
    assert mimic_diagnoses(tmp_path).astype(str).to_numpy().tolist() == [
        ["5", "20", "2150-03-01 08:00:00", "0389"],
        ["5", "20", "2150-03-01 08:00:00", "E8497"],
    ]


def test_mimic_iv_is_translated_to_icd9(tmp_path):
    write_tables(
        tmp_path / "hosp",
        admissions="subject_id,hadm_id,admittime / 5,20,2153-03-01 08:00:00",
        patients="subject_id,anchor_year,anchor_year_group / 5,2150,2011 - 2013",
        # E8490 is a code of ICD-9 alone, and R402142, a coma score, has no equivalent in it.
        diagnoses_icd="hadm_id,icd_code,icd_version / 20,I10  ,10 / 20,E8490,9 / 20,E119,10 / "
        "20,R402142,10 / 20,E8490,10",
    )
    table = mimic_diagnoses(tmp_path)
    assert table["code"].tolist() == ["4019", "E8490", "25000"]
    assert set(table["year"]) == {2014}


def test_combination_code_gives_one_row_per_diagnosis(tmp_path):
    write_tables(
        tmp_path,
        admissions="subject_id,hadm_id,admittime / 5,20,2153-03-01 / 5,21,2154-03-01",
        patients="subject_id,anchor_year,anchor_year_group / 5,2150,2011 - 2013",
        diagnoses_icd="hadm_id,icd_code,icd_version / 20,41401,9 / 21,I25.10,10 / 21,R6521,10 / "
        "21,R6520,10 / 21,,10",
    )
    assert mimic_diagnoses(tmp_path)[["visit", "code"]].to_numpy().tolist() == [
        [20, "41401"],
        [21, "41401"],
        [21, "78552"],
        [21, "99592"],
    ]


@pytest.mark.parametrize("other_row", ["", " / 20,U071,10"])
def test_table_without_translatable_codes_keeps_icd9_rows(tmp_path, other_row):
    write_tables(
        tmp_path,
        admissions="subject_id,hadm_id,admittime / 5,20,2153-03-01",
        patients="subject_id,anchor_year,anchor_year_group / 5,2150,2011 - 2013",
        diagnoses_icd=f"hadm_id,icd_code,icd_version / 20,0389,9{other_row}",
    )
    assert mimic_diagnoses(tmp_path)["code"].tolist() == ["0389"]


def test_unknown_admission_error_names_id(tmp_path):
    write_tables(
        tmp_path,
        admissions="subject_id,hadm_id,admittime / 5,20,2150-03-01 08:00:00",
        diagnoses_icd="hadm_id,icd9_code / 21,0389",
    )
    with pytest.raises(ValueError, match=r"admissions\.csv lacks hadm_id 21"):
        mimic_diagnoses(tmp_path)


@pytest.mark.parametrize(("demo", "returning"), [("mimic-iii-demo", 14), ("mimic-iv-demo", 48)])
def test_demo_codes_are_valid_icd9(public_data, demo, returning):
    table = mimic_diagnoses(public_data / demo)
    assert (table.groupby("patient")["visit"].nunique() > 1).sum() == returning
    assert table["code"].str.fullmatch(r"\d{3,5}|V\d{2,4}|E\d{3,4}").all()
    assert "0389" in set(table["code"])
