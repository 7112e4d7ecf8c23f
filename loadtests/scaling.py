"""Times whole requests with a schema, or an answer, of one size and of ten times that.

Exits 1 if ten times the size takes over twelve times as long.
"""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import httpx

from loadtests import heavy, local
from loadtests.client import chat_body, is_valid
from loadtests.workloads import array, integer

_MOST = 12
_labels = itertools.count(int(time.time()) % 10_000 * 100)

Body = dict[str, Any]


def _new_schema(make: Callable[[int, int], Any]) -> Callable[[int], Body]:
    def body(size: int) -> Body:
        return chat_body("Hi", make(size, next(_labels)), show_schema=False, max_tokens=32)

    return body


def _long_answer(size: int) -> Body:
    schema = array(integer(0, 9), minItems=size, maxItems=size)
    return chat_body("Hi", schema, show_schema=False, max_tokens=4 * size)


CASES = {
    "properties": (_new_schema(heavy.wide), 100),
    "enum values": (_new_schema(heavy.enumeration), 1000),
    "members of a union": (_new_schema(heavy.union), 20),
    "patterns": (_new_schema(heavy.patterns), 20),
    "items in the answer": (_long_answer, 20),
}


def seconds_for(client: httpx.Client, body: Body) -> float:
    reply = client.post("/v1/chat/completions", json=body | {"temperature": 0})
    if not is_valid(body["response_format"]["json_schema"]["schema"], reply):
        sys.exit(f"Not a valid answer: {reply.text[:300]}")
    return reply.elapsed.total_seconds()


def main() -> None:
    parser = local.parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    args, flags = parser.parse_known_args()
    ratios = []
    with local.server(args.port, flags) as url, local.client(url) as client:
        print("| size | seconds | at ten times | ratio |\n|---|---|---|---|")
        for name, (make, size) in CASES.items():
            usual, tenfold = (
                statistics.median(seconds_for(client, make(each)) for _ in range(args.rounds))
                for each in (size, 10 * size)
            )
            ratios.append(tenfold / usual)
            print(f"| {size:,} {name} | {usual:.2f} | {tenfold:.2f} | {ratios[-1]:.1f} |")
    sys.exit(max(ratios) > _MOST)


if __name__ == "__main__":
    main()
