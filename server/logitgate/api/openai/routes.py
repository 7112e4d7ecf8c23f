"""OpenAI's endpoints: chat, completions, Responses and decisions."""

import sys

from fastapi import APIRouter, Request, Response

from logitgate.api.dependencies import ParsedRoute, PipelineDep
from logitgate.api.openai.replies.chat import ChatChoice, ChatDialect
from logitgate.api.openai.replies.choices import ChoicesWriter, Dialect, Reply
from logitgate.api.openai.replies.completions import CompletionChoice, CompletionDialect
from logitgate.api.openai.replies.decisions import DecisionBody, decision_body
from logitgate.api.openai.replies.responses import ResponseBody, ResponseWriter
from logitgate.api.openai.requests.chat import ChatRequest
from logitgate.api.openai.requests.completions import CompletionRequest
from logitgate.api.openai.requests.conversation import ConversationRequest
from logitgate.api.openai.requests.decisions import DecisionRequest
from logitgate.api.openai.requests.generation import GenerationRequest
from logitgate.api.openai.requests.responses import ResponsesRequest
from logitgate.api.openai.translation import complete, scheduling_of, translate
from logitgate.api.transport import EventStream, whole_reply
from logitgate.core.generation import Generation
from logitgate.core.tasks import by_size
from logitgate.pipeline.pipeline import Pipeline, Run

router = APIRouter(route_class=ParsedRoute)


@router.post("/v1/chat/completions", response_model=Reply[ChatChoice])
async def chat_completion(request: ChatRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Answer a conversation, whole or as server-sent events."""
    _, run = await start_conversation(request, http, pipeline, "messages")
    vocabulary, is_older = pipeline.engine.model.vocabulary, bool(request.functions)
    dialect = ChatDialect(vocabulary, request.logprobs, request.trace, is_older)
    return await _choices(pipeline, request, run, dialect)


@router.post("/v1/completions", response_model=Reply[CompletionChoice])
async def completion(request: CompletionRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Continue raw text, whole or as server-sent events."""
    ticket = http.state.ticket
    generations = await by_size(_size(http, request), ticket.collect, complete(request, pipeline))
    run = await pipeline.start(generations, ticket)
    vocabulary = pipeline.engine.model.vocabulary
    name_tokens = pipeline.prompter.decode if request.echo else None
    dialect = CompletionDialect(
        vocabulary, request.logprobs is not None, request.trace, name_tokens
    )
    return await _choices(pipeline, request, run, dialect)


@router.post("/v1/responses", response_model=ResponseBody)
async def create_response(
    request: ResponsesRequest, http: Request, pipeline: PipelineDep
) -> Response:
    """Answer a conversation in the Responses form, whole or as server-sent events."""
    generation, run = await start_conversation(request, http, pipeline, "input")
    writer = ResponseWriter(run, request, generation.sampling)
    if request.stream:
        return EventStream(writer.events(), pipeline.metrics, writer.failure)
    return whole_reply(await writer.whole())


async def start_conversation(
    request: ConversationRequest, http: Request, pipeline: Pipeline, param: str
) -> tuple[Generation, Run]:
    generation = await translate(request, pipeline, param, _size(http, request))
    return generation, await pipeline.start([generation], http.state.ticket)


def _size(http: Request, request: GenerationRequest) -> int:
    """Of what goes into the prompt. A named constraint can be of any size."""
    return sys.maxsize if request.constraint else len(http.state.body)


async def _choices(
    pipeline: Pipeline, request: GenerationRequest, run: Run, dialect: Dialect
) -> Response:
    writer = ChoicesWriter(run, dialect)
    if request.stream:
        return EventStream(writer.chunks(request.stream_options.include_usage), pipeline.metrics)
    return whole_reply(await writer.whole())


@router.post("/v1/decisions", response_model=DecisionBody)
async def decide(request: DecisionRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Answer questions about an input, with a probability for every option."""
    scheduling = scheduling_of(request, pipeline.settings)
    task = await by_size(len(http.state.body), request.task, scheduling)
    scored = await pipeline.decide(task, http.state.ticket)
    model = scheduling.adapter or pipeline.settings.model_name
    return whole_reply(decision_body(model, request.questions, scored))
