"""Starts servers over the simulated GPU, and keeps users busy with them."""

import argparse
import asyncio
import itertools
import json
import os
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import psutil

from loadtests import servers
from loadtests.simulated_gpu import (
    ACCEPTANCE_VARIABLE,
    DRAFT_TOKENS,
    GRAPH_MISS_MS,
    GRAPH_MISS_VARIABLE,
    scripts,
)

MODEL = "HuggingFaceTB/SmolLM3-3B"  # only its 128,000 tokens and its chat template
_FLAGS = [
    f"--model={MODEL}",
    "--worker-cls=loadtests.simulated_gpu.worker.SimulatedGpu",
    "--max-model-len=16384",
    "--block-size=16",
    "--max-num-seqs=1024",  # the batch that an H100 gets
    "--max-num-batched-tokens=8192",
    "--no-access-log",
]
_ROOT = Path(__file__).parents[2]
_SHIMS = [_ROOT / "loadtests/shims" / name for name in ("triton_on_cpu", "async_on_cpu")]
_ENV = {
    "PYTHONPATH": os.pathsep.join(map(str, [_ROOT, *_SHIMS])),
    "VLLM_USE_V2_MODEL_RUNNER": "1",
    "TRITON_INTERPRET": "1",
    "OMP_NUM_THREADS": "1",
}
_salts = itertools.count(time.time_ns())


class Speed(NamedTuple):
    rate: float
    """Answers a second."""
    engine_ms: float
    """The CPU time of the engine's thread for an answer. More cores would not share it out."""


def parser_for(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument(
        "--graph-miss-ms",
        type=float,
        default=GRAPH_MISS_MS,
        help="added on every server to a step with a jump or a prefill (default: %(default)s)",
    )
    return parser


def serving(
    *flags: str, graph_miss_ms: float = GRAPH_MISS_MS, acceptance: float = 0, stock: bool = False
) -> AbstractContextManager[servers.Server]:
    """With an `acceptance`, it has a drafter. The worker plays that, whatever its method."""
    own = "--disable-uvicorn-access-log" if stock else "--drafts"
    speculation = json.dumps({"method": "ngram_gpu", "num_speculative_tokens": DRAFT_TOKENS})
    drafter = [f"--speculative-config={speculation}"] if acceptance else []
    env = _ENV | {GRAPH_MISS_VARIABLE: str(graph_miss_ms), ACCEPTANCE_VARIABLE: str(acceptance)}
    return servers.running([*_FLAGS, own, *drafter, *flags], stock=stock, env=env)


def _engine_seconds(server: servers.Server) -> float:
    """Of each engine's main thread, whose id on Linux is that of its process."""
    family = psutil.Process(server.process.pid).children(recursive=True)
    # vLLM names the process, and Linux keeps 15 characters of a name.
    engines = [process for process in family if process.name().startswith("VLLM::EngineCor")]
    threads = [each for engine in engines for each in engine.threads() if each.id == engine.pid]
    if not threads:
        raise SystemExit(f"{server.url} has no process with the name of vLLM's engine")
    return sum(thread.user_time + thread.system_time for thread in threads)


def chat(prompt: str, **fields: Any) -> dict[str, Any]:
    body = {"model": MODEL, "messages": [{"role": "user", "content": prompt}], "temperature": 0}
    return body | {"max_tokens": 1500, "chat_template_kwargs": {"enable_thinking": False}} | fields


async def expect(session: aiohttp.ClientSession, url: str, body: Any, answer: str) -> None:
    async with session.post(f"{url}/v1/chat/completions", json=body) as reply:
        whole = await reply.json()
    if reply.status != 200 or whole["choices"][0]["message"]["content"] != answer:
        raise SystemExit(f"{url} did not write {answer!r}: {whole}")


async def measure(
    server: servers.Server, workload: str, users: int, seconds: float, is_free: bool = False
) -> Speed:
    """Each user asks again as soon as it is answered, for `seconds` and at least once."""
    worked, began, answered = _engine_seconds(server), time.perf_counter(), 0

    async def user(session: aiohttp.ClientSession) -> None:
        nonlocal answered
        while True:
            await expect(session, server.url, *_exchange(workload, is_free))
            answered += 1
            if time.perf_counter() >= began + seconds:
                return

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(user(session) for _ in range(users)))
    rate = answered / (time.perf_counter() - began)
    return Speed(rate, 1000 * (_engine_seconds(server) - worked) / answered)


def _exchange(workload: str, is_free: bool) -> tuple[dict[str, Any], str]:
    """A request, and the answer that it must get."""
    salt, kind = next(_salts), "extract" if workload in ("fresh", "copy") else workload
    if workload == "unrelated":
        number, (schema, answer) = salt, scripts.unrelated(salt)
    else:
        number = salt % scripts.CASES
        schema, answer = scripts.SCHEMAS[kind], scripts.answer(kind, number)
    if workload == "fresh":
        codes = {"enum": ["EUR", "USD", "GBP", f"X{salt}"]}
        schema = schema | {"properties": schema["properties"] | {"currency_code": codes}}
    format_ = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    fields = {} if is_free else {"response_format": format_}
    source = scripts.as_prose(answer) if workload == "copy" else ""
    return chat(source + scripts.prompt(kind, number, salt), **fields), answer
