"""What every endpoint asks for, and the events that it gets back."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, Literal, NamedTuple

from logitgate.core.parts import Parts, kind_of
from logitgate_grammar import JsonSchema, LarkGrammar, Passages, Quote, Source
from logitgate_grammar.decoding.interface import Origin
from logitgate_grammar.sources import JsonLayout, KeyOrder, dump_source

OnLength = Literal["close", "accept", "truncate"]
OnConflict = Literal["resolve", "force", "error"]
FinishReason = Literal["stop", "length", "tool_calls"]


class JsonStyle(NamedTuple):
    layout: JsonLayout = "spaced"
    key_order: KeyOrder = "optional"
    extra_keys: bool = False

    def source(self, schema: Any) -> JsonSchema:
        return JsonSchema(schema, *self)

    def grammar(self, lark: str) -> LarkGrammar:
        return LarkGrammar(lark, self.extra_keys)


@dataclass(frozen=True)
class Sampling:
    """How a token is picked among those allowed. The names are OpenAI's and vLLM's."""

    temperature: float = 1.0
    top_p: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    repetition_penalty: float = 1.0
    seed: int | None = None
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    logprobs: int | None = None
    """How many alternatives to report beside each token; None reports nothing."""

    @property
    def allows_jumps(self) -> bool:
        # A jumped token has no logprob, and vLLM would read another request's row for it.
        # Its V1 runner takes a jumped history for prompt, which these two penalties skip.
        return self.logprobs is None and not (self.presence_penalty or self.frequency_penalty)


@dataclass(frozen=True)
class Params:
    """The endpoint's names for the parts of a generation, so that errors can point at them."""

    prompt: str = "prompt"
    constraint: str | None = None
    max_tokens: str = "max_tokens"


@dataclass(frozen=True)
class Scheduling:
    """What the engine needs to know of the caller."""

    priority: int = 0
    """The lower, the sooner."""
    cache_salt: str | None = None
    """Only prompts with the same one share the prefix cache."""
    adapter: str | None = None
    """The name of the LoRA adapter that the caller picked."""

    def within(self, tenant: bytes) -> "Scheduling":
        """A tenant is a digest of fixed length, so no salt of a caller's leads to another's."""
        salt = hashlib.sha256(tenant + (self.cache_salt or "").encode()).hexdigest()
        return replace(self, cache_salt=salt)


@dataclass(frozen=True)
class PromptImage:
    """The stretch of a prompt's tokens that stands for one image."""

    start: int
    length: int
    features: Any = field(repr=False, compare=False)
    """What the engine has made of the pixels."""

    @property
    def end(self) -> int:
        return self.start + self.length


@dataclass(frozen=True)
class Generation:
    """`n` answers to one prompt. None stands for the server's default."""

    prompt: tuple[int, ...]
    sampling: Sampling = Sampling()
    source: Source | None = None
    n: int = 1
    max_tokens: int | None = None
    min_tokens: int = 0
    ignore_eos: bool = False
    stop: tuple[str, ...] = ()
    keep_stop: bool = False
    """Whether the text ends after a stop string, and not before it."""
    stop_tokens: tuple[int, ...] = ()
    on_length: OnLength | None = None
    on_conflict: OnConflict | None = None
    jump: bool | None = None
    params: Params = Params()
    parts: Parts | None = None
    """What the named parts of a composed `source` are for. Without it, all is content."""
    schema_name: str | None = None
    """The name of the response format or of the named constraint."""
    trace: bool = False
    """Whether content comes with its tokens' origins."""
    confidence: bool = False
    """Whether each value comes with its probability."""
    stream: bool = True
    """Whether anyone waits for the text before it is whole."""
    streams_values: bool = False
    echo: str | None = None
    """The prompt's text, if each choice begins with it."""
    prewarms: bool = False
    """Whether the prompt is only read into the prefix cache, and gets no answer."""
    shows_reasoning: bool = True
    scheduling: Scheduling = Scheduling()
    warnings: tuple[str, ...] = ()
    """Of what the request asked for, and does not get."""
    images: tuple[PromptImage, ...] = ()
    passages: tuple[str, ...] | None = None
    """Each message's text, if quotes may come from it, or else an empty one."""
    input: tuple[str, ...] = ()
    """The texts that the model did not write itself. A value that stands there is not made up."""

    @cached_property
    def index_passages(self) -> Callable[[], Passages]:
        """It blocks, so it must not run under the lock that a cached property has for all."""
        return cache(partial(Passages, self.passages or ()))

    @cached_property
    def source_text(self) -> str:
        return dump_source(self.source) if self.source else ""

    @property
    def is_watched(self) -> bool:
        """Whether the front end must see each step as it comes."""
        return self.stream or bool(self.stop)

    @property
    def kind(self) -> str:
        """What constrains the answer, as one of a few words."""
        return self.parts.kind if self.parts else kind_of(self.source)

    @property
    def thinks(self) -> bool:
        parts = self.parts.by_name.values() if self.parts else ()
        return any(part.role == "reasoning" for part in parts)

    @property
    def regenerated(self) -> int:
        """The prompt's last tokens, which healing has moved into the answer."""
        return self.parts.healed_tokens if self.parts else 0


