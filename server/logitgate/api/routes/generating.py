"""The endpoints that generate: chat, completions and Responses."""

import sys
from collections.abc import Coroutine
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from logitgate.api.replies.chat import ChatChoice, ChatDialect
from logitgate.api.replies.choices import ChoicesWriter, Dialect, Reply
from logitgate.api.replies.completions import CompletionChoice, CompletionDialect
from logitgate.api.replies.responses import ResponseBody, ResponseWriter
from logitgate.api.replies.transport import EventStream, to_json, unless_disconnected
from logitgate.api.requests.chat import ChatRequest
from logitgate.api.requests.completions import CompletionRequest
from logitgate.api.requests.generation import GenerationRequest
from logitgate.api.requests.responses import ResponsesRequest
from logitgate.api.routes.dependencies import ParsedRoute, PipelineDep
from logitgate.api.translation import complete, converse
from logitgate.flow.offloading import by_size
from logitgate.pipeline import Pipeline, Run

router = APIRouter(route_class=ParsedRoute)


@router.post("/v1/chat/completions", response_model=Reply[ChatChoice])
async def chat_completion(request: ChatRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Answer a conversation, whole or as server-sent events."""
    generation = await by_size(_size(http, request), converse, request, pipeline, "messages")
    run = await pipeline.start([generation], http.state.ticket)
    dialect = ChatDialect(pipeline.engine.model.vocabulary, request.logprobs, request.trace)
    return await _choices(http, pipeline, request, run, dialect)


@router.post("/v1/completions", response_model=Reply[CompletionChoice])
async def completion(request: CompletionRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Continue raw text, whole or as server-sent events."""
    generations = await by_size(_size(http, request), complete, request, pipeline)
    run = await pipeline.start(generations, http.state.ticket)
    vocabulary = pipeline.engine.model.vocabulary
    dialect = CompletionDialect(vocabulary, request.logprobs is not None, request.trace)
    return await _choices(http, pipeline, request, run, dialect)


@router.post("/v1/responses", response_model=ResponseBody)
async def create_response(
    request: ResponsesRequest, http: Request, pipeline: PipelineDep
) -> Response:
    """Answer a conversation in the Responses form, whole or as server-sent events."""
    generation = await by_size(_size(http, request), converse, request, pipeline, "input")
    run = await pipeline.start([generation], http.state.ticket)
    writer = ResponseWriter(run, pipeline.settings.model_name, request.echo())
    if request.stream:
        return EventStream(writer.events(), pipeline.metrics)
    return await _whole_reply(http, writer.whole())


def _size(http: Request, request: GenerationRequest) -> int:
    """Of what goes into the prompt. A named constraint can be of any size."""
    return sys.maxsize if request.constraint else len(http.state.body)


async def _choices(
    http: Request, pipeline: Pipeline, request: GenerationRequest, run: Run, dialect: Dialect
) -> Response:
    writer = ChoicesWriter(run, dialect, pipeline.settings.model_name)
    if request.stream:
        return EventStream(writer.chunks(request.stream_options.include_usage), pipeline.metrics)
    return await _whole_reply(http, writer.whole())


async def _whole_reply(http: Request, work: Coroutine[Any, Any, BaseModel]) -> Response:
    if (reply := await unless_disconnected(http.receive, work)) is None:
        return Response(status_code=499)  # for the access log; nobody is listening
    return Response(to_json(reply), media_type="application/json")
