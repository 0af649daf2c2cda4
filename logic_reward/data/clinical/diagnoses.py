"""Read the diagnoses of every admission in a MIMIC directory."""

import os
from pathlib import Path

import pandas as pd

from logic_reward.applications.diagnoses.icd import translate_to_icd9
from logic_reward.applications.mimic import MimicDirectory, normalize_codes


def mimic_diagnoses(folder: str | os.PathLike[str]) -> pd.DataFrame:
    """Return one row per diagnosis in MIMIC-III or -IV: `patient`, `visit`, `time` and `code`.

    Codes are ICD-9, as text. An ICD-10 code is translated to one code, to several if it combines
    diagnoses, or to none if it has no equivalent.
    MIMIC-IV shifts its dates, so its rows also have `year`, the earliest possible true year.
    """
    directory = MimicDirectory(Path(folder).expanduser())
    admissions = directory.open_table("admissions", ["hadm_id", "subject_id", "admittime"])
    diagnoses = directory.open_table(
        "diagnoses_icd", ["hadm_id", "icd_code"], optional_columns=["icd_version"]
    )
    rows = admissions.join_to(diagnoses.read_rows(), "hadm_id")
    table = pd.DataFrame(
        {
            "patient": rows["subject_id"].astype(int),
            "visit": rows["hadm_id"].astype(int),
            "time": rows["admittime"],
            "code": normalize_codes(rows["icd_code"]),
        }
    )
    if "icd_version" in rows:
        patients = directory.open_table(
            "patients", ["subject_id", "anchor_year", "anchor_year_group"]
        )
        rows = patients.join_to(rows, "subject_id")
        shift = rows["anchor_year"].astype(int) - rows["anchor_year_group"].str[:4].astype(int)
        table["year"] = table["time"].dt.year - shift
        is_icd10 = (rows["icd_version"] == 10) & table["code"].notna()
        translations = translate_to_icd9(table["code"][is_icd10].unique())
        codes = table["code"].astype(object)
        table = table.assign(code=codes.mask(is_icd10, codes.map(translations))).explode("code")
    return table.dropna().drop_duplicates().reset_index(drop=True)
