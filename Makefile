VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
READY := .venv/ready

WORKERS ?= 2

.PHONY: demo up down test test-long lint format wheel lock reference benchmark

demo: $(READY)  ## Simulate a workspace in demo/ and run every job on it
	$(BIN)/touchline demo demo

up: .env  ## Airflow on Postgres and Celery, in Docker, over TOUCHLINE_WORKSPACE or workspace/
	mkdir -p "$${TOUCHLINE_WORKSPACE:-workspace}"
	docker compose build
	WORKERS=$(WORKERS) TASKS=$$((2 * $(WORKERS))) docker compose up --detach --wait
	@echo "Airflow is at http://127.0.0.1:$${PORT:-8080}. Log in as admin, with ADMIN_PASSWORD from .env."

down:
	docker compose down

.env:
	$(PYTHON) docker/new_secrets.py

test: lint
	$(BIN)/pytest -n 2 --dist loadgroup

test-long: $(READY)  ## The tests that take minutes, or need servers
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -r requirements.txt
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
	$(BIN)/uv pip compile --quiet --universal --upgrade --python-version $(VERSION) --no-annotate \
		--extra dev --extra cluster --extra s3 --extra spark \
		--custom-compile-command "make lock" pyproject.toml -o requirements.txt

reference: $(READY)  ## Write docs/tables.md from the table declarations
	$(BIN)/python -m touchline.tables.reference > docs/tables.md

benchmark: $(READY)  ## Measure the figures in docs/
	$(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements.txt -e '.[benchmarks]'
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps obp  # for its data alone
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.truth
	$(BIN)/python -m benchmarks.hourly_speed
	$(BIN)/python -m benchmarks.retention
	$(BIN)/python -m benchmarks.ctr
	$(BIN)/python -m benchmarks.budget
	$(BIN)/python -m benchmarks.report
	$(BIN)/python -m benchmarks.scale

$(BIN)/python$(VERSION):
	$(PYTHON) -m venv --clear .venv

$(READY): requirements.txt pyproject.toml | $(BIN)/python$(VERSION)
	$(BIN)/python -m pip install --quiet -c requirements.txt uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python -c requirements.txt -e '.[dev]'
	touch $@
