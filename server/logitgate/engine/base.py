"""What the server needs from an engine."""

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

from PIL.Image import Image

from logitgate.core.generation import FinishReason, Logprob, PromptImage, Sampling, Scheduling
from logitgate.workers.messages import NO_NOTES, CompileRequest, Notes, ProcessorSpec, Summary
from logitgate_grammar import Outcome, Vocabulary

KEY = "logitgate"
"""Our entry in vLLM's `extra_args` and `additional_config`."""
FORCED = "logitgate_forced"
"""In `extra_args`, for a job that has tokens to score instead of a constraint."""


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
class Job:
    """One sequence. Under a constraint, the processor alone decides when it ends."""

    prompt: tuple[int, ...]
    sampling: Sampling
    max_tokens: int
    """Counts the end token, as vLLM does."""
    min_tokens: int = 0
    ignore_eos: bool = False
    spec: ProcessorSpec | None = None
    spare_tokens: int = 0
    """Room in the context, beyond `max_tokens`, for tokens that only the model sees."""
    is_watched: bool = True
    """If not, the steps after the first may come as one, which spares the front end."""
    stop_tokens: tuple[int, ...] = ()
    """More end tokens for a free answer."""
    scheduling: Scheduling = field(default_factory=Scheduling)
    prompt_logprobs: int | None = None
    """How many alternatives to report beside each token of a free answer's prompt."""
    images: tuple[PromptImage, ...] = ()
    forced: tuple[int, ...] = ()
    """The tokens that it has to write. Their notes say how likely the model found each."""


@dataclass(frozen=True)
class Step:
    """The tokens that a sequence's history gained, without the end token."""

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

    async def compile(self, trial: CompileRequest, is_costly: bool = False) -> Summary:
        """Raises ConstraintError. It can be cancelled."""
        ...

    async def stuck_seconds(self) -> float:
        """How long it has had work and not got on with it. An engine that hangs does not answer."""
        ...

    def generate(self, job: Job) -> AsyncGenerator[Step, None]:
        """Raises EngineError. Closing the generator frees the sequence's slot."""
        ...
