"""A sequence's processor as the engine's loop sees it, and the messages to and from there."""

import json
import logging
from concurrent.futures import Future
from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from logitgate.engine.base import Guidance
from logitgate.errors import EngineError
from logitgate.grammar_service import GrammarService
from logitgate_grammar import Constraint, Origin, Outcome

logger = logging.getLogger(__name__)

KEY = "logitgate"
"""Our entry in vLLM's `extra_args` and `additional_config`."""


class Guide:
    """Never raises once built: an exception in the scheduler would end every request."""

    def __init__(self, guidance: Guidance, constraint: Constraint) -> None:
        self._processor, opening = guidance.start(constraint)
        if opening != guidance.opening:
            raise EngineError("the prompt does not end with this constraint's opening")
        self.jumps = guidance.jump
        self.report: str | None = None
        """The outcome as text, once the answer has ended."""
        self._failed = False
        self.traced = guidance.trace
        self._opening = len(opening)

    @property
    def origins(self) -> list[Origin]:
        """Of every token after the opening."""
        return self._processor.origins[self._opening :]

    def fill_mask(self, row: NDArray[np.int32]) -> None:
        try:
            self._processor.fill_mask(row)
            if not row.any():
                raise EngineError("the mask allows no token")
        except Exception:
            logger.exception("A processor failed to fill its mask")
            self._failed = True
            row.fill(-1)  # the sampler needs something to pick; `advance` discards it

    def advance(self, token: int) -> list[int] | None:
        """The tokens that the answer gains, or None if the processor has failed."""
        if self._failed:
            return None
        try:
            emitted = list(self._processor.advance(token))
            if self._processor.finished:
                self.report = json.dumps(asdict(self._processor.outcome))
        except Exception:
            logger.exception("A processor failed to advance")
            return None
        return emitted

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        """vLLM asks this of a grammar after each step. `advance` has already decided."""
        return True


def build_guide(guidance_text: str, grammars: GrammarService) -> Future[Guide]:
    """Returns at once. Any failure, even of the text, is left in the future."""
    guide: Future[Guide] = Future()

    def fail(error: Exception) -> None:
        logger.error("A processor could not be built", exc_info=error)
        guide.set_exception(error)

    def finish(compiled: Future[Constraint]) -> None:
        try:
            guide.set_result(Guide(guidance, compiled.result()))
        except Exception as error:
            fail(error)

    try:
        guidance = load_guidance(guidance_text)
        grammars.compile(guidance.source_text).add_done_callback(finish)
    except Exception as error:
        fail(error)
    return guide


def dump_guidance(guidance: Guidance) -> str:
    """Text, because vLLM's msgpack transport rejects integers from 2**64 up."""
    return json.dumps(asdict(guidance))


def load_guidance(text: str) -> Guidance:
    fields = json.loads(text)
    tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return Guidance(**fields | tuples)


def load_outcome(report: str) -> Outcome:
    return Outcome(**json.loads(report))
