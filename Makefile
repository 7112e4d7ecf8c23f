# `make serve ARGS="--port 9000"` passes flags on. `make setup DEVICE=cpu` overrides the detection.
DEVICE ?= $(shell nvidia-smi -L >/dev/null 2>&1 && echo gpu || echo cpu)
UV ?= $(or $(shell command -v uv),.tools/bin/uv)
BIN := .venv/bin
READY := .venv/.ready-$(DEVICE)
# The release that check-vllm tries, in an environment of its own.
VLLM ?= 0.36.0
OTHER := .venv-vllm-$(VLLM)
# The server checks this too, but only after gigabytes have been installed.
HAS_COMPILER = $${CC:-cc} -fsyntax-only -xc /dev/null 2>/dev/null -include \
  "$$($(UV) run -q --no-sync python -c 'import sysconfig as s; print(s.get_config_var("INCLUDEPY"))')/Python.h"
# Two at a time, since an engine starts on one core. The engine's tests come first, being the slowest.
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup --no-loadscope-reorder
# Each runs the module of its name in loadtests/.
LOADTESTS := accuracy quality scaling soak stalls validity

.PHONY: setup serve test test-all lint format check bench bench-library bench-scheduler gpu-check wheel
.PHONY: bench-batch bench-bystanders bench-gpu bench-steps check-vllm
.PHONY: $(LOADTESTS)

setup: $(READY)

serve: setup
	$(BIN)/logitgate serve $(ARGS)

test: setup
	$(PYTEST) -m 'not (slow or extra)' $(ARGS)

test-all: setup
	$(PYTEST) $(ARGS)

lint: setup
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

check:
	.ci/run

# Releases come only as CUDA builds. These let one run on the CPU, with Triton's interpreter.
check-vllm: export VLLM_TARGET_DEVICE := cpu
check-vllm: export TRITON_INTERPRET := 1
check-vllm: export CUDA_VISIBLE_DEVICES :=
check-vllm: $(OTHER)/.ready
	$(OTHER)/bin/pytest -q $(addprefix tests/engine/test_,seam.py scheduler.py recurrent.py kv_cache.py)
	$(OTHER)/bin/pytest -q -n 2 --dist loadscope -m '' -k 'v2-async and not mamba or [eagle] or release' \
	  $(addprefix tests/engine/test_,setups.py drafters.py release.py)
	$(OTHER)/bin/python -m loadtests.simulated_gpu.race --users 8 --seconds 1 --rounds 1 $(ARGS)

bench: setup
	$(BIN)/python -m loadtests.speed $(ARGS)

bench-gpu: setup
	$(BIN)/python -m loadtests.simulated_gpu.race $(ARGS)

bench-bystanders: setup
	$(BIN)/python -m loadtests.simulated_gpu.bystanders $(ARGS)

bench-batch bench-library bench-scheduler bench-steps: bench-%: setup
	$(BIN)/python -m loadtests.$* $(ARGS)

$(LOADTESTS): setup
	$(BIN)/python -m loadtests.$@ $(ARGS)

# The benchmark runs logitgate and stock vLLM side by side, so each gets under half of the GPU.
gpu-check:
	@nvidia-smi -L || { echo "gpu-check needs an NVIDIA GPU and its driver." >&2; exit 1; }
	$(MAKE) test DEVICE=gpu ARGS="-n 0 -rs -m '' tests/engine"
	$(BIN)/python -m loadtests.speed --gpu-memory-utilization=0.45 --max-model-len=4096 $(ARGS)

wheel: | $(filter .tools/%,$(UV))
	$(UV) build --wheel

$(READY): pyproject.toml | $(filter .tools/%,$(UV))
	@[ $(DEVICE) = cpu ] || $(HAS_COMPILER) \
	  || { echo "On a GPU, Triton needs a C compiler and Python.h: apt install gcc python3-dev" >&2; exit 1; }
	$(UV) sync --extra $(DEVICE)
	@rm -f .venv/.ready-*
	@touch $@

# Without our uv settings, which are for the two pinned releases.
$(OTHER)/.ready: pyproject.toml | $(filter .tools/%,$(UV))
	$(UV) venv --no-config --allow-existing $(OTHER)
	$(UV) pip install --no-config --python $(OTHER) -e . vllm==$(VLLM) hypothesis openai pytest pytest-timeout pytest-xdist
	@touch $@

# Through pip where there is one, which honours the machine's own package index.
.tools/bin/uv:
	python3 -m pip install --quiet --target .tools uv \
	  || curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL=.tools/bin sh
	test -x $@
