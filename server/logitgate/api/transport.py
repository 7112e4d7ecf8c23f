"""What all replies have in common, and how they are sent: as server-sent events, or whole."""

import json
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import PydanticSerializationError
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from logitgate.api.errors import ErrorReply, report
from logitgate.core.metrics import Metrics

Failure = Callable[[int, ErrorReply], Iterable[BaseModel]]
"""Makes the last events of a stream that has failed, from the error's status and body."""


class ReplyModel(BaseModel):
    """The docstring of each field describes it in /openapi.json."""

    model_config = ConfigDict(use_attribute_docstrings=True)


def optional() -> Any:
    """A field that is left out of a reply while it is None."""
    return Field(None, exclude_if=lambda value: value is None)


class EventStream(StreamingResponse):
    def __init__(
        self,
        chunks: AsyncGenerator[BaseModel, None],
        metrics: Metrics,
        failure: Failure = lambda status, reply: [reply],
        last_line: str = "data: [DONE]\n\n",
    ) -> None:
        self._lines = _lines(chunks, metrics, failure, last_line)
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(self._lines, headers=headers, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette would leave the generator, and so the engine's slot, to the garbage collector.
        async with aclosing(self._lines):
            await self.stream_response(send)


def to_json(reply: BaseModel) -> str:
    try:
        return reply.model_dump_json()
    except PydanticSerializationError:  # it echoes a schema that is nested over 255 deep
        return json.dumps(reply.model_dump(), ensure_ascii=False)


def whole_reply(reply: BaseModel) -> Response:
    return Response(to_json(reply), media_type="application/json")


async def _lines(
    chunks: AsyncGenerator[BaseModel, None], metrics: Metrics, failure: Failure, last_line: str
) -> AsyncGenerator[str, None]:
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield _line(chunk)
    except Exception as error:  # the status has been sent, so the stream must say it
        yield "".join(map(_line, failure(*report(error, metrics))))
    yield last_line


def _line(chunk: BaseModel) -> str:
    name = f"event: {kind}\n" if (kind := getattr(chunk, "type", None)) else ""
    return f"{name}data: {to_json(chunk)}\n\n"
