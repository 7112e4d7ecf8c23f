"""Turns an answer's bytes into text that is safe to stream, and finds the tokens behind it."""

import codecs
from collections import deque
from collections.abc import Sequence
from itertools import islice

from logitgate.core.generation import TracedToken
from logitgate_grammar.decoding.interface import Origin


class Detokenizer:
    """Holds back the bytes that may yet prove to be a stop string or part of a character."""

    def __init__(self, stop: Sequence[str], keep_stop: bool = False) -> None:
        self._keep_stop = keep_stop
        self._stops = [text.encode() for text in stop]
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = b""
        self._released = 0
        self.stop_offset: int | None = None
        """Where in bytes the text ends by a stop string that the last piece completed, if any."""
        self.stop_string: str | None = None
        """The one at which `finish` has ended the text."""

    def add(self, piece: bytes) -> None:
        known = len(self._held)
        self._held += piece
        found = ((self._held.find(s, max(0, known - len(s) + 1)), len(s)) for s in self._stops)
        first = min((place for place in found if place[0] >= 0), default=None)
        self.stop_offset = first and self._released + first[0] + first[1] * self._keep_stop

    def release(self) -> str:
        """The text that no stop string can claim.

        A complete stop string is kept for one more piece: under a constraint, only the end of
        the answer tells whether it counted.
        """
        end = min((self._unfinished(stop) for stop in self._stops), default=len(self._held))
        if self.stop_offset is not None:
            end = min(end, self.stop_offset - self._released)
        return self._take(end)

    def finish(self, stop_offset: int | None) -> str:
        """The rest of the text, up to a byte offset. Half a character at the end is dropped."""
        end = len(self._held) if stop_offset is None else stop_offset - self._released
        touches = self._held[:end].endswith if self._keep_stop else self._held[end:].startswith
        if stop_offset is not None:
            self.stop_string = next((stop.decode() for stop in self._stops if touches(stop)), None)
        return self._take(max(end, 0))

    def _unfinished(self, stop: bytes) -> int:
        """Where the held bytes end with the beginning of `stop`, or else their length."""
        start = self._held.find(stop[0], max(0, len(self._held) - len(stop) + 1))
        while start >= 0 and not stop.startswith(self._held[start:]):
            start = self._held.find(stop[0], start + 1)
        return len(self._held) if start < 0 else start

    def _take(self, count: int) -> str:
        taken, self._held = self._held[:count], self._held[count:]
        self._released += len(taken)
        return self._decoder.decode(taken)


class Tracer:
    """A character belongs to the token that completes it."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._characters: deque[tuple[str, int, Origin]] = deque()
        self._count = 0

    def add(self, spelled: bytes, origin: Origin) -> None:
        self._count += 1
        self._characters += ((char, self._count, origin) for char in self._decoder.decode(spelled))

    def take(self, length: int) -> tuple[TracedToken, ...]:
        """The tokens of the next `length` characters. The last may be only a beginning."""
        texts: dict[tuple[int, Origin], str] = {}
        for char, number, origin in list(islice(self._characters, length)):
            texts[number, origin] = texts.get((number, origin), "") + char
            self._characters.popleft()
        return tuple(TracedToken(text, origin) for (_, origin), text in texts.items())
