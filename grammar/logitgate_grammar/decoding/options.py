"""What a processor is asked to do."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..inputs import Input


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
