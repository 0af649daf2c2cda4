"""Build small MIMIC directories. Times are given as hours after the default stay's admission."""

import csv
import gzip
from datetime import datetime, timedelta

from logic_reward.data.clinical import sepsis_table

ADMISSION_TIME = datetime(2150, 3, 1, 8, 20)
HEART_RATE, FAHRENHEIT, CELSIUS, MEAN_PRESSURE, CUFF_MEAN = 220045, 223761, 223762, 220052, 220181
WHITE_CELLS, LACTATE = 51301, 50813
SALINE, RINGERS, NOREPINEPHRINE, POTASSIUM, FOOD = 225158, 225828, 221906, 225166, 225799

_MIMIC_IV_HEADERS = {
    "patients": "subject_id,anchor_age,anchor_year",
    "admissions": "hadm_id,hospital_expire_flag",
    "diagnoses_icd": "hadm_id,icd_code",
    "labevents": "subject_id,itemid,charttime,valuenum,storetime,comments",
    "icustays": "subject_id,hadm_id,stay_id,intime,outtime",
    "chartevents": "stay_id,itemid,charttime,valuenum,warning",
    "inputevents": "stay_id,itemid,starttime,endtime,amount,amountuom,linkorderid,"
    "statusdescription",
}
_MIMIC_III_HEADERS = {
    "patients": "subject_id,dob",
    "admissions": "hadm_id,hospital_expire_flag",
    "diagnoses_icd": "hadm_id,icd9_code",
    "labevents": "subject_id,itemid,charttime,valuenum",
    "icustays": "subject_id,hadm_id,icustay_id,intime,outtime,dbsource",
    "chartevents": "icustay_id,itemid,charttime,valuenum,error",
    "inputevents_mv": _MIMIC_IV_HEADERS["inputevents"].replace("stay_id", "icustay_id"),
    "inputevents_cv": "icustay_id,itemid,charttime,amount,amountuom,rate,stopped,linkorderid",
}


def format_time(hour):
    return "" if hour is None else str(ADMISSION_TIME + timedelta(hours=hour))


class MimicBuilder:
    """MIMIC-IV as PhysioNet serves it, or with `is_mimic_iii` MIMIC-III, in upper case."""

    def __init__(self, path, *, is_mimic_iii=False):
        self.path, self.is_mimic_iii = path, is_mimic_iii
        self.headers = dict(_MIMIC_III_HEADERS if is_mimic_iii else _MIMIC_IV_HEADERS)
        self.rows = {name: [] for name in self.headers}

    def add_stay(self, stay=1, *, code="0389", hours=17, died=0, age=60, **options):
        """Add a stay of patient 100 + `stay`, with decisions at hours 1, 5, 9 and 13 by default."""
        subject, admission = options.get("subject", 100 + stay), 200 + stay
        start = options.get("start", 0)
        if "subject" not in options:
            born = options.get("dob", f"{2150 - age}-01-01 00:00:00")
            self._add_row("patients", subject, *([born] if self.is_mimic_iii else [age - 2, 2148]))
        self._add_row("admissions", admission, died)
        self._add_row("diagnoses_icd", admission, code)
        end, system = hours and start + hours, options.get("system", "metavision")
        self._add_row(
            "icustays", subject, admission, stay, format_time(start), format_time(end), system
        )
        for hour in options.get("pulse", range(start, int(end or 0), 4)):
            self.add_chart_event(HEART_RATE, hour, 80, stay=stay)
        if options.get("has_input", True):
            if system == "carevue":
                self.add_carevue_input(30056, start, amount=100, stay=stay)
            else:
                self.add_input(FOOD, start, start + 1, 100, stay=stay)
        return self

    def add_chart_event(self, item, hour, value, *, stay=1, error=""):
        return self._add_row("chartevents", stay, item, format_time(hour), value, error)

    def add_lab(self, item, hour, value, *, result_hour=None, subject=101):
        return self._add_row(
            "labevents",
            subject,
            item,
            format_time(hour),
            value,
            format_time(result_hour),
            'a "b",\nc',
        )

    def add_input(
        self, item, start, end, amount, *, unit="ml", order="", status="Stopped", rate="", stay=1
    ):
        name = "inputevents_mv" if self.is_mimic_iii else "inputevents"
        times = format_time(start), format_time(end)
        return self._add_row(name, stay, item, *times, amount, unit, order, status, rate)

    def add_carevue_input(
        self, item, hour, *, amount="", unit="ml", rate="", stopped="", order="", stay=1
    ):
        return self._add_row(
            "inputevents_cv", stay, item, format_time(hour), amount, unit, rate, stopped, order
        )

    def _add_row(self, name, *values):
        self.rows[name].append(values[: self.headers[name].count(",") + 1])
        return self

    def get_path(self, name):
        if self.is_mimic_iii:
            return self.path / f"{name.upper()}.csv.gz"
        icu = name in ("icustays", "chartevents", "inputevents")
        return self.path / ("icu" if icu else "hosp") / f"{name}.csv.gz"

    def write_files(self, *, without=()):
        for name, header in self.headers.items():
            if name not in without:
                self.get_path(name).parent.mkdir(parents=True, exist_ok=True)
                with gzip.open(self.get_path(name), "wt", newline="") as file:
                    names = (header.upper() if self.is_mimic_iii else header).split(",")
                    csv.writer(file).writerows([names, *self.rows[name]])
        return self.path

    def edit_file(self, name, change):
        """Apply `change` to the text of a written file."""
        text = gzip.decompress(self.get_path(name).read_bytes()).decode()
        self.get_path(name).write_bytes(gzip.compress(change(text).encode()))

    def build_table(self, *, without=(), **options):
        return sepsis_table(self.write_files(without=without), **options)

    def get_column(self, name, **options):
        values = self.build_table(**options).decisions[name]
        return values.astype(object).where(values.notna(), None).tolist()
