"""Counts each finished answer: in the metrics, under its schema's name, and in the access log.

Schema names come from requests, so only so many get series of their own.
"""

import json
import time
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from logitgate.core import logs
from logitgate.core.generation import Finish, Generation, Overruled
from logitgate.core.metrics import Metrics
from logitgate.core.parts import as_json
from logitgate.pipeline.output.overruled import Overrulings
from logitgate_grammar import Outcome

OTHER = "(other)"

_NAME_LENGTH = 64
_VERSIONS = 8
"""Old and new clients overlap during a roll-out, which is one change and not many."""
_IDLE_SECONDS = 3600
_COUNTERS = {
    "answers": "Finished answers",
    "closes": "Answers that the budget closed or cut off",
    "steps": "Decode steps",
    "vetoes": "Sampled tokens that were turned down",
    "values": "Values in JSON answers, not counting those that hold others",
    "empty_values": "Values that are null, blank, [] or {}",
    "overruled": "Answers in which the constraint overruled a value",
    "changes": "Times that the name came with a new schema",
}


class Sighting(NamedTuple):
    """One answer under one constraint."""

    name: str
    version: int
    """A hash of the schema."""
    values: int
    empty_values: int
    overruled: Sequence[str]
    """The keyword of each overruled value."""


@dataclass
class _Known:
    versions: deque[int] = field(default_factory=lambda: deque(maxlen=_VERSIONS))
    used_at: float = 0

    def see(self, version: int) -> bool:
        """Whether that is a change."""
        self.used_at = time.monotonic()
        if version in self.versions:
            return False
        self.versions.append(version)
        return len(self.versions) > 1


class Accounts:
    """Belongs to the event loop's thread."""

    def __init__(self, metrics: Metrics, max_names: int) -> None:
        self._metrics = metrics
        self._max_names = max_names
        self._can_forget = not metrics.is_shared  # a shared series cannot be removed
        self._known: dict[str, _Known] = {}  # the least recently used first
        self._counters = {
            name: metrics.counter(f"schema_{name}", f"{description}, by schema name", "schema")
            for name, description in _COUNTERS.items()
        }

    def add_prompt(self, tokens: int) -> None:
        self._metrics.prompt_tokens.inc(tokens)
        logs.tally(prompt_tokens=tokens)

    def add_answer(self, kind: str, finish: Finish, seconds: float) -> None:
        self._metrics.answers.labels(kind, finish.reason).inc()
        self._metrics.answer_seconds.observe(seconds)
        self._metrics.completion_tokens.inc(finish.tokens)
        logs.note(constraint=kind, finish_reason=finish.reason)
        logs.tally(cached_tokens=finish.cached_tokens)

    def add_outcome(self, outcome: Outcome, finish: Finish, sightings: Iterable[Sighting]) -> None:
        is_closed = finish.closed_at is not None and not outcome.truncated
        self._metrics.budget_closes.inc(is_closed)
        self._metrics.jumped_tokens.inc(outcome.jumped)
        self._metrics.vetoes.inc(outcome.vetoes)
        self._metrics.steps.inc(outcome.steps)
        if outcome.steps:
            self._metrics.step_seconds.observe(outcome.seconds / outcome.steps)
        for sighting in sightings:
            self._add_sighting(sighting, outcome, met_budget=is_closed or outcome.truncated)

    def add_refusal(self, sightings: Iterable[Sighting]) -> None:
        """An answer that failed for an overruled value is drift all the same."""
        for sighting in sightings:
            self._add_sighting(sighting, Outcome(), met_budget=False)

    def _add_sighting(self, sighting: Sighting, outcome: Outcome, met_budget: bool) -> None:
        label = _label(sighting.name)
        known = self._known.pop(label, None) or self._admit(label)
        if known is not None:
            self._known[label] = known
        amounts = {
            "answers": 1,
            "closes": met_budget,
            "steps": outcome.steps,
            "vetoes": outcome.vetoes,
            "values": sighting.values,
            "empty_values": sighting.empty_values,
            "overruled": bool(sighting.overruled),
            "changes": known is not None and known.see(sighting.version),
        }
        for name, amount in amounts.items():
            self._counters[name].labels(OTHER if known is None else label).inc(amount)
        for keyword in sighting.overruled:
            self._metrics.overruled_values.labels(keyword).inc()

    def _admit(self, label: str) -> _Known | None:
        has_room = len(self._known) < self._max_names or (self._can_forget and self._forget_idle())
        return _Known() if has_room else None

    def _forget_idle(self) -> bool:
        label = next(iter(self._known), None)
        if label is None or time.monotonic() - self._known[label].used_at < _IDLE_SECONDS:
            return False
        del self._known[label]
        for counter in self._counters.values():
            counter.remove(label)
        return True


def count_values(texts: Iterable[str]) -> tuple[int, int]:
    """How many values some JSON texts end in, and how many of those are empty."""
    stack: list[Any] = []
    with suppress(RecursionError):  # a statistic is no reason to fail an answer
        stack += map(json.loads, texts)
    values = empty = 0
    while stack:
        value = stack.pop()
        if value and isinstance(value, dict | list):
            stack += value.values() if isinstance(value, dict) else value
        else:
            values += 1
            empty += not value.strip() if isinstance(value, str) else value in (None, [], {})
    return values, empty


def _label(name: str) -> str:
    return "".join(char if char.isprintable() else "\ufffd" for char in name[:_NAME_LENGTH])


def sightings(
    generation: Generation, documents: list[tuple[str, Any, str]], overrulings: Overrulings
) -> list[Sighting]:
    """The constraints that an answer was written under. It takes time for large ones."""
    tools, overruled = overrulings.tools, overrulings.found

    def sighting(name: str, schema: Any, tool: str | None = None) -> Sighting:
        counts = count_values(text for _, used, text in documents if used is schema)
        keywords = [each.keyword for each in overruled if _tool_of(each, tools) == tool]
        return Sighting(name, hash(json.dumps(schema)), *counts, keywords)

    parts = list(generation.parts.by_name.values()) if generation.parts else []
    if tools:
        called = (p for p in parts if p.role == "arguments" and p.label in tools)
        return [sighting(f"tool:{p.label}", p.json and p.json.schema, p.label) for p in called]
    if (field := generation.params.constraint) in (None, "tools"):
        return []
    contents = (part.json for part in parts if part.role == "content")
    source = next(contents, None) if parts else as_json(generation.source)
    schema = source and source.schema
    title = schema.get("title") if isinstance(schema, dict) else None
    if isinstance(name := generation.schema_name or title, str):
        return [sighting(name, schema)]
    return [sighting(f"({field})", schema)._replace(version=0)]  # many share it, and never change


def _tool_of(overruled: Overruled, tools: Sequence[str]) -> str | None:
    return None if overruled.tool_call is None or not tools else tools[overruled.tool_call]
