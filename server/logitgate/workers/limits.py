"""The limits on a constraint's size, and on the time and memory that a process may give it.

Time is the processor's, so a busy machine trips none.
"""

import json
import multiprocessing
import resource
import signal
from collections.abc import Callable, Iterator, Sized
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar

import psutil

from logitgate.settings import Limits
from logitgate_grammar import (
    Alternatives,
    Choice,
    Concatenation,
    ConstraintError,
    Gbnf,
    JsonSchema,
    LarkGrammar,
    Named,
    Regex,
    Repetition,
    Source,
    SqlQuery,
)
from logitgate_grammar.notations.lark.schemas import inline_schemas, locating
from logitgate_grammar.pointers import json_pointer
from logitgate_grammar.sources import BareJson, TaggedJson

T = TypeVar("T")

TIMED_OUT = -signal.SIGVTALRM
CRASHED = -signal.SIGABRT, -signal.SIGBUS, -signal.SIGILL, -signal.SIGSEGV
"""Exit statuses. Native code dies without a word at the cap on memory."""
_BY_NAME = {
    "$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties",
}  # fmt: skip
_DATA = {"const", "default", "enum", "examples"}


class Overrun(BaseException):
    """No Exception, so that nothing on its way takes it for a fault of its own."""


def fork(work: Callable[[], None]) -> BaseProcess:
    (process := multiprocessing.get_context("fork").Process(target=work)).start()
    return process


def cap_memory(more_bytes: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    cap = psutil.Process().memory_info().vms + more_bytes
    with suppress(ValueError):  # a lower one is already in force
        resource.setrlimit(resource.RLIMIT_AS, (cap, cap))


def die_after(seconds: float) -> None:
    """Even within native code. With 0, it lives on."""
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)


def within(seconds: float | None, work: Callable[[], T]) -> T:
    """Overrun can be raised at any point of the work, so nothing that it was making may be kept."""
    is_over = False

    def interrupt(*_: object) -> None:
        if not is_over:
            raise Overrun

    if seconds is None:
        return work()
    signal.signal(signal.SIGPROF, interrupt)
    signal.setitimer(signal.ITIMER_PROF, seconds, seconds)  # again, if a finaliser swallows it
    try:
        return work()
    finally:
        is_over = True
        signal.setitimer(signal.ITIMER_PROF, 0)


class LimitError(ConstraintError):
    """A constraint is larger or costlier than this server is set to take."""


def time_error(limits: Limits) -> LimitError:
    return _overrun(f"{limits.max_compile_seconds:g} seconds (max_compile_seconds)")


def memory_error(limits: Limits) -> LimitError:
    return _overrun(f"{limits.max_compile_mib:,} MiB (max_compile_mib)")


def _overrun(limit: str) -> LimitError:
    return LimitError(f"Compiling it takes more than the limit of {limit}. Simplify it.")


def check_source(source: Source, limits: Limits) -> None:
    """Raises LimitError. It takes time in proportion to the source's size."""
    match source:
        case Concatenation() | Alternatives():
            for inner in source.sources:
                check_source(inner, limits)
        case Repetition() | Named() | TaggedJson() | BareJson():
            check_source(source.source, limits)
        case JsonSchema():
            _check_schema(source.schema, limits)
        case Gbnf() | LarkGrammar():
            _check_grammar(source, limits)
        case SqlQuery():
            _check(limits, "max_grammar_chars", source.tables, "The tables have {:,} characters")
        case Regex():
            _check_pattern(source.pattern, limits)
        case Choice():
            _check(limits, "max_members", source.options, "The choice has {:,} options")


def _check(limits: Limits, name: str, measured: Sized, claim: str, pointer: str = "") -> None:
    if len(measured) > (limit := getattr(limits, name)):
        place = f" at {pointer:.200}" if pointer else ""
        fault = f"{claim.format(len(measured))}{place}, above the limit of {limit:,} ({name})."
        raise LimitError(fault, pointer or None)


def _check_grammar(grammar: Gbnf | LarkGrammar, limits: Limits) -> None:
    _check(limits, "max_grammar_chars", grammar.text, "The grammar has {:,} characters")
    for inline in inline_schemas(grammar.text) if isinstance(grammar, LarkGrammar) else ():
        with locating(inline):
            _check_schema(inline.schema, limits)


def _check_pattern(pattern: str, limits: Limits, pointer: str = "") -> None:
    _check(limits, "max_pattern_chars", pattern, "The pattern has {:,} characters", pointer)


def _check_schema(root: Any, limits: Limits) -> None:
    compact = json.dumps(root, ensure_ascii=False, separators=(",", ":"))
    size = compact.encode(errors="surrogatepass")
    _check(limits, "max_schema_bytes", size, "The schema has {:,} bytes")
    stack = [(root, "", 0)] if isinstance(root, dict) else []
    while stack:
        schema, pointer, depth = stack.pop()
        if depth > limits.max_schema_depth:
            fault = f"The schema is nested more than {limits.max_schema_depth} deep"
            raise LimitError(f"{fault} (max_schema_depth).", pointer)
        _check_keywords(schema, pointer, limits)
        stack += [(child, pointer + step, depth + 1) for step, child in _subschemas(schema)]


def _check_keywords(schema: dict[str, Any], pointer: str, limits: Limits) -> None:
    """Values of the wrong type are left for the compiler to name."""
    if isinstance(values := schema.get("enum"), list):
        _check(limits, "max_members", values, "There are {:,} values", f"{pointer}/enum")
    if isinstance(names := schema.get("properties"), dict):
        _check(limits, "max_members", names, "There are {:,} properties", f"{pointer}/properties")
    if isinstance(pattern := schema.get("pattern"), str):
        _check_pattern(pattern, limits, f"{pointer}/pattern")
    if isinstance(patterns := schema.get("patternProperties"), dict):
        for pattern in patterns:
            _check_pattern(pattern, limits, f"{pointer}/patternProperties")


def _subschemas(schema: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those under unknown keywords too, since a `$ref` can point anywhere."""
    for keyword, value in schema.items():
        if keyword in _DATA or not isinstance(value, dict | list):
            continue
        if isinstance(value, dict) and keyword not in _BY_NAME:
            yield json_pointer(keyword), value
            continue
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if isinstance(child, dict):
                yield json_pointer(keyword, key), child
