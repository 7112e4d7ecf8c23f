"""The request fields that every endpoint shares."""

from typing import Annotated, Self

from pydantic import AfterValidator, AliasChoices, ConfigDict, Field, StrictInt, model_validator

from logitgate.api.requests import other_fields
from logitgate.api.requests.constraints import ConstraintFields
from logitgate.api.requests.logit_bias import LogitBias
from logitgate.api.requests.wire import Body, StopStrings, WireModel
from logitgate.errors import RequestError
from logitgate.generation import OnConflict, OnLength

MAX_CHOICES = 128
UNLIMITED = -1


def _not_zero(count: int) -> int:
    if count == 0:
        raise ValueError("it must be at least 1, or -1 for as many as fit")
    return count


TokenLimit = Annotated[int, Field(ge=UNLIMITED), AfterValidator(_not_zero)]
MAX_TOKENS_NAMES = AliasChoices("max_tokens", "n_predict", "num_predict", "max_new_tokens")


class StreamOptions(WireModel):
    include_usage: bool = False


class ModelFields(Body):
    """Of any request that the model works on."""

    NO_EFFECT = other_fields.NO_EFFECT
    REFUSED = other_fields.REFUSED

    model: str | None = None
    priority: int = Field(0, ge=-(2**63), lt=2**63)
    """The lower, the sooner a waiting request is served."""
    cache_salt: str = Field("", max_length=1024)
    """Only prompts with the same one share the prefix cache."""

    def check_image_tuning(self) -> None:
        """For a request with images. Raises RequestError."""
        for name in filter((self.model_extra or {}).get, other_fields.IMAGE_TUNING):
            message = f"{name} is not supported. Scale the images yourself, or use detail."
            raise RequestError(message, param=name, code="unsupported_parameter")


class GenerationRequest(ModelFields, ConstraintFields):
    model_config = ConfigDict(extra="allow")

    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=MAX_CHOICES, validation_alias=AliasChoices("n", "n_cmpl"))

    best_of: int = 1
    """It may be 1 or `n`."""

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

    max_tokens: TokenLimit | None = Field(None, validation_alias=MAX_TOKENS_NAMES)
    min_tokens: int = Field(0, ge=0, validation_alias=AliasChoices("min_tokens", "min_new_tokens"))
    ignore_eos: bool = False
    stop: StopStrings = Field([])
    include_stop_str_in_output: bool = Field(
        False, validation_alias=AliasChoices("include_stop_str_in_output", "no_stop_trim")
    )
    stop_token_ids: list[StrictInt] = Field([], max_length=64)

    truncate_prompt_tokens: TokenLimit | None = None
    """Keeps only so many of the prompt's last tokens."""

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    repetition_penalty: float | None = Field(
        None, ge=0.01, le=100, validation_alias=AliasChoices("repetition_penalty", "repeat_penalty")
    )
    repeat_last_n: int = UNLIMITED
    """llama.cpp's window for the penalties. Here they always see all tokens."""
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    logit_bias: LogitBias | None = None
    """Token ids or texts, with their biases. Validity wins over any bias."""

    @model_validator(mode="after")
    def _penalties_have_no_window(self) -> Self:
        repeats = self.repetition_penalty not in (None, 1)
        is_penalised = repeats or self.presence_penalty or self.frequency_penalty
        if is_penalised and self.repeat_last_n != UNLIMITED:
            message = "Beside a penalty, repeat_last_n must be -1: penalties see all tokens."
            raise RequestError(message, param="repeat_last_n", code="unsupported_parameter")
        return self

    @model_validator(mode="after")
    def _nothing_is_ranked(self) -> Self:
        if self.best_of not in (1, self.n):
            message = "best_of is not supported, unless it equals n."
            raise RequestError(message, param="best_of", code="unsupported_parameter")
        return self

    def budget(self) -> tuple[str, int | None]:
        """The request's token limit, after the name of its field."""
        return "max_tokens", self.max_tokens

    def alternatives(self) -> int | None:
        """How many other tokens to report beside each, or None for no logprobs."""
        return None
