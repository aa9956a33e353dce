PYTHON ?= python3
VENV ?= .venv
BENCH_VENV ?= .venv-bench
PROGRAMS_VENV ?= .venv-programs
BENCH_PYTHON ?= $(PYTHON)
PIP_FLAGS ?=
BIN := $(VENV)/bin

.PHONY: demo test lint docs pictures test-install test-oldest bench bench-programs

demo: $(VENV)/installed
	$(BIN)/tunbridge demo

# The workers fill the cores, so the libraries' own threads would only spin. Ours stay under test.
test: $(VENV)/installed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 TUNBRIDGE_THREADS=2 $(BIN)/pytest -n auto --dist worksteal

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/installed
	$(BIN)/mkdocs build

# The manual's pictures, from its own examples.
pictures: $(VENV)/installed
	TUNBRIDGE_REDRAW=1 $(BIN)/pytest -n auto tests/test_docs.py

# The committed tree, installed as a wheel and from git, and run outside the checkout.
test-install:
	PYTHON=$(PYTHON) bash .ci/install

# The tests, on the lower bound of every dependency.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	sed -n '/^dependencies/,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > .venv-oldest/oldest.txt
	sed -n 's/^dask = .*>=\(.*\)"]/dask==\1/p' pyproject.toml >> .venv-oldest/oldest.txt
	.venv-oldest/bin/pip install -q -c .venv-oldest/oldest.txt -e ".[test]"
	.venv-oldest/bin/pytest -n auto

# `make bench JOBS="mixture quality"` runs only the jobs whose names hold these words.
bench: $(BENCH_VENV)/installed
	$(BENCH_VENV)/bin/python benchmarks/run.py $(JOBS)

# NUTS beside its peers, which need a BENCH_PYTHON of 3.12 or later. JOBS names models and contenders.
bench-programs: $(PROGRAMS_VENV)/installed
	$(PROGRAMS_VENV)/bin/python benchmarks/programs/run.py $(JOBS)

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q $(PIP_FLAGS) -c constraints.txt -e ".[test,lint,docs]"
	touch $@

$(BENCH_VENV)/installed: pyproject.toml benchmarks/requirements.txt
	$(BENCH_PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/pip install -q -e . -r benchmarks/requirements.txt
	touch $@

$(PROGRAMS_VENV)/installed: pyproject.toml benchmarks/programs/requirements.txt
	$(BENCH_PYTHON) -c 'import sys; sys.version_info < (3, 12) and sys.exit("Set BENCH_PYTHON to Python 3.12 or later.")'
	$(BENCH_PYTHON) -m venv $(PROGRAMS_VENV)
	$(PROGRAMS_VENV)/bin/pip install -q -e . -r benchmarks/programs/requirements.txt
	touch $@
