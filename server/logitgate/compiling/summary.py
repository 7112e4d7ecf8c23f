"""All that the front end knows of a constraint. Only workers compile one."""

from dataclasses import dataclass
from typing import NamedTuple

from logitgate_grammar import ForcedPrefix


class Trial(NamedTuple):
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
