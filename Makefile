# Each target makes the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
# The release that the tests run on. Without a GPU, add the index of PyTorch's builds for the CPU.
TORCH ?= torch==2.13.0
BIN := $(VENV)/bin
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check $(INSTALL_FLAGS) --editable
PYTEST := $(BIN)/pytest --quiet --numprocesses auto --dist worksteal
LAVAPIPE := $(abspath $(VENV))/lavapipe
MLIR := $(abspath $(VENV))/mlir

# The tests start hundreds of processes, each of which would compile Lamina's source again.
unexport PYTHONDONTWRITEBYTECODE

# Vulkan looks for drivers under these folders.
export XDG_DATA_DIRS := $(LAVAPIPE)/share:$(or $(XDG_DATA_DIRS),/usr/local/share:/usr/share)

.PHONY: demo develop test test-all test-tensorflow toolchains lint bench gpu clean

demo: $(VENV)/has-core
	$(BIN)/lamina-run --demo

develop: $(VENV)/has-pytorch $(VENV)/has-dev

test: develop
	$(BIN)/lit --succinct --verbose test examples
	$(PYTEST)

# Also what needs a heavy extra, downloads real models, or takes minutes.
test-all: develop $(VENV)/has-torch $(VENV)/has-jax $(VENV)/has-bench toolchains demo test test-tensorflow
	PATH="$$PATH:$(MLIR)/bin" $(PYTEST) -m slow

# In an environment of its own, or every other run of the tests would import it.
test-tensorflow:
	$(MAKE) VENV=$(VENV)/tensorflow $(VENV)/tensorflow/has-test $(VENV)/tensorflow/has-tensorflow
	$(VENV)/tensorflow/bin/pytest --quiet test/frontend/test_tensorflow.py

# What the tests of ROCm, HLSL, linalg and the HTML report skip without. Debian's own lavapipe is too
# old for slangpy.
toolchains: $(VENV)/has-hlsl $(VENV)/has-browser
	if ! type hipcc glslangValidator chromium >/dev/null && [ -w /var/lib/apt ]; then \
	  apt-get update --quiet=2 && apt-get install --quiet=2 --yes --no-install-recommends \
	    hipcc libamdhip64-dev rocm-device-libs libvulkan1 glslang-tools chromium; fi
	if [ ! -d $(LAVAPIPE) ] && type micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix $(LAVAPIPE) --channel conda-forge mesa-lavapipe; fi
	if [ ! -d $(MLIR) ] && type micromamba >/dev/null; then \
	  micromamba create --quiet --yes --prefix $(MLIR) --channel conda-forge mlir; fi

lint: develop
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-logo
	$(BIN)/python test/support/import_circles.py

bench: $(VENV)/has-bench
	$(BIN)/pip uninstall --quiet --quiet --yes openvino-telemetry
	$(BIN)/python bench/run.py $(ARGS)

# The GPU tests and benchmarks, on real hardware.
gpu: export LAMINA_GPU_SIMULATOR = 0
gpu: $(VENV)/has-test $(VENV)/has-bench
	$(PYTEST) -m gpu --maxprocesses 16
	$(BIN)/python bench/gpu.py $(ARGS)
	$(BIN)/python bench/gpu_decoding.py

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# The tests import few of these modules. The benchmarks' peers need their bytecode, to start fairly.
$(VENV)/has-dev: INSTALL_FLAGS := --no-compile

$(VENV)/has-pytorch: | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile $(TORCH)
	touch $@

$(VENV)/has-core: pyproject.toml | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(INSTALL) '.[$*]'
	touch $@
