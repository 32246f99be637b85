PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-models lint bench

demo: .venv/has-vicinal
	$(BIN)/vicinal demo

test: .venv/has-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

# Downloads real models, and PyTorch into an environment of its own, to compare with.
TORCH_PYTHON ?= .venv/torch/bin/python
test-models: .venv/has-dev $(TORCH_PYTHON)
	TORCH_PYTHON=$(TORCH_PYTHON) $(BIN)/pytest -rP tests/real_models

.venv/torch/bin/python:
	$(PYTHON) -m venv .venv/torch
	$@ -m pip install --quiet timm onnx onnxscript sentence-transformers || (rm $@; false)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/has-bench
	$(BIN)/python -m benchmarks.search $(WORKLOADS)

.venv/has-vicinal: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-dev .venv/has-bench: .venv/has-%: .venv/has-vicinal
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@
