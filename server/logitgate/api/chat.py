"""POST /v1/chat/completions."""

import asyncio
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from pydantic import Field, field_validator

from logitgate.api.chat_replies import ChatChoice, ChatDialect
from logitgate.api.dependencies import PipelineDep
from logitgate.api.fields import GenerationRequest, WireModel
from logitgate.api.replies import Reply, respond
from logitgate.errors import RequestError
from logitgate.prompts import Message, schema_instruction
from logitgate.settings import Settings
from logitgate_grammar import JsonSchema

router = APIRouter()


class TextPart(WireModel):
    type: Literal["text"]
    text: str


class ChatMessage(WireModel):
    """Other keys, such as the `parsed` that the SDK replays, mean nothing to a model."""

    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[TextPart] = ""
    name: str | None = None
    tool_calls: Any = None
    function_call: Any = None
    audio: Any = None

    @field_validator("tool_calls", "function_call", "audio")
    @classmethod
    def _unsupported(cls, value: Any) -> None:
        if value:
            raise ValueError("this is not supported")

    def for_template(self) -> Message:
        content = self.content
        return {
            "role": "system" if self.role == "developer" else self.role,
            "content": content if isinstance(content, str) else "\n".join(p.text for p in content),
            **({"name": self.name} if self.name else {}),
        }


class ChatRequest(GenerationRequest):
    messages: list[ChatMessage] = Field(min_length=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    logprobs: bool = False
    top_logprobs: int = Field(0, ge=0, le=20)
    show_schema: bool | None = None
    """Whether the JSON Schema is put in the prompt."""

    def budget(self) -> tuple[str, int | None]:
        if self.max_completion_tokens is None:
            return super().budget()
        return "max_completion_tokens", self.max_completion_tokens

    def alternatives(self) -> int | None:
        if self.top_logprobs and not self.logprobs:
            raise RequestError("top_logprobs needs logprobs: true.", param="top_logprobs")
        return self.top_logprobs if self.logprobs else None

    def instruction(self, settings: Settings) -> str | None:
        _, source = self.constraint(settings)
        show = settings.show_schema if self.show_schema is None else self.show_schema
        if not (show and isinstance(source, JsonSchema)):
            return None
        named = self.response_format.json_schema if self.response_format else None
        return schema_instruction(source.schema, named.description if named else None)


@router.post("/v1/chat/completions", response_model=Reply[ChatChoice])
async def chat_completion(request: ChatRequest, http: Request, pipeline: PipelineDep) -> Response:
    """Answer a conversation, whole or as server-sent events."""
    messages = [message.for_template() for message in request.messages]
    instruction = request.instruction(pipeline.settings)
    prompt = await asyncio.to_thread(pipeline.prompter.chat, messages, instruction)
    generation = request.generation(pipeline, prompt, "messages", request.alternatives())
    dialect = ChatDialect(pipeline.engine.model.vocabulary, request.logprobs)
    return await respond(http, pipeline, request, [generation], dialect)
