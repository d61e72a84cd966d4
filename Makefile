# Every target does its own set-up. Paths stay relative, so the checkout's may hold spaces.
PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)
CONFIGURE := $(BIN)/cmake -S . -G Ninja --log-level=WARNING \
	$(if $(shell command -v ccache),-DCMAKE_C_COMPILER_LAUNCHER=ccache)

.PHONY: build

# Leaves .venv importing the working tree, with a fresh optimised libglia.
build: .venv/installed build/release/build.ninja
	@$(BIN)/cmake --build build/release
	@$(BIN)/cmake --install build/release --prefix python >/dev/null

build/release/build.ninja: | .venv/installed
	$(CONFIGURE) -B build/release

$(BIN)/python:
	$(PYTHON) -m venv .venv

# torch comes first and pinned: left to the package's range, pip would take the newest.
.venv/installed: pyproject.toml | $(BIN)/python
	@mkdir -p python/compat/torch_neuronx
	$(BIN)/python -m pip install -q torch==2.13.0 scikit-build-core cmake ninja
	$(BIN)/python -m pip install -q --no-build-isolation -e '.[examples,dev]'
	@touch $@
