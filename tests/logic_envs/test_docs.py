import json

import logic_envs
from benchmarks.snippets import read_python_blocks, run_blocks
from docs.generate import envs
from docs.generate.pages import read_page
from docs.generate.snippets import read_code_blocks


def test_page_is_current():
    assert read_page(envs.PAGE) == envs.render_page(), "run python -m docs.generate envs"


def test_page_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = run_blocks(read_python_blocks("docs/envs.md"))
    assert namespace["observations"].shape == (1024, 11)
    assert len(logic_envs.load_episodes("demos.json")[1]) == 20


def test_json_example_round_trips(tmp_path):
    (documented,) = (
        block.code for block in read_code_blocks(envs.PAGE) if block.language == "json"
    )
    path = tmp_path / "episodes.json"
    path.write_text(documented)
    logic_envs.save_episodes(path, *logic_envs.load_episodes(path), overwrite=True)
    assert json.loads(path.read_text()) == json.loads(documented)
