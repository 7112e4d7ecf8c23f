"""Server-sent events, and noticing a client that has gone."""

import json
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from contextlib import aclosing
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from logitgate.api.errors import ErrorReply, report
from logitgate.flow.tasks import first_of
from logitgate.telemetry.metrics import Metrics

T = TypeVar("T")
Failure = Callable[[ErrorReply], Iterable[BaseModel]]
"""Makes the last events of a stream that has failed."""


class EventStream(StreamingResponse):
    def __init__(
        self,
        chunks: AsyncGenerator[BaseModel, None],
        metrics: Metrics,
        failure: Failure = lambda reply: [reply],
    ) -> None:
        self._lines = _lines(chunks, metrics, failure)
        headers = {"cache-control": "no-cache", "x-accel-buffering": "no"}
        super().__init__(self._lines, headers=headers, media_type="text/event-stream")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Starlette would leave the generator, and so the engine's slot, to the garbage collector.
        async with aclosing(self._lines):
            await unless_disconnected(receive, self.stream_response(send))


def to_json(reply: BaseModel) -> str:
    try:
        return reply.model_dump_json()
    except PydanticSerializationError:  # it echoes a schema that is nested over 255 deep
        return json.dumps(reply.model_dump(), ensure_ascii=False)


async def unless_disconnected(receive: Receive, work: Coroutine[Any, Any, T]) -> T | None:
    """The work's result, or None after cancelling it because the client left."""
    return await first_of(work, _disconnect(receive))


async def whole_reply(receive: Receive, work: Coroutine[Any, Any, BaseModel]) -> Response:
    if (reply := await unless_disconnected(receive, work)) is None:
        return Response(status_code=499)  # for the access log; nobody is listening
    return Response(to_json(reply), media_type="application/json")


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


async def _lines(
    chunks: AsyncGenerator[BaseModel, None], metrics: Metrics, failure: Failure
) -> AsyncGenerator[str, None]:
    try:
        async with aclosing(chunks):
            async for chunk in chunks:
                yield _line(chunk)
    except Exception as error:  # the status has been sent, so the stream must say it
        yield "".join(map(_line, failure(report(error, metrics)[1])))
    yield "data: [DONE]\n\n"


def _line(chunk: BaseModel) -> str:
    name = f"event: {kind}\n" if (kind := getattr(chunk, "type", None)) else ""
    return f"{name}data: {to_json(chunk)}\n\n"
