"""Finds the tokens behind an answer's text, which is released later than they arrive."""

import codecs
from collections import deque
from itertools import islice

from logitgate.generation import TracedToken
from logitgate_grammar import Origin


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
