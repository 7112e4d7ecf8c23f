"""The steps that answers under one constraint have taken, as a graph for later ones to follow."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from ..composed.division import Span
from ..memory import Cache
from .outcome import Origin
from .part_limits import Charge
from .verdicts import Verdict
from .witness import Witness

ANY_LENGTH = 0

_SITUATION_BYTES, _KEY_ITEM_BYTES, _EDGE_BYTES, _TOKEN_BYTES = 1600, 40, 600, 60
_VERDICT_BYTES = 300


@dataclass(slots=True, eq=False)
class Edge:
    """All that a step did to an answer whose budget, limits and stop strings had no say in it."""

    tokens: list[int]
    data: bytes
    witness: Witness
    """The proof that the answer can end after `tokens`. It is why an edge keeps the guarantee."""
    needs: int
    """It can be taken where more tokens than this are left."""
    origins: list[Origin]
    jumped: int
    spans: list[Span]
    charges: list[Charge]
    slack: float
    end_token: int | None = None
    target: "Situation | None" = None
    letters: bytes = b""
    """For a run: the tokens that it stands for are made of these."""


@dataclass(slots=True, eq=False)
class Situation:
    """A state with its witness, from which every answer that has room goes on alike."""

    forced_bytes: bytes
    masks: dict[bool, bytes] = field(default_factory=dict)
    """By whether the answer is long enough to end."""
    edges: dict[int, Edge] = field(default_factory=dict)
    runs: dict[int, Edge] = field(default_factory=dict)
    """By length: one edge for all the tokens that differ only in plain text, as within a string."""
    verdicts: dict[int, Verdict] = field(default_factory=dict)
    """On first choices that were not sampled, and that make no conflict."""
    steps: float = 2
    jumps: float = 0.4
    """How many of those steps added more than one token. Both begin with a guess."""


class StepGraph(Cache):
    """Threads may share it. Whoever comes second at worst works a step out again."""

    def __init__(self) -> None:
        super().__init__()
        self.first: Situation | None = None
        self.elsewhere = Situation(b"")
        """It only counts the steps that are taken outside the graph."""
        self.opening: Edge | None = None
        """It outlasts the rest, so that an answer begins the same way in every process."""
        self._situations: dict[Hashable, Situation] = {}
        self._masks: dict[bytes, bytes] = {}

    def _forget(self) -> None:
        situations, self._situations, self._masks, self.first = self._situations, {}, {}, None
        for situation in list(situations.values()):  # or its circles would wait for the collector
            situation.edges, situation.runs, situation.masks, situation.verdicts = {}, {}, {}, {}
        if self.opening:
            self.opening.target = None

    def situation(self, key: Hashable, weight: int, forced_bytes: bytes) -> Situation:
        if (found := self._situations.get(key)) is None:
            self.grow(_SITUATION_BYTES + _KEY_ITEM_BYTES * weight)
            found = self._situations.setdefault(key, Situation(forced_bytes))
        return found

    def add_mask(self, situation: Situation, may_end: bool, mask: bytes) -> None:
        shared = self._masks.setdefault(mask, mask)
        situation.masks[may_end] = shared
        self.grow(len(mask) if shared is mask else 0)

    def add_verdict(self, situation: Situation, token: int, verdict: Verdict) -> None:
        situation.verdicts[token] = verdict
        self.grow(_VERDICT_BYTES)

    def add_edge(self, situation: Situation, token: int, edge: Edge) -> None:
        situation.edges[token] = edge
        self._count(edge)

    def add_run(self, situation: Situation, length: int, edge: Edge) -> None:
        """Of two runs of one length, the one that stands for more letters stays."""
        known = situation.runs.get(length)
        if known is None or len(edge.letters) >= len(known.letters):
            situation.runs[length] = edge
            self._count(edge)

    def _count(self, edge: Edge) -> None:
        tokens = len(edge.tokens) + len(edge.witness.tokens) // 4
        self.grow(_EDGE_BYTES + _TOKEN_BYTES * tokens + len(edge.witness.data))
