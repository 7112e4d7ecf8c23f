"""The request fields that every endpoint shares."""

import re
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    StrictInt,
    field_validator,
    model_validator,
)

from logitgate.api.openai.requests import other_fields
from logitgate.api.openai.requests.constraints import ConstraintFields
from logitgate.api.openai.requests.wire import Body, StopStrings, WireModel
from logitgate.core.generation import OnConflict, OnLength
from logitgate.errors import RequestError
from logitgate_grammar import Vocabulary

_MAX_TOKENS = 1024
_BAN = -100
MAX_CHOICES = 128
UNLIMITED = -1


def _false_bans(value: Any) -> Any:
    return _BAN if value is False else value


Bias = Annotated[float, Field(ge=-100, le=100), BeforeValidator(_false_bans)]
LogitBias = dict[str, Bias] | list[tuple[StrictInt | str, Bias]]


def token_biases(given: LogitBias, vocabulary: Vocabulary) -> dict[int, float]:
    """Text stands for each of its tokens. Raises RequestError."""
    pairs = [(_id_or_text(k), v) for k, v in given.items()] if isinstance(given, dict) else given
    biases: dict[int, float] = {}
    for count, (key, bias) in enumerate(pairs, 1):
        biases |= dict.fromkeys([key] if isinstance(key, int) else _tokens(key, vocabulary), bias)
        if max(count, len(biases)) > _MAX_TOKENS:
            raise RequestError(f"logit_bias has over {_MAX_TOKENS} tokens.", param="logit_bias")
    return biases


def _id_or_text(key: str) -> int | str:
    """JSON's keys are always strings. To mean the text of a number, use the list."""
    return int(key) if re.fullmatch(r"-?[0-9]{1,100}", key) else key


def _tokens(text: str, vocabulary: Vocabulary) -> list[int]:
    if not 0 < len(text) <= _MAX_TOKENS:
        message = f"A text in logit_bias must have 1 to {_MAX_TOKENS} characters."
        raise RequestError(message, param="logit_bias")
    token = vocabulary.token_id(text)
    is_special = token is not None and token < vocabulary.size and not vocabulary.token_bytes(token)
    return [token] if token is not None and is_special else vocabulary.encode(text)


def _not_zero(count: int) -> int:
    if count == 0:
        raise ValueError("it must be at least 1, or -1 for as many as fit")
    return count


TokenLimit = Annotated[int, Field(ge=UNLIMITED), AfterValidator(_not_zero)]
MAX_TOKENS_NAMES = AliasChoices("max_tokens", "n_predict", "num_predict", "max_new_tokens")


class StreamOptions(WireModel):
    include_usage: bool = False
    """Whether a chat or completion stream ends with an extra chunk that has `usage`."""
    include_values: bool = False
    """Whether chunks have `values`: each value of the answer once, as soon as it is final."""


class PromptCacheOptions(WireModel):
    prewarm: bool = False
    """In Responses, whether to only read the prompt into the prefix cache, and write nothing."""


class ModelFields(Body):
    """Of any request that the model works on."""

    NO_EFFECT = other_fields.NO_EFFECT
    REFUSED = other_fields.REFUSED
    CAN_PREWARM: ClassVar[bool] = False

    model: str | None = None
    """A name from `/v1/models`, which may pick a LoRA adapter. Any other name means the served
    model, unless the server has adapters or `--strict-model-name`."""
    priority: int = Field(0, ge=-(2**63), lt=2**63)
    """Orders the requests that wait for the engine. The lower value goes first."""
    cache_salt: str = Field("", max_length=1024)
    """Keeps an API key's users apart: only prompts with the same salt share the prefix cache."""
    prompt_cache_options: PromptCacheOptions = PromptCacheOptions()
    """Of OpenAI's options, only `prewarm` has an effect: every prompt is cached anyway."""

    @field_validator("prompt_cache_options")
    @classmethod
    def _only_responses_prewarm(cls, options: PromptCacheOptions) -> PromptCacheOptions:
        if options.prewarm and not cls.CAN_PREWARM:
            param = "prompt_cache_options.prewarm"
            message = f"{param} is not supported here. Use /v1/responses."
            raise RequestError(message, param=param, code="unsupported_parameter")
        return options

    def check_image_tuning(self) -> None:
        """For a request with images. Raises RequestError."""
        for name in filter((self.model_extra or {}).get, other_fields.IMAGE_TUNING):
            message = f"{name} is not supported. Scale the images yourself, or use detail."
            raise RequestError(message, param=name, code="unsupported_parameter")


