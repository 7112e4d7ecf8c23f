"""Counts each finished answer: in the metrics, under its schema's name, and in the access log."""

import json
from collections.abc import Iterable
from typing import Any

from logitgate.generation import Finish, Generation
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
        logs.tally(completion_tokens=finish.tokens)

    def add_outcome(self, outcome: Outcome, finish: Finish, sightings: Iterable[Sighting]) -> None:
        is_closed = finish.closed_at is not None and not outcome.truncated
        self._metrics.budget_closes.inc(is_closed)
        self._metrics.jumped_tokens.inc(outcome.jumped)
        self._metrics.vetoes.inc(outcome.vetoes)
        self._metrics.steps.inc(outcome.steps)
        if outcome.steps:
            self._metrics.step_seconds.observe(outcome.seconds / outcome.steps)
        for sighting in sightings:
            self._drift.add(sighting, outcome, met_budget=is_closed or outcome.truncated)


def sightings(
    generation: Generation, texts: list[tuple[Any, str]], tools: set[str]
) -> list[Sighting]:
    """The named schemas that an answer was written under. It takes time for large ones."""

    def sighting(name: str, schema: Any) -> Sighting:
        written = [text for used, text in texts if used is schema]
        return Sighting(name, hash(json.dumps(schema)), *count_values(written))

    parts = list(generation.parts.by_name.values()) if generation.parts else []
    if tools:
        called = (p for p in parts if p.role == "arguments" and p.label in tools)
        return [sighting(f"tool:{p.label}", p.json and p.json.schema) for p in called]
    if generation.schema_name is None:
        return []
    contents = (part.json for part in parts if part.role == "content")
    source = next(contents, None) if parts else as_json(generation.source)
    return [sighting(generation.schema_name, source and source.schema)]
