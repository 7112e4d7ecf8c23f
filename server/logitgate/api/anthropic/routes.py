"""POST /v1/messages and /v1/messages/count_tokens."""

import asyncio

from fastapi import APIRouter, Request, Response
from starlette.types import Send

from logitgate.api.anthropic.replies import MessageBody, MessageWriter
from logitgate.api.anthropic.requests import MessagesRequest
from logitgate.api.dependencies import ParsedRoute, PipelineDep
from logitgate.api.errors import AnthropicError, ErrorReply
from logitgate.api.openai.routes import start_conversation
from logitgate.api.openai.translation import prompt_of
from logitgate.api.transport import EventStream, ReplyModel, whole_reply
from logitgate.core.tasks import first_of

router = APIRouter(
    route_class=ParsedRoute,
    responses={"4XX": {"model": AnthropicError}, "5XX": {"model": AnthropicError}},
)

PING_SECONDS = 5
_PING = b'event: ping\ndata: {"type": "ping"}\n\n'


class TokenCount(ReplyModel):
    input_tokens: int
    """The length of the request's prompt, with its tools and images."""


class _PingingStream(EventStream):
    """Agents give up on a stream that is silent, as it is in a queue, a prefill or a long call."""

    async def stream_response(self, send: Send) -> None:
        async def ping() -> None:
            while True:
                await asyncio.sleep(PING_SECONDS)
                await send({"type": "http.response.body", "body": _PING, "more_body": True})

        await first_of(super().stream_response(send), ping())


@router.post("/v1/messages", response_model=MessageBody)
async def create_message(
    request: MessagesRequest, http: Request, pipeline: PipelineDep
) -> Response:
    """Answer a conversation in Anthropic's form, whole or as server-sent events."""
    _, run = await start_conversation(request, http, pipeline, "messages")
    writer = MessageWriter(run, bool(request.thinking and request.thinking.display == "omitted"))
    if request.stream:
        return _PingingStream(writer.events(), pipeline.metrics, _failure, last_line="")
    return whole_reply(await writer.whole())


@router.post("/v1/messages/count_tokens")
async def count_tokens(request: MessagesRequest, pipeline: PipelineDep) -> TokenCount:
    """Count the tokens of the prompt that a request for a message would have."""
    return TokenCount(input_tokens=len(await prompt_of(request, pipeline)))


def _failure(status: int, reply: ErrorReply) -> list[AnthropicError]:
    return [AnthropicError.of(status, reply)]
