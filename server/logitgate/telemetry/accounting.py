"""Counts each finished answer: in the metrics, under its schema's name, and in the access log."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from logitgate.generation import Finish, Generation, Overruled
from logitgate.parts import as_json
from logitgate.telemetry import logs
from logitgate.telemetry.drift import Drift, Sighting, count_values
from logitgate.telemetry.metrics import Metrics
from logitgate_grammar import Outcome


class Accounts:
    def __init__(self, metrics: Metrics, max_schema_names: int) -> None:
        self._metrics = metrics
        self._drift = Drift(metrics, max_schema_names)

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
        self._add_sightings(sightings, outcome, met_budget=is_closed or outcome.truncated)

    def add_refusal(self, sightings: Iterable[Sighting]) -> None:
        """An answer that failed for an overruled value is drift all the same."""
        self._add_sightings(sightings, Outcome(), met_budget=False)

    def _add_sightings(self, seen: Iterable[Sighting], outcome: Outcome, met_budget: bool) -> None:
        for sighting in seen:
            self._drift.add(sighting, outcome, met_budget)
            for keyword in sighting.overruled:
                self._metrics.overruled_values.labels(keyword).inc()


def sightings(
    generation: Generation,
    texts: list[tuple[Any, str]],
    tools: Sequence[str],
    overruled: Sequence[Overruled],
) -> list[Sighting]:
    """The constraints that an answer was written under. It takes time for large ones."""

    def sighting(name: str, schema: Any, tool: str | None = None) -> Sighting:
        counts = count_values(text for used, text in texts if used is schema)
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
