# Each target sets up what it needs in .venv. EXTRAS=cuda or EXTRAS=tpu adds an accelerator's JAX.
PYTHON ?= python3
EXTRAS ?=
WORKDIR ?= runs/fast
TRAIN_FLAGS ?=
PAIRS ?= 10

VENV ?= .venv
BIN := $(VENV)/bin
GNUGO := $(shell PATH="$$PATH:/usr/games" command -v gnugo)
OPPONENT ?= $(if $(GNUGO),gnugo:level=10,random)
INSTALLED := $(VENV)/installed-$(EXTRAS)
comma := ,

.PHONY: run test test-oldest lint docs install constraints

run: $(INSTALLED)
	$(BIN)/alphazero-jax train --workdir="$(WORKDIR)" $(TRAIN_FLAGS)
	$(BIN)/alphazero-jax match "$(OPPONENT)" "gumbel:net=$(WORKDIR),simulations=64" \
	  --pairs=$(PAIRS) --out="$(WORKDIR)/match"
	@echo "Report: $(WORKDIR)/report.html"

# All the tests, or those in TESTS.
test: $(INSTALLED)
	$(BIN)/pytest --numprocesses=2 --dist=worksteal $(TESTS)

# The same on the oldest JAX, Flax, Optax and Orbax that pyproject.toml allows.
test-oldest: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target $(VENV)/oldest \
	  jax==0.7.2 jaxlib==0.7.2 flax==0.11.2 optax==0.2.8 orbax-checkpoint==0.12.8
	PYTHONPATH="$(abspath $(VENV))/oldest" $(BIN)/pytest --numprocesses=2 --dist=worksteal $(TESTS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(INSTALLED)
	$(BIN)/python docs/reference.py
	$(BIN)/python docs/build_site.py

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; try make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --upgrade \
	  --editable ".[dev$(if $(EXTRAS),$(comma)$(EXTRAS))]" jax flax
	touch $@

# Records the versions in a .venv of Python 3.11 as the tested ones.
constraints:
	{ echo "# The tested versions on Python 3.11. Later ones take the newest. \`make constraints\` writes this."; \
	  $(BIN)/python -m pip freeze --exclude-editable | sed 's/$$/; python_version < "3.12"/'; } > constraints.txt
