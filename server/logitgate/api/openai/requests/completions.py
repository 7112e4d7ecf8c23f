"""The body of POST /v1/completions."""

from typing import Any, Self

from pydantic import Field, StrictInt, field_validator, model_validator

from logitgate.api.openai.requests.generation import MAX_TOKENS_NAMES, UNLIMITED, GenerationRequest
from logitgate.errors import RequestError

Prompt = str | list[StrictInt]


class CompletionRequest(GenerationRequest):
    """A raw prompt to continue, without the chat template."""

    prompt: list[Prompt] = Field(min_length=1)
    """The text or token ids to continue, or a list of such prompts, each with `n` choices."""
    logprobs: int | None = Field(None, ge=0, le=20)
    """Reports each token's log probability, with up to this many of the likeliest tokens."""
    echo: bool = False
    """Whether each choice begins with the prompt, and its logprobs with the prompt's."""
    max_tokens: int | None = Field(None, ge=UNLIMITED, validation_alias=MAX_TOKENS_NAMES)
    """The most tokens that an answer may take: -1 for all that fit, or 0 to only `echo`. The
    default is the server's `default_max_tokens`."""
    add_special_tokens: bool = True
    """Whether to add what the tokenizer puts around a text, such as BOS."""

    @model_validator(mode="after")
    def _something_is_asked_for(self) -> Self:
        if self.max_tokens == 0 and not self.echo:
            raise RequestError("max_tokens can be 0 only with echo.", param="max_tokens")
        return self

    @field_validator("prompt", mode="before", json_schema_input_type=Prompt | list[Prompt])
    @classmethod
    def _one_prompt(cls, value: Any) -> Any:
        are_ids = isinstance(value, list) and value and isinstance(value[0], int)
        return [value] if isinstance(value, str) or are_ids else value

    @field_validator("logprobs", mode="before")
    @classmethod
    def _false_means_none(cls, value: Any) -> Any:
        return None if value is False else value

    def alternatives(self) -> int | None:
        return self.logprobs
