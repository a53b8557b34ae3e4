PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt
# Idle threads of BLAS and OpenMP would otherwise spin, on the cores that the other worker needs.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses=2 --dist=worksteal

.PHONY: demo test test-browser test-manual test-bounds test-lowest lint bench bench-quick wheel-check

demo: .venv/.installed
	$(BIN)/fastregions demo --force

test: .venv/.installed-dev
	$(PYTEST) -m "not browser and not manual"

test-browser: .venv/.installed-dev
	$(PYTEST) -m browser

test-manual: .venv/.installed-dev
	$(PYTEST) -m manual

# Kernels check no bounds, so a slip in one would otherwise show only by luck.
test-bounds: .venv/.installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest tests/test_kernels.py tests/test_counting.py tests/test_networks.py \
		tests/test_tiles.py::test_norms_and_skips tests/test_tiles.py::test_every_function_of_a_surface \
		tests/test_gates.py::test_labels_at_every_pixel \
		tests/test_loops.py::test_reaching_agrees_with_simulation \
		tests/test_compiled_loops.py::test_heads_activations_and_a_clipped_input \
		tests/test_boxes.py::test_threads_and_buffers_change_nothing \
		tests/test_questions.py::test_threads_and_buffers_change_nothing \
		tests/test_store.py::test_deflating_from_runs_inflates_to_the_same_bytes \
		tests/test_training.py::test_the_compiled_form_matches_step_for_step --hypothesis-profile=brief

test-lowest:
	PYTHON=$(PYTHON) bash .ci/check-lowest

lint: .venv/.installed-dev node_modules/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy fastregions
	$(BIN)/lint-imports --no-cache
	npm run --silent lint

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

node_modules/.installed: package.json
	npm install --silent --no-audit --no-fund
	touch $@
