"""The transition cache: steps that answers under one constraint took, for later ones to follow."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..composed.parts import Span
from ..composed.state import ComposedState
from ..masks.rows import packed
from ..memory import Cache
from ..state import State
from ..terms.chars import ASCII, CharSet
from ..tokens.vocabulary import OTHER_LETTER, Vocabulary
from .interface import Origin
from .progress import Charge, Progress, charge
from .unmasked import Meaning
from .witness import Transition, Witness

ANY_LENGTH = 0
LONGEST_FREE_TOKEN = 16
"""In bytes. It turns the room in a string into a count of tokens."""

_STATE_BYTES, _KEY_ITEM_BYTES, _EDGE_BYTES, _TOKEN_BYTES = 1600, 40, 600, 60
_MEANING_BYTES = 300
_MIN_RUN_LETTERS = 3
_ALL_LETTERS = bytes(range(0x80)) + OTHER_LETTER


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
    target: "CachedState | None" = None
    letters: bytes = b""
    """For a run: the tokens that it stands for are made of these."""


@dataclass(slots=True, eq=False)
class CachedState:
    """A state with its witness, from which every answer that has room goes on alike."""

    forced_bytes: bytes
    is_settled: bool = True
    is_between_values: bool = False
    masks: dict[bool, bytes] = field(default_factory=dict)
    """By whether the answer is long enough to end."""
    edges: dict[int, Edge] = field(default_factory=dict)
    runs: dict[int, Edge] = field(default_factory=dict)
    """By length: one edge for all the tokens that differ only in plain text, as within a string."""
    meanings: dict[int, Meaning] = field(default_factory=dict)
    """On first choices that were not sampled, and that make no conflict."""
    steps: float = 2
    jumps: float = 0.4
    """How many of those steps added more than one token. Both begin with a guess."""


class TransitionCache(Cache):
    """Threads may share it. Whoever comes second at worst works a step out again."""

    def __init__(self) -> None:
        super().__init__()
        self.first: CachedState | None = None
        self.elsewhere = CachedState(b"")
        """It only counts the steps that are taken outside the cache."""
        self.forced_prefix: Edge | None = None
        """It outlasts the rest, so that an answer begins the same way in every process."""
        self._states: dict[Hashable, CachedState] = {}
        self._masks: dict[bytes, bytes] = {}

    def __del__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        states, self._states, self._masks, self.first = self._states, {}, {}, None
        for cached in list(states.values()):  # or its circles would wait for the collector
            cached.edges, cached.runs, cached.masks, cached.meanings = {}, {}, {}, {}
        if self.forced_prefix:
            self.forced_prefix.target = None

    def state(self, key: Hashable, weight: int, forced_bytes: bytes, state: State) -> CachedState:
        if (found := self._states.get(key)) is None:
            self.grow(_STATE_BYTES + _KEY_ITEM_BYTES * weight)
            new = CachedState(forced_bytes, state.is_settled, state.is_between_values)
            found = self._states.setdefault(key, new)
        return found

    def add_mask(self, cached: CachedState, may_end: bool, mask: bytes) -> None:
        shared = self._masks.setdefault(mask, mask)
        cached.masks[may_end] = shared
        self.grow(len(mask) if shared is mask else 0)

    def add_meaning(self, cached: CachedState, token: int, meaning: Meaning) -> None:
        cached.meanings[token] = meaning
        self.grow(_MEANING_BYTES)

    def add_edge(self, cached: CachedState, token: int, edge: Edge) -> None:
        cached.edges[token] = edge
        self._count(edge)

    def add_run(self, cached: CachedState, length: int, edge: Edge) -> None:
        """Of two runs of one length, the one that stands for more letters stays."""
        known = cached.runs.get(length)
        if known is None or len(edge.letters) >= len(known.letters):
            cached.runs[length] = edge
            self._count(edge)

    def _count(self, edge: Edge) -> None:
        tokens = len(edge.tokens) + len(edge.witness.tokens) // 4
        self.grow(_EDGE_BYTES + _TOKEN_BYTES * tokens + len(edge.witness.data))


def record(progress: Progress, step: Callable[[], list[int]]) -> tuple[list[int], Edge | None]:
    """Takes a step of the plain path, and gives its edge if any answer with room would too."""
    prefix, outcome, limits = progress.prefix, progress.outcome, progress.limits
    state, left, jumped, spans = prefix.state, progress.left, progress.jumped, len(progress.spans)
    progress.proposals = []
    emitted = step()
    taken = [each for each in progress.proposals if isinstance(each, Transition)]
    is_regular = len(taken) == len(progress.proposals) and progress.outcome is outcome
    if not is_regular or any(transition.is_cramped for transition in taken):
        return emitted, None
    tokens = emitted[:-1] if progress.finished else emitted.copy()
    edge = Edge(
        tokens,
        b"".join(transition.data for transition in taken),
        prefix.witness,
        _needs(taken),
        progress.origins[len(progress.origins) - len(tokens) :],
        progress.jumped - jumped,
        progress.spans[spans:],
        _charges(state, taken) if isinstance(state, ComposedState) else [],
        prefix.state.slack,
        emitted[-1] if progress.finished else None,
    )
    limits = limits.after(edge.charges)
    had_room = edge.needs < left and len(edge.data) <= state.slack
    was_free = not any(limits.is_spent(part) for part, _ in edge.charges)
    was_clear = not progress.stops or progress.stops.is_clear(edge.data)
    return emitted, edge if had_room and was_free and was_clear else None


def _needs(taken: list[Transition]) -> int:
    length = needs = 0
    for transition in taken:
        length += len(transition.tokens)
        needs = max(needs, length + len(transition.witness.tokens))
    return needs


def _charges(state: State, taken: list[Transition]) -> list[Charge]:
    totals: Counter[str | None] = Counter()
    for transition in taken:
        part, tokens = charge(state, transition.state, len(transition.tokens))
        totals[part] += tokens
        state = transition.state
    return [(part, tokens) for part, tokens in totals.items() if part is not None]


def as_run(
    edge: Edge, before: State, old_witness: bytes, letters: bytes, is_loop: bool
) -> tuple[int, Edge] | None:
    """The length of the tokens that would all do what this edge's token did, and their edge."""
    is_whole_span = [span.length for span in edge.spans if not span.opens] == [len(edge.data)]
    if len(edge.tokens) > 1 or edge.end_token is not None or (edge.spans and not is_whole_span):
        return None
    if letters.translate(None, _ALL_LETTERS):
        return None
    text = edge.data.decode()
    # A token that begins as the witness does keeps the rest of it, and so is a case of its own.
    alike = _letters_of(tuple(before.alike(text)), old_witness[:1])
    if len(alike) < _MIN_RUN_LETTERS or letters.translate(None, alike):
        return None
    after_one = before.feed(text[0].encode()) if is_loop else None
    is_idle = after_one is not None and after_one.key == before.key
    return ANY_LENGTH if is_idle else len(letters), replace(edge, letters=alike)


