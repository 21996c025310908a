# Each target makes the virtual environment first. ARGS passes flags on, and another seed needs a
# folder of its own: `make train RUN_DIR=runs/seed1 ARGS="--seed 1"`.
PYTHON ?= python3
VENV ?= .venv
FLOORS ?= .venv-floors
BIN := $(VENV)/bin
RUN_DIR ?= runs/breakout

.PHONY: train lint check test test-floors

train: $(VENV)/installed
	$(BIN)/python scripts/train_edge.py --train-edge "Paddle->Ball" --run-dir "$(RUN_DIR)" $(ARGS)
	$(BIN)/python scripts/evaluate.py --run-dir "$(RUN_DIR)" --episodes 2 --max-steps 6000 --video "$(RUN_DIR)/play.gif"
	$(BIN)/python scripts/report.py --run-dir "$(RUN_DIR)"

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

check: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -m "not slow"

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# The quick tests, on the lowest version of each library that pyproject.toml allows.
test-floors:
	$(PYTHON) -m venv --clear $(FLOORS)
	$(PYTHON) .ci/floors > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --no-compile --constraint $(FLOORS)/floors.txt --editable ".[dev]"
	NUMBA_CACHE_DIR=$(FLOORS)/numba $(FLOORS)/bin/pytest --numprocesses 2 --dist loadgroup -m "not slow"

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
