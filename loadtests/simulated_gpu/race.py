"""Races the whole server against stock vLLM over a simulated GPU. All write the same answers.

Both servers are real but for the model, so this shows what the host's Python costs, and nothing
about kernels. The free peer is stock vLLM with no constraint. Other flags go to logitgate.
"""

import argparse
import asyncio
import statistics

from loadtests.simulated_gpu.harness import answers_per_second, serving
from loadtests.simulated_gpu.scripts import SCHEMAS

Runner = tuple[str, bool]


def row(runners: list[Runner], workload: str, users: int, args: argparse.Namespace) -> str:
    rounds = [
        [asyncio.run(answers_per_second(u, workload, users, args.seconds, f)) for u, f in runners]
        for _ in range(args.rounds)
    ]
    rate = statistics.median(ours for ours, _, _ in rounds)
    stock, free = (statistics.median(each[0] / each[peer] for each in rounds) for peer in (1, 2))
    return f"| {workload} | {users} | {rate:.1f} | {stock:.2f} | {free:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--users", type=int, nargs="+", default=[1, 32, 256])
    parser.add_argument("--workloads", nargs="+", default=[*SCHEMAS, "fresh"])
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    args, flags = parser.parse_known_args()
    with serving(*flags) as ours, serving(stock=True) as stock:
        runners = [(ours.url, False), (stock.url, False), (stock.url, True)]
        print("A simulation: no GPU is used.\n")
        print("| workload | users | answers/s | over stock | over free |\n|---|---|---|---|---|")
        for workload in args.workloads:
            for url, is_free in runners:
                asyncio.run(answers_per_second(url, workload, 8, 2, is_free))
            for users in args.users:
                print(row(runners, workload, users, args), flush=True)


if __name__ == "__main__":
    main()
