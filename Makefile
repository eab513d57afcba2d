PYTHON ?= python3
VENV ?= .venv
# Where torch comes from. PyPI's Linux build brings 6 GB of CUDA, which outlierd never uses: see docs/deploy.md.
TORCH_INDEX ?=

# The install compiles no bytecode, since most of torch is never imported; first use has to write it.
unexport PYTHONDONTWRITEBYTECODE

BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet
TOOLS := chromium:chromium prometheus:prometheus prometheus-node-exporter:prometheus-node-exporter \
	prometheus-alertmanager:prometheus-alertmanager systemd-analyze:systemd openssl:openssl

.PHONY: demo test pytest lint tools bench chaos fuzz agents systemd reproduce defaults

demo: $(VENV)/compiled
	$(BIN)/outlierd demo

test: lint pytest

# More processes than cores, since many tests wait for servers. tests/conftest.py orders the files.
pytest: $(VENV)/installed-dev $(VENV)/compiled tools
	$(BIN)/pytest --numprocesses 5 --dist loadfile --no-loadscope-reorder

lint: $(VENV)/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: $(VENV)/installed-dev tools
	$(BIN)/python -m benchmarks

chaos: $(VENV)/installed-dev tools
	$(BIN)/python -m benchmarks.chaos

fuzz: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.fuzz

agents: $(VENV)/installed-dev tools
	$(BIN)/python -m benchmarks.agents_trial

systemd: $(VENV)/installed-dev tools
	$(BIN)/python -m benchmarks.systemd --keep build/systemd

defaults: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.defaults $(or $(DATA),$(error Give DATA=DIR, where DIR holds the sets of docs/quality.md))

reproduce: $(VENV)/installed-dev
	$(BIN)/python -m benchmarks.reproduce $(or $(DATA),$(error Give DATA=DIR, where DIR holds kdd/))

# The real programs that the tests run, besides Java 25 and Maven 3.10 for Kafka.
# They are installed if that needs no password.
tools:
	@missing=$$(for tool in $(TOOLS); do command -v $${tool%:*} >/dev/null || echo $${tool#*:}; done); \
	[ -z "$$missing" ] || { \
		sudo=$$([ $$(id -u) = 0 ] || echo sudo -n); \
		$$sudo apt-get update -qq && \
		$$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $$missing; \
	} || echo "Some tests will be skipped. They need these packages:" $$missing >&2
	@deploy/local-kafka --fetch || true

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(if $(TORCH_INDEX),$(INSTALL) --index-url $(TORCH_INDEX) torch)
	$(INSTALL) --no-compile --editable .
	touch $@

# Not while pip is still at work.
$(VENV)/compiled: $(VENV)/installed$(if $(filter-out demo,$(MAKECMDGOALS)),-dev)
	$(BIN)/python -c 'from monitor.config import Config; from monitor.daemon.worker import warm_up; warm_up(Config())'
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(INSTALL) --no-compile --editable '.[dev]'
	touch $@
