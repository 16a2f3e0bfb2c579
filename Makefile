PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]'
	touch $@

demo: .venv/installed
	$(BIN)/keras_reid train stage=1..4 training.max_steps=240 out=runs/demo
	$(BIN)/keras_reid evaluate model=runs/demo
	$(BIN)/keras_reid export model=runs/demo out=saved_models/demo

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
