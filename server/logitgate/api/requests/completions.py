"""The body of POST /v1/completions."""

from typing import Any

from pydantic import Field, StrictInt, field_validator

from logitgate.api.requests.generation import GenerationRequest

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
