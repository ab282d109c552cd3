PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
TOOLS := $(CURDIR)/.tools
CONDA ?= $(firstword $(foreach name,micromamba mamba conda,$(shell command -v $(name))))
TWO_AT_ONCE := -n 2 --dist loadfile --no-loadscope-reorder
export PATH := $(BIN):$(TOOLS)/minio/bin:$(PATH):$(TOOLS)/latex/bin
# Without bytecode on disk, each of Ray's processes would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast rehearse lint bench tools latex

demo: .venv/installed
	$(BIN)/compalign-search run

test: .venv/installed-dev tools
	$(BIN)/pytest $(TWO_AT_ONCE)

test-fast: .venv/installed-dev
	$(BIN)/pytest $(TWO_AT_ONCE) -m "not slow and not rehearsal"

rehearse: .venv/installed-dev tools
	$(BIN)/pytest -m rehearsal

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else "Needs Python 3.11 to 3.13 (gensim has no build for 3.14): make PYTHON=python3.13")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[dev]'
	touch $@ .venv/installed

# An S3 server and spaCy's English tagger, from conda-forge. Without them, their tests are skipped by name.
tools: latex .venv/installed-dev
ifeq ($(CONDA),)
	@echo "No micromamba or conda found: tests that need MinIO or spaCy's tagger are skipped unless you have them."
else
	test -x $(TOOLS)/minio/bin/minio || $(CONDA) create -y -q -p $(TOOLS)/minio -c conda-forge minio-server
	test -d $(TOOLS)/spacy || $(CONDA) create -y -q -p $(TOOLS)/spacy -c conda-forge --no-deps spacy-model-en_core_web_sm=3.8
	find $(TOOLS)/spacy -type d -name en_core_web_sm -exec dirname {} \; \
		> "$$($(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')/spacy-model.pth"
endif

# Without pdflatex, the tests that compile tables are skipped by name.
latex:
	@command -v pdflatex >/dev/null || ! command -v apt-get >/dev/null || .ci/unpack-latex $(TOOLS)/latex \
		|| echo "Debian's LaTeX could not be unpacked: tests that need pdflatex are skipped."
