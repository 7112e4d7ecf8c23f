"""Ways to run the engine that must all give the same answers. `test_setups.py` tries each."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import torch

from logitgate.engine import hardware
from tests.engine.architectures import gated_delta, granite_micro, llama, mamba

ON_CPU = hardware.device() == "cpu"

FLAGS = [
    "--dtype=float32",
    "--max-model-len=128",
    "--block-size=32",
    "--kv-cache-memory-bytes=64M",
    "--gpu-memory-utilization=0.1",  # another test's server may be on the same GPU
    "--num-gpu-blocks-override=9",  # so few that a batch forces preemptions
    "--max-num-batched-tokens=32",  # so few that prompts and jumps are split over steps
    "--max-num-seqs=8",
]
ENV = {
    "OMP_NUM_THREADS": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # or each CPU worker wants a NUMA node of its own
    "TRITON_F32_DEFAULT": "ieee",  # a GPU's TF32 would round too much to compare answers
}

NGRAMS = '{"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 1}'


def with_shims(*shims):
    """Those in `loadtests/shims/` of these names."""
    folders = [str(Path(__file__).parents[2] / "loadtests/shims" / name) for name in shims]
    return {"PYTHONPATH": os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))}


def v2_runner(*shims):
    """On a CPU, it takes Triton's interpreter and shims."""
    on_cpu = {"TRITON_INTERPRET": "1", **with_shims("triton_on_cpu", *shims)} if ON_CPU else {}
    return {"VLLM_USE_V2_MODEL_RUNNER": "1", **on_cpu}


@dataclass(frozen=True)
class Setup:
    flags: tuple[str, ...] = ()
    """Laid over FLAGS."""
    env: dict[str, str] = field(default_factory=dict)
    architecture: Callable = llama
    rounding: float = 0
    """By how much its dtype may move two logits apart. They have a deviation of about 1.7."""
    gpus: int = 1
    """How many it takes under the CUDA build."""
    uses_ray: bool = False
    is_slow: bool = False
    """If so, it runs under `make gpu-check` or `pytest -m slow`, and not in CI."""

    @property
    def obstacle(self) -> str | None:
        """Why it cannot run on this machine."""
        if self.uses_ray and (ON_CPU or not find_spec("ray")):
            return "it takes Ray and vLLM's CUDA build"
        if not ON_CPU and torch.cuda.device_count() < self.gpus:
            return f"it takes {self.gpus} GPUs"
        return None


SETUPS = {
    "v2-async": Setup(("--async-scheduling",), v2_runner("async_on_cpu")),
    "v2-sync": Setup(("--no-async-scheduling",), v2_runner(), is_slow=True),
    "v2-ngrams": Setup((f"--speculative-config={NGRAMS}",), v2_runner(), is_slow=True),
    "v2-late": Setup(
        ("--async-scheduling",), v2_runner("async_on_cpu", "late_steps"), is_slow=True
    ),
    "late": Setup(env=with_shims("late_steps")),
    "gated-delta": Setup(("--dtype=bfloat16",), architecture=gated_delta, rounding=0.15),
    "mamba": Setup(architecture=mamba),
    "mamba-late": Setup(env=with_shims("late_steps"), architecture=mamba, is_slow=True),
    "mamba-uncached": Setup(("--no-enable-prefix-caching",), architecture=mamba, is_slow=True),
    "mamba-v2-async": Setup(
        ("--async-scheduling",), v2_runner("async_on_cpu"), architecture=mamba, is_slow=True
    ),
    "granite-micro": Setup(architecture=granite_micro, is_slow=True),
    "data-parallel": Setup(
        ("--data-parallel-size=2", "--api-server-count=2"), gpus=2, is_slow=True
    ),
    "tensor-parallel": Setup(("--tensor-parallel-size=2",), gpus=2, is_slow=True),
    "ray": Setup(("--distributed-executor-backend=ray",), uses_ray=True, is_slow=True),
}
