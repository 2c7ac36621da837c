PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0

.PHONY: demo test

demo: .venv/.installed
	$(BIN)/holdfair demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest

# On Linux the default torch wheel brings gigabytes of CUDA. Without a GPU, take the CPU build:
# from pip's own sources if they have it, otherwise from PyTorch.
.venv/.torch:
	$(PYTHON) -m venv .venv
	if [ "$$(uname)" != Linux ] || nvidia-smi -L >/dev/null 2>&1; then \
		$(BIN)/pip install --quiet $(TORCH); \
	else \
		$(BIN)/pip install --quiet $(TORCH)+cpu 2>/dev/null || \
		$(BIN)/pip install --quiet $(TORCH) --index-url https://download.pytorch.org/whl/cpu; \
	fi
	touch $@

.venv/.installed: pyproject.toml | .venv/.torch
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | .venv/.torch
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/.installed
