"""The request fields that every endpoint shares."""

from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from logitgate.api.requests.constraints import ConstraintFields
from logitgate.api.requests.logit_bias import LogitBias
from logitgate.api.requests.wire import StopStrings, WireModel
from logitgate.generation import OnConflict, OnLength

MAX_CHOICES = 128


class StreamOptions(WireModel):
    include_usage: bool = False


class GenerationRequest(ConstraintFields):
    model_config = ConfigDict(extra="allow")

    INERT: ClassVar[set[str]] = {
        "cache_prompt", "guided_decoding_backend", "metadata", "parallel_tool_calls", "prediction",
        "prompt_cache_key", "prompt_cache_retention", "safety_identifier", "service_tier", "store",
        "user",
    }  # fmt: skip
    NEUTRAL: ClassVar[dict[str, list[Any]]] = {
        "best_of": [1],
        "echo": [False],
        "function_call": ["none", "auto"],
        "functions": [[]],
        "modalities": [["text"]],
        "skip_special_tokens": [True],
        "suffix": [""],
        "tool_choice": ["none", "auto"],
        "tools": [[]],
    }
    ADVICE: ClassVar[dict[str, str]] = {
        "function_call": "Use tool_choice.",
        "functions": "Use tools.",
        "guided_whitespace_pattern": "Use json_layout.",
    }

    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=MAX_CHOICES)

    on_length: OnLength | None = None
    """What the budget does to a constrained answer that would overrun it."""
    on_conflict: OnConflict | None = None
    """Whether an answer with an overruled value is given (`force`), or fails (`error`)."""
    confidence: bool = False
    """Whether each value of a constrained answer comes with its probability."""
    jump_forward: bool | None = None
    """Whether forced tokens skip their decode steps."""
    token_healing: bool | None = None
    """Whether a prompt or a prefill that ends inside a token is backed up and written again."""
    trace: bool = False
    """Whether each choice lists the tokens of its content, and who chose them."""

    max_tokens: int | None = Field(None, ge=1)
    min_tokens: int = Field(0, ge=0)
    ignore_eos: bool = False
    stop: StopStrings = Field([])

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    repetition_penalty: float | None = Field(None, ge=0.01, le=100)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    logit_bias: LogitBias | None = None
    """Token ids or texts, with their biases. Validity wins over any bias."""

    def budget(self) -> tuple[str, int | None]:
        """The request's token limit, after the name of its field."""
        return "max_tokens", self.max_tokens

    def alternatives(self) -> int | None:
        """How many other tokens to report beside each, or None for no logprobs."""
        return None
