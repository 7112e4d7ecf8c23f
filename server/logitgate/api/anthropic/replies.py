"""The events of a message. A whole reply is the message that they build."""

import json
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from logitgate.api.anthropic.requests import signature_of
from logitgate.api.openai.replies.choices import Findings, StreamedValue, findings, streamed_values
from logitgate.api.transport import ReplyModel, optional
from logitgate.core.generation import Call, Delta, Finish, Value
from logitgate.pipeline.pipeline import Run

Fields = dict[str, Any]
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}


class MessageUsage(ReplyModel):
    input_tokens: int
    """The prompt's tokens that were not in the prefix cache. A stream's first event has all."""
    cache_read_input_tokens: int = 0
    """The prompt's tokens that came from the prefix cache."""
    cache_creation_input_tokens: int = 0
    """Always 0, since every prompt is cached at no cost."""
    output_tokens: int = 0
    """The tokens written, with thinking, and without the end token."""
    output_tokens_details: dict[str, int] | None = None
    """How many of those were `thinking_tokens`."""


class MessageBody(Findings):
    id: str
    """Unique to the message."""
    type: Literal["message"] = "message"
    """Tells a message from an error."""
    role: Literal["assistant"] = "assistant"
    """Always `assistant`, so that the message can be sent back in `messages`."""
    model: str
    """The model or adapter that answered, whatever name the request gave."""
    content: list[Fields] = Field([])
    """What the model wrote, as `thinking`, `text` and `tool_use` blocks."""
    stop_reason: str | None = None
    """`max_tokens` if the token limit closed or cut off the answer (unless `on_length` is
    `accept`), and otherwise `end_turn`, `stop_sequence` or `tool_use`."""
    stop_sequence: str | None = None
    """The one of `stop_sequences` that ended the answer, if any did."""
    usage: MessageUsage
    """The token counts."""
    warnings: list[str] | None = optional()
    """What the server repaired or left out, if anything."""


class MessageEvent(ReplyModel):
    model_config = ConfigDict(extra="allow")

    type: str
    values: list[StreamedValue] | None = optional()


class MessageWriter:
    """It holds a call back until it is whole, since the SDK would parse a part of one."""

    def __init__(self, run: Run, omits_thinking: bool) -> None:
        self._run = run
        self._omits_thinking = omits_thinking
        self._message = MessageBody(
            id=f"msg_{uuid.uuid4().hex}",
            model=run.model,
            usage=MessageUsage(input_tokens=run.prompt_tokens),
            warnings=list(run.warnings) or None,
        )
        self._blocks: list[Fields] = []
        self._open: list[Delta] = []

    async def whole(self) -> MessageBody:
        async with aclosing(self.events()) as events:
            async for _ in events:
                pass
        return self._message

    async def events(self) -> AsyncGenerator[BaseModel, None]:
        async with aclosing(self._run.events) as events:
            yield MessageEvent(type="message_start", message=self._message)
            async for event in events:
                for each in self._add(event) if isinstance(event, Delta) else self._finish(event):
                    yield each

    def _add(self, delta: Delta) -> Iterator[MessageEvent]:
        if self._open and self._open[0].channel != delta.channel:
            yield from self._close()
        is_first = not self._open
        self._open.append(delta)
        if delta.channel == "content":
            yield from [self._start(type="text", text="")] * is_first
            yield self._delta(delta.values, type="text_delta", text=delta.text)
        elif delta.channel == "reasoning":
            yield from [self._start(type="thinking", thinking="", signature="")] * is_first
            if not self._omits_thinking:
                yield self._delta(type="thinking_delta", thinking=delta.text)

    def _close(self) -> Iterator[MessageEvent]:
        deltas, self._open = self._open, []
        channel, text = deltas[0].channel, "".join(delta.text for delta in deltas)
        block: Fields = {"type": "text", "text": text}
        if isinstance(channel, Call):
            block = {"type": "tool_use", "id": channel.id, "name": channel.name}
            yield self._start(**block, input={})
            values = tuple(value for delta in deltas for value in delta.values)
            yield self._delta(values, type="input_json_delta", partial_json=text)
            block["input"] = json.loads(text)
        elif channel == "reasoning":
            signature = signature_of(text, self._omits_thinking)
            yield self._delta(type="signature_delta", signature=signature)
            shown = "" if self._omits_thinking else text
            block = {"type": "thinking", "thinking": shown, "signature": signature}
        yield MessageEvent(type="content_block_stop", index=len(self._blocks))
        self._blocks.append(block)

    def _finish(self, finish: Finish) -> Iterator[MessageEvent]:
        channel = self._open[0].channel if self._open else None
        if channel and not (isinstance(channel, Call) and channel.number >= finish.calls):
            yield from self._close()
        if not self._blocks:  # programs read the first block
            self._open = []
            yield from self._add(Delta(finish.index, ""))
            yield from self._close()
        is_stopped = finish.reason == "stop" and finish.stop_string
        ending = {
            "stop_reason": "stop_sequence" if is_stopped else _STOP_REASONS[finish.reason],
            "stop_sequence": is_stopped or None,
        }
        found, usage = findings(finish), self._usage(finish)
        update = ending | found | {"content": self._blocks, "usage": usage}
        self._message = self._message.model_copy(update=update)
        yield MessageEvent(
            type="message_delta", delta=ending, usage=usage, **Findings(**found).model_dump()
        )
        yield MessageEvent(type="message_stop")

    def _usage(self, finish: Finish) -> MessageUsage:
        return MessageUsage(
            input_tokens=self._run.prompt_tokens - finish.cached_tokens,
            cache_read_input_tokens=finish.cached_tokens,
            output_tokens=finish.tokens,
            output_tokens_details={"thinking_tokens": finish.reasoning_tokens},
        )

    def _start(self, **block: Any) -> MessageEvent:
        return MessageEvent(
            type="content_block_start", index=len(self._blocks), content_block=block
        )

    def _delta(self, values: tuple[Value, ...] = (), **delta: Any) -> MessageEvent:
        index, streamed = len(self._blocks), streamed_values(values)
        return MessageEvent(type="content_block_delta", index=index, delta=delta, values=streamed)
