"""Turns a step of the plain path into an edge, if any other answer with room would take it too."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from ..composed.state import ComposedState
from ..state import State
from ..terms.chars import ASCII, CharSet
from ..tokens.vocabulary import OTHER_LETTER
from .graph import ANY_LENGTH, Edge
from .part_limits import Charge, charge
from .progress import Progress
from .witness import Transition

_MIN_RUN_LETTERS = 3
_ALL_LETTERS = bytes(range(0x80)) + OTHER_LETTER


def record(progress: Progress, step: Callable[[], list[int]]) -> tuple[list[int], Edge | None]:
    """Takes the step. What it emitted comes first."""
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
