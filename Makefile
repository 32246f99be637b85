PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --no-compile
KERNELS := $(shell find src/vicinal/kernels toolchain -name '*.py')
BUILD_REQUIRES := import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"])

# pip compiles nothing, so without a cache each process would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(PYTEST_FLAGS)

.PHONY: demo kernels test test-slow test-models test-recipes docs docs-outputs lint bench wheels

demo: .venv/has-vicinal
	$(BIN)/vicinal demo

# Compiles what has changed, for each target that this CPU might use, or for those in TARGETS.
kernels: .venv/has-dev
	$(BIN)/python -m toolchain.libraries $(TARGETS)

# Idle threads of BLAS and OpenMP would spin, and take the cores from the other test processes.
test: .venv/has-dev
	$(MAKE) kernels TARGETS="$(or $(TARGETS),best)"
	OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(PYTEST) --part quick

# Long simulations, exhaustive sweeps, the other CPU targets and the guides.
test-slow: kernels
	OMP_WAIT_POLICY=passive $(PYTEST) --part slow

# Downloads real models, and PyTorch into an environment of its own, to compare with.
TORCH_PYTHON ?= .venv/torch/bin/python
test-models: kernels $(TORCH_PYTHON)
	TORCH_PYTHON=$(TORCH_PYTHON) $(BIN)/pytest -rP tests/real_models

.venv/torch/bin/python:
	$(PYTHON) -m venv .venv/torch
	$@ -m pip install --quiet timm onnx onnxscript sentence-transformers || (rm $@; false)

# Runs the docs' recipes for other libraries, which have an environment of their own.
test-recipes: kernels .venv/recipes/bin/python
	PYTHONPATH=src .venv/recipes/bin/python -m pytest tests/estimators/other_libraries.py

.venv/recipes/bin/python:
	$(PYTHON) -m venv .venv/recipes
	$@ -m pip install --quiet --no-compile imbalanced-learn psutil pytest scanpy umap-learn || (rm $@; false)

# A broken link, or any other warning, fails the build.
docs: .venv/has-docs
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs build/docs

# Writes today's outputs and pictures into the manual's pages, or into those in PAGES.
docs-outputs: kernels
	$(BIN)/python tests/manual.py $(PAGES)

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: kernels .venv/has-bench
	$(BIN)/python -m benchmarks.search $(WORKLOADS)

PLATFORMS ?= linux-x86_64 linux-aarch64 darwin-x86_64 darwin-aarch64 win32-x86_64
wheels: .venv/has-dev
	set -e; for each in $(PLATFORMS); do VICINAL_PLATFORM=$$each $(BIN)/python -m build --wheel --no-isolation; done

.venv/has-toolchain: pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) editables $$($(BIN)/python -c '$(BUILD_REQUIRES)')
	touch $@

.venv/has-vicinal: .venv/has-toolchain $(KERNELS)
	$(PIP) --no-build-isolation --editable .
	touch $@

.venv/has-dev: .venv/has-toolchain
	$(PIP) --no-build-isolation --editable ".[dev]"
	touch $@

.venv/has-docs: .venv/has-toolchain
	$(PIP) --no-build-isolation --editable ".[docs]"
	touch $@

.venv/has-bench: .venv/has-dev
	$(PIP) --editable ".[bench]"
	touch $@
