"""The token counts of Responses and decisions."""

from typing import Self

from logitgate.api.replies.base import ReplyModel


class InputDetails(ReplyModel):
    cached_tokens: int
    """How many of the input's tokens came from the prefix cache."""
    cache_write_tokens: int = 0
    """Always 0. OpenAI's SDK requires this count, but writes are free here."""


class OutputDetails(ReplyModel):
    reasoning_tokens: int
    """How many of the output's tokens were thinking."""


class ResponseUsage(ReplyModel):
    input_tokens: int
    """The prompt's length in tokens, images included. A decision counts each prompt once."""
    input_tokens_details: InputDetails
    """How much of the input was cached."""
    output_tokens: int
    """The tokens written, without the end token. In a decision, the option tokens scored."""
    output_tokens_details: OutputDetails
    """How much of the output was thinking."""
    total_tokens: int
    """The sum of `input_tokens` and `output_tokens`."""

    @classmethod
    def of(cls, read: int, cached: int, written: int, reasoning: int = 0) -> Self:
        return cls(
            input_tokens=read,
            input_tokens_details=InputDetails(cached_tokens=cached),
            output_tokens=written,
            output_tokens_details=OutputDetails(reasoning_tokens=reasoning),
            total_tokens=read + written,
        )
