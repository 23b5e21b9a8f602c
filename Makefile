PYTHON ?= python3
VENV ?= .venv
# DVC starts stages with whichever `python` comes first on PATH.
export PATH := $(abspath $(VENV))/bin:$(PATH)
export DVC_NO_ANALYTICS := 1
BIN := $(VENV)/bin
LONG_TESTS := tests/cluster tests/continuous tests/journeys tests/manual tests/stored tests/orchestration/test_study.py \
	tests/orchestration/crossvalidation/test_run.py tests/training/test_devices.py \
	tests/training/test_ranks.py tests/test_gpu_benchmark.py tests/embedder/export/test_int8.py \
	tests/evaluation/test_without_suspects.py

.PHONY: run test test-long lint install

# The last stage prints the summary. If it had nothing to do, the report is older than the mark.
run: install data
	@touch $(VENV)/started
	$(BIN)/dvc repro
	@[ -n "$$(find outputs/report.html -newer $(VENV)/started)" ] || $(BIN)/eegloom summary

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(LONG_TESTS:%=--ignore=%)

# Whole studies and cross-validations, real servers, workers, ranks and kills on loopback, other
# devices, int8, installs, public recordings, and the manual.
# Several wait on servers, so three share two cores.
# xdist would leave the files with the fewest tests for last, and those take longest.
test-long: install
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder $(LONG_TESTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "eegloom needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

# Made under another name, so that an interrupted run leaves no half cohort.
data: | install
	rm -rf .eegloom/cohort
	$(BIN)/eegloom simulate .eegloom/cohort
	mv .eegloom/cohort data
