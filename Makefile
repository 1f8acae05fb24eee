PYTHON ?= python$(shell cat .python-version)
DATA ?= ../shared/data
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
# One thread for each of two processes. In file order, the slow tests of the engines start first.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
QUICK := $(wildcard tests/storage/test_read_*.py) tests/storage/test_aligned_store.py \
	tests/model/test_kernels.py tests/model/test_results.py tests/model/test_warps.py \
	tests/flows/test_cli.py tests/flows/test_release.py tests/test_examples.py

.PHONY: install demo lint quick test docs bench

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@

.venv/peers: .venv/installed benchmarks/requirements.txt
	$(PIP) --requirement benchmarks/requirements.txt
	$(PIP) --no-deps aeon==1.7.0  # It would downgrade scikit-learn, and runs without that.
	touch $@

demo: install
	$(BIN)/resnet-tw demo

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports --no-logo

quick: lint
	$(PYTEST) $(QUICK)

test: lint docs
	$(BIN)/mypy
	$(PYTEST)

docs: install
	$(BIN)/zensical build --strict

bench: .venv/peers
	$(BIN)/python -m benchmarks --data $(DATA) $(ONLY)
