# Each target sets up .venv on first use. `make help` lists them.

PIPELINE ?= blur
PYTHON ?= python3

BIN := .venv/bin
VIZ := $(BIN)/halide-viz

# Values reach the shell through the environment, so that spaces and quotes in them stay text.
export PIPELINE SCHEDULE SIZE FORMAT BUDGET PEER
BUILDING = $${SIZE:+--size "$$SIZE"} $${FORMAT:+--format "$$FORMAT"}
SCHEDULES = $(foreach name,$(SCHEDULE),-s '$(subst ','\'',$(name))')
# `check`, `accept` and `tutorial` take the whole gallery unless a pipeline is named.
NAMED = $(if $(filter-out file,$(origin PIPELINE)),"$$PIPELINE")
# The folder shows a baseline whose file is gone, and the files a pipeline that has none yet.
GALLERY = pipelines/ $(filter-out pipelines/_%,$(wildcard pipelines/*.py))
TRIALS = $(wildcard tests/test_random_*.py) $(patsubst %,tests/test_%.py,\
  advice callgrind cmake cpp cpp_programs docs equality finding_baselines generators gpu \
  guarding input_shapes kernel_cache layout other_browsers player record sizes targets tune \
  tutorial verdicts watch)

.PHONY: help viz watch compare tune check accept tutorial test trials lint bench pictures

help: ## List the targets and variables
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' Makefile
	@echo
	@echo '  PIPELINE  a gallery name, my.py, my.cpp, my.hlpipe or FILE:name (default: blur)'
	@echo '  SCHEDULE  one or more names (default: all)'
	@echo '  SIZE      as in 32x32'
	@echo '  FORMAT    any of gif,mp4,png,html'
	@echo '  BUDGET    the seconds that tune searches for (default: 60)'

viz: .venv/installed ## Trace and animate a pipeline's schedules, into out/
	@$(VIZ) run "$$PIPELINE" $(SCHEDULES) $(BUILDING)

watch: .venv/installed ## Redraw a pipeline in the browser at each save
	@$(VIZ) watch "$$PIPELINE" $(SCHEDULES) $${SIZE:+--size "$$SIZE"}

compare: .venv/installed ## Compare a pipeline's schedules: results, costs and run times
	@$(VIZ) compare "$$PIPELINE" $(SCHEDULES) $(BUILDING)

tune: .venv/installed ## Search for a faster schedule, and show the measured steps to it
	@$(VIZ) tune "$$PIPELINE" $(SCHEDULES) $${BUDGET:+--budget "$$BUDGET"} $${FORMAT:+--format "$$FORMAT"}

check: .venv/installed ## Fail where the code, a figure or an output differs from its baseline
	@$(VIZ) check $(or $(NAMED),--full $(GALLERY)) $(SCHEDULES)

accept: .venv/installed ## Write the baselines
	@$(VIZ) accept $(or $(NAMED),$(GALLERY)) $(SCHEDULES)

tutorial: .venv/installed ## Build the tutorial, into out/tutorial/
	@$(VIZ) tutorial $(NAMED)

test: .venv/dev ## Run the tests
	$(BIN)/pytest -n auto --dist worksteal $(addprefix --ignore=,$(TRIALS))

trials: .venv/dev ## Run the longer tests: random ones, browsers, C++, the gate's edge cases, the manual
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -n auto --dist worksteal $(TRIALS)

lint: .venv/dev ## Run ruff, mypy and import-linter
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev ## Measure speed and memory; PEER=path/to/HalideTraceViz compares with it
	@$(BIN)/python benchmarks/bench.py $${PEER:+--peer "$$PEER"}

pictures: .venv/dev ## Redraw the manual's pictures; needs Chromium
	$(BIN)/python docs/draw_pictures.py

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 10) <= sys.version_info < (3, 14))' 2>/dev/null || \
	  { echo 'halide-viz needs Python 3.10 to 3.13. Name one, as in: make viz PYTHON=python3.12' >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || \
	  { echo 'This Python has no venv module. On Debian or Ubuntu: sudo apt install python3-venv' >&2; exit 1; }
	@echo 'Setting up .venv. This happens once.' >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable . >&2
	@$(BIN)/python -m compileall -q harness
	@touch $@

.venv/dev: .venv/installed
	@$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]' >&2
	@touch $@
