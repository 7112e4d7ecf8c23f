"""What the server needs from an engine."""

import json
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, starmap
from typing import Any, NamedTuple, Protocol

from PIL.Image import Image

from logitgate.generation import FinishReason, Logprob, PromptImage, Sampling, Scheduling
from logitgate_grammar import Conflict, Constraint, Origin, Outcome, Processor, Span, Vocabulary

KEY = "logitgate"
"""Our entry in vLLM's `extra_args` and `additional_config`."""
DICTATED = "logitgate_dictated"
"""In `extra_args`, for a job that has tokens to weigh instead of a constraint."""


class Notes(NamedTuple):
    """What comes with a sequence's tokens. They may come before the tokens that they are about."""

    origins: Sequence[Origin] = ()
    """One for each token, if the spec asks for a trace."""
    spans: Sequence[Span] = ()
    """How a composed answer divides. These may also come after their text."""
    conflicts: Sequence[Conflict] = ()
    chances: Sequence[tuple[int, float]] = ()
    """If the spec asks: the place in the answer of each sampled token, with its probability."""
    steps: int = 1
    """How many the tokens took."""

    @staticmethod
    def joined(sent: Sequence[Sequence[Any]]) -> "Notes":
        """Of several, as the lists that they become on their way between processes."""
        if not sent:
            return NO_NOTES
        *lists, steps = zip(*sent, strict=True)
        origins, spans, conflicts, chances = (list(chain(*each)) for each in lists)
        spans, conflicts = list(starmap(Span, spans)), list(starmap(Conflict, conflicts))
        return Notes(origins, spans, conflicts, chances, sum(steps))


NO_NOTES = Notes()


def vocabulary_loader(model_config: Any) -> Callable[[], Vocabulary]:
    """Every process builds its vocabulary with this, so that they agree. It needs no vLLM."""
    size, revision = model_config.get_vocab_size(), model_config.tokenizer_revision
    return partial(Vocabulary.from_pretrained, model_config.tokenizer, size=size, revision=revision)


class Vision(Protocol):
    """How a model takes images."""

    max_images: int

    def expand(
        self, prompt: tuple[int, ...], images: Sequence[Image]
    ) -> tuple[tuple[int, ...], tuple[PromptImage, ...]]:
        """The prompt with each image's tokens for its placeholder. Raises RequestError. Blocks."""
        ...


@dataclass(frozen=True)
class ModelInfo:
    vocabulary: Vocabulary
    context_length: int
    sampling: Sampling = field(default_factory=Sampling)
    """What the model's authors recommend, for fields that a request leaves out."""
    heeds_priority: bool = True
    vllm_version: str | None = None
    vision: Vision | None = None
    parameters: int | None = None
    """Roughly, as its width and depth suggest."""


@dataclass(frozen=True)
class ProcessorSpec:
    """All it takes to build a sequence's processor, in a form that can cross processes."""

    digest: str
    source_text: str | None
    """None for a constraint that the engine is thought to have."""
    max_tokens: int
    min_tokens: int = 0
    stop: tuple[str, ...] = ()
    keep_stop: bool = False
    stop_tokens: tuple[int, ...] = ()
    jump: bool = True
    close: bool = True
    part_limits: Mapping[str, int] = field(default_factory=dict)
    unclosed_parts: tuple[str, ...] = ()
    trace: bool = False
    """Whether steps say where their tokens came from."""
    is_weighed: bool = False
    """Whether they say how likely those were."""
    mend: bool = True
    spare_tokens: int = 0
    """Room in the context, beyond the job's `max_tokens`, for blanks that only the model sees."""
    is_watched: bool = True
    """If not, the engine may send several steps as one."""
    is_costly: bool = False
    """Whether the sandbox took long to compile it."""
    opening: tuple[int, ...] = ()
    """The forced tokens that the job's prompt already ends with."""
    passages: tuple[str, ...] = ()
    """What the constraint's quotes are taken from."""

    def processor(self, constraint: Constraint) -> Processor:
        return constraint.processor(
            self.max_tokens,
            self.jump,
            close=self.close,
            min_tokens=self.min_tokens,
            stop=self.stop,
            keep_stop=self.keep_stop,
            stop_tokens=self.stop_tokens,
            part_limits=self.part_limits,
            unclosed_parts=self.unclosed_parts,
            mend=self.mend,
        )


def dump_spec(spec: ProcessorSpec) -> str:
    """Text, because vLLM's msgpack transport rejects integers from 2**64 up."""
    return json.dumps(vars(spec))


def load_spec(text: str) -> ProcessorSpec:
    fields = json.loads(text)
    tuples = {name: tuple(value) for name, value in fields.items() if isinstance(value, list)}
    return ProcessorSpec(**fields | tuples)


def dump_outcome(outcome: Outcome) -> str:
    return json.dumps([getattr(outcome, name) for name in Outcome.__slots__])


def load_outcome(report: str) -> Outcome:
    return Outcome(*json.loads(report))


@dataclass(frozen=True)
class Job:
    """One sequence. Under a constraint, the processor alone decides when it ends."""

    prompt: tuple[int, ...]
    sampling: Sampling
    max_tokens: int
    """Counts the end token, as vLLM does."""
    min_tokens: int = 0
    ignore_eos: bool = False
    spec: ProcessorSpec | None = None
    is_watched: bool = True
    """If not, the steps after the first may come as one, which spares the front end."""
    stop_tokens: tuple[int, ...] = ()
    """More end tokens for a free answer."""
    scheduling: Scheduling = field(default_factory=Scheduling)
    prompt_logprobs: int | None = None
    """How many alternatives to report beside each token of a free answer's prompt."""
    images: tuple[PromptImage, ...] = ()
    dictated: tuple[int, ...] = ()
    """The tokens that it has to write. Their notes say how likely the model found each."""


@dataclass(frozen=True)
class Step:
    """The tokens that a sequence gained, without the end token."""

    tokens: tuple[int, ...]
    logprobs: tuple[Logprob, ...] = ()
    end: FinishReason | None = None
    outcome: Outcome | None = None
    """Comes with the last step of a constrained job."""
    notes: Notes = NO_NOTES
    end_logprobs: tuple[Logprob, ...] = ()
    """The end token's, if it came and logprobs are wanted."""
    prompt_logprobs: tuple[Logprob, ...] = ()
    cached_tokens: int = 0
    """How much of the job's prompt the prefix cache had."""


class Engine(Protocol):
    @property
    def model(self) -> ModelInfo: ...

    @property
    def is_alive(self) -> bool: ...

    async def prepare(self) -> None:
        """Loads the adapters. Raises StartupError."""
        ...

    async def stuck_seconds(self) -> float:
        """How long it has had work and not got on with it. An engine that hangs does not answer."""
        ...

    def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        """Raises EngineError. Closing the generator frees the sequence's slot."""
        ...
