"""Takes the tokens that the model has no say in, without a step for each.

A jump stops where it would hide a conflict: only a step shows what the model wanted there.
"""

import re

from ..tokens.speller import Tokens
from .progress import Progress
from .witness import Refusal, Transition

_LIMITED = re.compile(rb"[0-9,\]]")
"""What a bound on a number or on a list can force."""


def jump(progress: Progress, last: bytes = b"") -> list[int]:
    """`last` is the last byte of the answer, if the model has just chosen it."""
    emitted: list[int] = []
    while progress.options.jump and not progress.finished:
        if not (forced := _take_forced(progress, b"" if emitted else last)):
            break
        emitted += forced
    if emitted:
        progress.jumped += len(emitted) - progress.finished
    return emitted


def _take_forced(progress: Progress, last: bytes) -> list[int]:
    state = progress.prefix.state
    if choices := progress.forced():
        is_checked = progress.listens and state.accepting and state.hides_conflict(last, b"")
        return [] if is_checked else progress.force(choices[0])
    if state.accepting or not (forced := progress.prefix.matcher.forced_tokens(state)):
        return []
    if progress.listens and not (forced := _before_any_conflict(progress, forced, last)):
        return []
    for tokens in (forced, forced[:1]):
        if isinstance(transition := progress.propose(tokens), Transition):
            return progress.take(transition, "jump")
    if transition is Refusal.OVER_BUDGET and progress.is_respelling(forced[0]):
        return progress.force(progress.way_out())
    return []


def _before_any_conflict(progress: Progress, forced: Tokens, last: bytes) -> Tokens:
    start, unfed = progress.prefix.state, b""
    pieces = [progress.vocabulary.pieces[token] for token in forced]
    if start.hides_conflict(last, pieces[0]):
        return ()
    for count, piece in enumerate(pieces):
        fed = 0
        for found in _LIMITED.finditer(piece):
            if (state := start.feed(unfed + piece[fed : found.start()])) is None:
                return forced
            start, unfed, fed = state, b"", found.start()
            if state.hides_conflict(b"", piece[fed:]):
                return forced[:count]
        unfed += piece[fed:]
    return forced
