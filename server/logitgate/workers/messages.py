"""What the engine and the front ends ask of a worker, and what it replies.

A constraint travels as text, since only workers compile.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

from msgspec import Struct

from logitgate_grammar import Outcome
from logitgate_grammar.composed.parts import Span
from logitgate_grammar.constraint import ForcedPrefix
from logitgate_grammar.decoding.interface import Conflict, Edit, Options, Origin

RELEASE = -1
"""The hold that holds nothing back."""
TopProbs = dict[int, float]
"""The probabilities of the sampled token and of its likeliest rivals, before the mask."""


class CompileRequest(NamedTuple):
    source_text: str
    """From `dump_source`."""
    passages: tuple[str, ...] | None = None
    """What its quotes are taken from, once the constraint alone has passed."""


@dataclass(frozen=True)
class Summary:
    min_tokens: int
    shortest: str
    warnings: tuple[str, ...]
    forced_prefix: ForcedPrefix
    has_quotes: bool = False
    is_costly: bool = False
    """Whether it takes long to compile."""
    passage_tokens: int = 0
    """How many more of `min_tokens` these passages need than the most favourable ones would."""
    cached_bytes: int = 0
    """The size of all the constraints that its worker then held."""


@dataclass(frozen=True)
class ProcessorSpec:
    """All it takes to build a sequence's processor. It crosses processes as a pickle."""

    source_text: str
    options: Options
    trace: bool = False
    """Whether steps say where their tokens came from."""
    is_scored: bool = False
    """Whether they say how likely those were."""
    is_costly: bool = False
    """Whether it takes long to compile."""
    forced_prefix: tuple[int, ...] = ()
    """The forced tokens that the job's prompt already ends with."""
    passages: tuple[str, ...] | None = None
    """What the constraint's quotes are taken from, if it has any."""


class Notes(NamedTuple):
    """What the front end gets with a sequence's tokens, or before those that it is about."""

    origins: Sequence[Origin] = ()
    """One for each token of the answer, if the spec asks for a trace or for probabilities."""
    spans: Sequence[Span] = ()
    """How a composed answer divides. These may also come after their text."""
    conflicts: Sequence[Conflict] = ()
    chances: Sequence[tuple[int, float]] = ()
    """If the spec asks: the place in the history of each sampled token, with its probability."""
    edits: Sequence[Edit] = ()
    holds: Sequence[int] = ()
    """The first token of the answer that an edit may still change. The last one said counts."""
    declined: Sequence[Conflict] = ()
    steps: int = 0
    """How many the tokens took."""
    outcome: Outcome | None = None

    @staticmethod
    def joined(notes: Sequence["Notes"]) -> "Notes":
        if not notes:
            return NO_NOTES
        *logs, steps, outcomes = zip(*notes, strict=True)
        lists: list[Any] = [list(chain(*log)) for log in logs]
        return Notes._make([*lists, sum(steps), outcomes[-1]])


NO_NOTES = Notes()


class DraftCost(NamedTuple):
    """In steps of the sequence that gets the draft. Each token that is right saves it one."""

    each_token: float
    fixed: float = 0


class _Message(Struct, array_like=True, tag=True, gc=False):
    name: str
    """The sequence's."""


class Sample(_Message):
    """One step's tokens. There are several only where it has verified a draft."""

    tokens: list[int]
    wanted: Sequence[int] = ()
    """The unmasked choice at each position, if the engine knows it."""
    top_probs: Sequence[TopProbs] = ()
    draft_cost: DraftCost | None = None
    """With none, the next step takes no draft of ours."""
    run: Sequence[int] = ()
    """The tokens that came before these, within the last gain's free run."""


class Open(_Message):
    """A sequence that another worker began comes with its samples, which are replayed."""

    spec: bytes
    prompt: list[int] | None
    """Only for a sequence that is to get drafts."""
    samples: list[Sample]
    history: list[int]
    """What the samples have gained so far, and must gain again."""


class Verify(_Message):
    """Asks how far a draft of vLLM's goes on from the answer after so many samples."""

    count: int
    tokens: list[int]


class Close(_Message):
    pass


class Compile(_Message):
    """From a front end, on a connection of its own. The reply is a pickle."""

    trial: bytes


class Gain(_Message):
    """What the last of so many samples led to."""

    count: int
    tokens: list[int]
    mask: int | None
    """For the next step. Masks go by their place in the table that `Replies` fill."""
    jump_chance: float
    notes: Notes | None
    outcome: Outcome | None
    """Once the answer has ended."""
    run_mask: int = 0
    run_length: int = 0
    """So many tokens of `run_mask` may follow with no word to the worker. See `FreeRun`."""


class Drafted(_Message):
    """Tokens that the answer would take as they are, with the mask after each."""

    count: int
    tokens: list[int]
    masks: list[int]
    forced: list[list[int]] = []
    """For each mask, the tokens that are certain from there on."""


class Dropped(_Message):
    """The worker has forgotten the sequence."""

    fault: str | None
    """How its processor failed. With none, it is only too costly for this worker."""


Order = Open | Sample | Verify | Close | Compile
Reply = Gain | Drafted | Dropped


class Replies(Struct, array_like=True):
    kept_masks: int
    masks: list[bytes]
    """They take the place of all but the first `kept_masks` of the table."""
    replies: list[Reply]
