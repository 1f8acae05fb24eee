PYTHON ?= python$(shell cat .python-version)
DATA ?= ../shared/data
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test bench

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

test: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest --numprocesses 2 --dist loadfile

bench: .venv/peers
	$(BIN)/python -m benchmarks --data $(DATA) $(ONLY)
