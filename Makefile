PYTHON ?= python3
BIN := .venv/bin
RUNNABLE := .venv/.runnable
READY := .venv/.installed
SUITES := .venv/.suites
NATIVE := $(wildcard jrl/kernel/native/*)
STRICT := -Wall -Wextra -Werror

.PHONY: install demo test test-long test-lowest lint kernel docs wheel extras bench check-device results notebooks

install: $(READY)

$(RUNNABLE): pyproject.toml $(NATIVE)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(READY): $(RUNNABLE) tests/requirements.txt
	$(BIN)/python -m pip install --quiet --editable '.[dev]' --requirement tests/requirements.txt
	touch $@

demo: $(RUNNABLE)
	$(BIN)/jrl train dqn CartPole-v1 --seeds 8 --plot demo.png

# Two workers on any machine, since each may take 2 GB.
test: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

$(SUITES): $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[atari,craftax,gymnasium,jumanji,playground]'
	touch $@

# These mostly compile, so they keep the quick tests' flags. The others need optimised code.
COMPILING := tests/algorithms tests/envs tests/test_contract.py tests/learning/test_every_env.py
test-long: $(SUITES)
	$(BIN)/python -m pytest -m long $(COMPILING)
	XLA_FLAGS= $(BIN)/python -m pytest -m long $(COMPILING:%=--ignore=%)

test-lowest:
	.ci/lower-bounds $(PYTHON)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Needs clang-format, and for Arm the cross compiler aarch64-linux-gnu-g++.
kernel: $(READY)
	clang-format --dry-run --Werror $(NATIVE)
	mkdir -p build
	CXX="aarch64-linux-gnu-g++ $(STRICT)" $(BIN)/python -c \
		"from jrl.kernel.build import *; build(Path('build/arm.so'), sets=PORTABLE)"
	CXX="$(CXX) $(STRICT)" $(BIN)/jrl kernel --build

docs: $(READY)
	$(BIN)/python -m sphinx --quiet --fail-on-warning --fresh-env docs build/docs

wheel: $(READY)
	rm -rf dist
	$(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist .
	CXX=no-compiler $(BIN)/python -m pip wheel --quiet --no-deps --wheel-dir dist/plain .
	.ci/try-install $(PYTHON) "$$PWD"/dist/*.whl "$$PWD"/dist/plain/*.whl

extras: wheel
	.ci/try-extras $(PYTHON) dist/*.whl

bench: $(SUITES)
	$(BIN)/python -m benchmarks.compare
	$(BIN)/python -m benchmarks.layers
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.costs
	$(BIN)/python -m benchmarks.searching
	$(BIN)/python -m benchmarks.zoo

check-device: $(READY)
	$(BIN)/python -m benchmarks.device

results: $(SUITES)
	$(BIN)/python -m benchmarks.results $(ROWS)

notebooks: $(SUITES)
	$(BIN)/python notebooks/refresh.py
