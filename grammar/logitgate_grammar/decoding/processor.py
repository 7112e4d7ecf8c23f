"""Decodes one sequence under a constraint and a budget."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..masks.rows import Row
from .jumps import jump
from .outcome import Origin, Outcome
from .progress import Progress
from .vetoes import fill_choices, overrule
from .witness import Refusal


class Processor:
    """Call `fill_mask`, sample a token and pass it to `advance`, until it is `finished`.

    Masks ignore the budget, and only the sampled token is checked against it. So the model keeps
    every choice that fits, and a step stays cheap.
    """

    def __init__(self, progress: Progress) -> None:
        self._progress = progress

    def start(self) -> list[int]:
        """The tokens that are forced before the first step. It is optional to ask."""
        return jump(self._progress)

    def fill_mask(self, row: Row) -> None:
        """Sets the bits of the allowed tokens in a contiguous row. There is always one."""
        fill_choices(self._progress, row)

    def advance(self, token: int) -> list[int]:
        """The tokens that the answer gains. None at all is a veto: fill the mask and resample."""
        if (progress := self._progress).finished:
            raise RuntimeError("The answer is already finished.")
        origin = progress.dictator if progress.choices == [token] else "model"
        if isinstance(emitted := progress.emit(token, origin), Refusal):
            emitted = overrule(progress, token, emitted)
        return emitted + jump(progress) if emitted else []

    @contextmanager
    def lookahead(self) -> Iterator["Processor"]:
        """A twin to advance through draft tokens. This one must rest meanwhile, and is unmoved."""
        with self._progress.prefix.matcher.excursion():
            yield Processor(self._progress.twin())

    @property
    def forced_bytes(self) -> bytes:
        """What must come next. After a jump, it is text that a token could merge with more."""
        return self._progress.prefix.matcher.forced_bytes(self._progress.prefix.state)

    @property
    def finished(self) -> bool:
        return self._progress.finished

    @property
    def outcome(self) -> Outcome:
        return self._progress.outcome

    @property
    def origins(self) -> list[Origin]:
        """One for each token of the answer."""
        return self._progress.origins
