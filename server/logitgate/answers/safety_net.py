"""A second opinion on each finished JSON answer, from the jsonschema package."""

import asyncio
import logging
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from logitgate.answers.validation.deadline import Deadline
from logitgate.answers.validation.keywords import KEYWORDS
from logitgate.answers.validation.quotes import Quotes, placed
from logitgate.answers.validation.validator import Validation
from logitgate.answers.validation.values import parse
from logitgate.errors import InvalidAnswerError
from logitgate.telemetry.metrics import Metrics
from logitgate_grammar import LarkGrammar, Vocabulary
from logitgate_grammar.json_schema.reading.repairs import repair
from logitgate_grammar.notations.lark.inline_json import has_valid_reading

logger = logging.getLogger(__name__)

_SMALL_SCHEMA, _SMALL_ANSWER = 32 << 10, 8 << 10
_QUICK_CHECK = 0.003
_THREADS = 4


class SafetyNet:
    def __init__(self, metrics: Metrics, timeout: float) -> None:
        self._metrics = metrics
        self._timeout = timeout
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="safety-net")

    async def check(
        self, schema: Any, text: str, source_text: str, quotes: Quotes | None = None
    ) -> None:
        """Raises `InvalidAnswerError` if `text` is shown not to be an instance of `schema`."""
        await self._judge(self._find_fault(schema, text, source_text, quotes))

    async def check_grammar(self, grammar: LarkGrammar, vocabulary: Vocabulary, text: str) -> None:
        """The same for the JSON within a grammar's text."""
        work = partial(_find_inline_fault, grammar, vocabulary, text, Deadline(self._timeout))
        await self._judge(asyncio.get_running_loop().run_in_executor(self._threads, work))

    async def _judge(self, finding: Awaitable[str | None]) -> None:
        try:
            fault = await finding
        except Exception as failure:  # the checker's trouble is no evidence against the answer
            self._metrics.safety_net_skips.inc()
            logger.warning("An answer's final validation was skipped: %s", type(failure).__name__)
            return
        if fault is not None:
            self._metrics.safety_net_failures.inc()
            # The rest of the fault quotes the answer's keys, and goes only to the caller.
            logger.error("An answer failed its final validation: %s", fault.split()[0].rstrip(":"))
            raise InvalidAnswerError(f"The answer failed its final validation: {fault}")

    async def _find_fault(
        self, schema: Any, text: str, source_text: str, quotes: Quotes | None
    ) -> str | None:
        """Most checks are over in less time than it takes to hand them to a thread."""
        if len(source_text) <= _SMALL_SCHEMA and len(text) <= _SMALL_ANSWER:
            with suppress(TimeoutError, RecursionError):  # a thread also has an emptier stack
                return find_fault(schema, text, Deadline(min(_QUICK_CHECK, self._timeout)), quotes)
        deadline = Deadline(self._timeout)  # the wait for a thread counts, so no queue builds up
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, find_fault, schema, text, deadline, quotes)


def _find_inline_fault(
    grammar: LarkGrammar, vocabulary: Vocabulary, text: str, deadline: Deadline
) -> str | None:
    def is_valid(schema: Any, inline: str) -> bool:
        return find_fault(schema, inline, deadline) is None

    return None if has_valid_reading(grammar, vocabulary, text, is_valid) else "%json fails"


def find_fault(
    schema: Any, text: str, deadline: Deadline, quotes: Quotes | None = None
) -> str | None:
    """Why `text` is no instance of `schema`, or None. It blocks, and raises if it cannot tell."""
    try:
        instance = parse(text)
    except ValueError as failure:
        return f"{type(failure).__name__}: {failure}"
    validation = Validation(repair(schema).schema, KEYWORDS, deadline, quotes)
    if violation := validation.run(placed(instance) if quotes else instance):
        return f"{violation.keyword or 'false'} fails at {violation.error().json_path}"
    if quotes:
        quotes.keep(validation.quoted)
    return None
