"""Starts servers over the simulated GPU, and keeps users busy with them."""

import asyncio
import itertools
import os
import time
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import aiohttp

from loadtests import servers
from loadtests.simulated_gpu import scripts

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


def serving(*flags: str, stock: bool = False) -> AbstractContextManager[servers.Server]:
    quiet = ["--disable-uvicorn-access-log"] if stock else []
    return servers.running([*_FLAGS, *quiet, *flags], stock=stock, env=_ENV)


def chat(prompt: str, **fields: Any) -> dict[str, Any]:
    body = {"model": MODEL, "messages": [{"role": "user", "content": prompt}], "temperature": 0}
    return body | {"max_tokens": 1500, "chat_template_kwargs": {"enable_thinking": False}} | fields


async def expect(session: aiohttp.ClientSession, url: str, body: Any, answer: str) -> None:
    async with session.post(f"{url}/v1/chat/completions", json=body) as reply:
        whole = await reply.json()
    if reply.status != 200 or whole["choices"][0]["message"]["content"] != answer:
        raise SystemExit(f"{url} did not write {answer!r}: {whole}")


async def answers_per_second(
    url: str, workload: str, users: int, seconds: float, is_free: bool = False
) -> float:
    """Each user asks again as soon as it is answered, for `seconds` and at least once."""
    began, answered = time.perf_counter(), 0

    async def user(session: aiohttp.ClientSession) -> None:
        nonlocal answered
        while time.perf_counter() < began + seconds:
            await expect(session, url, *_exchange(workload, is_free))
            answered += 1

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        await asyncio.gather(*(user(session) for _ in range(users)))
    return answered / (time.perf_counter() - began)


def _exchange(workload: str, is_free: bool) -> tuple[dict[str, Any], str]:
    """A request, and the answer that it must get."""
    salt, kind = next(_salts), "extract" if workload == "fresh" else workload
    number, schema = salt % scripts.CASES, scripts.SCHEMAS[kind]
    if workload == "fresh":
        codes = {"enum": ["EUR", "USD", "GBP", f"X{salt}"]}
        schema = schema | {"properties": schema["properties"] | {"currency_code": codes}}
    format_ = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    fields = {} if is_free else {"response_format": format_}
    return chat(scripts.prompt(kind, number, salt), **fields), scripts.answer(kind, number)
