"""Sample a decision log from the clinicians' policy in the ICU-Sepsis MDP."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from logic_envs.core.demonstrations import MAX_SEED
from logic_envs.core.options import check_integer

MAX_EPISODES = 1_000_000
# The states after these are death, survival and a sink.
PATIENT_STATES = 713
DOSE_BINS = 5

# In the order of the package's state vectors, which carry no names.
FEATURES = (
    *("gender", "mechvent", "max_dose_vaso", "re_admission", "age", "weight", "gcs"),
    *("heart_rate", "systolic", "mean_pressure", "diastolic", "respiratory_rate", "temperature"),
    *("fio2", "potassium", "sodium", "chloride", "glucose", "magnesium", "calcium", "hemoglobin"),
    *("white_cells", "platelets", "ptt", "pt", "ph", "pao2", "paco2", "base_excess", "hco3"),
    *("lactate", "sofa", "sirs", "shock_index", "pao2_fio2", "cumulated_balance", "spo2", "bun"),
    *("creatinine", "sgot", "sgpt", "bilirubin", "inr", "input_total", "input_4hourly"),
    *("output_total", "output_4hourly"),
)
# Each is computed from the doses of the same four hours, so it leaks the action.
LEAKING_FEATURES = ("max_dose_vaso", "sofa", "cumulated_balance", "input_total", "input_4hourly")
TREATMENTS = tuple(
    f"fluid{fluid}_vaso{vasopressor}"
    for fluid in range(DOSE_BINS)
    for vasopressor in range(DOSE_BINS)
)


def icu_sepsis_table(*, episodes: int = 2000, seed: int = 0) -> pd.DataFrame:
    """Return one row per decision: `episode`, `step`, `state`, 42 features and `treatment`.

    The features are standardised. `state` is the MDP's state id, for splitting; it is not an input.
    `fluid2_vaso0` means the second of four dose bins for fluids, and no vasopressor.
    """
    episodes = check_integer("episodes", episodes, 1, MAX_EPISODES)
    seed = check_integer("seed", seed, 0, MAX_SEED)
    with np.load(_find_dynamics_file()) as mdp:
        features = pd.DataFrame(mdp["state_cluster_centers"], columns=FEATURES)
        decisions = _simulate_episodes(
            mdp["d_0"], mdp["expert_policy"], mdp["tx_mat"], episodes, seed
        )
    log = pd.DataFrame(decisions, columns=["episode", "step", "state", "action"])
    log = log.join(features.drop(columns=list(LEAKING_FEATURES)), on="state")
    log["treatment"] = np.array(TREATMENTS)[log.pop("action")]
    return log


def _find_dynamics_file() -> Path:
    # Importing the package would load the legacy `gym`.
    spec = find_spec("icu_sepsis")
    if spec is None or spec.origin is None:
        raise ModuleNotFoundError(
            "ICU-Sepsis is not installed. Run `pip install --no-deps icu-sepsis`, since only its "
            "data is read, or `pip install 'logic-reward[icu-sepsis]'`."
        )
    return Path(spec.origin).parent / "envs" / "assets" / "dynamics.npz"


def _simulate_episodes(
    start: np.ndarray, policy: np.ndarray, transitions: np.ndarray, episodes: int, seed: int
) -> Iterator[tuple[int, int, int, int]]:
    """Yield (episode, step, state, action) from probabilities `[S]`, `[S, A]` and `[S, A, S]`."""
    rng = np.random.default_rng(seed)

    def sample_index(probabilities: np.ndarray) -> int:
        cumulative = probabilities.cumsum()
        return int(cumulative.searchsorted(rng.random() * cumulative[-1], side="right"))

    for episode in range(episodes):
        state, step = sample_index(start), 0
        while state < PATIENT_STATES:
            action = sample_index(policy[state])
            yield episode, step, state, action
            state, step = sample_index(transitions[state, action]), step + 1
