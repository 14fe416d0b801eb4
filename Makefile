PYTHON ?= python3
BIN := .venv/bin
# The work is many small array operations, which BLAS threads only slow down.
export OPENBLAS_NUM_THREADS := 1

.PHONY: setup demo test lint bench stress coverage

setup: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt -e ".[bayes,stats-files]"
	touch $@

demo: setup
	$(BIN)/jointcat analyze wesdr "grade ~ duration + hba1c" --stack grade=right,left --out report.html

test: setup
	$(BIN)/pytest -q -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src

bench: setup
	$(BIN)/python -m benchmarks.speed

stress: setup
	$(BIN)/python -m benchmarks.stress --every 4

coverage: setup
	$(BIN)/python -m benchmarks.coverage
