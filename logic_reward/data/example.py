"""A synthetic log for examples. It contains no patient data."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

# Each column maps to its mean, standard deviation and number of decimals.
_MEASUREMENTS = {
    "temperature": (37.6, 0.9, 1),
    "mean_pressure": (74, 11, 0),
    "heart_rate": (88, 16, 0),
    "lactate": (2.4, 0.7, 1),
}
_ROWS_PER_STAY, _HOURS_PER_ROW, _AUTOCORRELATION = 12, 4, 0.8
_MISSING_RATE, _ACTION_NOISE = 0.1, 0.05

EXAMPLE_RULES = (
    "start a vasopressor if mean pressure is below 65 and lactate above 2, and keep it while "
    "mean pressure is below 75; otherwise give an antipyretic above 38.5 degrees"
)


def example_log(stays: int = 300, seed: int = 0) -> pd.DataFrame:
    """Return a synthetic log: `stay`, `hour`, four measurements and a rule-based `treatment`."""
    rng, shape = np.random.default_rng(seed), (stays, _ROWS_PER_STAY)
    measurements = {}
    for name, (mean, deviation, digits) in _MEASUREMENTS.items():
        shocks = rng.normal(size=shape) * np.sqrt(1 - _AUTOCORRELATION**2)
        shocks[:, 0] = rng.normal(size=stays)
        values = (mean + deviation * lfilter([1], [1, -_AUTOCORRELATION], shocks)).round(digits)
        measurements[name] = np.where(rng.random(shape) < _MISSING_RATE, np.nan, values)

    treatments = np.full(shape, "none", dtype=object)
    for row in range(_ROWS_PER_STAY):
        temperature, pressure, _, lactate = (series[:, row] for series in measurements.values())
        running = (treatments[:, row - 1] == "vasopressor") & (pressure < 75)
        conditions = [running | ((pressure < 65) & (lactate > 2)), temperature > 38.5]
        random_actions = rng.choice(["none", "vasopressor", "antipyretic"], stays)
        intended = np.select(conditions, ["vasopressor", "antipyretic"], "none")
        treatments[:, row] = np.where(rng.random(stays) < _ACTION_NOISE, random_actions, intended)

    stay, row_in_stay = np.indices(shape)
    columns = {
        "stay": stay,
        "hour": row_in_stay * _HOURS_PER_ROW,
        **measurements,
        "treatment": treatments,
    }
    return pd.DataFrame({name: array.ravel() for name, array in columns.items()})
