"""Spells bytes in as few tokens as it can."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import chain, pairwise, takewhile
from operator import eq

from ..memory import Cache

Tokens = tuple[int, ...]

_CHUNK = 256
_SUFFIX_BYTES = 200
_BEFORE_A_KEY = re.compile(rb'(?<=,)(?= ")')
"""Tokens end here anyway. Where keys may move, endings differ by a member in their middle."""


def shared_length(one: Iterable[int], other: Iterable[int]) -> int:
    return sum(takewhile(bool, map(eq, one, other)))


class Speller(Cache):
    """A shortest path over tokens, found from the end.

    One ending differs from the last at its front, so remembering suffixes leaves little to do.
    Long texts are cut into chunks, also counted from the end, at a cost of a token each at most.
    """

    def __init__(self, tokens: Mapping[bytes, int]) -> None:
        super().__init__()
        self._prefixes = {piece[:end]: -1 for piece in tokens for end in range(1, len(piece))}
        self._prefixes.update(tokens)
        self.longest = max(map(len, tokens))
        self._suffixes: dict[bytes, Tokens | None] = {b"": ()}
        self._spell_chunks = lru_cache(maxsize=64)(self._join_chunks)

    def _forget(self) -> None:
        self._suffixes = {b"": ()}
        self._spell_chunks.cache_clear()

    def spell(self, data: bytes) -> Tokens | None:
        """None if the vocabulary lacks a byte of `data`."""
        if len(data) <= _CHUNK:
            return self._spell_short(data)
        cut = _character_start(data, len(data) % _CHUNK)
        front, back = self._spell_short(data[:cut]), self._spell_chunks(data[cut:])
        return None if front is None or back is None else front + back

    def _join_chunks(self, data: bytes) -> Tokens | None:
        tokens: list[int] = []
        for chunk in chain.from_iterable(map(_chunks, _BEFORE_A_KEY.split(data))):
            if (spelled := self._spell_short(chunk)) is None:
                return None
            tokens += spelled
        self.grow(3 * len(data))
        return tuple(tokens)

    def _spell_short(self, data: bytes) -> Tokens | None:
        suffixes = self._suffixes  # another thread may replace it meanwhile
        known = 0
        while data[known:] not in suffixes:
            known += 1
        for start in reversed(range(known)):
            suffixes[data[start:]] = self._best(data[start:], suffixes)
        if known:
            self.grow(known * (_SUFFIX_BYTES + 3 * len(data)))
        return suffixes[data]

    def _best(self, data: bytes, suffixes: dict[bytes, Tokens | None]) -> Tokens | None:
        first, best = -1, None
        for end in range(1, len(data) + 1):
            token = self._prefixes.get(data[:end])
            if token is None:
                break
            rest = suffixes[data[end:]] if token >= 0 else None
            if rest is not None and (best is None or len(rest) <= len(best)):
                first, best = token, rest
        return None if best is None else (first, *best)


def _chunks(data: bytes) -> Iterable[bytes]:
    if len(data) <= _CHUNK:
        return [data]
    cuts = (_character_start(data, cut) for cut in range(len(data) % _CHUNK, len(data) + 1, _CHUNK))
    return [data[start:end] for start, end in pairwise([0, *cuts])]


def _character_start(data: bytes, index: int) -> int:
    """Some vocabularies have tokens for whole characters only."""
    while index < len(data) and data[index] & 0xC0 == 0x80:
        index += 1
    return index
