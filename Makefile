PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs pins test test-oldest

demo: .venv/installed
	$(BIN)/python examples/library.py runs/demo

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict

test: docs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses logical --maxprocesses 4 --dist worksteal

# Resolve constraints.txt against the public packages for each platform, without installing. An environment with
# torch's CPU build cannot show a conflict with what its public build requires. torch needs macOS 14.
PLATFORMS := x86_64-manylinux_2_28 aarch64-manylinux_2_28 aarch64-apple-darwin x86_64-pc-windows-msvc

pins: .venv/installed-dev
	for platform in $(PLATFORMS); do for python in 3.11 3.14; do \
		echo "Resolving for Python $$python on $$platform"; \
		MACOSX_DEPLOYMENT_TARGET=14.0 $(BIN)/uv pip compile pyproject.toml --all-extras --constraint constraints.txt \
			--python-platform $$platform --python-version $$python --only-binary :all: --quiet >/dev/null || exit 1; \
	done; done

# The layers, with the oldest PyG, NumPy and Numba that pyproject.toml admits, and what must go with those.
OLDEST := torch-geometric==2.7.0 numpy==1.26.0 numba==0.61.0 llvmlite==0.44.0 scipy==1.12.0 pandas==2.2.0 pytz scikit-learn==1.6.0

test-oldest: .venv/installed-dev
	$(BIN)/python -m pip install -q --no-deps --upgrade --target .venv/oldest $(OLDEST)
	PYTHONPATH=.venv/oldest NUMBA_CACHE_DIR=.venv/oldest/cache OMP_NUM_THREADS=1 $(BIN)/pytest -q \
		$(addprefix tests/,geometry forms ops optim nn models)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[dev]"
	touch $@ .venv/installed
