"""Times logitgate against stock vLLM and against free decoding, taking turns to share the noise."""

import asyncio
import re
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import httpx
from matplotlib.figure import Figure

from loadtests import servers
from loadtests.client import ask_all, chat_body, is_valid
from loadtests.workloads import SPEED, ticket

OURS, STOCK, FREE = "logitgate", "stock vLLM", "logitgate, no constraint"
_FREE_FIELDS = {"response_format": {"type": "text"}, "max_tokens": 80, "ignore_eos": True}


class Heat(NamedTuple):
    tokens_per_second: float
    tokens_per_answer: float
    steps_per_answer: float
    valid: float


def heat(url: str, workload: str, users: int, label: int, free: bool = False) -> Heat:
    task, schema = SPEED[workload]
    # The label keeps an earlier round's prompts out of the prefix cache.
    prompts = [f"[{label}] {task}\n{ticket(number)}" for number in range(max(users, 2))]
    fields = {"temperature": 0, "max_tokens": 400} | (_FREE_FIELDS if free else {})
    bodies = [chat_body(prompt, schema, **fields) for prompt in prompts]
    earlier_steps, start = _steps(url), time.perf_counter()
    replies = asyncio.run(ask_all(url, bodies, users))
    seconds = time.perf_counter() - start
    tokens = sum(each.raise_for_status().json()["usage"]["completion_tokens"] for each in replies)
    steps = _steps(url) - earlier_steps or tokens
    valid = statistics.mean(is_valid(schema, reply) for reply in replies)
    return Heat(tokens / seconds, tokens / len(replies), steps / len(replies), valid)


def _steps(url: str) -> float:
    """Those of constrained answers, which only logitgate counts. Others take one for a token."""
    report = httpx.get(f"{url}/metrics", trust_env=False).text
    return sum(map(float, re.findall(r"^logitgate_steps_total (\S+)", report, re.MULTILINE)))


def race(urls: dict[str, str], workload: str, users: int, rounds: int) -> dict[str, Heat]:
    contestants = {OURS: urls["logitgate"], STOCK: urls["vllm"], FREE: urls["logitgate"]}
    heats: dict[str, list[Heat]] = {name: [] for name in contestants}
    for _ in range(rounds + 1):  # the first warms up
        label = int(time.time()) % 10000
        for name, url in contestants.items():
            heats[name].append(heat(url, workload, users, label, free=name == FREE))
    return {
        name: Heat(*map(statistics.median, zip(*rows[1:], strict=True)))
        for name, rows in heats.items()
    }


def table_row(workload: str, users: int, result: dict[str, Heat]) -> str:
    ours = result[OURS]
    ratios = [ours.tokens_per_second / result[peer].tokens_per_second for peer in (STOCK, FREE)]
    cells = [f"`{workload}`", str(users), f"{ours.tokens_per_second:.0f}"]
    cells += [f"{ratio:.2f}" for ratio in ratios]
    cells += [f"{ours.tokens_per_answer:.0f}", f"{ours.steps_per_answer:.0f}", f"{ours.valid:.0%}"]
    return f"| {' | '.join(cells)} |"


def plot(results: dict[int, dict[str, dict[str, Heat]]], path: Path) -> None:
    figure = Figure(figsize=(5 * len(results), 3.4), layout="constrained")
    panels = figure.subplots(1, len(results), squeeze=False)[0]
    for panel, (users, by_workload) in zip(panels, results.items(), strict=True):
        for offset, name in enumerate((OURS, STOCK, FREE), -1):
            speeds = [result[name].tokens_per_second for result in by_workload.values()]
            places = [index + 0.27 * offset for index in range(len(speeds))]
            panel.bar_label(panel.bar(places, speeds, 0.25, label=name), fmt="%.0f")
        panel.set_xticks(range(len(by_workload)), list(by_workload))
        panel.set(title=f"{users} at a time", ylabel="tokens per second")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = servers.parser_for(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--users", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--workloads", nargs="+", choices=SPEED, default=list(SPEED))
    parser.add_argument("--plot", type=Path, help="a PNG file to write")
    args, flags = parser.parse_known_args()
    results: dict[int, dict[str, dict[str, Heat]]] = {users: {} for users in args.users}
    with servers.both(args.urls, flags) as urls:
        print("| Workload | Users | Tokens/s | Over stock | Over free | Tokens | Steps | Valid |")
        print("|---" * 8 + "|")
        for workload in args.workloads:
            for users in args.users:
                results[users][workload] = race(urls, workload, users, args.rounds)
                print(table_row(workload, users, results[users][workload]), flush=True)
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
