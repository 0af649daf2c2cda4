import json

import numpy as np
import pandas as pd
import pytest
import torch

from benchmarks import diagnoses
from benchmarks.baselines.chet import Chet
from benchmarks.baselines.counting import Jittered, MostFrequent, OwnHistory
from benchmarks.baselines.visit_nets import Batch, multiply_sparse
from benchmarks.cohorts import list_cohorts, load_splits
from benchmarks.experiments import Options
from benchmarks.runner import run_from_command_line
from logic_reward.applications.diagnoses.metrics import compute_ranking_metrics
from logic_reward.applications.diagnoses.reader import read_visits
from tests.logic_reward.applications.diagnoses.records import build_visits


def test_every_method_beats_chance_on_synthetic_patients(tmp_path, capsys):
    run_from_command_line({"table": diagnoses.EXPERIMENT}, ["--quick", "--out", str(tmp_path)])
    records = json.loads((tmp_path / "table-quick.json").read_bytes())["records"]
    recalls = {record["cell"]["method"]: record["result"]["R@20"] for record in records}
    assert set(recalls) == set(diagnoses.METHODS)
    # The codes are about equally frequent, so ranking by frequency scores chance level: 20 of 120.
    assert (
        max(recalls.pop("most-frequent"), recalls.pop("jittered")) < 25 < min(recalls.values())
    ), recalls
    assert "| chet | " in capsys.readouterr().out


def test_own_history_ranks_by_count_then_frequency():
    training = build_visits("A | D | D | D | C | C | B E | B | B | B")
    history = build_visits("A C | A").reindex_codes(training.codes)
    assert [training.codes[c] for c in OwnHistory(training).rank(history, 5)[0]] == list("ACBDE")


def test_jitter_reorders_only_codes_of_similar_frequency():
    training = build_visits(*["A B"] * 100, "C")
    ranked = Jittered(training).rank(training, 3)
    assert 30 < (ranked[:, 0] == 0).sum() < 70
    assert (ranked[:, 2] == 2).all()


def test_sparse_product_gradient_matches_dense_product():
    matrix, dense = (
        build_visits("A B | B | C A | C").code_matrix,
        torch.rand(3, 2, requires_grad=True),
    )
    sparse_product, dense_product = (
        multiply_sparse(matrix, dense),
        torch.tensor(matrix.toarray()) @ dense,
    )
    gradients = [
        torch.autograd.grad(product.square().sum(), dense)[0]
        for product in (sparse_product, dense_product)
    ]
    torch.testing.assert_close(*gradients)


def test_chet_sparse_graph_layer_matches_dense_formula():
    visits = build_visits("A B | B C | C D | D E")
    net, batch = Chet(visits), Batch(visits.take(np.array([0]), np.array([1])))
    # In the first visit A and B are diagnosed, C is a neighbour, and D and E are unrelated.
    diagnosed, neighbour = torch.tensor([[1, 1, 0, 0, 0], [0, 0, 1, 0, 0]])[..., None]
    masked = neighbour * net.role_embeddings[:5] + diagnosed * net.role_embeddings[5:]
    expected = net.convolve(torch.tensor(net.graph.toarray()) @ masked)[:3]
    codes = torch.arange(3).view(1, 1, 3)
    actual = net._embed_nodes(net._compute_roles(batch), 0 * codes, codes, codes >= 0)
    torch.testing.assert_close(actual[0, 0], expected)


def test_mimic_directory_uses_paper_split(tmp_path):
    def write_mimic(patients):
        admissions = (f"{n // 2},{n},215{n % 2}-01-01 00:00:00" for n in range(2 * patients))
        codes = (f"{n},{n % 7}00" for n in range(2 * patients))
        directory = tmp_path / str(patients)
        directory.mkdir()
        (directory / "ADMISSIONS.csv").write_text(
            "\n".join(["SUBJECT_ID,HADM_ID,ADMITTIME", *admissions])
        )
        (directory / "DIAGNOSES_ICD.csv").write_text("\n".join(["HADM_ID,ICD9_CODE", *codes]))
        return directory

    directory = write_mimic(7493)
    assert list_cohorts(directory) == ["mimic"]
    parts = vars(load_splits("mimic", directory)[0]).values()
    assert [len(part) for part in parts] == [6000, 493, 1000]
    assert len({patient for part in parts for patient in part.patients}) == 7493
    with pytest.raises(ValueError, match=r"needs 7,001 patients .* has 10\."):
        load_splits("mimic", write_mimic(10))


def test_frequency_baselines_match_synpuf_reference(public_data):
    # The references come from a different 20% of the patients. The standard errors are about 0.25.
    for method, expected in {"most-frequent": [20.0, 29.2], "own-history": [11.6, 22.3]}.items():
        actual = diagnoses.measure_cell(Options(data=public_data), 0, "de-synpuf", method)
        assert [actual["R@10"], actual["R@20"]] == pytest.approx(expected, abs=0.6)
    split = load_splits("de-synpuf", public_data)[0]
    assert sum(map(len, vars(split).values())) == 23_323


def test_frequency_baselines_match_mimic_iv_demo_reference(public_data):
    names = "diagnoses_icd", "admissions"
    files = (public_data / "mimic-iv-demo" / "hosp" / f"{name}.csv.gz" for name in names)
    table = pd.merge(*(pd.read_csv(path, dtype=str) for path in files))
    columns = {"patient": "subject_id", "visit": "hadm_id", "code": "icd_code", "time": "admittime"}
    visits = read_visits(table, **columns)
    visits = visits.take(visits.lengths > 1)
    for ranker_class, expected in {MostFrequent: [8.4, 14.8], OwnHistory: [23.1, 31.5]}.items():
        ranked = [
            ranker_class(visits.take(~is_test)).rank(
                visits.get_histories(visits.ends[is_test] - 1), 20
            )
            for is_test in np.eye(len(visits), dtype=bool)
        ]
        actual = compute_ranking_metrics(np.vstack(ranked), visits.last)
        # Many codes tie, and the reference does not specify its tie-breaking.
        assert [actual["R@10"], actual["R@20"]] == pytest.approx(expected, abs=0.6)


def test_mimic_iv_keeps_ten_thousand_patients_admitted_after_2012(monkeypatch, tmp_path):
    patient, visit = np.divmod(np.arange(3 * 10_500), 3)
    table = pd.DataFrame({"patient": patient, "visit": visit, "time": visit, "year": 2012 + visit})
    monkeypatch.setattr("benchmarks.cohorts.mimic_diagnoses", lambda _: table.assign(code="A"))
    parts = vars(load_splits("mimic", tmp_path)[0]).values()
    assert [part.lengths.tolist() for part in parts] == [[2] * 8000, [2] * 1000, [2] * 1000]
