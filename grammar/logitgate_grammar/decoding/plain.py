"""A step worked out in full. This is the specification of what `shortcuts.py` remembers."""

from ..work import repeatably
from .jumps import jump
from .progress import Progress
from .verdicts import judge, keep_promise
from .vetoes import narrow, overrule
from .wishes import heed
from .witness import Refusal


def start(progress: Progress) -> list[int]:
    with repeatably():  # another process may have put these tokens in the prompt
        return jump(progress)


def advance(progress: Progress, token: int, wanted: int | None = None) -> list[int]:
    if wanted is None or wanted == token or not progress.listens:
        return step(progress, token, is_wanted=wanted == token)
    heard = heed(progress, token, judge(progress.prefix, wanted, progress.vocabulary))
    return [] if heard is None else step(progress, heard)


def step(progress: Progress, token: int, is_wanted: bool = False) -> list[int]:
    """`is_wanted` says that it is the model's first choice too, which a loose mask lets through."""
    if progress.finished:
        raise RuntimeError("The answer is already finished.")
    if (kept := _as_promised(progress, token)) is None:
        return []
    last = _last_chosen_byte(progress, kept)
    is_dictated = progress.choices == [kept] and progress.chooser == "model"
    emitted = progress.emit(kept, progress.dictator if is_dictated else progress.chooser)
    if emitted is Refusal.DEAD_END and is_wanted and progress.listens:
        heard = heed(progress, kept, judge(progress.prefix, kept, progress.vocabulary))
        if heard != kept:
            return [] if heard is None else step(progress, heard)
    if isinstance(emitted, Refusal):
        emitted, last = overrule(progress, kept, emitted), b""
    return emitted + jump(progress, last) if emitted else []


def _as_promised(progress: Progress, token: int) -> int | None:
    if not progress.options.mend or progress.vetoed or not progress.listens:
        return token
    promised = keep_promise(progress.prefix.state, token, progress.vocabulary)
    return narrow(progress, token, [promised])


def _last_chosen_byte(progress: Progress, token: int) -> bytes:
    """Nothing, if the token only spells forced text."""
    prefix, piece = progress.prefix, progress.vocabulary.pieces[token]
    if not progress.options.jump or prefix.matcher.forced_bytes(prefix.state).startswith(piece):
        return b""
    return piece[-1:]
