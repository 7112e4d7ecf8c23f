"""A step worked out in full. This is the specification of what `shortcuts.py` remembers."""

from ..work import repeatably
from .jumps import jump
from .progress import Progress
from .vetoes import overrule
from .witness import Refusal


def start(progress: Progress) -> list[int]:
    with repeatably():  # another process may have put these tokens in the prompt
        return jump(progress)


def advance(progress: Progress, token: int) -> list[int]:
    if progress.finished:
        raise RuntimeError("The answer is already finished.")
    origin = progress.dictator if progress.choices == [token] else "model"
    if isinstance(emitted := progress.emit(token, origin), Refusal):
        emitted = overrule(progress, token, emitted)
    return emitted + jump(progress) if emitted else []
