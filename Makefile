# Each target sets up what it needs in $(VENV). pgmpy has no build for Python 3.15 yet.
PYTHON_VERSION := $(shell cat .python-version)
CHECK_VERSION = -c 'import sys; sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")' 2>/dev/null
PYTHON ?= $(shell python3 $(CHECK_VERSION) && echo python3 || echo python$(PYTHON_VERSION))
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-deep lint docs pictures check-wheel bench

demo: $(VENV)/.installed
	$(BIN)/python -m experiments.importance --edges probability --graph sparse $(if $(DATA),--data "$(DATA)")

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q --numprocesses 2 --dist loadfile --ignore tests/study
	$(BIN)/python -m pytest -q tests/study  # alone, as they run against the clock

test-deep: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[deep]"
	PGM_GAZE_TEST_DEEP=1 $(BIN)/python -m pytest -q tests/deep

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.installed
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . build/manual

pictures: $(VENV)/.installed
	PGM_GAZE_PICTURES=docs/pictures $(BIN)/python -m pytest -q tests/test_docs.py
	rm -rf build/screens
	PGM_GAZE_SCREENSHOTS=$(CURDIR)/build/screens $(BIN)/python -m pytest -q tests/study/test_browser.py
	$(BIN)/python -m experiments.inference --task map -o build/screens
	cp build/screens/welcome.png build/screens/image.png docs/pictures
	cp build/screens/inference_map.png docs/pictures/solvers.png

check-wheel: $(VENV)/.installed
	bash .ci/check-wheel $(BIN)/python $(or $(WITH),$(BIN)/python) $(or $(FROM),wheel)

bench: $(VENV)/.installed
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	$(BIN)/python -m benchmarks.everything
	$(BIN)/python -m benchmarks.small_graphs
	$(BIN)/python -m benchmarks.grids
	$(BIN)/python -m benchmarks.judd_features
	$(BIN)/python -m benchmarks.multiple_templates
	$(BIN)/python -m benchmarks.mention_fitting
	$(BIN)/python -m benchmarks.importance_command $(if $(DATA),--data "$(DATA)")

$(VENV)/.installed: setup.cfg pyproject.toml .python-version
	@$(PYTHON) $(CHECK_VERSION) || { echo "pgm_gaze needs Python $(PYTHON_VERSION): install it from python.org or with 'uv python install $(PYTHON_VERSION)', or pass PYTHON=/path/to/python$(PYTHON_VERSION)" >&2; exit 1; }
	@test ! -e $(VENV)/pyvenv.cfg || $(BIN)/python $(CHECK_VERSION) || { echo "$(VENV) has another Python than $(PYTHON_VERSION): delete it, or pass VENV=DIRECTORY" >&2; exit 1; }
	test -e $(VENV)/pyvenv.cfg || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
