# Each target makes the virtual environment first. `make train ARGS="--seed 1"` passes flags on.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
RUN_DIR ?= runs/breakout

.PHONY: train lint check test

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

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@
