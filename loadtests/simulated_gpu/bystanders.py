"""What one costly request does to sixteen ordinary ones, over a simulated GPU.

The costly one may be slow, but must get the answer that the model wanted. The last row has a crowd
with a new schema in each request instead, and compares it with a crowd that shares one schema.
Exits 1 if the others keep less than 70% of their speed in any row.
"""

import asyncio
import sys
from collections.abc import Iterator
from typing import Any

import aiohttp

from loadtests.servers import Server
from loadtests.simulated_gpu import scripts
from loadtests.simulated_gpu.harness import chat, expect, measure, parser_for, serving

_USERS, _CROWD, _LEAST_SHARE = 16, 64, 0.7


async def beside(server: Server, body: Any, answer: str, seconds: float) -> float:
    """The others' rate. The costly request is asked until they are done, and answered whole."""
    others = asyncio.create_task(measure(server, "extract", _USERS, seconds))
    async with aiohttp.ClientSession() as session:
        while not others.done():
            await expect(session, server.url, body, answer)
    return others.result().rate


async def beside_crowd(server: Server, workload: str, seconds: float) -> float:
    """The others' rate. The crowd comes first, or their first answers would have it easy."""
    _, others = await asyncio.gather(
        measure(server, workload, _CROWD, seconds), measure(server, "extract", _USERS, seconds)
    )
    return others.rate


def shares(server: Server, seconds: float) -> Iterator[tuple[str, float]]:
    for _ in ("to warm up", "to count"):
        alone = asyncio.run(measure(server, "extract", _USERS, seconds)).rate
    for number, (name, (fields, answer)) in enumerate(scripts.costly().items()):
        body = chat(f"Case costly-{number}.", show_schema=False, **fields)
        yield name, asyncio.run(beside(server, body, answer, seconds)) / alone
    one, new = (asyncio.run(beside_crowd(server, w, seconds)) for w in ("extract", "unrelated"))
    yield f"{_CROWD} users with new schemas", new / one


def main() -> None:
    args, flags = parser_for(__doc__).parse_known_args()
    least = 1.0
    with serving(*flags, graph_miss_ms=args.graph_miss_ms) as server:
        for name, share in shares(server, args.seconds):
            print(f"{name:30} the others keep {share:.0%} of their speed", flush=True)
            least = min(least, share)
    sys.exit(least < _LEAST_SHARE)


if __name__ == "__main__":
    main()
