# Every target does its own set-up; docs/development.md describes them. Paths stay relative, so that
# the checkout's may hold spaces.
PYTHON ?= python3
FUZZ_SECONDS ?= 20
TORCH ?= 2.14.1
TORCH_VENV ?= build/torch-$(TORCH)

BIN := .venv/bin
TITAN := build/torchtitan/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# The CMake options of each folder of build/.
options_release :=
options_dev := -DGLIA_DEVELOP=ON
unoptimised := $(options_dev) -DCMAKE_BUILD_TYPE=Debug -DCMAKE_C_FLAGS_DEBUG=-O1
options_asan-widths := $(unoptimised) -DGLIA_SANITIZE=address,undefined
options_asan := $(options_asan-widths) -DGLIA_TEST_WIDTHS=OFF
options_tsan := $(unoptimised) -DGLIA_SANITIZE=thread -DGLIA_TEAM_PTHREADS=ON
options_tsan-quick := $(options_tsan) -DGLIA_TEST_WIDTHS=OFF
options_clang := $(options_dev) -DCMAKE_C_COMPILER=clang
options_fuzz := $(options_asan) -DCMAKE_C_COMPILER=clang -DGLIA_FUZZ=ON
options_aarch64 := $(options_dev) --toolchain cmake/aarch64.cmake

C_SUITES := test-dev test-asan test-asan-widths test-tsan test-clang test-aarch64
# The C tests in which threads share state.
THREAD_TESTS := test_contexts test_runtime test_small_programs test_keeper

.PHONY: install build binding demo test test-full test-python $(C_SUITES) fuzz lint format bench clean
.PHONY: wheel torchtitan test-torchtitan test-torch test-nki-asan test-tsan-quick
.PHONY: compile-thread-tests thread-tests
.NOTPARALLEL:
.PRECIOUS: build/%/build.ninja

install: build
	@$(BIN)/glia doctor

# Leaves .venv importing the working tree, with a fresh optimised libglia.
build: .venv/installed build/release/build.ninja
	@$(BIN)/cmake --build build/release
	@$(BIN)/cmake --install build/release --prefix python --component python >/dev/null

binding: .venv/installed
	@$(BIN)/python tools/binding.py

demo: install
	@$(BIN)/python examples/demo.py $(ARGS)

test: test-asan test-nki-asan test-tsan-quick test-python

test-full: test test-dev test-asan-widths test-tsan test-clang test-aarch64 fuzz test-torchtitan
	$(BIN)/python -m pytest -m slow
	$(MAKE) test-torch

test-python: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal $(ARGS)

# Python itself is not built with the sanitizers, so their runtime must be loaded before it starts.
# It never frees all its memory, so leaks are left to the C tests.
test-nki-asan: install build/asan/build.ninja
	$(BIN)/cmake --build build/asan --target glia_python
	LD_PRELOAD="$$($(CC) -print-file-name=libasan.so)" ASAN_OPTIONS=detect_leaks=0 \
	  $(BIN)/python tests/python/nki_under_sanitizers.py build/asan/python/libglia.so $(ARGS)

test-tsan-quick:
	@tools/with-tsan.sh $(MAKE) --no-print-directory thread-tests

compile-thread-tests: build/tsan-quick/build.ninja
	$(BIN)/cmake --build build/tsan-quick --target $(THREAD_TESTS)

thread-tests: compile-thread-tests
	$(BIN)/ctest --test-dir build/tsan-quick --output-on-failure --no-tests=error --parallel 2 \
	  --tests-regex "^($$(echo $(THREAD_TESTS) | tr ' ' '|'))$$"

wheel: .venv/installed
	rm -rf build/wheel
	$(BIN)/python -m build --wheel --no-isolation -Cbuild-dir=build/wheel-objects --outdir build/wheel

# The wheel, in an environment of its own beside another PyTorch. Uninstalling first makes pip take
# a new wheel of the same version.
test-torch: wheel
	test -x "$(TORCH_VENV)/bin/python" || $(PYTHON) -m venv "$(TORCH_VENV)"
	"$(TORCH_VENV)/bin/pip" uninstall -qy glia-neuron
	"$(TORCH_VENV)/bin/pip" install -q torch==$(TORCH) "$$(echo build/wheel/*.whl)[examples,dev]"
	"$(TORCH_VENV)/bin/glia" doctor
	PATH="$$(cd "$(TORCH_VENV)/bin" && pwd):$$PATH" "$(TORCH_VENV)/bin/python" -m pytest $(ARGS)

# TorchTitan needs a later PyTorch and earlier datasets than .venv has.
torchtitan: wheel
	test -x $(TITAN)/python || $(PYTHON) -m venv build/torchtitan
	$(TITAN)/pip uninstall -qy glia-neuron
	$(TITAN)/pip install -q -r examples/torchtitan/requirements.txt build/wheel/*.whl pytest
	$(TITAN)/python examples/torchtitan/prepare.py

test-torchtitan: torchtitan
	$(TITAN)/python -m pytest -m slow tests/python/test_torchtitan.py $(ARGS)

compile-%: build/%/build.ninja
	$(BIN)/cmake --build build/$*

$(C_SUITES): test-%: compile-%
	$(BIN)/ctest --test-dir build/$* --output-on-failure --no-tests=error --parallel 2

fuzz: build/fuzz/build.ninja
	$(BIN)/cmake --build build/fuzz --target fuzzers
	@set -e; for source in tests/fuzz/*.c; do \
	  fuzzer=build/fuzz/tests/fuzz/$$(basename $$source .c); \
	  mkdir -p $$fuzzer.corpus; \
	  $$fuzzer -max_total_time=$(FUZZ_SECONDS) -verbosity=0 -print_final_stats=1 \
	    -artifact_prefix=$$fuzzer. $$fuzzer.corpus; \
	done

# Configuring finds cmocka, whose header clang-tidy needs.
lint: .venv/installed build/asan/build.ninja
	@$(BIN)/python tools/lint.py $(FILES)

format: .venv/installed
	@$(BIN)/python tools/lint.py --format $(FILES)

bench: install
	@$(BIN)/cmake --build build/release --target bench_fma_limit
	@$(BIN)/python bench/run.py --fma-program build/release/bench_fma_limit $(ARGS)

clean:
	rm -rf build python/glia/_native

build/%/build.ninja: | .venv/tools
	$(BIN)/cmake -S . -B build/$* -G Ninja --log-level=WARNING $(options_$*) \
	  $(if $(shell command -v ccache),-DCMAKE_C_COMPILER_LAUNCHER=ccache)

.venv/tools:
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q scikit-build-core cmake ninja
	@touch $@

# torch comes first and pinned: left to the package's range, pip would take the newest.
.venv/installed: pyproject.toml | .venv/tools
	@mkdir -p python/compat/torch_neuronx
	$(BIN)/python -m pip install -q torch==2.13.0
	$(BIN)/python -m pip install -q --no-build-isolation -e '.[examples,dev]'
	@touch $@
