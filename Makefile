# `make demo` and `make test` need only Python 3.14 and make: they install the tested versions into .venv.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
STEPS := 300k
DEMO := runs/demo/MontezumaRevenge/search

.PHONY: demo gpu-check test test-floors lint

demo: .venv/installed
	$(BIN)/python run.py --env MontezumaRevenge --agent go_explore --steps $(STEPS) --name search --out runs/demo
	$(BIN)/python run.py plot $(DEMO) --kind heatmap --output runs/demo/plot.png
	$(BIN)/python run.py test $(DEMO) --path --video runs/demo/play.mp4

test: .venv/installed
	$(BIN)/python -m compileall -q wanderlust  # once, and not in each of the processes that tests start
	$(BIN)/python -m pytest --numprocesses 2 --dist worksteal

# The same tests on the oldest versions that pyproject.toml allows. This one needs uv.
test-floors:
	uv venv --clear --python $(PYTHON) .venv/floors
	uv pip install --python .venv/floors --resolution lowest-direct --editable ".[test]"
	.venv/floors/bin/python -m pytest --numprocesses 2 --dist worksteal

# With PYTHON=..., it uses that interpreter as it is and installs nothing. ARGS takes its options, such as --help.
ifeq ($(origin PYTHON),file)
gpu-check: .venv/installed
	$(BIN)/python -m benchmarks.gpu_check $(ARGS)
else
gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(ARGS)
endif

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
