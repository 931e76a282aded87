# `make demo` maps the sample scene and `make test` runs every check. Each builds its own environment in .venv/.

ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif

DEMO := .venv/demo/$(SCRIPTS)
TEST := .venv/test/$(SCRIPTS)
SAMPLE := sample_scenes/raleigh/stack.tif --labels sample_scenes/raleigh/points.gpkg --field id

.PHONY: demo test lint

demo: .venv/demo/installed
	"$(DEMO)/landcover" classify $(SAMPLE) -o demo/map.tif --overwrite

# The short run compiles the kernels once, so that the two test workers do not both do it.
test: lint
	"$(TEST)/landcover" classify $(SAMPLE) -o build/warm-up/map.tif --overwrite --quiet --fill-gaps --set search.iterations=1
	"$(TEST)/python" -m pytest -n 2 --dist loadfile

lint: .venv/test/installed
	"$(TEST)/ruff" check
	"$(TEST)/ruff" format --check
	"$(TEST)/mypy"
	"$(TEST)/lint-imports"

.venv/test/installed: EXTRAS := [checks]
.venv/%/installed: pyproject.toml
	"$(PYTHON)" -m venv .venv/$*
	".venv/$*/$(SCRIPTS)/python" -m pip install --editable ".$(EXTRAS)"
	echo installed > $@
