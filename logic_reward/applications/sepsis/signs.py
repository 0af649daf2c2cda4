"""The signs of sepsis: their MIMIC item ids, plausible ranges and clinical thresholds."""

from typing import NamedTuple


class Sign(NamedTuple):
    name: str
    minimum: float
    maximum: float
    items: tuple[int, ...]
    hourly_column: str
    # Hours from the sample to its result, assumed where MIMIC does not record the result time.
    turnaround_hours: int = 0


VITALS = (
    Sign("temperature", 25, 45, (223761, 223762, 226329, 676, 678), "temp"),
    Sign("heart_rate", 10, 300, (220045, 211), "hr"),
    Sign("respiratory_rate", 1, 70, (220210, 224690, 615, 618), "resp"),
    Sign("spo2", 20, 100, (220277, 646), "o2sat"),
    Sign(
        "systolic", 30, 300, (220050, 220179, 225309, 224167, 227243, 6, 51, 442, 455, 6701), "sbp"
    ),
    Sign("mean_pressure", 20, 200, (220052, 220181, 225312, 52, 443, 456, 6702), "map"),
)
# Each turnaround is the 95th percentile in the MIMIC-IV demo, rounded up to an hour.
LABS = (
    Sign("white_cells", 0, 1000, (51300, 51301, 51755), "wbc", turnaround_hours=3),
    Sign("platelets", 1, 3000, (51265,), "plt", turnaround_hours=3),
    Sign("lactate", 0.1, 50, (50813,), "lact", turnaround_hours=1),
)
SIGNS = (*VITALS, *LABS)

# Values are carried forward for longer than their usual interval: four hours, and a day.
MAX_VITAL_AGE_HOURS = 8
MAX_LAB_AGE_HOURS = 36

GOAL = "normal"
_CONDITIONS_BY_SOURCE = {
    "SIRS criteria (Bone et al. 1992). Celsius, per minute, thousands per microlitre.": {
        "fever": "temperature > 38",
        "hypothermia": "temperature < 36",
        "high_heart_rate": "heart_rate > 90",
        "high_respiratory_rate": "respiratory_rate > 20",
        "high_white_cells": "white_cells > 12",
        "low_white_cells": "white_cells < 4",
    },
    "Septic shock in Sepsis-3 (Singer et al. 2016). mmHg, mmol/L.": {
        "low_mean_pressure": "mean_pressure < 65",
        "high_lactate": "lactate > 2",
    },
    "Surviving Sepsis Campaign (Dellinger et al. 2013). mmHg, thousands per microlitre.": {
        "low_systolic": "systolic < 90",
        "low_platelets": "platelets < 100",
    },
    "Conventional limits. Percent, mmHg, thousands per microlitre.": {
        "low_spo2": "spo2 < 90",
        "high_systolic": "systolic >= 140",
        "high_platelets": "platelets > 450",
    },
}


def format_predicates() -> str:
    """Return the thresholds as the text of a file for `fit --predicates`."""
    lines = []
    for source, conditions in _CONDITIONS_BY_SOURCE.items():
        lines += [
            f"# {source}",
            *(f"{name}: {expression}" for name, expression in conditions.items()),
            "",
        ]
    negations = (
        f"not {name}" for conditions in _CONDITIONS_BY_SOURCE.values() for name in conditions
    )
    return "\n".join([*lines, f"{GOAL}: {' and '.join(negations)}", ""])
