PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q -n auto --dist loadfile

.PHONY: demo test test-all stress test-wheel lint

demo: $(VENV)/demo.installed
	$(BIN)/python examples/demo.py $(if $(PHOTOS),"$(PHOTOS)")

test: $(VENV)/dev.installed
	$(PYTEST)

test-all: $(VENV)/dev.installed
	$(PYTEST) -m "exhaustive or not exhaustive"

# Fifty times the histories, kills, contention and fuzzing, then the contract with numba's bounds checks on.
stress: $(VENV)/dev.installed
	$(BIN)/python -m bench.reliability.stress

# The wheel, built from the sdist, runs the demo in a new environment outside the checkout.
test-wheel:
	work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && unset PYTHONPATH && \
	$(PYTHON) -m venv "$$work/venv" && \
	"$$work/venv/bin/python" -m pip install --quiet build && \
	"$$work/venv/bin/python" -m build --outdir "$$work" . && \
	cp examples/demo.py "$$work" && cd "$$work" && \
	venv/bin/python -m pip install --quiet --no-compile "$$(echo cbindex-*.whl)[video]" scikit-image && \
	venv/bin/cbindex --version && venv/bin/python demo.py

lint: $(VENV)/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/%.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
