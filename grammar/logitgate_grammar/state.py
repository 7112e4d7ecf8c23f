"""What every notation compiles to: an exact recogniser, and a grammar for llguidance's masks."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal, NamedTuple

from .passages import Passages, Quotation

MAX_ENDING = 1 << 20
"""No ending longer than this many characters is built: no budget could hold one."""
LONGEST_RESPELLED = 64
"""A value of more characters is prose, and no number, date or code."""


class Denial(NamedTuple):
    """Why some text cannot come next, and what would keep to its meaning."""

    keyword: str | None = None
    """What it breaks, if refusing it changes a value."""
    pointer: str = ""
    value: bytes = b""
    """The value so far, with the text that is refused."""
    start: int = 0
    """Where that value begins in the answer."""
    part: str | None = None
    may_be_chatter: bool = False
    """Whether it comes before the value, where it may as well be a preamble."""
    only_before: bytes | None = None
    """If set, the value changes only if the answer goes on with one of these bytes."""
    instead: bytes = b""
    """What the text means, in the answer's own layout."""
    barred: bytes = b""
    """The bytes with which the answer would go against its meaning."""


class Delimiters(NamedTuple):
    """How the values of an answer are written. By default, as in JSON."""

    quote: bytes = b'"'
    """What opens a string."""
    closers: tuple[bytes, ...] = (b'"',)
    """What ends one. Where no quote opens it, they end any value."""
    has_escapes: bool = True
    separator: bytes = b", "
    """What stands between two members."""
    key_opening: bytes = b""
    """What a member begins with, where no punctuation tells."""
    typed_heads: tuple[bytes, bytes] = (b"", b"")
    """What comes before a string, and before any other value, where those differ."""


JSON = Delimiters()
PLAIN = Delimiters(b"", (), False)


class Scalar(NamedTuple):
    """A value that is being written, or is due. Its offsets are into the answer so far."""

    start: int
    member: int
    """Where its key begins, or the separator before it."""
    pointer: str = ""
    extent: Literal["whole", "end", "escape"] = "whole"
    """What may yet be rewritten: all of it, the words before its `maxLength`, or only an escape."""
    pending: int = 0
    """The length of the unfinished escape or character at its end."""
    gap: bytes = b""
    """The layout that has to come first."""
    delimiters: Delimiters = JSON
    part: str | None = None

    def shifted(self, offset: int) -> "Scalar":
        return self._replace(start=self.start + offset, member=self.member + offset)


class Promise(NamedTuple):
    """What a model means by stopping a token here."""

    text: bytes
    rivals: tuple[bytes, ...] = ()
    """Whatever else it could mean."""


class State(ABC):
    """An immutable point in an answer. It alone decides what is valid; masks may be looser."""

    __slots__ = ()

    @abstractmethod
    def feed(self, data: bytes) -> "State | None":
        """The state after `data`, which may end inside a character, or None if that is invalid.

        A state may still be a dead end. It is alive if it has an ending.
        """

    @abstractmethod
    def endings(self) -> Iterator[bytes]:
        """A few ways to complete the answer, the shortest first. Each of them must be valid."""

    @property
    @abstractmethod
    def accepting(self) -> bool:
        """Whether the answer is complete and valid as it stands."""

    @property
    def is_final(self) -> bool:
        """Whether it is complete, and plainly nothing can follow."""
        return False

    @property
    def has_loose_mask(self) -> bool:
        """Whether llguidance is likely to allow tokens here that lead nowhere."""
        return False

    @property
    def signature(self) -> Hashable | None:
        """States with the same one can share a mask. None where that is unknown or saves little."""
        return None

    @property
    def key(self) -> Hashable | None:
        """States with the same one behave alike in every way, for the next `slack` bytes.

        None where that is unknown, or where no other answer is likely to come by.
        """
        return None

    @property
    def slack(self) -> float:
        """It is finite where the key leaves out the count towards a distant limit."""
        return math.inf

    def alike(self, text: str) -> Iterable[tuple[int, int]]:
        """Ranges of characters, any of which would do what any one in `text` does."""
        return ()

    @property
    def pointer(self) -> str | None:
        """The JSON Pointer of the value being written, in a JSON answer."""
        return None

    @property
    def part(self) -> str | None:
        """The name of the part being written, in a composed answer."""
        return None

    @property
    def is_at_seam(self) -> bool:
        """Whether one of a composed answer's pieces has just ended, and the next has no text."""
        return False

    def is_scaffolding(self, following: bytes) -> bool:
        """Whether `following` begins in a composed answer's text outside any named part."""
        return False

    @property
    def is_between_values(self) -> bool:
        """Whether a blank here would be JSON's layout, and no part of a value."""
        return False

    def deny(self, refused: bytes, written: bytes) -> Denial:
        """About text whose first byte leads nowhere from here. No text stands for the end."""
        return Denial()

    def scalar(self, written: bytes) -> Scalar | None:
        """The value in hand, if another spelling may take its place."""
        return None

    @property
    def is_settled(self) -> bool:
        """Whether no other spelling can take the place of any text so far."""
        return True

    @property
    def ends_scalar(self) -> bool:
        """Whether the number, or the text without quotes, is valid if it stops here."""
        return self.accepting

    def promise(self) -> Promise | None:
        """Where the layout has no room for the line break that a model would write next."""
        return None

    def hides_conflict(self, last: bytes, forced: bytes) -> bool:
        """Whether the model might well want another value than the one that `forced` makes.

        `last` is the byte before, if the model chose it. Nothing forced stands for the end.
        """
        return False

    def strands(self) -> Iterator["State | Quotation"]:
        """Its readings that are within a quote, and states that stand for all the others."""
        yield self


Bind = Callable[[Passages, list[str]], State]
"""Gives a language's start for these passages, and adds a warning for each quote that they lack."""


@dataclass(frozen=True, slots=True)
class Language:
    """A compiled notation. `rule` names a superset of it in the Lark grammar being written."""

    start: State
    rule: str
    warnings: tuple[str, ...] = ()
    bind: Bind | None = None
    """If it has quotes. From `start`, they can be any text."""
    has_sql: bool = False


def best_first(sources: list[Iterator[bytes]]) -> Iterator[bytes]:
    """The first text of each source by length, and then their others."""
    if len(sources) == 1:
        return sources[0]
    firsts = [text for source in sources for text in islice(source, 1)]
    return chain(sorted(dict.fromkeys(firsts), key=len), *sources)
