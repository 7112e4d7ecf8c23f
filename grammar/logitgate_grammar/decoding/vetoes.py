"""What the model may choose from, and what happens when its choice cannot stand."""

from dataclasses import replace

from ..masks import rows
from ..work import spent
from .progress import Progress
from .witness import Refusal

_MAX_VETOES = 3
"""After this many at one position, the model chooses only among tokens that are known to work."""
_MAX_TRIALS = 32
"""The most tokens that one step tries out, since it runs in the engine's loop."""
_STEERING_WORK = 1000
"""Trials stop after this much work, and a veto takes care of the tokens that were not tried."""


def fill_choices(progress: Progress, row: rows.Row) -> None:
    choices = progress.choices or progress.dictated()
    if choices is None:
        _fill_from_grammar(progress, row)
        if progress.prefix.state.has_loose_mask:
            choices = _viable(progress, row)
        if not choices and (choices is not None or not row.any()):
            choices = [progress.way_out()]
    if choices:
        row.fill(0)
        rows.allow(row, choices)


def overrule(progress: Progress, token: int, refusal: Refusal) -> list[int]:
    """Vetoes `token`, or takes the only one that is left in its place."""
    if token == progress.way_out():
        return progress.force(token)
    progress.vetoed += (token,)
    if refusal is Refusal.OVER_BUDGET and not progress.is_respelling(token):
        progress.note_closing()
    if refusal is Refusal.OVER_BUDGET or len(progress.vetoed) >= _MAX_VETOES:
        progress.choices = progress.dictated() or _fitting(progress)
    if progress.options.jump and progress.choices and len(progress.choices) == 1:
        return progress.force(progress.choices[0])
    progress.outcome = replace(progress.outcome, vetoes=progress.outcome.vetoes + 1)
    return []


def _fill_from_grammar(progress: Progress, row: rows.Row) -> None:
    rows.fill(row, progress.prefix.matcher.mask(progress.prefix.state))
    (rows.allow if progress.may_end else rows.forbid)(row, progress.vocabulary.eos_tokens)
    rows.forbid(row, progress.vetoed)


def _viable(progress: Progress, row: rows.Row) -> list[int] | None:
    """Where a loose mask allows few tokens, trying them all is cheaper than a veto."""
    if (tokens := rows.few_allowed_tokens(row, _MAX_TRIALS)) is None:
        return None
    enough = spent() + _STEERING_WORK
    return [t for t in tokens if spent() > enough or progress.attempt(t) is not Refusal.DEAD_END]


def _fitting(progress: Progress) -> list[int]:
    """The tokens that are known to fit. Of a wide mask, only likely ones are tried."""
    if progress.left == 0:
        return [progress.way_out()]
    row = rows.new_row(progress.vocabulary)
    _fill_from_grammar(progress, row)
    if (tokens := rows.few_allowed_tokens(row, _MAX_TRIALS)) is None:
        tokens = progress.prefix.other_first_tokens()
    enough = spent() + _STEERING_WORK
    fits = [t for t in tokens if spent() <= enough and not isinstance(progress.attempt(t), Refusal)]
    return list(dict.fromkeys([progress.way_out(), *fits]))