@dataclass(frozen=True)
class Logprob:
    token: int
    logprob: float
    top: tuple[tuple[int, float], ...]
    """The likeliest allowed tokens with their logprobs, best first."""
    healed: int = 0
    """How many of the token's bytes are the prompt's, and so not in the reply."""


@dataclass(frozen=True)
class TracedToken:
    text: str
    """The token's text, in whole characters. The texts join to make the content."""
    origin: Origin
    """Who chose it: the `model`, the constraint in a `jump`, the token limit (`budget`), or the
    constraint against the model's first choice (`conflict`)."""


@dataclass(frozen=True)
class Call:
    """A tool call. Its deltas hold the arguments, or a custom tool's input."""

    number: int
    id: str
    name: str
    is_custom: bool


Channel = Literal["content", "reasoning"] | Call


@dataclass(frozen=True)
class Overruled:
    """A value in which the constraint denied the model its first choice."""

    pointer: str
    keyword: str
    wanted: str
    slot: str | None = None
    tool_call: int | None = None
    """The index of the call whose arguments the pointer is into."""

    def fields(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


@dataclass(frozen=True)
class Value:
    """A value of the answer that is final: a leaf, a container, or the whole."""

    pointer: str
    value: Any
    slot: str | None = None
    tool_call: int | None = None
    confidence: float | None = None
    quote: Quote | None = None
    overruled: Overruled | None = None


@dataclass(frozen=True)
class Delta:
    """More of a choice's text. It holds whole characters and is never taken back."""

    index: int
    text: str
    logprobs: tuple[Logprob, ...] = ()
    channel: Channel = "content"
    trace: tuple[TracedToken, ...] = ()
    values: tuple[Value, ...] = ()


@dataclass(frozen=True)
class Echo(Delta):
    """The prompt, with the logprobs of all its tokens but the first, which follows nothing."""

    first_token: int = 0


@dataclass(frozen=True)
class Finish:
    """A choice's last event."""

    index: int
    reason: FinishReason
    tokens: int
    """The answer's length, without the end token."""
    closed_at: str | int | None = None
    """Where the budget first stepped in: a JSON Pointer, or else a character offset."""
    calls: int = 0
    """How many calls are complete. The budget may have cut off one more."""
    reasoning_tokens: int = 0
    slots: Mapping[str, Any] | None = None
    limited: tuple[str, ...] = ()
    """The slots, or `reasoning`, that a limit of their own ended."""
    overruled: tuple[Overruled, ...] = ()
    confidence: Mapping[str, float] | None = None
    quotes: Mapping[str, Quote] | None = None
    stop_string: str | None = None
    """The one that ended the answer."""
    cached_tokens: int = 0
    """Of the prompt, from the prefix cache. Only a prompt's first choice counts them."""


Event = Delta | Finish
