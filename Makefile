PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo test lowest lint docs bench stress calibration power rerandomised

setup: .venv/installed

.venv/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements-dev.txt -e ".[bayes,stats-files]"
	touch $@

demo: setup
	$(BIN)/jointcat analyze wesdr "grade ~ bs(duration, df=5) + hba1c" --stack grade=right,left --associations odds-ratio --out report.html

# The two workers fill both cores, and the tests' own matrix products would wake further threads.
test: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

# The tests again, with every dependency at the lower bound that pyproject.toml states.
lowest:
	$(PYTHON) -m venv --clear build/lowest
	grep -oE '[a-z-]+>=[0-9.]+' pyproject.toml | sed 's/>=/==/' > build/lowest/bounds.txt
	build/lowest/bin/pip install --quiet -c build/lowest/bounds.txt ".[bayes,stats-files]" \
		distributed griffelib hypothesis latex2mathml markdown-it-py mkdocs openpyxl polars pytest pytest-xdist statsmodels xlsxwriter
	build/lowest/bin/pytest -q -n 2

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src

docs: setup
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build

bench: setup
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.integrators
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.speed
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m benchmarks.everything
	$(BIN)/python -m benchmarks.mixed speed
	$(BIN)/python -m benchmarks.diagnosis speed

stress: setup
	$(BIN)/python -m benchmarks.stress --every 4
	$(BIN)/python -m benchmarks.pruning

calibration: setup
	$(BIN)/python -m benchmarks.calibration
	$(BIN)/python -m benchmarks.clustered_tables 400
	$(BIN)/python -m benchmarks.transitions
	$(BIN)/python -m benchmarks.imputation 150
	$(BIN)/python -m benchmarks.icc_coverage
	$(BIN)/python -m benchmarks.mixed calibration
	$(BIN)/python -m benchmarks.diagnosis alarms coverage

power: setup
	$(BIN)/python -m benchmarks.power agreement
	$(BIN)/python -m benchmarks.power timings

rerandomised: setup
	$(BIN)/python -m benchmarks.rerandomised
