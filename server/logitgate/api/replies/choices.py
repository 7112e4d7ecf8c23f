"""Makes whole and streamed replies from the one stream of events."""

import time
import uuid
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from typing import Any, Generic, Literal, Protocol, TypeVar

from pydantic import BaseModel, Field

from logitgate.generation import Delta, Event, Finish, FinishReason, TracedToken
from logitgate.pipeline import Run

ChoiceT = TypeVar("ChoiceT", bound=BaseModel)


def optional() -> Any:
    """A field that is left out of a reply while it is None."""
    return Field(None, exclude_if=lambda value: value is None)


class CompletionDetails(BaseModel):
    reasoning_tokens: int


class PromptDetails(BaseModel):
    cached_tokens: int


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int
    prompt_tokens_details: PromptDetails
    completion_tokens_details: CompletionDetails


class Reply(BaseModel, Generic[ChoiceT]):
    """A whole reply, or one chunk of a stream."""

    id: str
    object: str
    created: int
    model: str
    choices: list[ChoiceT]
    usage: Usage | None = None
    warnings: list[str] | None = None


class QuotedSpan(BaseModel):
    """A value is the text of that message from `start` to `end`, in code points."""

    message: int
    start: int
    end: int


class Ending(BaseModel):
    """What each endpoint's choices have in common."""

    index: int
    finish_reason: FinishReason | Literal["function_call"] | None = None
    closed_at: str | int | None = None
    slots: dict[str, Any] | None = optional()
    limited: list[str] | None = optional()
    overruled: list[dict[str, Any]] | None = optional()
    confidence: dict[str, float] | None = optional()
    quotes: dict[str, QuotedSpan] | None = optional()
    tokens: list[TracedToken] | None = optional()

    @staticmethod
    def of(finish: Finish) -> dict[str, Any]:
        return {"index": finish.index, "finish_reason": finish.reason, **findings(finish)}


def findings(finish: Finish) -> dict[str, Any]:
    """What every endpoint adds to OpenAI's fields at the end of an answer."""
    return {
        "closed_at": finish.closed_at,
        "slots": finish.slots,
        "limited": list(finish.limited) or None,
        "overruled": [each.fields() for each in finish.overruled] or None,
        "confidence": finish.confidence,
        "quotes": finish.quotes
        and {
            pointer: QuotedSpan(message=passage, start=start, end=end)
            for pointer, (passage, start, end) in finish.quotes.items()
        },
    }


def traced(deltas: Iterable[Delta], is_asked: bool) -> list[TracedToken] | None:
    return [token for delta in deltas for token in delta.trace] if is_asked else None


class Dialect(Protocol):
    """How an endpoint spells its choices."""

    id_prefix: str
    whole_object: str
    chunk_object: str

    def whole(self, deltas: Sequence[Delta], finish: Finish) -> BaseModel: ...

    def opening(self, index: int) -> BaseModel | None: ...

    def chunk(self, event: Event) -> BaseModel: ...


class ChoicesWriter:
    def __init__(self, run: Run, dialect: Dialect, model: str) -> None:
        self._run = run
        self._dialect = dialect
        self._head = {
            "id": f"{dialect.id_prefix}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": model,
        }
        self._unsent_warnings = list(run.warnings)
        self._finishes: dict[int, Finish] = {}

    async def whole(self) -> BaseModel:
        deltas: list[list[Delta]] = [[] for _ in range(self._run.choices)]
        async with aclosing(self._run.events) as events:
            async for event in events:
                if isinstance(event, Delta):
                    deltas[event.index].append(event)
                else:
                    self._finishes[event.index] = event
        choices = (
            self._dialect.whole(pieces, self._finishes[index])
            for index, pieces in enumerate(deltas)
        )
        return self._reply(self._dialect.whole_object, choices, self._usage())

    async def chunks(self, include_usage: bool) -> AsyncGenerator[BaseModel, None]:
        kind = self._dialect.chunk_object
        async with aclosing(self._run.events) as events:
            # The SDK needs choices to first appear in index order.
            for opening in filter(None, map(self._dialect.opening, range(self._run.choices))):
                yield self._reply(kind, [opening])
            async for event in events:
                if isinstance(event, Finish):
                    self._finishes[event.index] = event
                yield self._reply(kind, [self._dialect.chunk(event)])
        if include_usage:
            yield self._reply(kind, [], self._usage())

    def _reply(
        self, kind: str, choices: Iterable[BaseModel], usage: Usage | None = None
    ) -> BaseModel:
        warnings, self._unsent_warnings = self._unsent_warnings or None, []
        return Reply[Any](
            **self._head, object=kind, choices=list(choices), usage=usage, warnings=warnings
        )

    def _usage(self) -> Usage:
        prompt = self._run.prompt_tokens
        completion = sum(finish.tokens for finish in self._finishes.values())
        reasoning = sum(finish.reasoning_tokens for finish in self._finishes.values())
        cached = sum(finish.cached_tokens for finish in self._finishes.values())
        return Usage(
            prompt_tokens=prompt,
            completion_tokens=completion,
            total_tokens=prompt + completion,
            prompt_tokens_details=PromptDetails(cached_tokens=cached),
            completion_tokens_details=CompletionDetails(reasoning_tokens=reasoning),
        )
