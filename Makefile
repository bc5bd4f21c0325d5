# Each target makes the environment that it needs, so a fresh machine wants only Python 3.11 or later, and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-all lint bench fuzz docs clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-examples $(VENV)/.has-fast
	@$(BIN)/python examples/digits.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n auto -m "not slow and not oracle"

# Also the slow tests, and those that compare with TensorFlow.
test-all: $(VENV)/.has-dev
	$(BIN)/python -m pytest -q -n auto

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict tensorflow_hs

bench: $(VENV)/.has-fast $(VENV)/.has-formats $(VENV)/.has-testing
	$(BIN)/python tests/benchmarks/peers.py
	$(BIN)/python -m tests.benchmarks.hot
	$(BIN)/python tests/benchmarks/once.py
	$(BIN)/python tests/benchmarks/scaling.py
	$(BIN)/python tests/benchmarks/importing.py
	$(BIN)/python -m tests.benchmarks.programs

fuzz: $(VENV)/.has-dev
	$(BIN)/python -m tests.fuzz

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build --strict -f docs/tools/mkdocs.yml

clean:
	rm -rf $(VENV) site dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@