class GenerationRequest(ModelFields, ConstraintFields):
    stream: bool = False
    """Whether the reply comes piece by piece, as server-sent events that end with `[DONE]`."""
    stream_options: StreamOptions = StreamOptions()
    """What a stream includes. It has no effect without `stream`."""
    n: int = Field(1, ge=1, le=MAX_CHOICES, validation_alias=AliasChoices("n", "n_cmpl"))
    """How many answers to generate for each prompt, at most 128 in all."""

    best_of: int = 1
    """Has no effect, and must be 1 or `n`: answers are never ranked."""

    on_length: OnLength | None = None
    """At the token limit, `close` (the usual default) brings a constrained answer to a valid end,
    `accept` does too but reports a normal finish, and `truncate` cuts it off."""
    on_conflict: OnConflict | None = None
    """What happens to a value that the constraint cannot hold in any spelling. `resolve` (the usual
    default) gives null or no key for one that stands in the input, and else fails with a 422.
    `force` has the model pick another, and `error` always fails. `overruled` lists them."""
    confidence: bool = False
    """Whether each value of a constrained answer comes with its probability."""
    jump_forward: bool | None = None
    """Whether text that the constraint forces is written without decode steps, which is faster. It
    is on unless the server turns it off."""
    token_healing: bool | None = None
    """Whether the model rewrites the end of a prompt or prefill that stops inside a token. It is on
    unless you ask for logprobs or the server turns it off."""
    trace: bool = False
    """Whether each choice lists the tokens of its content, and who chose them."""

    max_tokens: TokenLimit | None = Field(None, validation_alias=MAX_TOKENS_NAMES)
    """The most tokens for thinking and answer together, or -1 for all that fit. The default is the
    server's `default_max_tokens`."""
    min_tokens: int = Field(0, ge=0, validation_alias=AliasChoices("min_tokens", "min_new_tokens"))
    """The answer does not end before this many tokens, while the constraint allows more."""
    ignore_eos: bool = False
    """Whether to write on to the token limit, for as long as the constraint allows more."""
    stop: StopStrings = Field([])
    """A string, or up to 32, at which the answer ends. Under a constraint, one counts only if the
    text before it is a complete answer."""
    include_stop_str_in_output: bool = Field(
        False, validation_alias=AliasChoices("include_stop_str_in_output", "no_stop_trim")
    )
    """Whether the answer keeps the `stop` string that ended it."""
    stop_token_ids: list[StrictInt] = Field([], max_length=64)
    """Extra end tokens, never shown. Under a constraint, they end only a complete answer."""

    truncate_prompt_tokens: TokenLimit | None = None
    """Keeps only this many of the prompt's last tokens. With -1, it keeps what the answer's token
    limit leaves of the context, and at least half of the context."""

    temperature: float | None = Field(None, ge=0, le=2)
    """How random the sampling is: 0 always takes the likeliest token. The default is the model's
    own, or else 1."""
    top_p: float | None = Field(None, ge=0, le=1)
    """Samples only from the likeliest tokens whose probabilities add up to this. The default is the
    model's own, or else 1."""
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    """Samples only from this many of the likeliest tokens, or from all with 0 or -1. The default is
    the model's own, or else 0."""
    min_p: float | None = Field(None, ge=0, le=1)
    """Rules out tokens with less than this share of the likeliest one's probability. The default is
    the model's own, or else 0."""
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    """Above 0, discourages tokens that the answer already has. Any but 0 turns jumps off."""
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    """Above 0, discourages tokens by how often the answer has them. Any but 0 turns jumps off."""
    repetition_penalty: float | None = Field(
        None, ge=0.01, le=100, validation_alias=AliasChoices("repetition_penalty", "repeat_penalty")
    )
    """Above 1, discourages tokens that the prompt or the answer already has. The default is the
    model's own, or else 1."""
    repeat_last_n: int = UNLIMITED
    """Has no effect, and must be -1 if you set a penalty: there is no window as in llama.cpp."""
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    """Makes the sampling repeatable on an idle server. -1 means no seed."""
    logit_bias: LogitBias | None = None
    """Makes tokens more or less likely, as a map or pairs of a token id or text and a bias from
    -100 to 100. It only reorders what the constraint allows."""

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
