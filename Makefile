PYTHON ?= python3
BIN := .venv/bin
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1

.PHONY: demo test lint docs bench stress floors

demo: .venv/.installed
	$(BIN)/olcvx route

test: .venv/.dev
	$(ONE_THREAD) $(BIN)/pytest -q -n auto

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy olcvx
	$(BIN)/lint-imports --no-cache

# Thousands of random declarations, from fresh seeds unless FIRST is given. Then every atom
# of CVXPY in every place.
SEEDS ?= 5000
STACKS ?= 700
stress: .venv/.dev
	$(ONE_THREAD) $(BIN)/python -m tests.geometry.stress $(SEEDS) $(FIRST)
	$(ONE_THREAD) $(BIN)/python -m tests.feedback.stacks $(STACKS) $(FIRST)
	$(ONE_THREAD) $(BIN)/python -m tests.expressions.every_atom
	$(ONE_THREAD) $(BIN)/python -m tests.learners.stress_whole_numbers

# The tests, at the lowest version of each dependency that pyproject.toml allows.
floors: .venv-floors/.installed
	$(ONE_THREAD) .venv-floors/bin/pytest -q -n auto

# A warning, such as a broken link, fails the build. So does a lesson that fails.
docs: .venv/.dev
	rm -rf site
	$(ONE_THREAD) $(BIN)/sphinx-build -q -W -c docs/site . site
	@echo "Open site/index.html"

bench: .venv-peers/.installed
	$(ONE_THREAD) .venv-peers/bin/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]"
	touch $@ .venv/.installed

.venv-floors/.installed: pyproject.toml
	$(PYTHON) -m venv --clear .venv-floors
	.venv-floors/bin/python -m pip install -q uv
	.venv-floors/bin/python -m uv pip install -q --resolution lowest-direct -e ".[dev]"
	touch $@

# Peers are never dependencies. They import multiprocess and six without asking for them.
.venv-peers/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install -q -e . pynol-xzp multiprocess universal-portfolios six threadpoolctl lightgbm scikit-learn
	touch $@
