import json
import shlex

import pytest

from benchmarks.snippets import ROOT
from logic_reward.cli import main
from tests.logic_reward.applications.sepsis.mimic_builder import SALINE


@pytest.fixture
def run_command(mimic_iv, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mimic_iv.add_stay(1, hours=9).add_stay(2, code="4019").add_input(
        SALINE, 5, 6, 500
    ).write_files()

    def run_command(*options, out="my table"):
        with pytest.raises(SystemExit) as stopped:
            main(["sepsis", "mimic", "--out", out, *options])
        return stopped.value.code or capsys.readouterr().out

    return run_command


def test_command_writes_files_and_prints_summary(run_command, tmp_path):
    printed = run_command()
    assert (tmp_path / "my table/decisions.csv").read_text().splitlines()[1:] == [
        "101,1,1,,80.0,,,,,,,,none,False",
        "101,1,5,,80.0,,,,,,,,fluids,True",
    ]
    predicates = (tmp_path / "my table/predicates.txt").read_text().splitlines()
    assert "fever: temperature > 38" in predicates
    assert predicates[-1].startswith("normal: not fever and not hypothermia and ")
    assert "ICD-9-CM 038, 785.52, 995.91, 995.92" in printed
    assert "-1    with no sepsis code" in printed
    assert shlex.split(printed.splitlines()[-1])[:3] == [
        *("logic-reward", "fit", "my table/decisions.csv")
    ]


def test_json_flag_prints_summary(run_command):
    summary = json.loads(run_command("--json", "--hours", "2"))
    assert summary["treatments"] == {"none": 3, "fluids": 1, "vasopressor": 0, "both": 0}
    assert "--group subject_id" in summary["next"]


def test_existing_file_requires_overwrite(run_command, tmp_path):
    (tmp_path / "my table").mkdir()
    (edited := tmp_path / "my table/predicates.txt").write_text("mine")
    assert "predicates.txt already exists" in run_command()
    assert [path.read_text() for path in edited.parent.iterdir()] == ["mine"]
    run_command("--overwrite")
    assert "fever" in edited.read_text()


def test_failed_command_creates_no_output(run_command, mimic_iv, tmp_path):
    mimic_iv.get_path("labevents").unlink()
    assert run_command().startswith("error: mimic has no labevents.csv")
    assert not (tmp_path / "my table").exists()


def test_invalid_output_directory_is_rejected_before_reading(run_command, mimic_iv, tmp_path):
    mimic_iv.get_path("labevents").unlink()
    (tmp_path / "file").touch()
    assert "Cannot write file" in run_command(out="file")
    assert "Cannot write missing" in run_command(out="missing/table")


def test_documented_output_matches_command(public_data, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["sepsis", str(public_data / "mimic-iv-demo"), "--out", "sepsis"])
    assert f"```text\n{capsys.readouterr().out}```" in (ROOT / "docs/clinical.md").read_text(
        "utf-8"
    )
