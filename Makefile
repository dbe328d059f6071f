# Every target but gpu-check and gpu-bench sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench gpu-check gpu-bench

demo: $(VENV)/has-all
	$(BIN)/gpurange demo -o build/demo

test: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -rs $(ARGS)

lint: $(VENV)/has-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: $(VENV)/has-test
	OMP_NUM_THREADS=1 $(BIN)/pytest bench $(ARGS)

# Installs nothing: $(PYTHON) needs NumPy, SciPy, Numba, CuPy, lazy_loader and pytest. Without a GPU it fails and says why.
gpu-check:
	GPURANGE_EXPECT_GPU=1 $(PYTHON) -m pytest -m gpu -rs -W default $$(grep -rlE 'mark\.gpu|\(cupy\b' --include='test_*.py' tests) $(ARGS)

# The same needs: those tests, compute-sanitizer where it is installed, and every GPU timing, into build/gpu.json.
gpu-bench:
	OMP_NUM_THREADS=1 $(PYTHON) bench/gpu.py measure $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
