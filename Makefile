PYTHON ?= python3
BIN := .venv/bin
LIVE_SCENARIOS := packet-loss nat-drop app-suspend buffering-proxy polling-storm-short
# Tests that only compute. They run beside the others, which mostly wait, and give way to them.
COMPUTING := tests/reports tests/lab/network tests/lab/scenario $(patsubst %,tests/lab/test_%.py, \
	advise advise_verdict claims faults look_up provider safeguards sim strategies two_way) \
	$(patsubst %,tests/lab/target/test_%.py,no_false_pass target_verdicts)

.PHONY: compare findings backends live validate bench programs test test-computing test-waiting \
	test-hand-over test-backends snapshots docs soak lint lock

compare: .venv/installed
	$(BIN)/chaoslab run

findings: .venv/installed
	$(BIN)/python -m tools.findings

backends: .venv/installed-dev
	$(BIN)/python -m tools.backends

live: .venv/installed
	$(BIN)/chaoslab doctor --install
	$(BIN)/chaoslab run $(LIVE_SCENARIOS) --engine live --devices 20

validate: programs
	$(BIN)/python -m tools.validate

bench: programs
	$(BIN)/python -m tools.bench.live
	$(BIN)/python -m tools.bench.sim

programs: .venv/installed-dev
	-$(BIN)/chaoslab doctor --install
	-npm ci --silent --no-audit --no-fund --prefix examples/express
	-npm ci --silent --no-audit --no-fund --prefix tools/validate/clients

# A test whose outside program is missing skips, or fails where CI is set.
test: programs
	$(MAKE) --jobs=2 --keep-going test-computing test-waiting
	$(MAKE) --jobs=2 --keep-going test-hand-over test-backends

test-computing:
	nice -n 19 $(BIN)/pytest --quiet $(COMPUTING)

test-waiting:
	$(BIN)/pytest --quiet $(COMPUTING:%=--ignore=%) --ignore=tests/backends

# These two come after, since a Temporal that is starting would make the live tests lag.
test-hand-over:
	$(BIN)/pytest --quiet tests/backends/test_hand_over.py

test-backends:
	$(BIN)/pytest --quiet tests/backends --ignore=tests/backends/test_hand_over.py

snapshots: .venv/installed-dev
	CHAOSLAB_RECORD=1 $(BIN)/pytest --quiet tests/test_snapshots.py

docs: .venv/installed
	$(BIN)/python -m tools.reference

soak: .venv/installed-dev
	CHAOSLAB_KILLS=100 $(BIN)/pytest -s tests/server/test_kill.py
	CHAOSLAB_CASES=5000 $(BIN)/pytest -s --timeout=0 tests/lab/target/test_no_false_pass.py
	$(BIN)/chaoslab hunt --strategy default --schedules 10000

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy tools
	$(BIN)/lint-imports --no-cache

lock: .venv/installed-dev
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --all-extras \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
		"chaoslab needs Python 3.11 or newer. Name one: make PYTHON=python3.12 ...")'
	$(PYTHON) -m venv .venv

# Even an editable install copies the scenarios, so a change to one installs again.
.venv/installed: pyproject.toml constraints.txt scenarios $(wildcard scenarios/*.toml) | $(BIN)/pip
	@echo "Installing into .venv..."
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev,bullmq,temporal]'
	@touch $@
