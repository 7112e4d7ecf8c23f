"""The token counts of Responses and decisions."""

from typing import Self

from pydantic import BaseModel


class InputDetails(BaseModel):
    cached_tokens: int
    cache_write_tokens: int = 0
    """The SDK requires a count of writes, which OpenAI charges for. Here they are free."""


class OutputDetails(BaseModel):
    reasoning_tokens: int


class ResponseUsage(BaseModel):
    input_tokens: int
    input_tokens_details: InputDetails
    output_tokens: int
    output_tokens_details: OutputDetails
    total_tokens: int

    @classmethod
    def of(cls, read: int, cached: int, written: int, reasoning: int = 0) -> Self:
        return cls(
            input_tokens=read,
            input_tokens_details=InputDetails(cached_tokens=cached),
            output_tokens=written,
            output_tokens_details=OutputDetails(reasoning_tokens=reasoning),
            total_tokens=read + written,
        )
