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
    prefix, vocabulary = progress.prefix, progress.vocabulary
    if progress.options.mend and not progress.vetoed and progress.listens:
        kept = narrow(progress, token, [keep_promise(prefix.state, token, vocabulary)])
        if kept is None:
            return []
        token = kept
    piece = vocabulary.pieces[token]
    is_chosen = progress.options.jump and not prefix.matcher.forced_bytes(prefix.state).startswith(
        piece
    )
    is_dictated = progress.choices == [token] and progress.chooser == "model"
    emitted = progress.emit(token, progress.dictator if is_dictated else progress.chooser)
    if emitted is Refusal.DEAD_END and is_wanted and progress.listens:
        heard = heed(progress, token, judge(prefix, token, vocabulary))
        if heard != token:
            return [] if heard is None else step(progress, heard)
    if isinstance(emitted, Refusal):
        emitted, is_chosen = overrule(progress, token, emitted), False
    return emitted + jump(progress, piece[-1:] if is_chosen else b"") if emitted else []
