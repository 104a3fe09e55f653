PYTHON ?= python3
BIN := .venv/bin
LIVE_SCENARIOS := packet-loss nat-drop nat-drop-http2 app-suspend buffering-proxy polling-storm-short
WAITING := programs or wall_clock
REAL_CLIENTS := tests/validate/test_clients.py
INTERPRETERS ?= python3.11 python3.12 python3.13 python3.14
APP_LIBRARIES := aiohttp aiosqlite django fastapi gevent httpx quart-trio 'sqlalchemy[asyncio]' \
	sse-starlette uvloop websockets

.PHONY: compare findings backends examples live validate bench elasticmq interpreters programs test test-all snapshots docs soak lint lock

compare: .venv/installed
	$(BIN)/chaoslab run

findings: .venv/installed
	$(BIN)/python -m tools.findings

backends: .venv/installed-dev elasticmq
	$(BIN)/python -m tools.backends

examples: .venv/installed
	$(BIN)/chaoslab doctor --install
	$(BIN)/python -m tools.examples $(EXAMPLES)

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
	-npm ci --silent --no-audit --no-fund --prefix tests/guest/node
	-mvn --quiet --batch-mode --file tools/validate/clients/okhttp/pom.xml
	-$(MAKE) --no-print-directory elasticmq

elasticmq: $(BIN)/elasticmq

$(BIN)/elasticmq: $(wildcard tools/elasticmq/*) | $(BIN)/pip
	tools/elasticmq/install .venv

# These only compute, so each core gets a worker. Work stealing keeps a file's tests mostly together.
test: .venv/installed-dev
	$(BIN)/pytest --quiet -m "not ($(WAITING))" -n logical --maxprocesses 8 --dist worksteal

# The rest mostly wait, so they overlap, with each file whole on one worker to share its fixtures.
# A live run that lags is inconclusive, so they run neither beside the tests above nor beside a
# Temporal or the real clients, which are slow to start. A test whose program is missing skips, or
# fails where CI is set.
test-all: test programs
	$(BIN)/pytest --quiet -m "$(WAITING)" -k "not temporal" --ignore $(REAL_CLIENTS) -n 3 --dist loadfile
	$(BIN)/pytest --quiet -m "$(WAITING)" -k temporal -n 2 --dist loadfile
	$(BIN)/pytest --quiet -m "$(WAITING)" $(REAL_CLIENTS)

# The guest's tests, with the guest in each interpreter found. Each gets what apps are written with,
# and not Uvicorn, which the lab must lend. Name others with INTERPRETERS="/path/to/python ...".
interpreters: .venv/installed-dev
	@for python in $(INTERPRETERS); do \
		version=$$($$python -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null) \
			|| { echo "$$python: not found"; continue; }; \
		echo "Python $$version"; venv=$$PWD/.venv/guests/$$version; \
		$$python -m venv $$venv && $$venv/bin/pip install --quiet --disable-pip-version-check \
			--constraint constraints.txt $(APP_LIBRARIES) && \
		CHAOSLAB_GUEST_PYTHON=$$venv/bin/python $(BIN)/pytest --quiet tests/guest \
			--ignore tests/guest/node || exit; \
	done

snapshots: .venv/installed-dev
	CHAOSLAB_RECORD=1 $(BIN)/pytest --quiet tests/test_snapshots.py

docs: .venv/installed
	$(BIN)/python -m tools.reference

soak: .venv/installed-dev
	CHAOSLAB_KILLS=100 $(BIN)/pytest -s tests/server/test_kill.py
	CHAOSLAB_CASES=5000 $(BIN)/pytest -s --timeout=0 tests/lab/systems/target/test_no_false_pass.py
	$(BIN)/chaoslab hunt --strategy default --schedules 10000
	$(BIN)/chaoslab hunt --scenario examples/clients/job-client.toml --strategy job-client --schedules 10000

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
	for server in examples/servers/*/requirements.in; do \
		$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
			$$server --output-file $${server%.in}.txt || exit; \
	done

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
	@$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev,bullmq,sqs,temporal]'
	@touch $@
