"""A second opinion on each finished JSON answer, from the jsonschema-rs package."""

import asyncio
import json
import logging
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import ContextVar
from decimal import Decimal
from functools import lru_cache, partial
from typing import Any

import jsonschema_rs

from logitgate.core.metrics import Metrics
from logitgate.errors import InvalidAnswerError
from logitgate.pipeline.output.flat_schema import FlatSchema, Subschema, with_held
from logitgate.pipeline.output.patterns import Deadline, Patterns
from logitgate.pipeline.output.quotes import Quotes
from logitgate_grammar import LarkGrammar, Vocabulary
from logitgate_grammar.notations.lark.inline_json import has_valid_reading

logger = logging.getLogger(__name__)

_SMALL_SCHEMA, _SMALL_ANSWER = 32 << 10, 8 << 10
_QUICK_CHECK = 0.003
_DEEPEST_EXPLAINED, _SECONDS_TO_EXPLAIN = 8, 0.02
"""To name one error, the library gathers those of every branch of nested unions."""
_THREADS = 4
_MAX_NESTED = 4000
"""Subschemas within each other. The library recurses, and a full stack would end the process."""
_FORMATS = {
    "jwt": lambda text: text.count(".") >= 2,
    "http-url": lambda text: ":" in text,
}
"""The library takes any string for these, while under a `not` the compiler writes some."""


class OutputValidator:
    """Each check raises `InvalidAnswerError` unless it shows the answer to be valid."""

    def __init__(self, metrics: Metrics, timeout: float) -> None:
        self._metrics = metrics
        self._timeout = timeout
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="validation")

    async def check(
        self, schema: Any, text: str, source_text: str, quotes: Quotes | None = None
    ) -> None:
        is_small = len(source_text) <= _SMALL_SCHEMA and len(text) <= _SMALL_ANSWER
        await self._judge(partial(find_fault, schema, text, quotes=quotes), is_small)

    async def check_grammar(self, grammar: LarkGrammar, vocabulary: Vocabulary, text: str) -> None:
        """Of the JSON within a grammar's text."""

        def find(deadline: Deadline) -> str | None:
            def is_valid(schema: Any, inline: str) -> bool:
                return find_fault(schema, inline, deadline) is None

            return None if has_valid_reading(grammar, vocabulary, text, is_valid) else "%json fails"

        await self._judge(find, is_small=False)

    async def _judge(self, find: Callable[[Deadline], str | None], is_small: bool) -> None:
        try:
            fault = await self._run(find, is_small)
        except Exception as failure:
            self._metrics.safety_net_skips.inc()
            message = f"An answer's final validation reached no verdict: {type(failure).__name__}"
            logger.error(message)
            raise InvalidAnswerError(message) from None
        if fault is not None:
            self._metrics.safety_net_failures.inc()
            # The rest of the fault quotes the answer's keys, and goes only to the caller.
            logger.error("An answer failed its final validation: %s", fault.split()[0].rstrip(":"))
            raise InvalidAnswerError(f"The answer failed its final validation: {fault}")

    async def _run(self, find: Callable[[Deadline], str | None], is_small: bool) -> str | None:
        if is_small:  # most checks are over in less time than it takes to hand them to a thread
            with suppress(TimeoutError, RecursionError):  # a thread also has an emptier stack
                return find(Deadline(min(_QUICK_CHECK, self._timeout)))
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, lambda: find(Deadline(self._timeout)))


def find_fault(
    schema: Any, text: str, deadline: Deadline, quotes: Quotes | None = None
) -> str | None:
    """Why `text` is no instance of `schema`, or None. It blocks, and raises if it cannot tell."""
    keys: set[str] = set()
    try:
        instance = _parse(text, keys)
    except ValueError as failure:
        return f"{type(failure).__name__}: {failure}"
    source = json.dumps(schema)
    checker = _kept_checker(source) if len(source) <= _SMALL_SCHEMA else _Checker(source)
    if checker.chain * (depth := _depth_of(instance)) > _MAX_NESTED:
        raise RecursionError
    _check.set(check := _Check(deadline, quotes))
    validator = checker.validator or checker.compile(keys, check.patterns)
    is_valid = validator.is_valid(instance)
    if check.trouble:
        raise check.trouble
    if is_valid:
        return None
    return (depth <= _DEEPEST_EXPLAINED and _first_fault(validator, instance, quotes)) or "it fails"


