PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint

run: .venv/installed
	$(BIN)/evenslice run

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile

test-slow: .venv/installed
	$(BIN)/pytest --numprocesses 2 -m slow

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/pytest --quiet tests/runner/test_snakemake.py -k linter

.venv/installed: pyproject.toml envs/requirements.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint envs/requirements.txt --editable '.[dev]'
	@# pip would compile on one core. Like pip, pass over the libraries' files that do not compile.
	$(BIN)/python -W ignore -m compileall -qq -j 0 src .venv/lib || true
	touch $@
