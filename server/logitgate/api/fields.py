"""The request fields that chat and completions share, and their way into a `Generation`."""

import json
from dataclasses import fields, replace
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictBool, field_validator, model_validator

from logitgate.errors import RequestError, UnknownModelError
from logitgate.generation import Generation, OnLength, Params, Sampling
from logitgate.pipeline import Pipeline
from logitgate.settings import Settings
from logitgate_grammar import Choice, Gbnf, JsonLayout, JsonSchema, Regex, Source

MAX_CHOICES = 128

# Fields that cannot change an answer, and fields that cannot at these values.
_INERT = {
    "metadata", "parallel_tool_calls", "prediction", "prompt_cache_key", "prompt_cache_retention",
    "safety_identifier", "service_tier", "store", "user",
}  # fmt: skip
_NEUTRAL: dict[str, list[Any]] = {
    "best_of": [1],
    "echo": [False],
    "function_call": ["none", "auto"],
    "functions": [[]],
    "modalities": [["text"]],
    "suffix": [""],
    "tool_choice": ["none", "auto"],
    "tools": [[]],
}

Bias = Annotated[float, Field(ge=-100, le=100)]
StopString = Annotated[str, Field(min_length=1, max_length=1024)]


class WireModel(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _null_means_absent(cls, data: Any) -> Any:
        if isinstance(data, dict):
            return {name: value for name, value in data.items() if value is not None}
        return data


class NamedSchema(WireModel):
    model_config = ConfigDict(extra="forbid")

    name: str | None = None
    description: str | None = None
    schema_: dict[str, Any] | StrictBool = Field({"type": "object"}, alias="schema")
    strict: bool | None = None
    """Has no effect: the schema is always enforced."""


class ResponseFormat(WireModel):
    model_config = ConfigDict(extra="forbid")

    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @model_validator(mode="after")
    def _schema_matches_type(self) -> Self:
        if (self.type == "json_schema") != (self.json_schema is not None):
            message = "response_format.json_schema goes with the type json_schema, and only that."
            raise RequestError(message, param="response_format.json_schema")
        return self


class StreamOptions(WireModel):
    include_usage: bool = False


class GenerationRequest(WireModel):
    model_config = ConfigDict(extra="allow")

    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: int = Field(1, ge=1, le=MAX_CHOICES)

    response_format: ResponseFormat | None = None
    grammar: str | None = None
    """A GBNF grammar that the answer must match."""
    regex: str | None = None
    """A regular expression that the whole answer must match."""
    choice: list[str] | None = Field(None, min_length=1)
    """The answer is one of these."""
    json_layout: JsonLayout | None = None
    """The whitespace of a JSON answer."""
    on_length: OnLength | None = None
    """What the budget does to a constrained answer that would overrun it."""
    jump_forward: bool | None = None
    """Whether forced tokens skip their decode steps."""

    max_tokens: int | None = Field(None, ge=1)
    min_tokens: int = Field(0, ge=0)
    ignore_eos: bool = False
    stop: list[StopString] = Field([], max_length=32)

    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    top_k: int | None = Field(None, ge=-1, lt=2**31)
    min_p: float | None = Field(None, ge=0, le=1)
    presence_penalty: float | None = Field(None, ge=-2, le=2)
    frequency_penalty: float | None = Field(None, ge=-2, le=2)
    repetition_penalty: float | None = Field(None, ge=0.01, le=100)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    logit_bias: dict[int, Bias] | None = Field(None, max_length=1024)
    """Token ids to biases. Validity wins over any bias."""

    @field_validator("stop", mode="before", json_schema_input_type=str | list[str])
    @classmethod
    def _one_stop_string(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _is_real_json(cls, data: Any) -> Any:
        """Python's parser lets through what tokenizers and our own replies would choke on."""
        for name, value in data.items() if isinstance(data, dict) else ():
            try:
                json.dumps([name, value], ensure_ascii=False, allow_nan=False).encode()
            except (ValueError, RecursionError) as error:
                param = ascii(name)[1:-1]
                message = f"{param} holds a lone surrogate, a non-finite number or deep nesting."
                raise RequestError(message, param=param) from error
        return data

    @model_validator(mode="after")
    def _nothing_is_dropped(self) -> Self:
        for name, value in (self.model_extra or {}).items():
            if name not in _INERT and value not in _NEUTRAL.get(name, ()):
                message = f"{name} is not supported. /docs lists the fields that are."
                raise RequestError(message, param=name, code="unsupported_parameter")
        return self

    def constraint(self, settings: Settings) -> tuple[str | None, Source | None]:
        """The request's one constraint, after the name of its field."""
        sources = {
            "response_format": self._json_source(self.json_layout or settings.json_layout),
            "grammar": None if self.grammar is None else Gbnf(self.grammar),
            "regex": None if self.regex is None else Regex(self.regex),
            "choice": None if self.choice is None else Choice(tuple(self.choice)),
        }
        given = [(name, source) for name, source in sources.items() if source is not None]
        if len(given) > 1:
            names = " and ".join(name for name, _ in given)
            raise RequestError(f"A request takes one constraint, not {names}.", param=given[1][0])
        return given[0] if given else (None, None)

    def budget(self) -> tuple[str, int | None]:
        """The request's token limit, after the name of its field."""
        return "max_tokens", self.max_tokens

    def generation(
        self, pipeline: Pipeline, prompt: tuple[int, ...], prompt_param: str, logprobs: int | None
    ) -> Generation:
        if self.model not in (None, pipeline.settings.model_name):
            raise UnknownModelError(str(self.model), pipeline.settings.model_name)
        constraint_param, source = self.constraint(pipeline.settings)
        budget_param, max_tokens = self.budget()
        if max_tokens is not None and self.min_tokens > max_tokens:
            raise RequestError(f"min_tokens is above {budget_param}.", param="min_tokens")
        return Generation(
            prompt=prompt,
            sampling=self._sampling(pipeline.engine.model.sampling, logprobs),
            source=source,
            n=self.n,
            max_tokens=max_tokens,
            min_tokens=self.min_tokens,
            ignore_eos=self.ignore_eos,
            stop=tuple(self.stop),
            on_length=self.on_length,
            jump=self.jump_forward,
            params=Params(prompt_param, constraint_param, budget_param),
        )

    def _sampling(self, defaults: Sampling, logprobs: int | None) -> Sampling:
        given = self.model_dump(include={f.name for f in fields(Sampling)}, exclude_none=True)
        given["logprobs"] = logprobs
        return replace(defaults, **given)

    def _json_source(self, layout: JsonLayout) -> JsonSchema | None:
        if self.response_format is None or self.response_format.type == "text":
            return None
        return JsonSchema((self.response_format.json_schema or NamedSchema()).schema_, layout)