def _first_fault(
    validator: jsonschema_rs.Validator, instance: Any, quotes: Quotes | None
) -> str | None:
    _check.set(check := _Check(Deadline(_SECONDS_TO_EXPLAIN), quotes))
    error = next(validator.iter_errors(instance), None)
    if error is None or check.trouble:
        return None
    path = (f"[{step}]" if type(step) is int else f".{step}" for step in error.instance_path)
    return f"{error.schema_path[-1]} fails at ${''.join(path)}"


def _parse(text: str, keys: set[str]) -> Any:
    """Raises ValueError unless `text` means the same to every reader. Its numbers stay exact."""

    def members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        keys.update(found)
        return found

    def number(literal: str) -> Decimal:
        if not math.isfinite(float(literal)):
            raise ValueError("a number is not finite")
        if (exact := Decimal(literal)).adjusted() < -5000:
            raise OverflowError("a number would take too long to write out")
        return exact

    return json.loads(text, object_pairs_hook=members, parse_float=number, parse_constant=number)


def _depth_of(instance: Any) -> int:
    depth, level = 0, [instance]
    while level:
        holders = [
            each.values() if type(each) is dict else each
            for each in level
            if type(each) in (dict, list)
        ]
        depth, level = depth + 1, [inner for holder in holders for inner in holder]
    return depth


class _Check:
    """Our keywords, for one answer. The library would take an exception for a mismatch."""

    def __init__(self, deadline: Deadline, quotes: Quotes | None) -> None:
        self._deadline = deadline
        self._quotes = quotes
        self.patterns = Patterns(deadline)
        self.trouble: Exception | None = None

    def holds(self, keyword: str, argument: Any, value: Any) -> bool:
        try:
            self._deadline.check()
            if keyword == "pattern":
                return not isinstance(value, str) or self.patterns.search(argument, value)
            return (
                keyword != "x-quote" or not (argument and self._quotes) or self._quotes.take(value)
            )
        except Exception as error:
            self.trouble = error
            return False


_check: ContextVar[_Check] = ContextVar("check")


class _Keyword:
    def __init__(self, parent: Any, argument: Any, path: list[Any]) -> None:
        self._name, self._argument = path[-1], argument

    def validate(self, value: Any) -> None:
        if not _check.get().holds(self._name, self._argument, value):
            raise ValueError


class _Checker:
    def __init__(self, source: str) -> None:
        self._flat = flat = FlatSchema(json.loads(source))
        self.chain = flat.longest_chain()
        needs_keys = any("patternProperties" in each for each in flat.subschemas)
        self.validator = None if needs_keys else self.compile(set(), None)

    def compile(self, keys: set[str], patterns: Patterns | None) -> jsonschema_rs.Validator:
        def definition(at: int, subschema: Subschema) -> Subschema:
            linked = with_held(subschema, lambda inner: {"$ref": f"#/$defs/{inner}"})
            if patterns and "patternProperties" in linked:
                linked["properties"] = _matched(linked, keys, patterns)
                del linked["patternProperties"]
            # The library cannot be stopped, and references can multiply its work.
            timed = {"if": {"in-time": True}, "then": linked, "else": False}
            return timed if at in self._flat.referred else linked

        definitions = {
            str(at): definition(at, each) for at, each in enumerate(self._flat.subschemas)
        }
        return jsonschema_rs.Draft202012Validator(
            {"$ref": "#/$defs/0", "$defs": definitions},
            formats=_FORMATS,
            validate_formats=True,
            keywords=dict.fromkeys(("in-time", "pattern", "x-quote"), _Keyword),
            offline=True,
        )


_kept_checker = lru_cache(maxsize=256)(_Checker)


def _matched(subschema: Subschema, keys: set[str], patterns: Patterns) -> Subschema:
    """`patternProperties` as `properties` for these keys, since the library's patterns differ."""
    properties = {key: [inner] for key, inner in subschema.get("properties", {}).items()}
    for pattern, inner in subschema["patternProperties"].items():
        for key in (key for key in keys if patterns.search(pattern, key)):
            properties.setdefault(key, []).append(inner)
    return {key: {"allOf": each} for key, each in properties.items()}
