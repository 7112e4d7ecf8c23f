"""Times the gaps between one stream's tokens, alone and while heavy schemas compile.

Exits 1 if the p99 gap beside the compiles is over twice the usual one.
"""

import asyncio
import itertools
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import httpx
import numpy as np

from loadtests import heavy, local
from loadtests.client import chat_body

_HEAVY = (
    (heavy.wide, 2000),
    (heavy.enumeration, 10_000),
    (heavy.union, 100),
    (heavy.patterns, 300),
)
_STREAM_TOKENS = 200


def heavy_bodies() -> Iterator[dict[str, Any]]:
    """Prompts of one token and short answers, so that compiling is what they cost."""
    for label, (make, size) in enumerate(itertools.cycle(_HEAVY)):
        response_format = chat_body("", make(size, label))["response_format"]
        yield {"prompt": [100], "response_format": response_format, "max_tokens": 32}


async def token_gaps(client: httpx.AsyncClient, seconds: float) -> list[float]:
    # Logprobs give every token a chunk of its own, even one without text.
    body = {"prompt": "Once", "max_tokens": _STREAM_TOKENS, "ignore_eos": True, "logprobs": 0}
    gaps: list[float] = []
    while sum(gaps) < seconds:
        async with client.stream("POST", "/v1/completions", json=body | {"stream": True}) as reply:
            lines = reply.raise_for_status().aiter_lines()
            times = [time.perf_counter() async for line in lines if line]
        gaps += np.diff(times[:-2]).tolist()  # less the ending and [DONE]
    return gaps


def send_heavy(url: str, bodies: Iterator[dict[str, Any]], until: float) -> Counter[int]:
    statuses = Counter[int]()
    with local.client(url) as client:
        while time.monotonic() < until:
            statuses[client.post("/v1/completions", json=next(bodies)).status_code] += 1
    return statuses


async def measure(url: str, seconds: float, senders: int) -> tuple[list[float], list[float]]:
    bodies = iter(list(itertools.islice(heavy_bodies(), int(4 * seconds))))
    async with httpx.AsyncClient(base_url=url, timeout=600, trust_env=False) as client:
        await token_gaps(client, 1)  # warms up
        usual = await token_gaps(client, seconds / 2)
        until = time.monotonic() + seconds
        sending = [asyncio.to_thread(send_heavy, url, bodies, until) for _ in range(senders)]
        beside, counts = await asyncio.gather(token_gaps(client, seconds), asyncio.gather(*sending))
    statuses = sum(counts, Counter[int]())
    print(f"Heavy requests by status: {dict(statuses)}")
    if set(statuses) != {200}:
        sys.exit("A heavy schema was refused, so this measured less than it should.")
    return usual, beside


def main() -> None:
    parser = local.parser_for(__doc__)
    parser.add_argument("--seconds", type=float, default=40)
    parser.add_argument("--senders", type=int, default=2, help="heavy requests at once")
    args, flags = parser.parse_known_args()
    with local.server(args.port, flags) as url:
        usual, beside = asyncio.run(measure(url, args.seconds, args.senders))
    print("| stream | gaps | p50 ms | p99 ms | longest ms |\n|---|---|---|---|---|")
    for name, gaps in (("alone", usual), ("beside compiles", beside)):
        figures = " | ".join(f"{ms:.0f}" for ms in 1000 * np.percentile(gaps, (50, 99, 100)))
        print(f"| {name} | {len(gaps)} | {figures} |")
    sys.exit(bool(np.percentile(beside, 99) > 2 * np.percentile(usual, 99)))


if __name__ == "__main__":
    main()
