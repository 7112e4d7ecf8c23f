"""A step worked out in full, with its mask, veto and jump. `fast.py` remembers such steps.

This module is the specification of the fast path.

A jump stops where it would hide a conflict: only a step shows what the model wanted there.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..masks import rows
from ..tokens.speller import Tokens
from ..work import spent_uncached
from .interface import Conflict
from .progress import Progress
from .unmasked import Meaning, meaning_of, respell_token
from .witness import Refusal, Transition

_MAX_VETOES = 3
"""After this many at one position, the model chooses only among tokens that are known to work."""
_MAX_TRIALS = 32
"""The most tokens that one step tries out, since its sequence waits meanwhile."""
_STEERING_WORK = 1000
"""Trials stop after this much work, and a veto takes care of the tokens that were not tried."""
_LIMITED = re.compile(rb"[0-9,\]]")
"""What a bound on a number or on a list can force."""


def choices_mask(progress: Progress) -> bytes:
    if choices := progress.choices or progress.forced():
        return rows.only(choices, progress.vocabulary)
    mask = _grammar_mask(progress)
    choices = _viable(progress, mask) if progress.prefix.state.has_loose_mask else None
    if choices is None and mask != bytes(len(mask)):
        return bytes(mask)
    return rows.only(choices or [progress.way_out()], progress.vocabulary)


def overrule(progress: Progress, token: int, refusal: Refusal) -> list[int]:
    """Vetoes `token`, or takes the only one that is left in its place."""
    if token == progress.way_out():
        return progress.force(token)
    progress.vetoed += (token,)
    progress.choices = [each for each in progress.choices or () if each != token] or None
    if refusal is Refusal.OVER_BUDGET and not progress.is_respelling(token):
        progress.note_closing()
        progress.chooser = "budget"
    if refusal is Refusal.OVER_BUDGET or len(progress.vetoed) >= _MAX_VETOES:
        progress.choices = progress.forced() or _fitting(progress)
    if progress.options.jump and progress.choices and len(progress.choices) == 1:
        return progress.force(progress.choices[0])
    _count_veto(progress)
    return []


def narrow(progress: Progress, token: int, choices: list[int]) -> int | None:
    """The token to take for a valid one, or None if the model must pick among `choices`."""
    choices = [each for each in choices if each not in progress.vetoed]
    if not choices or choices == [token]:
        return token
    if progress.options.jump and len(choices) == 1:
        return choices[0]
    progress.vetoed += (token,)
    progress.choices = choices
    _count_veto(progress)
    return None


def unbarred(progress: Progress, barred: bytes) -> list[int]:
    """The allowed tokens that begin with none of these bytes."""
    allowed = rows.allowed_tokens(rows.as_row(choices_mask(progress)))
    is_barred = np.isin(progress.vocabulary.first_bytes[allowed], list(barred))
    tokens: list[int] = allowed[~is_barred].tolist()
    return tokens


def _count_veto(progress: Progress) -> None:
    progress.outcome = replace(progress.outcome, vetoes=progress.outcome.vetoes + 1)


def _grammar_mask(progress: Progress) -> bytearray:
    mask = bytearray(progress.prefix.matcher.mask(progress.prefix.state))
    del mask[rows.mask_bytes(progress.vocabulary) :]
    (rows.allow if progress.may_end else rows.forbid)(mask, progress.vocabulary.eos_tokens)
    rows.forbid(mask, progress.vetoed)
    return mask


def _viable(progress: Progress, mask: bytearray) -> list[int] | None:
    """Where a loose mask allows few tokens, trying them all is cheaper than a veto."""
    if (tokens := rows.few_allowed_tokens(rows.as_row(mask), _MAX_TRIALS)) is None:
        return None
    refused = {token for token, found in _trials(progress, tokens) if found is Refusal.DEAD_END}
    return [token for token in tokens if token not in refused]


def _fitting(progress: Progress) -> list[int]:
    """The tokens that are known to fit. Of a wide mask, only likely ones are tried."""
    if progress.left == 0:
        return [progress.way_out()]
    row = rows.as_row(_grammar_mask(progress))
    if (tokens := rows.few_allowed_tokens(row, _MAX_TRIALS)) is None:
        tokens = progress.prefix.other_first_tokens()
    fits = [token for token, found in _trials(progress, tokens) if not isinstance(found, Refusal)]
    return list(dict.fromkeys([progress.way_out(), *fits]))


def _trials(
    progress: Progress, tokens: Sequence[int]
) -> Iterator[tuple[int, Transition | Refusal | None]]:
    """What each of the first few tokens would do."""
    enough = spent_uncached() + _STEERING_WORK
    for token in tokens:
        if spent_uncached() <= enough:
            yield token, progress.attempt(token)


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


def advance(progress: Progress, token: int, unmasked: int | None = None) -> list[int]:
    if unmasked is None or unmasked == token or not progress.listens:
        return step(progress, token, is_unmasked=unmasked == token)
    heard = heed(progress, token, meaning_of(progress.prefix, unmasked, progress.vocabulary))
    return [] if heard is None else step(progress, heard)


def step(progress: Progress, token: int, is_unmasked: bool = False) -> list[int]:
    """`is_unmasked` says that it is the unmasked choice too, which a loose mask lets through."""
    if progress.finished:
        raise RuntimeError("The answer is already finished.")
    if (kept := _in_layout(progress, token)) is None:
        return []
    last = _last_chosen_byte(progress, kept)
    is_forced = progress.choices == [kept] and progress.chooser == "model"
    emitted = progress.emit(kept, progress.forced_by if is_forced else progress.chooser)
    if emitted is Refusal.DEAD_END and is_unmasked and progress.listens:
        heard = heed(progress, kept, meaning_of(progress.prefix, kept, progress.vocabulary))
        if heard != kept:
            return [] if heard is None else step(progress, heard)
    if isinstance(emitted, Refusal):
        emitted, last = overrule(progress, kept, emitted), b""
    return emitted + jump(progress, last) if emitted else []


def _in_layout(progress: Progress, token: int) -> int | None:
    if not progress.options.mend or progress.vetoed or not progress.listens:
        return token
    promised = respell_token(progress.prefix.after, token, progress.vocabulary)
    return narrow(progress, token, [promised])


def _last_chosen_byte(progress: Progress, token: int) -> bytes:
    """Nothing, if the token only spells forced text."""
    prefix, piece = progress.prefix, progress.vocabulary.pieces[token]
    if not progress.options.jump or prefix.matcher.forced_bytes(prefix.state).startswith(piece):
        return b""
    return piece[-1:]


def heed(progress: Progress, token: int, meaning: Meaning) -> int | None:
    """The token to take for the sampled one, or None if the model has to pick again."""
    piece, refused = progress.vocabulary.pieces[token], meaning.refused
    respelling = progress.options.respelling
    is_imposed = respelling is not None and respelling.bias.get(token, 0) > 0
    is_reported = progress.masked.get(refused.scalar.start) if refused else False
    if is_reported is None and respelling and not is_imposed:
        progress.refused = refused
        return None
    mends = progress.options.mend and not is_imposed
    if not is_reported and _is_conflict(meaning, piece, mends):
        _note_conflict(progress, meaning)
    if not mends or is_in_keeping(meaning, token, piece):
        return token
    if meaning.stand_in is None:
        return narrow(progress, token, unbarred(progress, meaning.denial.barred))
    return narrow(progress, token, [meaning.stand_in])


def is_in_keeping(meaning: Meaning, token: int, piece: bytes) -> bool:
    """Whether the sampled token goes along with what the model meant."""
    if meaning.stand_in is not None:
        return token == meaning.stand_in
    return not piece or piece[0] not in meaning.denial.barred


def _is_conflict(meaning: Meaning, piece: bytes, mends: bool) -> bool:
    denial = meaning.denial
    if denial.keyword is None:
        return False
    if text := meaning.respelling:
        return not (mends or (piece and (piece.startswith(text) or text.startswith(piece))))
    if denial.only_before is not None:
        return bool(piece) and piece[0] in denial.only_before
    return not denial.may_be_chatter


def _note_conflict(progress: Progress, meaning: Meaning) -> None:
    keyword, pointer, value, start, part, *_ = meaning.denial
    conflict = Conflict(pointer, str(keyword), value.decode(errors="ignore"), part, start)
    progress.conflicts.setdefault((start, pointer), conflict)
    progress.chooser = "conflict"
