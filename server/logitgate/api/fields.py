"""The request fields that every endpoint shares, and their way into a `Generation`."""

from dataclasses import fields, replace
from typing import Any, ClassVar

from pydantic import ConfigDict, Field

from logitgate.api.constraint_fields import ConstraintFields
from logitgate.api.logit_bias import LogitBias, token_biases
from logitgate.api.wire import StopStrings, WireModel
from logitgate.engine.base import ModelInfo
from logitgate.errors import RequestError, UnknownModelError
from logitgate.generation import Generation, OnLength, Params, Sampling
from logitgate.pipeline import Pipeline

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

    def heals(self, pipeline: Pipeline) -> bool:
        if self.token_healing is not None:
            return self.token_healing
        # Whoever reads logprobs wants those of the token after the prompt, as it was given.
        return pipeline.settings.token_healing and self.alternatives() is None

    def generation(self, pipeline: Pipeline, prompt: tuple[int, ...], param: str) -> Generation:
        """A free one. A `Composition` adds the constraint."""
        settings = pipeline.settings
        if settings.strict_model_name and self.model not in (None, settings.model_name):
            raise UnknownModelError(str(self.model), settings.model_name)
        budget_param, max_tokens = self.budget()
        if max_tokens is not None and self.min_tokens > max_tokens:
            raise RequestError(f"min_tokens is above {budget_param}.", param="min_tokens")
        return Generation(
            prompt=prompt,
            sampling=self._sampling(pipeline.engine.model),
            n=self.n,
            max_tokens=max_tokens,
            min_tokens=self.min_tokens,
            ignore_eos=self.ignore_eos,
            stop=tuple(self.stop),
            on_length=self.on_length,
            jump=self.jump_forward,
            params=Params(prompt=param, max_tokens=budget_param),
            trace=self.trace,
            stream=self.stream,
        )

    def _sampling(self, model: ModelInfo) -> Sampling:
        names = {field.name for field in fields(Sampling)} - {"logit_bias"}
        given = self.model_dump(include=names, exclude_none=True)
        given["logprobs"] = self.alternatives()
        given["logit_bias"] = token_biases(self.logit_bias or {}, model.vocabulary)
        return replace(model.sampling, **given)
