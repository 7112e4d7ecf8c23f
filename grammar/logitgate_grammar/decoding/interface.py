"""What a processor is asked to do, and what it reports."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ..composed.parts import Span
from ..passages import Input

Origin = Literal["model", "jump", "budget", "conflict"]
"""Who put a token in the answer. A jumped token was forced by the constraint.

The last two also mark a token that the model picked from what was left to it.
"""
Fate = Literal["respelled", "omitted", "retried"]
"""Of what the model wrote. Only a respelling keeps its probability, and a second try has none."""


class Respelling(NamedTuple):
    """Lets the model write values as it would. A step then gives the tokens of its history."""

    room: int
    """The most tokens that the history may have."""
    input: Input
    resolves: bool = True
    """Whether a value that cannot be kept gives way to null or to no key, or else is `declined`."""
    bias: Mapping[int, float] = {}
    """The caller's on tokens. It comes after the unmasked choice, and so outranks that."""


@dataclass(frozen=True)
class Options:
    """Of one answer."""

    max_tokens: int
    """The budget. It does not count the end token."""
    jump: bool = True
    """Emit forced tokens at once. Without it, a step gives one token or none."""
    close: bool = True
    """End validly within the budget. Without it, the answer is cut off there."""
    min_tokens: int = 0
    """Withhold the end token until then, as far as the constraint can go on."""
    stop: Sequence[str] = ()
    """End before any of these, where the text before it is a complete answer.

    In a composed answer, it must also begin within a named part.
    """
    keep_stop: bool = False
    """End after a stop string instead, where the text with it is a complete answer."""
    stop_tokens: Collection[int] = ()
    """Offer these wherever the end token is offered, and emit that in their place."""
    part_limits: Mapping[str, int] = field(default_factory=dict)
    """Close each named part of a composed answer after so many tokens."""
    unclosed_parts: Collection[str] = ()
    """Cut these parts off at the budget, and never complete them."""
    mend: bool = True
    """Respell a token of another JSON layout in this one. Without jumps, each costs a veto."""
    respelling: Respelling | None = None
    is_streamed: bool = True
    """If not, each step holds the whole answer back until the last, which takes less work."""


class Conflict(NamedTuple):
    """A value in which the constraint denied the model its first choice."""

    pointer: str
    """Outside JSON, it is empty."""
    keyword: str
    wanted: str
    """The value as far as the model had got, with the token that it was denied."""
    part: str | None
    offset: int
    """Where the value begins, in bytes of `Vocabulary.pieces`."""


class Edit(NamedTuple):
    """Where the answer departs from the model's history."""

    at: int
    """It applies after so many tokens of the history."""
    keep: int
    """So many of the answer's tokens stay. `tokens` take the place of the others."""
    tokens: list[int]
    fate: Fate


class StepResult(NamedTuple):
    """All that a sampled token led to. A later step never repeats any of it."""

    tokens: list[int]
    """What the model's history gains. None at all is a veto. The last ends with an end token."""
    hold: int | None = None
    """The first of the answer's tokens that an edit may still change, if any may."""
    origins: Sequence[Origin] = ()
    """Of the answer's tokens before `hold`."""
    spans: Sequence[Span] = ()
    """How a composed answer divides into parts. These may come after their text."""
    edits: Sequence[Edit] = ()
    conflicts: Sequence[Conflict] = ()
    declined: Sequence[Conflict] = ()
    """Values of the input that the answer could neither hold nor leave out."""


class FreeRun(NamedTuple):
    """Steps that a host may take without asking, as within a string, and tell of later.

    Each gains just its token and keeps the mask, if it and the unmasked choice are among `tokens`.
    """

    tokens: bytes
    """As a mask."""
    length: int
    """The most steps."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """How an answer came about."""

    closed_at: str | int | None = None
    """Where the budget first stepped in: a JSON Pointer, or else an offset in characters."""
    truncated: bool = False
    """Whether the budget cut the answer off, which it does only if told not to close."""
    stop_offset: int | None = None
    """The offset in bytes at which a stop string ends the text."""
    jumped: int = 0
    vetoes: int = 0
    limited_parts: Sequence[str] = ()
    """The named parts that used up a limit of their own."""
    steps: int = 0
    """The forward passes that it took. Only the processor's host can fill in this and the next."""
    seconds: float = 0
    """The time spent in the processor."""
