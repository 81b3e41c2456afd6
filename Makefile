PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready

.PHONY: demo test test-long lint format wheel lock reference benchmark

demo: $(READY)  ## Simulate a workspace in demo/ and run every job on it
	$(BIN)/touchline demo demo

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup

test-long: $(READY)  ## The tests that take minutes
	$(BIN)/pytest -m long -n 2 --dist loadgroup

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

wheel: $(READY)
	$(BIN)/uv build --wheel

lock: $(READY)  ## Pin requirements.txt from pyproject.toml
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-annotate \
		--custom-compile-command "make lock" pyproject.toml -o requirements.txt

reference: $(READY)  ## Write docs/tables.md from the table declarations
	$(BIN)/python -m touchline.tables.reference > docs/tables.md

benchmark: $(READY)  ## Measure the figures in docs/
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements.txt -e '.[benchmarks]'
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps obp  # for its data alone
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.truth
	$(BIN)/python -m benchmarks.hourly_speed
	$(BIN)/python -m benchmarks.retention
	$(BIN)/python -m benchmarks.ctr
	$(BIN)/python -m benchmarks.budget
	$(BIN)/python -m benchmarks.report

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c requirements.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt -e .
	touch $@
