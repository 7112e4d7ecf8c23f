"""Makes whole and streamed replies from the one stream of events, with their token counts."""

import time
import uuid
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import BaseModel

from logitgate.api.transport import ReplyModel, optional
from logitgate.core.generation import Delta, Event, Finish, FinishReason, TracedToken, Value
from logitgate.pipeline.pipeline import Run
from logitgate_grammar import Quote, Vocabulary

ChoiceT = TypeVar("ChoiceT", bound=BaseModel)


class InputDetails(ReplyModel):
    cached_tokens: int
    """How many of the input's tokens came from the prefix cache."""
    cache_write_tokens: int = 0
    """Always 0. OpenAI's SDK requires this count, but writes are free here."""


class OutputDetails(ReplyModel):
    reasoning_tokens: int
    """How many of the output's tokens were thinking."""


class ResponseUsage(ReplyModel):
    input_tokens: int
    """The prompt's length in tokens, images included. A decision counts each prompt once."""
    input_tokens_details: InputDetails
    """How much of the input was cached."""
    output_tokens: int
    """The tokens written, without the end token. In a decision, the option tokens scored."""
    output_tokens_details: OutputDetails
    """How much of the output was thinking."""
    total_tokens: int
    """The sum of `input_tokens` and `output_tokens`."""

    @classmethod
    def of(cls, read: int, cached: int, written: int, reasoning: int = 0) -> Self:
        return cls(
            input_tokens=read,
            input_tokens_details=InputDetails(cached_tokens=cached),
            output_tokens=written,
            output_tokens_details=OutputDetails(reasoning_tokens=reasoning),
            total_tokens=read + written,
        )


class PromptDetails(ReplyModel):
    cached_tokens: int
    """How many of the prompt's tokens came from the prefix cache."""


class Usage(ReplyModel):
    prompt_tokens: int
    """The length of the prompt in tokens, with its images and what the server added."""
    completion_tokens: int
    """The tokens of all choices, with thinking and forced text, but without end tokens."""
    total_tokens: int
    """The sum of `prompt_tokens` and `completion_tokens`."""
    prompt_tokens_details: PromptDetails
    """How much of the prompt was cached."""
    completion_tokens_details: OutputDetails
    """How much of the completion was thinking."""


class QuotedSpan(ReplyModel):
    """A value is the text of that message from `start` to `end`, in code points."""

    message: int
    """The index of the quoted message, or item of `input`. A raw prompt is 0."""
    start: int
    """Where the quote begins in that message's text, in code points from 0."""
    end: int
    """The offset just after the quote's last code point."""

    @classmethod
    def of(cls, quote: Quote) -> Self:
        return cls(message=quote.passage, start=quote.start, end=quote.end)


class StreamedValue(ReplyModel):
    pointer: str
    """Where the value stands in the answer, the slot or the call's arguments. The whole is `""`."""
    value: Any
    """The value, which will not change. An array or an object comes after all that it holds."""
    slot: str | None = optional()
    """The name of the template's slot that it is in, if any."""
    tool_call: int | None = optional()
    """The index of the call whose arguments it is in, if any."""
    confidence: float | None = optional()
    """If asked for, the model's probability for a value that holds no others."""
    quote: QuotedSpan | None = optional()
    """Where an `x-quote` value stands in the messages."""
    overruled: dict[str, Any] | None = optional()
    """What the model `wanted` here and the `keyword` that forbade it, if that happened."""


def streamed_values(values: Sequence[Value]) -> list[StreamedValue] | None:
    def streamed(value: Value) -> StreamedValue:
        quote = value.quote and QuotedSpan.of(value.quote)
        overruled = value.overruled and value.overruled.fields()
        return StreamedValue(**vars(value) | {"quote": quote, "overruled": overruled})

    return list(map(streamed, values)) or None


class Reply(ReplyModel, Generic[ChoiceT]):
    """A whole reply, or one chunk of a stream."""

    id: str
    """Unique to the reply, and the same in all chunks of a stream."""
    object: str
    """`chat.completion`, `chat.completion.chunk` or `text_completion`."""
    created: int
    """When the reply was begun, in seconds since 1970."""
    model: str
    """The model or adapter that answered, whatever name the request gave."""
    choices: list[ChoiceT]
    """The answers, `n` for each prompt. A chunk has a piece of one."""
    usage: Usage | None = None
    """The token counts. A stream has them only in a last chunk, with `include_usage`."""
    warnings: list[str] | None = None
    """What the server repaired or left out, if anything. A stream's first chunk has them."""
    values: list[StreamedValue] | None = optional()
    """In a stream with `include_values`, those that this chunk's choice has just completed."""


