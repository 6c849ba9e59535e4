PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint wheel-check benchmark pin

run: .venv/.installed
	$(BIN)/xaicore serve

test: .venv/.installed
	OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile -ra

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/.installed
	$(BIN)/python .ci/check_wheel.py

benchmark: .venv/.installed
	$(BIN)/pip install --quiet --constraint requirements.txt --editable ".[benchmark]"
	$(BIN)/python -m benchmarks

# Rewrites requirements.txt from the ranges in pyproject.toml. pip-compile ignores the marker that
# keeps xgboost, with its CUDA library, to macOS, so both are left out by name.
pin: .venv/.installed
	$(BIN)/pip-compile --quiet --extra models --extra dev --strip-extras --no-header --no-annotate \
		--unsafe-package xgboost --unsafe-package nvidia-nccl-cu12 --unsafe-package pip \
		--no-emit-options --output-file requirements.txt pyproject.toml
	$(BIN)/python -c "import pathlib; p = pathlib.Path('requirements.txt'); p.write_text(p.read_text().replace('+cpu', ''))"

.venv/.installed: requirements.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt --editable ".[models,dev]"
	touch $@
