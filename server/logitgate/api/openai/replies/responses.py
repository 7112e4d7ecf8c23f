"""The events of a response. A whole reply is the response that the last of them carries.

OpenAI's specification wants each field, if only null.
"""

import itertools
import time
import uuid
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from logitgate.api.errors import ErrorReply
from logitgate.api.openai.replies.choices import (
    Findings,
    ResponseUsage,
    StreamedValue,
    findings,
    streamed_values,
)
from logitgate.api.openai.requests.responses import ResponsesRequest
from logitgate.api.openai.requests.tools import BuiltIn
from logitgate.api.transport import ReplyModel, optional
from logitgate.core.generation import Call, Channel, Delta, Finish, Sampling
from logitgate.pipeline.pipeline import Run

_AS_GIVEN = {"metadata", "parallel_tool_calls", "text", "tool_choice", "truncation"}
_SAMPLING = ("frequency_penalty", "presence_penalty", "temperature", "top_p")
_OF_NO_EFFECT = ("max_tool_calls", "prompt_cache_key", "safety_identifier")
Status = Literal["in_progress", "completed", "incomplete", "failed"]
Fields = dict[str, Any]
Happening = tuple[str, Fields]
"""An event's type, less `response.`, and its fields."""
_OUT_OF_TOKENS = {"reason": "max_output_tokens"}


def repeated_fields(request: ResponsesRequest, sampling: Sampling) -> dict[str, Any]:
    fields = request.model_dump(include=_AS_GIVEN, by_alias=True, exclude_none=True)
    if (format_ := fields["text"]["format"])["type"] == "json_schema":
        fields["text"]["format"] = {"name": "answer", "description": None, "strict": True} | format_
    tools = (tool for tool in request.tools if not isinstance(tool, BuiltIn))
    effort = request.reasoning.effort or request.reasoning_effort
    return {
        **fields,
        **{name: getattr(sampling, name) for name in _SAMPLING},
        **request.model_dump(include=set(_SAMPLING), exclude_none=True),
        **{name: (request.model_extra or {}).get(name) for name in _OF_NO_EFFECT},
        "instructions": request.instructions,
        "max_output_tokens": request.max_output_tokens,
        "reasoning": {"effort": effort, "summary": None},
        "tools": [_flat(tool.model_dump(exclude_none=True)) for tool in tools],
    }


def _flat(tool: dict[str, Any]) -> dict[str, Any]:
    match tool:
        case {"type": "function"}:
            return {"description": None, "parameters": None, "strict": None} | tool
        case {"type": "namespace", "tools": members}:
            return tool | {"tools": list(map(_flat, members))}
        case {"format": {"grammar": grammar}}:
            return tool | {"format": {"type": "grammar", **grammar}}
    return tool


class ResponseBody(Findings):
    """An answer, which also repeats the request's `tools`, `text` and the like."""

    model_config = ConfigDict(extra="allow")

    id: str
    """Unique to the response. Nothing is stored, so it cannot be used to fetch it again."""
    object: Literal["response"] = "response"
    """Tells a response from the API's other objects."""
    created_at: int
    """When the response was begun, in seconds since 1970."""
    completed_at: int | None = None
    """When it ended, in seconds since 1970, or null unless `status` is `completed`."""
    model: str
    """The model or adapter that answered, whatever name the request gave."""
    status: Status = "in_progress"
    """`incomplete` if the token limit closed or cut off the answer (unless `on_length` is
    `accept`). Only a stream has `in_progress` and `failed`."""
    output: list[Fields] = Field([])
    """What the model wrote, in order, as items: reasoning, a message and tool calls."""
    incomplete_details: dict[str, str] | None = None
    """`{"reason": "max_output_tokens"}` if `status` is `incomplete`, and otherwise null."""
    error: dict[str, str] | None = None
    """The `code` and `message` of what made a stream fail, and otherwise null."""
    usage: ResponseUsage | None = None
    """The token counts, which are null until the answer has ended."""
    store: Literal[False] = False
    """Always false, since the server stores nothing."""
    background: Literal[False] = False
    """Always false, since a response is made while its request is open."""
    previous_response_id: None = None
    """Always null, since the server keeps no earlier responses."""
    service_tier: Literal["default"] = "default"
    """Always `default`, since the server has no tiers."""
    top_logprobs: Literal[0] = 0
    """Always 0: only chat and completions have logprobs."""
    warnings: list[str] | None = None
    """What the server repaired or left out, or null if there was nothing."""


class ResponseEvent(ReplyModel):
    model_config = ConfigDict(extra="allow")

    type: str
    sequence_number: int
    response: ResponseBody | None = optional()
    values: list[StreamedValue] | None = optional()


