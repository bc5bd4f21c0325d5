# Each target makes the environment that it needs, so a fresh machine wants only Python 3.11 or later, and make.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
ARM ?= $(VENV)/arm
ARM_TESTS ?= tests/compiler tests/ops/test_spatial_native.py

.PHONY: demo test test-all test-arm lint bench fuzz docs clean
.PRECIOUS: $(VENV)/.has-%

demo: $(VENV)/.has-examples $(VENV)/.has-fast
	@$(BIN)/python examples/digits.py

test: $(VENV)/.has-test
	$(BIN)/python -m pytest -q -n auto --dist worksteal -m "not slow and not oracle"

# Also the slow tests, and those that compare with TensorFlow.
test-all: $(VENV)/.has-dev
	$(BIN)/python -m pytest -q -n auto --dist worksteal

# The compiler's tests on an emulated 64-bit ARM. It needs micromamba, and Debian's qemu-user and libc6-arm64-cross.
test-arm: $(ARM)/.has-packages
	$(ARM)/bin/emulated -m pytest -q -m "not slow and not oracle" $(ARM_TESTS)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict tensorflow_hs

bench: $(VENV)/.has-fast $(VENV)/.has-formats $(VENV)/.has-testing $(VENV)/.has-gpt2
	$(BIN)/python tests/benchmarks/peers.py
	$(BIN)/python -m tests.benchmarks.jobs
	$(BIN)/python -m tests.benchmarks.hot
	$(BIN)/python tests/benchmarks/once.py
	$(BIN)/python tests/benchmarks/scaling.py
	$(BIN)/python tests/benchmarks/importing.py
	$(BIN)/python -m tests.benchmarks.programs
	$(BIN)/python tests/benchmarks/generating.py

fuzz: $(VENV)/.has-dev
	$(BIN)/python -m tests.fuzz_shapes; shapes=$$?; $(BIN)/python -m tests.fuzz && exit $$shapes

docs: $(VENV)/.has-docs
	$(BIN)/mkdocs build --strict -f docs/tools/mkdocs.yml

clean:
	rm -rf $(VENV) site dist

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

# The script passes its own path as Python's, so that subprocesses are emulated too.
$(ARM)/bin/emulated:
	micromamba create --yes --quiet --prefix $(abspath $(ARM)) --platform linux-aarch64 --override-channels -c conda-forge python=3.12 pip
	printf '#!/bin/sh\nexec qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$$0" "$${0%%/*}/python" "$$@"\n' > $@
	chmod +x $@

$(ARM)/.has-packages: pyproject.toml | $(ARM)/bin/emulated
	$(ARM)/bin/emulated -m pip install --quiet --no-compile --editable ".[fast,testing]" pytest
	@touch $@
