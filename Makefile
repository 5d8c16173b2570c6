PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PAGE := tagjax/library/review/web
DENO := DENO_NO_UPDATE_CHECK=1 "$(abspath $(BIN))/deno"

.PHONY: suggest demo test test-slow test-versions test-oldest test-newest format

suggest: $(VENV)/.core
	$(BIN)/tagjax suggest sample --out=runs/sample

demo: $(VENV)/.core
	$(BIN)/python -m tagjax.main --config=configs/lsr_sample.py

test: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	cd $(PAGE) && $(DENO) fmt --check && $(DENO) lint && $(DENO) check main.js
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m "not slow"

test-slow: $(VENV)/.test
	$(BIN)/pytest --numprocesses=2 -m slow

format: $(VENV)/.test
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	cd $(PAGE) && $(DENO) fmt

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

# The tests import little of PyTorch and the other judges, so Python compiles that part as it goes.
unexport PYTHONDONTWRITEBYTECODE
$(VENV)/.test: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[test]'
	touch $@

# Part of the suite, with every dependency at its lower bound and then at its newest version.
# The newest JAX needs Python 3.12: make test-versions PYTHON=python3.12
VERSIONS ?= .venv-versions
RESOLUTION_oldest := lowest-direct
RESOLUTION_newest := highest
VERSION_TESTS ?= \
	tests/test_ria.py \
	tests/api/test_storage.py \
	tests/api/test_embedding.py \
	'tests/backbones/test_reference.py::test_corel5k_matches_the_reference_features[dinov2_small]' \
	tests/io/datasets/test_tfds.py::test_tags_images_and_splits \
	'tests/methods/test_contract.py::test_scores_are_finite_and_beat_the_most_frequent_tags[blend]' \
	'tests/methods/test_contract.py::test_scores_are_finite_and_beat_the_most_frequent_tags[lsr]' \
	tests/runner/test_experiment.py::test_results_and_report \
	tests/runner/test_checkpoints.py::test_a_checkpoint_of_each_version_still_opens \
	tests/runner/test_checkpoints.py::test_a_damaged_checkpoint_is_named_and_the_one_before_serves

test-versions: test-oldest test-newest

test-oldest test-newest: test-%: $(VERSIONS)/%/.ready
	$(VERSIONS)/$*/bin/python -m pytest -p no:cacheprovider $(VERSION_TESTS)

$(VERSIONS)/bin/uv:
	$(PYTHON) -m venv $(VERSIONS)
	$(VERSIONS)/bin/python -m pip install --quiet uv

$(VERSIONS)/%/.ready: pyproject.toml | $(VERSIONS)/bin/uv
	$| venv --quiet --clear --python $(VERSIONS)/bin/python $(@D)
	$| pip install --quiet --python $(@D) --resolution $(RESOLUTION_$*) --requirements $<
	$| pip install --quiet --python $(@D) hypothesis pytest
	touch $@
