PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench bench-quick wheel-check

demo: .venv/.installed
	$(BIN)/fastregions demo --force

test: .venv/.installed-dev
	$(BIN)/pytest

# mypy needs the packages arranged as they are installed.
lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/typed && mkdir -p build/typed
	cp -r fastregions build/typed/ && cp -r cli train build/typed/fastregions/
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache fastregions

bench: .venv/.installed-dev
	$(BIN)/python benchmarks/run.py

bench-quick: .venv/.installed-dev
	$(BIN)/python benchmarks/run.py --quick

wheel-check: .venv/.installed-dev
	PYTHON=$(PYTHON) bash .ci/check-install

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	touch .venv/.installed $@
