"""Ways to run the engine that must all give the same answers. `test_setups.py` tries each."""

import json
import os
import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch

from loadtests.servers import running
from logitgate.engine import hardware
from logitgate_grammar import Regex
from tests.engine import drafters
from tests.engine.architectures import gated_delta, granite_micro, llama, mamba, qwen2
from tests.engine.tiny_model import SIZE, TinyModel
from tests.server.scripted import MODEL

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


def with_shims(*shims):
    """Those in `loadtests/shims/` of these names."""
    folders = [str(Path(__file__).parents[2] / "loadtests/shims" / name) for name in shims]
    return {"PYTHONPATH": os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))}


def v2_runner(*shims):
    """On a CPU, it takes Triton's interpreter and shims."""
    shims = "triton_on_cpu", "operators_on_cpu", *shims
    on_cpu = {"TRITON_INTERPRET": "1", **with_shims(*shims)} if ON_CPU else {}
    return {"VLLM_USE_V2_MODEL_RUNNER": "1", **on_cpu}


@dataclass(frozen=True)
class Setup:
    flags: tuple[str, ...] = ()
    """Laid over FLAGS."""
    env: dict[str, str] = field(default_factory=dict)
    architecture: Callable = llama
    rounding: float = 0
    """By how much its dtype may move two logits apart. They have a deviation of about 1.7."""
    drafter: Callable | None = None
    has_drafts: bool = False
    """Of logitgate's own, on V2."""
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


def _drafting(drafter, architecture=llama, *flags, shims=("async_on_cpu",), **fields):
    flags = "--async-scheduling" if shims else "--no-async-scheduling", *flags
    tied = partial(architecture, tie_word_embeddings=True)
    return Setup(flags, v2_runner(*shims), tied, drafter=drafter, is_slow=True, **fields)


DRAFTERS = {
    "eagle": _drafting(drafters.eagle),
    "eagle-sync": _drafting(drafters.eagle, shims=()),
    "eagle-late": _drafting(drafters.eagle, shims=("async_on_cpu", "late_steps")),
    "eagle3": _drafting(drafters.eagle3),
    "mtp": _drafting(drafters.mimo_mtp, qwen2),
    "gated-delta-mtp": _drafting(
        drafters.qwen_mtp,
        gated_delta,
        *("--dtype=bfloat16", "--num-gpu-blocks-override=18"),  # a state for each draft token
        rounding=0.15,
    ),
    "draft-model": _drafting(drafters.itself),
    "ngrams": _drafting(drafters.ngrams),
}
SETUPS = {
    "v2-async": Setup(("--async-scheduling",), v2_runner("async_on_cpu"), has_drafts=True),
    "v2-sync": Setup(("--no-async-scheduling",), v2_runner(), has_drafts=True, is_slow=True),
    "v2-ngrams": DRAFTERS["ngrams"],
    "v2-eagle": DRAFTERS["eagle"],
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


@contextmanager
def serving(setup, folder):
    """The server, and its model."""
    if setup.obstacle:
        pytest.skip(setup.obstacle)
    model = TinyModel(folder, setup.architecture, setup.rounding)
    flags = [f"--model={folder}", f"--served-model-name={MODEL}", *FLAGS, *setup.flags]
    if setup.drafter:
        speculation = setup.drafter(folder) | {"num_speculative_tokens": 3}
        flags.append(f"--speculative-config={json.dumps(speculation)}")
    with running(flags, env=ENV | setup.env) as server:
        yield server, model


def prompt(seed, length=12):
    return random.Random(seed).choices(range(100, SIZE), k=length)


def complete(client, tokens, **fields):
    return client.complete(tokens, **{"temperature": 0, **fields}).choices[0]


def compare(client, model, prompts, pattern, **fields):
    """Sends the prompts at once, and returns their answers."""
    with ThreadPoolExecutor(len(prompts)) as pool:
        texts = list(pool.map(lambda p: complete(client, p, regex=pattern, **fields).text, prompts))
    pairs = zip(prompts, texts, strict=True)
    expected = [model.answer(p, Regex(pattern), **fields, ties_as_in=t) for p, t in pairs]
    assert texts == expected, f"\n{texts}\n{expected}"
    assert len(set(texts)) == len(texts), "the answers must depend on their history"
    return texts
