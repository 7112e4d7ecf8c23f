"""What the model may choose from, and what happens when its choice cannot stand."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..masks import rows
from ..work import spent_uncached
from .progress import Progress
from .witness import Refusal, Transition

_MAX_VETOES = 3
"""After this many at one position, the model chooses only among tokens that are known to work."""
_MAX_TRIALS = 32
"""The most tokens that one step tries out, since its sequence waits meanwhile."""
_STEERING_WORK = 1000
"""Trials stop after this much work, and a veto takes care of the tokens that were not tried."""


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
