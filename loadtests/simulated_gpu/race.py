"""Races the whole server against stock vLLM over a simulated GPU. All write the same answers.

Both servers are real but for the model, so this shows what the host's Python costs, and nothing
about kernels. In each row, stock is the backend with more answers a second. The free peer is stock
vLLM with no constraint. Other flags go to logitgate.
"""

import argparse
import asyncio
from contextlib import ExitStack
from functools import partial
from statistics import median

from loadtests.servers import Server
from loadtests.simulated_gpu import DRAFT_TOKEN_MS, DRAFT_TOKENS
from loadtests.simulated_gpu.harness import Speed, measure, parser_for, serving
from loadtests.simulated_gpu.scripts import WORKLOADS

_BACKENDS = ["xgrammar", "guidance"]
_HEADER = """\
| workload | users | answers/s | engine ms | stock | its answers/s | its engine ms \
| over stock | over free |
|---|---|---|---|---|---|---|---|---|"""


def run(runners: dict[str, Server], workload: str, users: int, seconds: float) -> dict[str, Speed]:
    return {
        name: asyncio.run(measure(server, workload, users, seconds, is_free=name == "free"))
        for name, server in runners.items()
    }


def row(runners: dict[str, Server], workload: str, users: int, args: argparse.Namespace) -> str:
    rounds = [run(runners, workload, users, args.seconds) for _ in range(args.rounds)]
    rate = {name: median(each[name].rate for each in rounds) for name in runners}
    engine_ms = {name: median(each[name].engine_ms for each in rounds) for name in runners}
    stock = max(args.backends, key=rate.__getitem__)
    ours, theirs = (f"{rate[name]:.1f} | {engine_ms[name]:.1f}" for name in ("ours", stock))
    # Ratios are taken within a round, as the machine's speed drifts from one to the next.
    ratios = " | ".join(
        f"{median(each['ours'].rate / each[peer].rate for each in rounds):.2f}"
        for peer in (stock, "free")
    )
    return f"| {workload} | {users} | {ours} | {stock} | {theirs} | {ratios} |"


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--users", type=int, nargs="+", default=[1, 32, 256])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--backends", nargs="+", choices=_BACKENDS, default=_BACKENDS)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument(
        "--acceptance",
        type=float,
        default=0,
        help="give every server a drafter, each of whose tokens is so likely to be right",
    )
    args, flags = parser.parse_known_args()
    start = partial(serving, graph_miss_ms=args.graph_miss_ms, acceptance=args.acceptance)
    with ExitStack() as stack:
        runners = {"ours": stack.enter_context(start(*flags))}
        for backend in args.backends:  # a server has only one
            flag = f"--structured-outputs-config.backend={backend}"
            runners[backend] = stack.enter_context(start(flag, stock=True))
        runners["free"] = runners[args.backends[0]]
        print("A simulation: no GPU is used.")
        if args.acceptance:
            print(
                f"A drafter proposes {DRAFT_TOKENS} tokens a step, at {DRAFT_TOKEN_MS:g} ms each. "
                f"Each is right {args.acceptance:.0%} of the time."
            )
        print(f"A step with a jump or a prefill takes {args.graph_miss_ms:g} ms more.\n\n{_HEADER}")
        for workload in args.workloads:
            run(runners, workload, 8, min(args.seconds, 2))  # to warm up
            for users in args.users:
                print(row(runners, workload, users, args), flush=True)


if __name__ == "__main__":
    main()