class _Item:
    """One item of the output, while it is written."""

    def __init__(self, channel: Channel, index: int, naming: Fields) -> None:
        """`naming` has a call's name, and its namespace."""
        self.channel = channel
        self._naming = naming
        self._index = index
        self._pieces: list[str] = []
        if isinstance(channel, Call):
            custom = ("ctc", "custom_tool_call_input", "input")
            function = ("fc", "function_call_arguments", "arguments")
            prefix, self._event, self._key = custom if channel.is_custom else function
        else:
            message, reasoning = ("msg", "output_text", "text"), ("rs", "reasoning_text", "text")
            prefix, self._event, self._key = message if channel == "content" else reasoning
        self._id = f"{prefix}_{uuid.uuid4().hex}"

    def open(self) -> Iterator[Happening]:
        yield "output_item.added", {"output_index": self._index, "item": self.body("in_progress")}
        if not isinstance(self.channel, Call):
            yield "content_part.added", self._place | {"part": self._part}

    def add(self, delta: Delta) -> Iterator[Happening]:
        self._pieces.append(delta.text)
        if delta.text or delta.values:
            fields = {"delta": delta.text, "values": streamed_values(delta.values)}
            yield f"{self._event}.delta", self._place | self._logprobs | fields

    def close(self, status: Status) -> Iterator[Happening]:
        name = {"name": self._naming["name"]} if self._naming else {}
        yield f"{self._event}.done", self._place | self._logprobs | name | {self._key: self._text}
        if not isinstance(self.channel, Call):
            yield "content_part.done", self._place | {"part": self._part}
        yield "output_item.done", {"output_index": self._index, "item": self.body(status)}

    def body(self, status: Status) -> Fields:
        item: Fields = {"id": self._id, "status": status}
        if isinstance(call := self.channel, Call):
            kind = "custom_tool_call" if call.is_custom else "function_call"
            item |= {"type": kind, "call_id": call.id, **self._naming}
            return item | {self._key: self._text}
        item["content"] = [] if status == "in_progress" else [self._part]
        if self.channel == "reasoning":
            return item | {"type": "reasoning", "summary": []}
        return item | {"type": "message", "role": "assistant"}

    @property
    def _text(self) -> str:
        return "".join(self._pieces)

    @property
    def _part(self) -> Fields:
        annotations: Fields = {"annotations": []} if self.channel == "content" else {}
        return {"type": self._event, "text": self._text} | annotations | self._logprobs

    @property
    def _place(self) -> Fields:
        place: Fields = {"item_id": self._id, "output_index": self._index}
        return place if isinstance(self.channel, Call) else place | {"content_index": 0}

    @property
    def _logprobs(self) -> Fields:
        return {"logprobs": []} if self.channel == "content" else {}


class ResponseWriter:
    def __init__(self, run: Run, request: ResponsesRequest, sampling: Sampling) -> None:
        self._run = run
        self._namespaced = request.namespaced()
        self._prewarms = request.prompt_cache_options.prewarm
        self._response = ResponseBody(
            id=f"resp_{uuid.uuid4().hex}",
            created_at=int(time.time()),
            model=run.model,
            warnings=list(run.warnings) or None,
            **repeated_fields(request, sampling),
        )
        self._numbers = itertools.count()
        self._output: list[Fields] = []
        self._item: _Item | None = None

    async def whole(self) -> ResponseBody:
        async with aclosing(self.events()) as events:
            async for _ in events:
                pass
        return self._response

    async def events(self) -> AsyncGenerator[BaseModel, None]:
        async with aclosing(self._run.events) as events:
            for kind in ("created", "in_progress"):
                yield self._event(kind, {"response": self._response})
            async for event in events:
                happenings = self._add(event) if isinstance(event, Delta) else self._finish(event)
                for kind, fields in happenings:
                    yield self._event(kind, fields)

    def failure(self, status: int, reply: ErrorReply) -> Iterator[ResponseEvent]:
        """OpenAI's types have an error's fields in the event, and its SDK looks under `error`."""
        error = reply.error
        fields = error.model_dump(include={"code", "message", "param"}) | reply.model_dump()
        yield ResponseEvent(type="error", sequence_number=next(self._numbers), **fields)
        code = "server_error" if error.type == "server_error" else "invalid_prompt"
        cause = {"code": code, "message": error.message}
        ending = {"status": "failed", "output": self._output, "error": cause}
        response = self._response.model_copy(update=ending)
        # As on the other endpoints, a stream's last event has the error.
        yield self._event("failed", {"response": response, **reply.model_dump()})

    def _event(self, kind: str, fields: Fields) -> ResponseEvent:
        return ResponseEvent(type=f"response.{kind}", sequence_number=next(self._numbers), **fields)

    def _add(self, delta: Delta) -> Iterator[Happening]:
        if self._item is None or self._item.channel != delta.channel:
            yield from self._close("completed")
            self._item = _Item(delta.channel, len(self._output), self._naming(delta.channel))
            yield from self._item.open()
        yield from self._item.add(delta)

    def _naming(self, channel: Channel) -> Fields:
        if not isinstance(channel, Call):
            return {}
        return self._namespaced.get(channel.name, {"name": channel.name})

    def _close(self, status: Status) -> Iterator[Happening]:
        if self._item is not None:
            self._output.append(self._item.body(status))
            yield from self._item.close(status)

    def _finish(self, finish: Finish) -> Iterator[Happening]:
        status: Status = "incomplete" if finish.reason == "length" else "completed"
        channel = self._item.channel if self._item else None
        if channel in (None, "reasoning") and status == "completed" and not self._prewarms:
            yield from self._add(Delta(finish.index, ""))  # an empty answer is still a message
        # Clients run a call when its item is done, so one that was cut off is never closed.
        if not (isinstance(channel, Call) and channel.number >= finish.calls):
            is_untouched_call = isinstance(channel, Call) and finish.closed_at is None
            yield from self._close("completed" if is_untouched_call else status)
        ending = {
            "status": status,
            "completed_at": int(time.time()) if status == "completed" else None,
            "output": self._output,
            "incomplete_details": _OUT_OF_TOKENS if status == "incomplete" else None,
            "usage": self._usage(finish),
            **findings(finish),
        }
        self._response = self._response.model_copy(update=ending)
        yield status, {"response": self._response}

    def _usage(self, finish: Finish) -> ResponseUsage:
        counts = finish.cached_tokens, finish.tokens, finish.reasoning_tokens
        return ResponseUsage.of(self._run.prompt_tokens, *counts)
