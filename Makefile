PYTHON ?= python3
VENV ?= .venv
FABRIC ?= examples/small.yaml
PYTEST_ARGS ?=
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --use-pep517 --disable-pip-version-check --constraint requirements.lock

# The tests start hundreds of processes, and each would otherwise compile the source again.
unexport PYTHONDONTWRITEBYTECODE
COMPILE := $(BIN)/python -m compileall -q ddcos agents controller lab

.PHONY: lab test test-slow lint bench install lock dist check-wheel check-lowest check-containers check-units

lab: $(VENV)/.product
	@$(BIN)/ddcos lab up $(FABRIC)

install: $(VENV)/.product

# Three workers fill two cores, since many tests wait on timers.
test: $(VENV)/.development
	$(BIN)/pytest -q -n 3 --dist loadfile -m 'not slow' $(PYTEST_ARGS)

test-slow: $(VENV)/.development
	$(BIN)/pytest -q -n 3 --dist loadfile -m slow $(PYTEST_ARGS)

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.development
	$(BIN)/python -m benchmarks $(if $(RUNS),--runs $(RUNS)) $(BENCHMARKS)

# The wheel is built from the source archive, which proves that one complete too.
dist: $(VENV)/.development
	rm -rf dist
	$(BIN)/python -m build --quiet

check-wheel: dist
	PYTHON=$(PYTHON) .ci/check-install $(CURDIR)/dist/*.whl

# Needs uv.
check-lowest:
	PYTHON=$(PYTHON) .ci/check-lowest

# These two need root and take minutes. The head of each script lists the programs that it needs.
check-containers:
	.ci/check-containers $(if $(STAND_INS),--stand-ins)

check-units:
	.ci/check-units

# Needs uv. The lock holds versions only, for every platform and Python from 3.11 on.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --all-extras --no-header --no-annotate \
		pyproject.toml -o requirements.lock

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "ddcos needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing ddcos into $(VENV) ..."
	@$(INSTALL) --editable .
	@$(COMPILE)
	@touch $@

$(VENV)/.development: pyproject.toml requirements.lock | $(BIN)/pip
	@echo "Installing ddcos and its test tools into $(VENV) ..."
	@$(INSTALL) --editable '.[dev,sim]'
	@$(COMPILE)
	@touch $@ $(VENV)/.product
