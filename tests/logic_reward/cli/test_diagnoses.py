import io
import json
import shlex

import pandas as pd
import pytest

from benchmarks.cohorts import generate_visits
from logic_reward import fit_diagnoses
from logic_reward.cli import main

COLUMNS = {"patient": "who", "visit": "stay", "code": "icd", "time": "when"}
FIT = "fit claims.csv --patient who --visit stay --code icd --time when --max-rules 2 --out run"


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    """Return a function that runs a subcommand and returns its output or its error."""
    monkeypatch.chdir(tmp_path)
    table = generate_visits(30).assign(patient=lambda rows: "=p" + rows["patient"].astype(str))
    table.rename(columns=COLUMNS).to_csv("claims.csv", index=False)
    (tmp_path / "mimic").mkdir()
    # The later admission has the smaller id.
    admissions = [f"{n // 2},{99 - n},215{n % 2}-01-01 00:00:00" for n in range(12)]
    codes = [f"{99 - n},{'0010' if n % 2 else '0020'}" for n in range(12)]
    for name, lines in {
        "ADMISSIONS": ["SUBJECT_ID,HADM_ID,ADMITTIME", *admissions],
        "DIAGNOSES_ICD": ["HADM_ID,ICD9_CODE", *codes],
    }.items():
        (tmp_path / "mimic" / f"{name}.csv").write_text("\n".join(lines))

    def run_command(command):
        with pytest.raises(SystemExit) as exit_info:
            main(["diagnoses", *shlex.split(command)])
        return exit_info.value.code or capsys.readouterr().out

    return run_command


def parse_csv(printed):
    return pd.read_csv(io.StringIO(printed), dtype={"code": str})


def test_commands_match_python_api(run_command):
    model = fit_diagnoses("claims.csv", **COLUMNS, max_rules=2)
    assert run_command(FIT) == run_command("show run") == f"{model}\n"
    assert json.loads(run_command("evaluate run claims.csv --json")) == model.evaluate("claims.csv")
    actual, expected = (
        parse_csv(run_command("predict run claims.csv --top 3")),
        model.predict("claims.csv", 3),
    )
    assert actual["patient"].tolist() == ("'" + expected["patient"]).tolist()
    assert actual["code"].tolist() == expected["code"].tolist()
    assert actual["probability"].tolist() == pytest.approx(expected["probability"].tolist())
    terms = (item.partition(" ") for item in expected["rules"][0].split("; "))
    assert actual["rules"][0] == "; ".join(f"{rule} {term}" for term, _, rule in terms)


def test_partitioned_parquet_directory_is_read_as_table(run_command):
    pd.read_csv("claims.csv", dtype={"icd": str}).to_parquet("parts", partition_cols=["icd"])
    assert run_command(FIT.replace("claims.csv", "parts")) == run_command(f"{FIT} --overwrite")
    for command in ("predict", "evaluate"):
        assert run_command(f"{command} run parts") == run_command(f"{command} run claims.csv")


def test_mimic_directory_is_ordered_by_admission_time(run_command):
    pd.DataFrame({"unrelated": [1]}).to_parquet("mimic/cohort.parquet")
    assert run_command("fit mimic --out of-mimic").startswith("From 12 visits and 2 codes")
    assert run_command("evaluate of-mimic mimic") == "w-F1 100.00\nR@10 100.00\nR@20 100.00\n"
    run_command(FIT.replace("--time when", ""))
    assert parse_csv(run_command("predict run mimic --top 1"))["code"].tolist() == ["0010"] * 6


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit mimic --code icd --out run", "--code applies to a table, not to a MIMIC directory"),
        ("fit mimic --sheet one --out run", "--sheet applies to a table"),
        ("fit claims.csv --out run", "'patient'"),
        (f"{FIT} --min-patients 31", "min_patients=31 needs 31 patients"),
        ("fit missing.csv --out claims.csv", "claims.csv is not a directory"),
        ("predict mimic claims.csv", "There is no saved diagnoses in mimic"),
    ],
)
def test_invalid_input_error_names_cause(run_command, command, message):
    assert message in run_command(command)


def test_time_flag_orders_visit_ids_in_later_tables(run_command):
    run_command(FIT.replace("--time when", ""))
    table = pd.read_csv("claims.csv", dtype={"icd": str})
    table.assign(stay=900 - table["stay"]).to_csv("ids.csv", index=False)
    for command in ("predict", "evaluate"):
        assert "Set time= (--time)" in run_command(f"{command} run ids.csv")
        assert run_command(f"{command} run ids.csv --time when") == run_command(
            f"{command} run claims.csv"
        )


def test_existing_model_requires_overwrite(run_command):
    run_command("fit mimic --out run")
    assert "--overwrite" in run_command("fit missing.csv --out run")
    assert run_command(f"{FIT} --overwrite") == run_command("show run")
