"""Decodes one sequence under a constraint and a budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..composed.division import Span
from ..masks.rows import Row, fill
from ..passages import Quotation
from .outcome import Conflict, Origin, Outcome
from .shortcuts import Shortcuts


class Processor:
    """Call `fill_mask`, sample a token and pass it to `advance`, until it is `finished`.

    Masks ignore the budget, and only the sampled token is checked against it. So the model keeps
    every choice that fits, and a step stays cheap.
    """

    def __init__(self, shortcuts: Shortcuts) -> None:
        self._shortcuts = shortcuts
        self._progress = shortcuts.progress
        self.known_mask = shortcuts.known_mask
        """As `mask`, but None where that would take work."""
        self.known_step = shortcuts.known_step
        """As `advance`, but it does nothing and gives None where that would take work."""
        self.jump_chance = shortcuts.jump_chance
        """How often, in earlier answers, the step from here added more than one token."""

    def start(self) -> list[int]:
        """The tokens that are forced before the first step. It is optional to ask."""
        return self._shortcuts.start()

    def mask(self) -> bytes:
        """What `fill_mask` writes, as little-endian words. Equal ones are mostly one object."""
        return self._shortcuts.mask()

    def fill_mask(self, row: Row) -> None:
        """Sets the bits of the allowed tokens in a contiguous row. There is always one."""
        fill(row, self._shortcuts.mask())

    def advance(self, token: int, wanted: int | None = None) -> list[int]:
        """The tokens that the answer gains. None at all is a veto: fill the mask and resample.

        `wanted` is the model's first choice before the mask. With it, `conflicts` are noticed.
        """
        return self._shortcuts.advance(token, wanted)

    @contextmanager
    def lookahead(self) -> Iterator["Processor"]:
        """A twin to advance through draft tokens. This one must rest meanwhile, and is unmoved."""
        with self._progress.prefix.matcher.excursion():
            yield Processor(self._shortcuts.twin())

    @property
    def forced_bytes(self) -> bytes:
        """What must come next. After a jump, it is text that a token could merge with more."""
        if situation := self._shortcuts.situation:
            return situation.forced_bytes
        return self._progress.prefix.matcher.forced_bytes(self._progress.prefix.state)

    def quoted_text(self, length: int) -> str:
        """How the passages go on, within a quote whose text so far occurs only once in them."""
        prefix = self._progress.prefix
        match list(prefix.state.strands()) if prefix.matcher.is_quoting else []:
            case [Quotation(occurrences, b"", spell, _)]:
                return spell(occurrences.following(length)).decode()
        return ""

    @property
    def finished(self) -> bool:
        return self._progress.finished

    @property
    def outcome(self) -> Outcome:
        return replace(self._progress.outcome, jumped=self._progress.jumped)

    @property
    def origins(self) -> list[Origin]:
        """One for each token of the answer."""
        return self._progress.origins

    @property
    def conflicts(self) -> list[Conflict]:
        """The first in each value, in the order in which they arose."""
        return list(self._progress.conflicts.values())

    @property
    def spans(self) -> list[Span]:
        """How a composed answer divides into parts, as far as that is decided. See `PartCutter`."""
        return self._progress.spans
