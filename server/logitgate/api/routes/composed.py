"""Takes any source of the grammar library, for the Python API.

A dumped source is no public format, so only a server on a private socket has these routes.
"""

from collections.abc import Iterator
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from logitgate.api.dependencies import ParsedRoute, PipelineDep
from logitgate.api.openai.requests.chat import ChatRequest
from logitgate.api.openai.requests.completions import CompletionRequest
from logitgate.api.openai.requests.constraints import Catalogue, ConstraintFields
from logitgate.api.openai.routes import chat_completion, completion
from logitgate.core.generation import JsonStyle
from logitgate.prompts.composition import Content
from logitgate_grammar import Alternatives, Concatenation, Named, Repetition, Source
from logitgate_grammar.sources import load_source

router = APIRouter(prefix="/composed", route_class=ParsedRoute, include_in_schema=False)


class _WithSource(ConstraintFields):
    source: str

    def _all_contents(self, style: JsonStyle, named: Catalogue) -> Iterator[Content]:
        yield Content("source", _unnamed(load_source(self.source)))
        yield from super()._all_contents(style, named)


class _Chat(ChatRequest, _WithSource):
    pass


class _Completion(CompletionRequest, _WithSource):
    pass


@router.post("/v1/chat/completions")
async def composed_chat(request: _Chat, http: Request, pipeline: PipelineDep) -> Response:
    return await chat_completion(request, http, pipeline)


@router.post("/v1/completions")
async def composed_completion(
    request: _Completion, http: Request, pipeline: PipelineDep
) -> Response:
    return await completion(request, http, pipeline)


def _unnamed(source: Source) -> Source:
    """The same language. The server sorts an answer by names of its own, and drops other parts."""
    match source:
        case Named():
            return _unnamed(source.source)
        case Repetition():
            return replace(source, source=_unnamed(source.source))
        case Concatenation() | Alternatives():
            return replace(source, sources=list(map(_unnamed, source.sources)))
    return source
