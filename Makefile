PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: test demo lint benchmark

test: $(READY)
	$(BIN)/pytest -q -n 2 --dist loadfile

demo: $(READY)
	$(BIN)/fieldfit demo

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(READY)
	$(BIN)/python benchmarks/mcmc.py

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -r requirements-dev.txt -e .
	touch $@
