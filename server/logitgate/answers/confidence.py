"""Gives each value of an answer the probability of the tokens that the model chose for it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from logitgate.answers.leaves import JsonValue, leaves
from logitgate_grammar import Origin


class Stretch(NamedTuple):
    """Some of an answer that was written under a constraint of the caller's."""

    pointer: str
    start: int
    """In bytes."""
    text: str
    is_json: bool
    offsets: Sequence[int] | None = None
    """Where each byte of the text came from, if the model wrote it in another syntax."""


class Confidence:
    def __init__(self) -> None:
        self._ends: list[int] = []  # of each token's text
        self._chances: dict[int, float] = {}
        self._origins: list[Origin] = []

    def add(
        self,
        pieces: Iterable[bytes],
        chances: Iterable[tuple[int, float]],
        origins: Iterable[Origin],
    ) -> None:
        for piece in pieces:
            self._ends.append(len(piece) + (self._ends[-1] if self._ends else 0))
        self._chances.update(chances)
        self._origins += origins

    def of(self, stretches: Iterable[Stretch]) -> dict[str, float]:
        places = (place for stretch in stretches for place in _places(stretch))
        return {pointer: self.between(start, end) for pointer, start, end in places}

    def between(self, start: int, end: int) -> float:
        """Past the last byte comes the end token. What the budget chose, the model did not mean."""
        # A special token has no bytes, and ends a number as well as the next byte does.
        last = min(bisect_left(self._ends, end), bisect_left(self._ends, end - 1) + 1)
        tokens = range(bisect_right(self._ends, start), last + 1)
        if "budget" in self._origins[tokens.start : tokens.stop]:
            return 0.0
        return float(f"{math.prod(self._chances.get(token, 1) for token in tokens):.4g}")


def _places(stretch: Stretch) -> Iterator[tuple[str, int, int]]:
    """Only the next byte says that a number or a plain text ends, so that counts too."""
    pointer, start, text = stretch.pointer, stretch.start, stretch.text.encode()
    if not stretch.is_json:
        yield pointer, start, start + len(text) + 1
        return
    for leaf in leaves(text):
        yield pointer + leaf.pointer, *bounds(leaf, start, stretch.offsets)


def bounds(leaf: JsonValue, start: int, offsets: Sequence[int] | None) -> tuple[int, int]:
    """Of the bytes in the answer that say what a leaf of a `Stretch` is."""
    offsets = offsets or range(leaf.end)
    return start + offsets[leaf.start], start + offsets[leaf.end - 1] + 1 + leaf.text[-1:].isdigit()
