import sys
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from logic_reward.data.clinical import icu_sepsis_table


@pytest.fixture(scope="module")
def log():
    if find_spec("icu_sepsis") is None:
        pytest.skip("pip install --no-deps icu-sepsis")
    return icu_sepsis_table(episodes=10_000, seed=1)


def compute_grouped_log_loss(log, groups):
    """Return the log-loss of the treatments' empirical frequencies within each group."""
    treatment_counts = log.groupby([groups, "treatment"])["step"].transform("size")
    return -np.log(treatment_counts / log.groupby(groups)["step"].transform("size")).mean()


def test_log_has_expected_columns_and_treatments(log):
    assert list(log.columns[:5]) == ["episode", "step", "state", "gender", "mechvent"]
    assert list(log.columns[-3:]) == ["output_total", "output_4hourly", "treatment"]
    assert log.shape[1] == 3 + 42 + 1
    assert log["treatment"].nunique() == 25
    assert (log["step"] == log.groupby("episode").cumcount()).all()
    assert "icu_sepsis" not in sys.modules


def test_log_matches_clinician_policy(log):
    # Exact values, from the state visitation counts that solve the MDP's flow equations.
    assert len(log) / 10_000 == pytest.approx(9.238, abs=0.3)
    assert compute_grouped_log_loss(log, np.zeros(len(log))) == pytest.approx(2.163, abs=0.03)
    shares = log["treatment"].value_counts(normalize=True)
    assert shares["fluid4_vaso0"] == pytest.approx(0.129, abs=0.01)
    assert shares["fluid0_vaso4"] == pytest.approx(0.002, abs=0.002)
    # The policy's entropy is 1.439; in-sample frequencies of 713 states score slightly lower.
    assert 1.36 < compute_grouped_log_loss(log, log["state"]) < 1.439


def test_features_do_not_leak_dose(log):
    doses = log["treatment"].str.extract(r"fluid(\d)_vaso(\d)").astype(int)
    by_state = log.drop(columns=["episode", "step", "treatment"]).join(doses).groupby("state")
    # With the leaking features these reach 0.99 for fluids and 0.75 for vasopressors.
    assert by_state.mean().corr().drop(index=[0, 1])[[0, 1]].abs().max().max() < 0.68


def test_seed_determines_log(log):
    first = log[log["episode"] < 20]
    pd.testing.assert_frame_equal(icu_sepsis_table(episodes=20, seed=1), first)
    assert not icu_sepsis_table(episodes=20, seed=2).equals(first)


def test_missing_package_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "icu_sepsis", None)
    with pytest.raises(ModuleNotFoundError, match="pip install --no-deps icu-sepsis"):
        icu_sepsis_table()


@pytest.mark.parametrize("episodes", [0, 2.5, 10**9])
def test_invalid_episode_count_is_rejected(episodes):
    with pytest.raises(ValueError, match="episodes must be an integer from 1 to 1,000,000"):
        icu_sepsis_table(episodes=episodes)
