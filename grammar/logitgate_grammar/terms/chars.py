"""Sets of code points."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce

# When any character will do. Vocabularies have long tokens for runs of the first few.
_PREFERRED = "-aAx0123456789" + "".join(map(chr, [*range(97, 123), *range(33, 127), 32, 10, 9]))


@dataclass(frozen=True, slots=True)
class CharSet:
    """`cuts` alternates between the first code point inside the set and the first outside it."""

    cuts: tuple[int, ...] = ()

    @staticmethod
    def of(text: Iterable[str]) -> "CharSet":
        return CharSet.from_ranges((ord(char), ord(char)) for char in text)

    @staticmethod
    def between(first: int, last: int) -> "CharSet":
        return CharSet((first, last + 1) if first <= last else ())

    @staticmethod
    def from_ranges(ranges: Iterable[tuple[int, int]]) -> "CharSet":
        cuts: list[int] = []
        for first, last in sorted(ranges):
            if cuts and first <= cuts[-1]:
                cuts[-1] = max(cuts[-1], last + 1)
            else:
                cuts += first, last + 1
        return CharSet(tuple(cuts))

    def ranges(self) -> Iterator[tuple[int, int]]:
        return zip(self.cuts[::2], (end - 1 for end in self.cuts[1::2]), strict=True)

    @property
    def is_single(self) -> bool:
        return len(self.cuts) == 2 and self.cuts[1] - self.cuts[0] == 1

    @lru_cache(maxsize=4096)  # noqa: B019  (immutable)
    def pick(self) -> str:
        """The character to write when any member will do."""
        if self.is_single:
            return chr(self.cuts[0])
        preferred = next((char for char in _PREFERRED if char in self), None)
        return preferred or chr((self - CharSet.between(0, 0xA0) or self).cuts[0])

    def __contains__(self, char: str) -> bool:
        return bisect_right(self.cuts, ord(char)) & 1 == 1

    def __bool__(self) -> bool:
        return bool(self.cuts)

    def __or__(self, other: "CharSet") -> "CharSet":
        return _combine(self, other, operator.or_)

    def __and__(self, other: "CharSet") -> "CharSet":
        return _combine(self, other, operator.and_)

    def __sub__(self, other: "CharSet") -> "CharSet":
        return _combine(self, other, operator.gt)

    def __invert__(self) -> "CharSet":
        return UNICODE - self


@lru_cache(maxsize=16384)
def _combine(left: CharSet, right: CharSet, keep: Callable[[int, int], int]) -> CharSet:
    cuts: list[int] = []
    for cut in sorted({*left.cuts, *right.cuts}):
        inside = keep(bisect_right(left.cuts, cut) & 1, bisect_right(right.cuts, cut) & 1)
        if inside != len(cuts) & 1:
            cuts.append(cut)
    return CharSet(tuple(cuts))


@lru_cache(maxsize=4096)
def partition(sets: frozenset[CharSet]) -> tuple[CharSet, ...]:
    """The union of `sets`, in the fewest blocks that none of them splits, preferred ones first."""
    cuts = sorted({cut for chars in sets for cut in chars.cuts})
    owners: list[list[int]] = [[] for _ in cuts]
    for owner, chars in enumerate(sets):
        for first, last in chars.ranges():
            for index in range(bisect_right(cuts, first) - 1, bisect_right(cuts, last)):
                owners[index].append(owner)
    blocks: dict[tuple[int, ...], list[tuple[int, int]]] = {}
    for index, inside in enumerate(owners):
        if inside:
            blocks.setdefault(tuple(inside), []).append((cuts[index], cuts[index + 1] - 1))
    return tuple(sorted(map(CharSet.from_ranges, blocks.values()), key=_rank))


def block_of(char: str, sets: frozenset[CharSet]) -> CharSet:
    """The characters that are in just those of `sets` that `char` is in."""
    blocks = partition(sets)
    return next((b for b in blocks if char in b), None) or reduce(operator.sub, blocks, UNICODE)


def _rank(chars: CharSet) -> int:
    char = chars.pick()
    return _PREFERRED.index(char) if char in _PREFERRED else len(_PREFERRED) + ord(char)


@lru_cache(maxsize=4096)
def utf8_continuations(started: bytes) -> CharSet:
    """The characters whose UTF-8 form begins with the incomplete sequence `started`."""
    width = 2 if started[0] < 0xE0 else 3 if started[0] < 0xF0 else 4
    code = started[0] & (0x7F >> width)
    for byte in started[1:]:
        code = code << 6 | byte & 0x3F
    free_bits = 6 * (width - len(started))
    first = max(code << free_bits, (0x80, 0x800, 0x10000)[width - 2])
    return CharSet.between(first, (code + 1 << free_bits) - 1) & UNICODE


@lru_cache(maxsize=4096)
def lead_bytes(members: CharSet) -> int:
    """A bit for each byte with which one of `members` may begin."""
    bits = 0
    for bounds in members.ranges():
        first, last = (chr(code).encode("utf-8", "surrogatepass")[0] for code in bounds)
        bits |= (2 << last) - (1 << first)
    return bits


UNICODE = CharSet((0, 0xD800, 0xE000, 0x110000))
ASCII = CharSet.between(0, 0x7F)
SPECIAL = CharSet.between(0xD800, 0xDFFF)
"""Text never holds a surrogate, so these code points stand for a vocabulary's special tokens."""
