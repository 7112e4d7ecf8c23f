"""POST /v1/completions."""

import asyncio
import codecs
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field, StrictInt, field_validator

from logitgate.api.dependencies import PipelineDep
from logitgate.api.fields import MAX_CHOICES, GenerationRequest
from logitgate.api.replies import Ending, Reply, respond, traced
from logitgate.composition.composing import Composition
from logitgate.composition.healing import heal
from logitgate.errors import RequestError
from logitgate.generation import Delta, Event, Finish, Generation, Logprob
from logitgate.pipeline import Pipeline
from logitgate_grammar import Vocabulary

router = APIRouter()

Prompt = str | list[StrictInt]


class CompletionRequest(GenerationRequest):
    prompt: list[Prompt] = Field(min_length=1)
    """Text or token ids, or a list of either."""
    logprobs: int | None = Field(None, ge=0, le=20)

    @field_validator("prompt", mode="before", json_schema_input_type=Prompt | list[Prompt])
    @classmethod
    def _one_prompt(cls, value: Any) -> Any:
        are_ids = isinstance(value, list) and value and isinstance(value[0], int)
        return [value] if isinstance(value, str) or are_ids else value

    def alternatives(self) -> int | None:
        return self.logprobs

    def generations(self, pipeline: Pipeline) -> list[Generation]:
        """Raises RequestError. Blocks."""
        if len(self.prompt) * self.n > MAX_CHOICES:
            message = f"The number of prompts times n is above {MAX_CHOICES}."
            raise RequestError(message, param="prompt")
        content, generations = self.content(pipeline), []
        for prompt in self.prompt:
            tokens = pipeline.prompter.text(prompt) if isinstance(prompt, str) else tuple(prompt)
            healing = None
            if isinstance(prompt, str) and self.heals(pipeline):
                healing = heal(tokens, prompt, pipeline.engine.model.vocabulary)
            free = self.generation(pipeline, tokens, "prompt")
            generations.append(Composition(content, healing).apply(free))
        return generations


class CompletionLogprobs(BaseModel):
    tokens: list[str]
    token_logprobs: list[float]
    top_logprobs: list[dict[str, float]]
    text_offset: list[int]


class CompletionChoice(Ending):
    text: str
    logprobs: CompletionLogprobs | None = None


class _Offsets:
    """Counts the characters of one choice, whose tokens may end inside one."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._length = 0

    def place(self, spelled: bytes) -> int:
        start = self._length
        self._length += len(self._decoder.decode(spelled))
        return start


class CompletionDialect:
    id_prefix = "cmpl"
    whole_object = chunk_object = "text_completion"

    def __init__(self, vocabulary: Vocabulary, with_logprobs: bool, with_trace: bool) -> None:
        self._with_trace = with_trace
        self._spell = vocabulary.token_bytes
        self._with_logprobs = with_logprobs
        self._offsets: defaultdict[int, _Offsets] = defaultdict(_Offsets)

    def whole(self, deltas: Sequence[Delta], finish: Finish) -> CompletionChoice:
        return CompletionChoice(**Ending.of(finish), **self._written(finish.index, deltas))

    def opening(self, index: int) -> None:
        return None

    def chunk(self, event: Event) -> CompletionChoice:
        if isinstance(event, Finish):
            return CompletionChoice(
                **Ending.of(event), text="", tokens=traced([], self._with_trace)
            )
        return CompletionChoice(index=event.index, **self._written(event.index, [event]))

    def _written(self, index: int, deltas: Sequence[Delta]) -> dict[str, Any]:
        return {
            "text": "".join(delta.text for delta in deltas),
            "logprobs": self._logprobs(index, [e for delta in deltas for e in delta.logprobs]),
            "tokens": traced(deltas, self._with_trace),
        }

    def _logprobs(self, index: int, entries: Sequence[Logprob]) -> CompletionLogprobs | None:
        if not self._with_logprobs:
            return None
        offsets = self._offsets[index]
        return CompletionLogprobs(
            tokens=[self._text(entry.token) for entry in entries],
            token_logprobs=[entry.logprob for entry in entries],
            top_logprobs=[self._top(entry) for entry in entries],
            text_offset=[
                offsets.place(self._spell(entry.token)[entry.healed :]) for entry in entries
            ],
        )

    def _top(self, entry: Logprob) -> dict[str, float]:
        pairs = (*entry.top, (entry.token, entry.logprob))
        return {self._text(token): logprob for token, logprob in pairs}

    def _text(self, token: int) -> str:
        return self._spell(token).decode(errors="backslashreplace")


@router.post("/v1/completions", response_model=Reply[CompletionChoice])
async def completion(request: CompletionRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Continue raw text, whole or as server-sent events."""
    generations = await asyncio.to_thread(request.generations, pipeline)
    vocabulary = pipeline.engine.model.vocabulary
    dialect = CompletionDialect(vocabulary, request.logprobs is not None, request.trace)
    return await respond(http, pipeline, request, generations, dialect)
