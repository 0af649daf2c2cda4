PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadfile
# These run the manual's pages and the benchmarks, with their full fits.
DOC_TESTS := tests/test_docs.py tests/test_examples.py tests/logic_reward/test_manual.py tests/benchmarks
# Many tests start a process, which would otherwise compile both packages again.
export PYTHONDONTWRITEBYTECODE :=

.PHONY: demo test test-slow test-docs test-newest test-wheel lint

demo: .venv/installed
	@$(BIN)/logic-reward demo

test: .venv/installed
	$(PYTEST) $(addprefix --ignore=,$(DOC_TESTS)) -m "not slow"

test-slow: .venv/installed
	$(PYTEST) -m slow

test-docs: .venv/installed
	$(PYTEST) $(DOC_TESTS)

# imitation pins old versions of gymnasium and SB3, so the newest go in front of them on the path.
test-newest: .venv/newest/installed
	PYTHONPATH=$(CURDIR)/.venv/newest $(PYTEST)

test-wheel:
	PYTHON=$(PYTHON) .ci/test-wheel

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Only the data of icu-sepsis is read, so the old `gym` that it asks for is left out.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt torch==2.13.0
	$(BIN)/pip install --quiet -c constraints.txt -e ".[dev]"
	$(BIN)/pip install --quiet -c constraints.txt --no-deps icu-sepsis
	touch $@

.venv/newest/installed: .venv/installed requirements-newest.txt
	rm -rf .venv/newest
	$(BIN)/pip install --quiet --no-deps --target .venv/newest -r requirements-newest.txt
	touch $@
