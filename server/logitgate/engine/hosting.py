"""A sequence's processor as the engine's loop sees it, and the messages to and from there."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, replace
from typing import TypeVar

from logitgate.compiling.grammar_service import GrammarService
from logitgate.engine.base import ProcessorSpec
from logitgate.engine.drafts import Drafter
from logitgate.errors import EngineError
from logitgate_grammar import Constraint, Origin, Outcome, Processor
from logitgate_grammar.masks.rows import Row, allows, new_row

logger = logging.getLogger(__name__)

R = TypeVar("R")

KEY = "logitgate"
"""Our entry in vLLM's `extra_args` and `additional_config`."""


class HostedProcessor:
    """Never raises once built: an exception in the scheduler would end every request."""

    def __init__(self, spec: ProcessorSpec, constraint: Constraint) -> None:
        self._processor, opening = spec.start(constraint)
        if opening != spec.opening:
            raise EngineError("the prompt does not end with this constraint's opening")
        self.jumps = spec.jump
        self.traced = spec.trace
        self.report: str | None = None
        """The outcome as text, once the answer has ended."""
        self._vocabulary = constraint.vocabulary
        self._opening = len(opening)
        self._drafter = Drafter(constraint.vocabulary)
        self._drafted_masks: list[Row] = []
        self._has_departed = self._failed = False
        self._steps = 0
        self._seconds = 0.0

    @property
    def origins(self) -> list[Origin]:
        """Of every token after the opening."""
        return self._processor.origins[self._opening :]

    def draft(self, history: Sequence[int], least_chance: float) -> list[int]:
        """Guessed tokens that the processor would take as they are, for the next step to verify.

        Each position gets the very mask that it would have had without a draft. So speculation
        changes the number of steps and nothing about the answer's distribution.
        """

        def guessed() -> list[int]:
            self._drafter.prepare(history, least_chance)
            return self._draft(self._drafter.guess)

        return self._guarded(guessed) or []

    def validate_tokens(self, proposed: list[int]) -> list[int]:
        """The like for a draft of vLLM's, which is of use only if it goes on from our answer."""

        def next_proposed(_: Processor, mask: Row, draft: Sequence[int]) -> int | None:
            token = proposed[len(draft)] if len(draft) < len(proposed) else None
            return token if token is not None and allows(mask, token) else None

        if self._has_departed or not proposed:
            return []
        return self._guarded(lambda: self._draft(next_proposed)) or []

    def fill_mask(self, *rows: Row) -> None:
        """A row for the next token, and one for the token after each of the draft."""
        self._guarded(lambda: self._fill_masks(rows))
        if self._failed:
            for row in rows:
                row.fill(-1)  # the sampler needs something to pick; `advance` discards it

    def advance(self, *sampled: int) -> list[int] | None:
        """The tokens that the answer gains in this step, or None if the processor has failed."""
        return self._guarded(lambda: self._advance(sampled))

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        """vLLM asks this of a grammar after each step. `advance` has already decided."""
        return True

    def _guarded(self, work: Callable[[], R]) -> R | None:
        if self._failed:
            return None
        started = time.perf_counter()
        try:
            return work()
        except Exception:
            logger.exception("A processor failed")
            self._failed = True
            return None
        finally:
            self._seconds += time.perf_counter() - started

    def _draft(self, guess: Callable[[Processor, Row, Sequence[int]], int | None]) -> list[int]:
        draft: list[int] = []
        self._drafted_masks = []
        with self._processor.lookahead() as twin:
            while True:
                row = new_row(self._vocabulary)
                twin.fill_mask(row)
                self._drafted_masks.append(row)
                token = guess(twin, row, draft)
                # A jump or an end after the token would make the next position's sample useless.
                if token is None or twin.advance(token) != [token] or twin.finished:
                    return draft
                draft.append(token)

    def _fill_masks(self, rows: Sequence[Row]) -> None:
        """vLLM may have shortened the draft, or padded it with tokens that it never accepts."""
        for position, row in enumerate(rows):
            if position < len(self._drafted_masks):
                row[:] = self._drafted_masks[position]
            elif position == 0:
                self._processor.fill_mask(row)
            else:
                row.fill(-1)

    def _advance(self, sampled: Sequence[int]) -> list[int]:
        self._steps += 1
        self._drafted_masks = []
        emitted: list[int] = []
        for token in sampled:
            emitted += (gained := self._processor.advance(token))
            if gained != [token] or self._processor.finished:
                break
        self._has_departed = emitted != list(sampled)
        if self._processor.finished:
            outcome = replace(self._processor.outcome, steps=self._steps, seconds=self._seconds)
            self.report = json.dumps(asdict(outcome))
        return emitted


def host_processor(spec_text: str, grammars: GrammarService) -> Future[HostedProcessor]:
    """Returns at once. Any failure, even of the text, is left in the future."""
    hosted: Future[HostedProcessor] = Future()

    def fail(error: Exception) -> None:
        logger.error("A processor could not be built", exc_info=error)
        hosted.set_exception(error)

    def finish(compiled: Future[Constraint]) -> None:
        try:
            hosted.set_result(HostedProcessor(spec, compiled.result()))
        except Exception as error:
            fail(error)

    try:
        spec = load_spec(spec_text)
        grammars.compile(spec.source_text).add_done_callback(finish)
    except Exception as error:
        fail(error)
    return hosted


def dump_spec(spec: ProcessorSpec) -> str:
    """Text, because vLLM's msgpack transport rejects integers from 2**64 up."""
    return json.dumps(asdict(spec))


def load_spec(text: str) -> ProcessorSpec:
    fields = json.loads(text)
    tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return ProcessorSpec(**fields | tuples)


def load_outcome(report: str) -> Outcome:
    return Outcome(**json.loads(report))