_AnyReply = Reply[Any]
"""Made once: pydantic forgets such a class when nothing holds it, and is slow to make it again."""


class Findings(ReplyModel):
    """What every endpoint adds at the end of an answer."""

    closed_at: str | int | None = None
    """Where the server began to close the answer at its token limit: a JSON Pointer, or else a
    character offset. It is null if the answer ended by itself or was cut off."""
    slots: dict[str, Any] | None = optional()
    """With a `template`, each slot's value by name: text, or parsed JSON under a schema."""
    limited: list[str] | None = optional()
    """The slots, or `reasoning`, that a token limit of their own ended, if any."""
    overruled: list[dict[str, Any]] | None = optional()
    """The values, if any, where the constraint forbade what the model most wanted, so that they may
    be wrong. Each has a `pointer`, a `keyword` and the text `wanted`."""
    confidence: dict[str, float] | None = optional()
    """If asked for, the model's probability for each value, by its JSON Pointer."""
    quotes: dict[str, QuotedSpan] | None = optional()
    """Where each `x-quote` string stands in the messages, by its JSON Pointer."""


class Ending(Findings):
    """What each endpoint's choices have in common."""

    index: int
    """Which of the answers this is, counted from 0."""
    finish_reason: FinishReason | Literal["function_call"] | None = None
    """`length` if the token limit closed or cut off the answer (unless `on_length` is `accept`),
    `tool_calls` or `function_call` after a call, and otherwise `stop`."""
    tokens: list[TracedToken] | None = optional()
    """With `trace`, the tokens of the content, and who chose each."""

    @staticmethod
    def of(finish: Finish) -> dict[str, Any]:
        return {"index": finish.index, "finish_reason": finish.reason, **findings(finish)}


def findings(finish: Finish) -> dict[str, Any]:
    return {
        "closed_at": finish.closed_at,
        "slots": finish.slots,
        "limited": list(finish.limited) or None,
        "overruled": [each.fields() for each in finish.overruled] or None,
        "confidence": finish.confidence,
        "quotes": finish.quotes
        and {pointer: QuotedSpan.of(quote) for pointer, quote in finish.quotes.items()},
    }


@dataclass
class Dialect:
    """How an endpoint spells its choices."""

    id_prefix: ClassVar[str]
    whole_object: ClassVar[str]
    chunk_object: ClassVar[str]

    vocabulary: Vocabulary
    with_logprobs: bool
    with_trace: bool

    def whole(self, deltas: Sequence[Delta], finish: Finish) -> BaseModel:
        raise NotImplementedError

    def first_chunk(self, index: int) -> BaseModel | None:
        return None

    def chunk(self, event: Event) -> BaseModel:
        raise NotImplementedError

    def traced(self, deltas: Iterable[Delta] = ()) -> list[TracedToken] | None:
        return [token for delta in deltas for token in delta.trace] if self.with_trace else None


class ChoicesWriter:
    def __init__(self, run: Run, dialect: Dialect) -> None:
        self._run = run
        self._dialect = dialect
        self._head = {
            "id": f"{dialect.id_prefix}-{uuid.uuid4().hex}",
            "created": int(time.time()),
            "model": run.model,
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
        return self._reply(self._dialect.whole_object, choices, usage=self._usage())

    async def chunks(self, include_usage: bool) -> AsyncGenerator[BaseModel, None]:
        kind = self._dialect.chunk_object
        async with aclosing(self._run.events) as events:
            # The SDK needs choices to first appear in index order.
            for first in filter(None, map(self._dialect.first_chunk, range(self._run.choices))):
                yield self._reply(kind, [first])
            async for event in events:
                if isinstance(event, Finish):
                    self._finishes[event.index] = event
                values = streamed_values(event.values) if isinstance(event, Delta) else None
                yield self._reply(kind, [self._dialect.chunk(event)], values=values)
        if include_usage:
            yield self._reply(kind, [], usage=self._usage())

    def _reply(self, kind: str, choices: Iterable[BaseModel], **more: Any) -> BaseModel:
        warnings, self._unsent_warnings = self._unsent_warnings or None, []
        return _AnyReply(
            **self._head, object=kind, choices=list(choices), warnings=warnings, **more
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
            completion_tokens_details=OutputDetails(reasoning_tokens=reasoning),
        )
