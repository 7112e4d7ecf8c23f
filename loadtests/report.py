"""A soak's verdict, and its report in Markdown with plots."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from loadtests.exchange import Result

FLAT = 0.02
"""The most that the front end's memory, or the other processes', may grow after the warm-up."""


class Memory(NamedTuple):
    """Resident MiB."""

    time: float
    front_end: float
    others: float


class Stage(NamedTuple):
    users: int
    started: float
    results: list[Result]

    @property
    def rate(self) -> float:
        return len(self.results) / (self.results[-1].ended - self.started)


@dataclass(frozen=True)
class Soak:
    stages: list[Stage]
    memory: list[Memory]
    left_running: int

    @property
    def results(self) -> list[Result]:
        return [result for stage in self.stages for result in stage.results]

    @property
    def faults(self) -> list[str]:
        return [f"{result.fault} ({result.kind})" for result in self.results if result.fault]

    @property
    def warm_at(self) -> float:
        """The warm-up ends a quarter of the way into the last and busiest stage."""
        last = self.stages[-1].results
        return last[len(last) // 4].ended

    @property
    def growth(self) -> dict[str, tuple[float, float]]:
        """The median memory in the first and the last fifth of the time after the warm-up."""
        warm = [sample for sample in self.memory if sample.time >= self.warm_at] or self.memory[-1:]
        fifth = max(len(warm) // 5, 1)
        first, last = np.median(warm[:fifth], axis=0), np.median(warm[-fifth:], axis=0)
        return {"front end": (first[1], last[1]), "engine and workers": (first[2], last[2])}

    @property
    def passed(self) -> bool:
        is_flat = all(after <= before * (1 + FLAT) for before, after in self.growth.values())
        return is_flat and not self.faults and not self.left_running


def write_report(soak: Soak, folder: Path) -> str:
    """Returns the text too."""
    by_stage = [(f"{s.users}", f"{s.rate:.1f}", *_figures(s.results)) for s in soak.stages]
    kinds = sorted({result.kind for result in soak.results})
    by_kind = [(kind, *_figures([r for r in soak.results if r.kind == kind])) for kind in kinds]
    figures = ("requests", "faults", "p50 s", "p99 s")
    text = "\n\n".join(
        [
            f"# Soak: {'passed' if soak.passed else 'FAILED'}",
            _summary(soak),
            _table(("at once", "requests/s", *figures), by_stage),
            _table(("kind", *figures), by_kind),
            *(f"    {fault}" for fault in soak.faults[:20]),
        ]
    )
    folder.mkdir(parents=True, exist_ok=True)
    _plot(soak).savefig(folder / "plots.png", dpi=110)
    (folder / "report.md").write_text(f"{text}\n\n![Throughput, latency and memory](plots.png)\n")
    return text


def _summary(soak: Soak) -> str:
    counts = Counter(fault.partition(":")[0] for fault in soak.faults)
    seconds = soak.results[-1].ended - soak.stages[0].started
    lines = [
        f"{len(soak.results):,} requests in {seconds:.0f} s.",
        f"Faults: {', '.join(f'{n} {kind}' for kind, n in counts.items()) or 'none'}.",
        f"Left running afterwards: {soak.left_running}.",
        *(
            f"Memory of the {name} after the warm-up: {before:,.0f} to {after:,.0f} MiB."
            for name, (before, after) in soak.growth.items()
        ),
    ]
    return "\n".join(f"- {line}" for line in lines)


def _latency(results: Sequence[Result], percent: int) -> float:
    return float(np.percentile([result.seconds for result in results], percent))


def _figures(results: Sequence[Result]) -> tuple[str, ...]:
    faults = sum(result.fault is not None for result in results)
    return f"{len(results)}", f"{faults}", *(f"{_latency(results, p):.2f}" for p in (50, 99))


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _plot(soak: Soak) -> Figure:
    figure = Figure(figsize=(11, 7), layout="constrained")
    (rate, latency), (front_end, others) = figure.subplots(2, 2)
    users = [stage.users for stage in soak.stages]
    rate.plot(users, [stage.rate for stage in soak.stages], "o-")
    rate.set(title="Throughput", xlabel="requests at once", ylabel="requests/s", ylim=0)
    for p in (50, 99):
        latency.plot(users, [_latency(s.results, p) for s in soak.stages], "o-", label=f"p{p}")
    latency.set(title="Latency", xlabel="requests at once", ylabel="seconds", ylim=0)
    latency.legend()
    _plot_memory(front_end, "Front end", soak, [sample.front_end for sample in soak.memory])
    _plot_memory(others, "Engine and workers", soak, [sample.others for sample in soak.memory])
    return figure


def _plot_memory(axes: Axes, title: str, soak: Soak, mib: list[float]) -> None:
    start = soak.memory[0].time
    axes.plot([sample.time - start for sample in soak.memory], mib)
    axes.axvspan(0, soak.warm_at - start, color="0.92", label="warm-up")
    axes.set(title=title, xlabel="seconds", ylabel="resident MiB", ylim=(0, 1.15 * max(mib)))
    axes.legend(loc="lower right")
