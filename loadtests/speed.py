"""Times logitgate against stock vLLM, taking turns so that noise hits both alike."""

import asyncio
import statistics
import time
from typing import NamedTuple

import httpx

from loadtests import servers
from loadtests.client import ask_all, chat_body, is_valid
from loadtests.workloads import SPEED, ticket


class Heat(NamedTuple):
    answers_per_second: float
    tokens_per_second: float
    valid: float


def heat(url: str, workload: str, users: int, label: int) -> Heat:
    task, schema = SPEED[workload]
    # The label keeps an earlier round's prompts out of the prefix cache.
    prompts = [f"[{label}] {task}\n{ticket(number)}" for number in range(max(users, 2))]
    bodies = [chat_body(prompt, schema, temperature=0, max_tokens=400) for prompt in prompts]
    start = time.perf_counter()
    replies = asyncio.run(ask_all(url, bodies, users))
    seconds = time.perf_counter() - start
    valid = statistics.mean(is_valid(schema, reply) for reply in replies)
    return Heat(len(replies) / seconds, sum(map(_tokens, replies)) / seconds, valid)


def _tokens(reply: httpx.Response) -> int:
    return reply.raise_for_status().json()["usage"]["completion_tokens"]


def race(urls: dict[str, str], workload: str, users: int, rounds: int) -> dict[str, Heat]:
    heats: dict[str, list[Heat]] = {name: [] for name in urls}
    for _ in range(rounds + 1):  # the first warms up
        label = int(time.time()) % 10000
        for name, url in urls.items():
            heats[name].append(heat(url, workload, users, label))
    return {
        name: Heat(*map(statistics.median, zip(*rows[1:], strict=True)))
        for name, rows in heats.items()
    }


def main() -> None:
    parser = servers.parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--users", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--workloads", nargs="+", choices=SPEED, default=list(SPEED))
    args, flags = parser.parse_known_args()
    with servers.both(args.urls, flags) as urls:
        print("| workload | users | server | answers/s | tokens/s | valid | tokens/s ratio |")
        print("|---|---|---|---|---|---|---|")
        for workload in args.workloads:
            for users in args.users:
                result = race(urls, workload, users, args.rounds)
                for name, (answers, tokens, valid) in result.items():
                    ratio = tokens / result["vllm"].tokens_per_second
                    figures = f"{answers:.2f} | {tokens:.0f} | {valid:.0%} | {ratio:.2f}"
                    print(f"| {workload} | {users} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
