"""Select the ICU stays of adults with sepsis."""

from dataclasses import dataclass, field

import pandas as pd

from logic_reward.applications.mimic import MimicDirectory, MimicTable, normalize_codes

ADULT_AGE = 18
MAX_STAY_DAYS = 1000
# Rhee, Gohil and Klompas (2014) and the ICD-10-CM counterparts. No code of one revision has a
# prefix from the other's list, so a row's revision need not be read.
ICD9_SEPSIS = ("038", "785.52", "995.91", "995.92")
ICD10_SEPSIS = ("A40", "A41", "R65.2")
# The codes 038.x without their leading zero, except those that are valid codes themselves.
_SEPSIS_WITHOUT_ZERO = r"38[02389]|381[012]|384[0234]"


@dataclass
class Cohort:
    """The remaining stays, indexed by `stay_id`, and the number excluded for each reason."""

    stays: pd.DataFrame
    exclusions: dict[str, int] = field(default_factory=dict)

    def exclude_stays(self, reason: str, is_excluded: pd.Series) -> None:
        self.exclusions[reason] = int(is_excluded.sum())
        self.stays = self.stays[~is_excluded]
        if self.stays.empty:
            counts = (f"{count:,} {label}" for label, count in self.exclusions.items() if count)
            raise ValueError(f"The cohort has no ICU stays. Excluded: {'; '.join(counts)}.")

    def select_stays(self, stay_ids: set[float], reason: str) -> None:
        """Exclude the stays that are not in `stay_ids`."""
        self.exclude_stays(reason, ~self.stays.index.to_series().isin(stay_ids))


def read_stays(directory: MimicDirectory) -> pd.DataFrame:
    """Read every stay's `subject_id`, `intime`, `outtime`, `system`, `adult`, `sepsis`, `alive`."""
    is_mimic_iii = directory.is_mimic_iii
    id_columns, time_columns = ["stay_id", "subject_id", "hadm_id"], ["intime", "outtime"]
    system_columns = ["dbsource"] if is_mimic_iii else []
    age_columns = ["dob"] if is_mimic_iii else ["anchor_age", "anchor_year"]
    icustays = directory.open_table("icustays", id_columns + time_columns + system_columns)
    patients = directory.open_table("patients", ["subject_id", *age_columns])
    admissions = directory.open_table("admissions", ["hadm_id", "hospital_expire_flag"])
    diagnoses = directory.open_table("diagnoses_icd", ["hadm_id", "icd_code"])

    stays = icustays.read_indexed("stay_id", nullable_columns=time_columns)
    if (is_too_long := (stays["outtime"] - stays["intime"]).dt.days > MAX_STAY_DAYS).any():
        raise ValueError(
            f"{icustays.path}: stay {is_too_long.idxmax():.0f} lasts over {MAX_STAY_DAYS:,} days."
        )
    stays = admissions.join_to(patients.join_to(stays, "subject_id"), "hadm_id")
    return stays[["subject_id", *time_columns]].assign(
        system=stays["dbsource"].str.strip().str.lower() if is_mimic_iii else "metavision",
        adult=_is_adult(stays),
        sepsis=stays["hadm_id"].isin(_find_sepsis_admissions(diagnoses)),
        alive=stays["hospital_expire_flag"] == 0,
    )


def _is_adult(stays: pd.DataFrame) -> pd.Series:
    if "dob" in stays:
        # MIMIC-III gives patients over 89 an age of about 300 years, which overflows a timedelta
        # in nanoseconds, so dates are compared.
        return stays["dob"] + pd.DateOffset(years=ADULT_AGE) <= stays["intime"]
    return stays["anchor_age"] + stays["intime"].dt.year - stays["anchor_year"] >= ADULT_AGE


def _find_sepsis_admissions(diagnoses: MimicTable) -> pd.Series:
    rows = diagnoses.read_rows().dropna()
    codes = normalize_codes(rows["icd_code"])
    if (invalid := codes[codes.str.fullmatch(_SEPSIS_WITHOUT_ZERO)]).size:
        raise ValueError(
            f"{diagnoses.path}: the code {invalid.iloc[0]} in row {invalid.index[0] + 2} has lost "
            "its leading zero, as happens in a spreadsheet. Use the file as PhysioNet serves it."
        )
    prefixes = tuple(code.replace(".", "") for code in (*ICD9_SEPSIS, *ICD10_SEPSIS))
    return rows["hadm_id"][codes.str.startswith(prefixes)]
