"""Decodes one sequence under a constraint and a budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..masks.rows import Row, fill
from ..passages import Quotation
from .fast import FastPath
from .interface import Conflict, Origin, Outcome, StepResult
from .respelling import Respeller


class Processor:
    """Call `fill_mask`, sample a token and pass it to `advance`, until it is `finished`.

    Masks ignore the budget, and only the sampled token is checked against it. So the model keeps
    every choice that fits, and a step stays cheap.
    """

    def __init__(self, path: FastPath | Respeller) -> None:
        self._path = path
        self._progress = path.progress
        self.known_mask = path.known_mask
        """As `mask`, but None where that would take work."""
        self.free_run = path.free_run
        """The steps from here that need no processor, if any are known."""
        self.jump_chance = path.jump_chance
        """How often, in earlier answers, the step from here added more than one token."""
        self._told = 0, 0, 0, 0
        """How many spans, edits, conflicts and declined values the steps have had."""
        self._told_origins = 0

    def start(self) -> list[int]:
        """The tokens that are forced before the first step. It is optional to ask."""
        return self._path.start()

    def mask(self) -> bytes:
        """What `fill_mask` writes, as little-endian words. Equal ones are mostly one object."""
        return self._path.mask()

    def fill_mask(self, row: Row) -> None:
        """Sets the bits of the allowed tokens in a contiguous row. There is always one."""
        fill(row, self._path.mask())

    def advance(self, token: int, wanted: int | None = None) -> list[int]:
        """The tokens that the answer gains. None at all is a veto: fill the mask and resample.

        `wanted` is the model's first choice before the mask. With it, `conflicts` are noticed.
        """
        return self._path.advance(token, wanted)

    def step(self, token: int | None, wanted: int | None = None) -> StepResult:
        """As `advance`, or as `start` if there is no token, with all that a stream needs."""
        return self._told_as(self.start() if token is None else self._path.advance(token, wanted))

    def known_step(self, token: int, wanted: int | None = None) -> StepResult | None:
        """As `step`, but it does nothing where that would take work."""
        tokens = self._path.known_step(token, wanted)
        return None if tokens is None else self._told_as(tokens)

    def _told_as(self, tokens: list[int]) -> StepResult:
        progress, first = self._progress, self._told_origins
        hold = self._path.hold() if progress.options.is_streamed or progress.finished else 0
        origins = progress.origins[first:hold]
        self._told_origins += len(origins)
        told = (
            len(progress.spans),
            len(progress.edits),
            len(progress.conflicts),
            len(progress.declined),
        )
        if told == self._told:
            return StepResult(tokens, hold, origins)
        (spans, edits, conflicts, declined), self._told = self._told, told
        return StepResult(
            *(tokens, hold, origins, progress.spans[spans:], progress.edits[edits:]),
            *(self.conflicts[conflicts:], progress.declined[declined:]),
        )

    @contextmanager
    def lookahead(self) -> Iterator["Processor"]:
        """A fork to advance through draft tokens. This one must rest meanwhile, and is unmoved."""
        with self._progress.prefix.matcher.rolled_back():
            yield Processor(self._path.fork())

    @property
    def forced_bytes(self) -> bytes:
        """What must come next. After a jump, it is text that a token could merge with more."""
        if cached := self._path.cached:
            return cached.forced_bytes
        return self._progress.prefix.matcher.forced_bytes(self._progress.prefix.state)

    def quoted_text(self, length: int) -> str:
        """How the passages go on, within a quote whose text so far occurs only once in them."""
        prefix = self._progress.prefix
        match list(prefix.state.strands()) if prefix.matcher.has_strands else []:
            case [Quotation(occurrences, b"", spell, _)]:
                return spell(occurrences.following(length)).decode()
        return ""

    @property
    def answer(self) -> list[int]:
        """Its tokens so far, without the end token."""
        return self._progress.prefix.matcher.tokens.copy()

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
