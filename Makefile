# `make demo` maps the sample scene, `make plugin` builds the QGIS plugin and `make test` runs every check.
# Each builds its own environment in .venv/.

ifeq ($(OS),Windows_NT)
PYTHON ?= python
SCRIPTS := Scripts
else
PYTHON ?= python3
SCRIPTS := bin
endif

DEMO := .venv/demo/$(SCRIPTS)
TEST := .venv/test/$(SCRIPTS)
LOWEST := .venv/lowest/$(SCRIPTS)
UV := .venv/uv/$(SCRIPTS)/uv
SAMPLE := sample_scenes/raleigh/stack.tif --labels sample_scenes/raleigh/points.gpkg --field id

.PHONY: demo plugin test test-lowest lint

demo: .venv/demo/installed
	"$(DEMO)/landcover" classify $(SAMPLE) -o demo/map.tif --overwrite

# To publish the zip, set PLUGIN_REPOSITORY, PLUGIN_TRACKER, PLUGIN_HOMEPAGE, PLUGIN_AUTHOR and
# PLUGIN_EMAIL, on make's command line or in the environment.
plugin: .venv/plugin/installed
	".venv/plugin/$(SCRIPTS)/python" qgis_plugin/build.py dist/landcover-qgis.zip

# The short run compiles the kernels once, so that the two test workers do not both do it.
test: lint
	"$(TEST)/landcover" classify $(SAMPLE) -o build/warm-up/map.tif --overwrite --quiet --fill-gaps --set search.iterations=1
	"$(TEST)/python" -m pytest -n 2 --dist loadfile

# Numba would drop the kernels that another version of it has compiled, so these are kept apart.
test-lowest: export NUMBA_CACHE_DIR := $(CURDIR)/.venv/lowest/kernels
test-lowest: .venv/lowest/installed
	"$(LOWEST)/python" -m pytest -m lowest --disable-warnings

lint: .venv/test/installed
	"$(TEST)/ruff" check
	"$(TEST)/ruff" format --check
	"$(TEST)/mypy"
	"$(TEST)/lint-imports"
	"$(TEST)/bandit" --quiet --recursive qgis_plugin/landcover_qgis

# The oldest versions that pyproject.toml allows, Python's included.
.venv/lowest/installed: pyproject.toml
	"$(PYTHON)" -m venv .venv/uv
	".venv/uv/$(SCRIPTS)/python" -m pip install uv
	"$(UV)" venv --clear --python 3.11 .venv/lowest
	"$(UV)" pip install --python .venv/lowest --resolution lowest-direct --editable .
	"$(UV)" pip freeze --python .venv/lowest --exclude-editable > .venv/lowest/versions.txt
	"$(UV)" pip install --python .venv/lowest --constraint .venv/lowest/versions.txt --editable ".[checks]"
	echo installed > $@

# Enough to build the wheel and the help pages, and to read the commands' options.
.venv/plugin/installed: pyproject.toml
	"$(PYTHON)" -m venv .venv/plugin
	".venv/plugin/$(SCRIPTS)/python" -m pip install "click>=8.2" lazy-loader markdown-it-py rich "setuptools>=77"
	echo installed > $@

.venv/test/installed: EXTRAS := [checks]
.venv/%/installed: pyproject.toml
	"$(PYTHON)" -m venv .venv/$*
	".venv/$*/$(SCRIPTS)/python" -m pip install --prefer-binary --editable ".$(EXTRAS)"
	echo installed > $@
