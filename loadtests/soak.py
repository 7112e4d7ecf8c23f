"""Mixed traffic at rising concurrency, with every answer judged and the server's memory watched.

Exits 1 on any fault, if anything is left running, or if memory grows after the warm-up.
"""

import argparse
import asyncio
import random
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from loadtests import servers, traffic
from loadtests.exchange import Result, exchange
from loadtests.report import Memory, Soak, Stage, write_report

# Caches grow until they are full. These are small enough to fill during the warm-up.
_BATCH_TOKENS = 128
_FLAGS = [
    "--constraint-cache-mib=16",
    "--kv-cache-memory-bytes=512M",
    "--max-model-len=2048",
    f"--max-num-batched-tokens={_BATCH_TOKENS}",
    "--max-num-seqs=64",
]
_GAUGES = ("logitgate_open_answers", "vllm:num_requests_running", "vllm:num_requests_waiting")
_SETTLE_SECONDS = 30
_FORK_SERVER = "logitgate.workers.fork_server"


async def run_soak(server: servers.Server, requests: int, users: list[int], seed: int) -> Soak:
    rng, memory = random.Random(seed), list[Memory]()
    watching = asyncio.create_task(_watch_memory(psutil.Process(server.process.pid), memory))
    # The server closes a connection after five idle seconds, which could cross a request.
    limits = httpx.Limits(max_connections=None, keepalive_expiry=1)
    client = httpx.AsyncClient(base_url=server.url, timeout=None, limits=limits, trust_env=False)
    async with client:
        await _meet_every_batch_size(client, rng)
        with _progress() as progress:
            stages = [
                await _stage(client, [traffic.draw(rng) for _ in range(count)], level, progress)
                for level, count in zip(users, _shares(requests, users), strict=True)
            ]
        left_running = await _left_running(client)
    watching.cancel()
    return Soak(stages, memory, left_running)


async def _meet_every_batch_size(client: httpx.AsyncClient, rng: random.Random) -> None:
    """On a CPU, vLLM builds and keeps kernels for each number of tokens that a step has had."""
    for size in range(1, _BATCH_TOKENS + 1):
        body = {"prompt": rng.choices(range(100, 10_000), k=size), "max_tokens": 1}
        (await client.post("/v1/completions", json=body)).raise_for_status()


def _progress() -> Progress:
    return Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        "{task.fields[faults]}",
        console=Console(stderr=True),
        refresh_per_second=1,
    )


def _shares(requests: int, users: list[int]) -> list[int]:
    return [-(-requests * level // sum(users)) for level in users]


async def _stage(
    client: httpx.AsyncClient, cases: list[tuple[str, traffic.Case]], users: int, progress: Progress
) -> Stage:
    bar = progress.add_task(f"{users:>3} at once", total=len(cases), faults="")
    started, waiting, results = time.monotonic(), iter(cases), list[Result]()

    async def user() -> None:
        for kind, case in waiting:
            results.append(await exchange(client, kind, case))
            faults = sum(result.fault is not None for result in results)
            progress.update(bar, advance=1, faults=f"{faults} faults")

    await asyncio.gather(*(user() for _ in range(users)))
    return Stage(users, started, results)


def _kill_workers(server: psutil.Process, seconds: float) -> None:
    """One of the server's constraint workers at a time, for as long as the server runs."""
    rng = random.Random(0)
    while server.is_running():
        time.sleep(seconds)
        with suppress(psutil.NoSuchProcess, IndexError):
            forked = [p for p in server.children(recursive=True) if _FORK_SERVER in p.cmdline()]
            (worker := rng.choice([each for each in forked if each.parent() != server])).kill()
            print(f"Killed the worker {worker.pid}", file=sys.stderr)


async def _watch_memory(front_end: psutil.Process, samples: list[Memory]) -> None:
    while True:
        others = sum(map(_resident_mib, front_end.children(recursive=True)))
        samples.append(Memory(time.monotonic(), _resident_mib(front_end), others))
        await asyncio.sleep(1)


def _resident_mib(process: psutil.Process) -> float:
    try:
        return float(process.memory_info().rss / 2**20)
    except psutil.NoSuchProcess:
        return 0


async def _left_running(client: httpx.AsyncClient) -> int:
    """What the server still holds once every client has gone."""
    for _ in range(_SETTLE_SECONDS):
        families = text_string_to_metric_families((await client.get("/metrics")).text)
        held = max(s.value for family in families for s in family.samples if s.name in _GAUGES)
        if not held:
            break
        await asyncio.sleep(1)
    return int(held)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other flags go to the server.", allow_abbrev=False
    )
    parser.add_argument("--requests", type=int, default=2000)
    parser.add_argument("--users", type=int, nargs="+", default=[1, 4, 16, 32, 64])
    parser.add_argument("--traffic-seed", type=int, default=0)
    parser.add_argument("--report", type=Path, default=Path("dist/soak"), help="its folder")
    parser.add_argument(
        "--kill-every", type=float, metavar="SECONDS", help="kill a worker so often"
    )
    args, flags = parser.parse_known_args()
    print("Starting logitgate ...", file=sys.stderr)
    with servers.running([*_FLAGS, *flags]) as server:
        if args.kill_every:
            victims = psutil.Process(server.process.pid), args.kill_every
            threading.Thread(target=_kill_workers, args=victims, daemon=True).start()
        soak = asyncio.run(run_soak(server, args.requests, args.users, args.traffic_seed))
    print(write_report(soak, args.report))
    print(f"The report and its plots are in {args.report}", file=sys.stderr)
    sys.exit(not soak.passed)


if __name__ == "__main__":
    main()
