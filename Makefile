PYTHON ?= python3
BIN := .venv/bin
# Compiling every module of every dependency would take longer than installing them. Python
# compiles those that are used, and must be free to keep them, or each process does it again.
INSTALL = $(BIN)/pip install --quiet --no-compile
unexport PYTHONDONTWRITEBYTECODE
# uv is several times as fast, but knows nothing of a mirror in pip's settings.
install = $(BIN)/uv pip install --quiet --system-certs --python $(BIN)/python $(1) || $(INSTALL) $(1)
# Written inside a call, these commas would part its arguments.
EXTRAS := diffusers,encoders,transformers
TORCH := torch==2.13.0
OLDEST ?= build/oldest
LIGHT ?= build/light

.PHONY: demo test test-slow test-light test-oldest docs tables bench gpu

demo: .venv/.installed
	$(BIN)/holdfair demo

test: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal -m "not slow"

test-slow: .venv/.installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 -m slow

# What `pip install .` gives a newcomer, made afresh so that the wheel itself is tested.
test-light: .venv/.installed-dev
	$(PYTHON) -m venv --clear "$(LIGHT)"
	"$(LIGHT)/bin/pip" install --quiet .
	HOLDFAIR_LIGHT="$(LIGHT)" OMP_NUM_THREADS=1 $(BIN)/pytest tests/machines/test_without_extras.py

test-oldest: $(OLDEST)/.installed
	OMP_NUM_THREADS=1 $(OLDEST)/bin/pytest -n 2 --dist worksteal -m "not slow"

docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict

tables: .venv/.installed-dev
	$(BIN)/python -m benchmarks.tables

bench: .venv/.installed-dev
	$(BIN)/python -m benchmarks.speed $(if $(DATA),--data "$(DATA)")

gpu: .venv/.installed-dev
	$(BIN)/python -m benchmarks.speed.gpu $(if $(DATA),--data "$(DATA)") $(if $(RACE),--race "$(RACE)") $(if $(CELEBA),--celeba "$(CELEBA)")

# On Linux the default torch wheel brings gigabytes of CUDA. Without a GPU, take the CPU build:
# from pip's own sources if they have it, otherwise from PyTorch.
.venv/.torch:
	$(PYTHON) -m venv .venv
	$(INSTALL) uv
	if [ "$$(uname)" != Linux ] || nvidia-smi -L >/dev/null 2>&1; then \
		$(INSTALL) $(TORCH); \
	else \
		$(INSTALL) $(TORCH)+cpu 2>/dev/null || \
		$(INSTALL) $(TORCH) --index-url https://download.pytorch.org/whl/cpu; \
	fi
	touch $@

.venv/.installed: pyproject.toml | .venv/.torch
	$(call install,--editable ".[$(EXTRAS)]")
	touch $@

.venv/.installed-dev: pyproject.toml | .venv/.torch
	$(call install,--editable ".[dev]")
	touch $@ .venv/.installed

# These versions have wheels for Python 3.11 and 3.12. On Linux, torch brings CUDA: about 7 GB in all.
$(OLDEST)/.installed: BIN := $(OLDEST)/bin
$(OLDEST)/.installed: pyproject.toml .ci/oldest.txt
	$(PYTHON) -m venv $(OLDEST)
	$(INSTALL) uv
	$(call install,--constraint .ci/oldest.txt --editable ".[dev]")
	touch $@
