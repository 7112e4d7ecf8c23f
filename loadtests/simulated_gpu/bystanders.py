"""What one costly request does to sixteen ordinary ones, over a simulated GPU.

The costly one may be slow, but must get the answer that the model wanted. Exits 1 if the others
keep less than 70% of their speed.
"""

import argparse
import asyncio
import sys
from typing import Any

import aiohttp

from loadtests.simulated_gpu import scripts
from loadtests.simulated_gpu.harness import answers_per_second, chat, expect, serving

_USERS, _LEAST_SHARE = 16, 0.7


async def beside(url: str, body: Any, answer: str, seconds: float) -> float:
    """The others' rate. The costly request is asked until they are done, and answered whole."""
    others = asyncio.create_task(answers_per_second(url, "extract", _USERS, seconds))
    async with aiohttp.ClientSession() as session:
        while not others.done():
            await expect(session, url, body, answer)
    return others.result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--seconds", type=float, default=8)
    args, flags = parser.parse_known_args()
    shares = []
    with serving(*flags) as server:
        for _ in ("to warm up", "to count"):
            alone = asyncio.run(answers_per_second(server.url, "extract", _USERS, args.seconds))
        for number, (name, (fields, answer)) in enumerate(scripts.costly().items()):
            body = chat(f"Case costly-{number}.", show_schema=False, **fields)
            shares.append(asyncio.run(beside(server.url, body, answer, args.seconds)) / alone)
            print(f"{name:30} the others keep {shares[-1]:.0%} of their speed", flush=True)
    sys.exit(min(shares) < _LEAST_SHARE)


if __name__ == "__main__":
    main()
