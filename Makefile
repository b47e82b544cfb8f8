# Each target first sets up .venv, for which it needs only Python 3.11 or later.

PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint format bench bench-programs conformance gpu-check platforms pythons

demo: .venv/.core
	$(BIN)/python examples/demo.py

test: lint
	$(BIN)/lit --succinct --verbose tests/filecheck
	$(BIN)/pytest --quiet --numprocesses auto

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.test
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

bench: .venv/.bench
	$(BIN)/python benchmarks/run.py

bench-programs: .venv/.bench
	$(BIN)/python benchmarks/programs.py

conformance: .venv/.test
	$(BIN)/python scripts/conformance.py

# It compares with PyTorch if .venv has a build of that for CUDA.
gpu-check: .venv/.test
	$(BIN)/python scripts/gpu_check.py

platforms: .venv/.test
	$(BIN)/python scripts/check_platforms.py $(CHECKS)

pythons: .venv/.test
	$(BIN)/python scripts/check_platforms.py python3.12 python3.13

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@ .venv/.core
