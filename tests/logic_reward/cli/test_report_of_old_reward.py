"""Releases up to 0.3.0 stored reward rules in a model whether or not the data rejected them."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from logic_reward import load
from tests.logic_reward.explain.report.models import make_ward_model

STORAGE_DIRECTORY = Path(__file__).parents[1] / "storage"


# An estimate beside the rules is an old file's only record of a rejection.
@pytest.mark.parametrize(
    ("name", "is_shown"),
    [("release_0_3_0/reward-rules", True), ("release_0_2_0/reward-simulated", False)],
)
def test_report_omits_only_rejected_reward_rules(name, is_shown, tmp_path):
    directory = shutil.copytree(STORAGE_DIRECTORY / name, tmp_path / "run")
    model, _ = make_ward_model()
    replace(model, reward_rules=model.rules).save(directory)
    load(directory).report(tmp_path / "report.html")
    assert ('id="reward"' in (tmp_path / "report.html").read_text(encoding="utf-8")) == is_shown
