PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FOR_DEMO := $(VENV)/.installed-demo
FOR_TESTS := $(VENV)/.installed-tests
# By default files with few tests come last, and some of those are the slowest.
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

# Many containers set this, and each process that a test starts would then compile the source.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test quick lint docs

demo: $(FOR_DEMO)
	$(BIN)/diffperf simulate

test: $(FOR_TESTS)
	$(PYTEST)

# The tests that need at most one compilation of the simulator.
QUICK := tests/gpu tests/isa tests/ncu tests/results tests/support tests/trace \
	$(wildcard tests/diagnose/test_counters*.py tests/diagnose/test_timeline*.py) \
	$(addprefix tests/sim/test_sim_,blocks.py distances.py memory.py result.py synchronisation.py)

quick: $(FOR_TESTS)
	$(PYTEST) $(QUICK)

lint: $(FOR_TESTS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(FOR_DEMO)
	$(BIN)/python scripts/gpu_docs.py

$(FOR_DEMO): pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# NVIDIA has no wheels for macOS, so the demo does without them.
$(FOR_TESTS): $(FOR_DEMO)
	$(BIN)/python -m pip install --quiet --editable '.[cuda,dev]'
	touch $@