@lru_cache(maxsize=256)
def _letters_of(ranges: tuple[tuple[int, int], ...], excluded: bytes) -> bytes:
    chars = CharSet.from_ranges(ranges)
    letters = bytes(code for code in range(0x80) if chr(code) in chars and code not in excluded)
    has_all_others = excluded.isascii() and not ~ASCII - chars
    return letters + OTHER_LETTER * has_all_others


@lru_cache(maxsize=64)
def tokens_of(letters: bytes, vocabulary: Vocabulary, but: frozenset[int]) -> bytes:
    """The mask of the short tokens that a run with these letters stands for."""
    joined, starts, is_short = _spelled_out(vocabulary)
    is_letter = np.zeros(256, bool)
    is_letter[list(letters)] = True
    allowed = np.logical_and.reduceat(is_letter[joined], starts) & is_short
    allowed[list(but)] = False
    return packed(allowed)


@lru_cache(maxsize=4)
def _spelled_out(vocabulary: Vocabulary) -> tuple[NDArray[Any], ...]:
    starts = np.cumsum([0, *map(len, vocabulary.letters[:-1])])
    is_short = np.array([0 < len(piece) <= LONGEST_FREE_TOKEN for piece in vocabulary.pieces])
    return np.frombuffer(b"".join(vocabulary.letters), np.uint8), starts, is_short
