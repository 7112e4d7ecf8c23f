"""The settings that shape prompts and answers. `settings.py` adds the rest and loads them all."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from logitgate.generation import OnLength
from logitgate_grammar import JsonLayout


class AnswerSettings(BaseModel):
    chat_template: Path | None = Field(None, description="Jinja file to use as the chat template")
    default_max_tokens: int = Field(1024, ge=1, description="budget of a request that gives none")
    on_length: OnLength = Field("close", description="at the budget: close, accept or truncate")
    json_layout: JsonLayout = Field("spaced", description="spaced, compact, indented or flexible")
    show_schema: bool = Field(True, description="put a chat's JSON Schema in its prompt")
    jump_forward: bool = Field(True, description="emit forced tokens without a decode step")
    token_healing: bool = Field(True, description="regenerate a prompt's last, partial token")
    tool_format: Literal["auto", "hermes", "llama3", "mistral", "mistral-args", "generic"] = Field(
        "auto", description="auto, hermes, llama3, mistral, mistral-args or generic"
    )
    reasoning_format: Literal["auto", "think", "none"] = Field(
        "auto", description="whether the model thinks in <think> tags: auto, think or none"
    )
    constraints: Path | None = Field(None, description="folder of your own named constraints")
    strict_model_name: bool = Field(False, description="refuse requests that name another model")
